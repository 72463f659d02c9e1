"""Hostile input gives a result or a located error."""

import random

import pytest
from fuzz_parser import mutate, survives
from test_fifos import pair
from test_parser import EVERYTHING, kernel

from ptoplan.frontend.errors import InputError
from ptoplan.frontend.limits import MAX_BLOCKS, MAX_CHARACTERS, MAX_LINES, MAX_NESTING, MAX_OPS
from ptoplan.frontend.parser import parse

DOUBLING = "!s0 = !pto.struct<i8, i8>\n" + "".join(f"!s{n + 1} = !pto.struct<!s{n}, !s{n}>\n" for n in range(60))
CHAIN = "".join(f"func.func @f{n}() {{ call @f{n + 1}() : () -> ()  return }}\n" for n in range(2 * MAX_NESTING))
TOO_MUCH = {
    "characters": lambda: " " * (MAX_CHARACTERS + 1),
    "lines": lambda: "\n" * (MAX_LINES + 1),
    "switches": lambda: kernel(("scf.index_switch %n" + " case 1 {}" * 60 + " default {") * 60 + "}" * 60),
    "ops": lambda: kernel("pto.trap\n" * MAX_OPS),
    "regions": lambda: kernel("scf.if %b {" * 5000),
    "modules": lambda: "module {" * 5000,
    "attributes": lambda: kernel("pto.trap {a = " + "[" * 5000),
    "blocks": lambda: kernel("".join(f"cf.br ^b{n}\n^b{n}:\n" for n in range(MAX_BLOCKS))),
    "aliases": lambda: DOUBLING,
    "calls": lambda: CHAIN + f"func.func private @f{2 * MAX_NESTING}()",
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_input_beyond_a_limit_is_refused(kind):
    with pytest.raises(InputError, match="the limit"):
        parse(TOO_MUCH[kind]())


def test_the_deepest_allowed_nesting_is_read_and_printed():
    assert survives(kernel("scf.if %b {" * (MAX_NESTING - 1) + "}" * (MAX_NESTING - 1)))


@pytest.mark.parametrize("piece", ["<", '\\"', "!a<", "9", "loc(", "%", "#a = "])
def test_long_runs_of_one_piece_are_refused(piece):
    assert not survives(kernel("%x = arith.constant " + piece * 50_000))


def test_every_truncation_is_refused():
    assert not any(survives(EVERYTHING[:end]) for end in range(1, len(EVERYTHING), 13))


@pytest.mark.parametrize("text", [EVERYTHING, pair()], ids=["structure", "fifos"])
def test_mutants_give_a_result_or_a_located_error(text):
    rng = random.Random(1)
    assert {survives(mutate(text, rng)) for _ in range(400)} == {True, False}
