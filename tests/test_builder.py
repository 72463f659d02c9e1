"""Kernels written in Python, with the examples and the code in the docs."""

import re
import runpy
from pathlib import Path

import pytest
from test_branches import run

import ptoplan
from ptoplan.frontend.builder import Kernel
from ptoplan.frontend.errors import InputError, PtoplanError
from ptoplan.frontend.ops import ROWS
from ptoplan.frontend.parser import parse

ROOT = Path(__file__).parent.parent


def body(k):
    return parse(str(k)).functions["k"].body


def line_of(marker):
    return next(n for n, line in enumerate(Path(__file__).read_text().splitlines(), 1) if line.endswith(f"# {marker}"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("name", ["vector_add", "softmax", "gemm", "flash_attention"])
def test_an_example_prints_ir_that_compiles_to_proved(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert ptoplan.compile(capsys.readouterr().out).verdict == "proved"


@pytest.mark.parametrize("code", blocks("builder.md", "python"), ids=lambda code: "")
def test_the_kernels_in_the_builders_page_compile(code):
    exec(code, namespace := {"Kernel": Kernel})
    assert ptoplan.compile(str(namespace["k"])).verdict == "proved"


@pytest.mark.parametrize("text", blocks("input.md", "mlir"), ids=lambda text: "")
def test_the_kernels_in_the_input_page_do_what_they_say(text):
    if error := re.search(r"// error: (.*)", text):
        with pytest.raises(PtoplanError, match=f"error: .*{re.escape(error[1])}"):
            ptoplan.compile(text)
    else:
        assert ptoplan.compile(text).verdict == "proved"


def test_every_op_without_a_region_is_a_method():
    methods = set(dir(Kernel("k")))
    missing = {name for name in ROWS if name.replace(".", "_") not in methods}
    assert missing == {name for name in ROWS if name.startswith(("scf.", "pto.section."))}


def test_loops_and_branches_carry_values():
    k = Kernel("k", core=None)
    n = k.arg("n")
    rounded = k.repeat(n, lambda x: (x % 5 == 0) ^ True, lambda x: x + 1)
    k.func_return(k.choose(rounded == 10, lambda: 0, lambda: rounded))
    assert [run(body(k), [n], {}) for n in (3, 7, 11)] == [[5], [0], [15]]


def test_a_fold_is_a_loop_with_initial_values():
    k = Kernel("k", core=None)
    k.func_return(*k.fold(0, k.arg("n"), 2, [0, 1.0], lambda i, total, product: (total + i, product * 3)))
    loop = body(k).ops[-2]
    assert [init.op.attrs["value"] for init in loop.many("inits")] == [0, 1.0]
    assert [value.op.name for value in loop.regions[0].ops[-1].uses()] == ["arith.addi", "arith.mulf"]


def test_numbers_take_the_type_of_their_role_and_keep_their_side():
    k = Kernel("k")
    tile = k.tile("t", (8, 16), "f16", valid=(7 - k.arg("rows", "i32"), 16), addr=1024)
    k.tmuls(tile, 2, out=tile)
    subtract, cast, alloc, scale = body(k).ops[-5:-1]
    assert (subtract["lhs"].constant, subtract["lhs"].type.name, cast.name) == (7, "i32", "arith.index_cast")
    assert (alloc["addr"].type.name, scale["scalar"].type.name) == ("i64", "f16")


def test_a_broken_rule_points_at_the_python_line():
    k = Kernel("k")
    tile = k.tile("t", (8, 16), "f32")
    with pytest.raises(InputError, match="exceeds") as caught:
        k.window(tile, (4, 0), (8, 16))  # bad window
    assert caught.value.location[:2] == (__file__, line_of("bad window"))


def test_an_error_of_the_compiler_points_at_the_python_line():
    k = Kernel("k")
    k.tile("t", (8, 16), "f32", addr=8)  # misaligned
    with pytest.raises(PtoplanError, match=rf"^{re.escape(__file__)}:{line_of('misaligned')}:\d+: error: .*of 32"):
        ptoplan.compile(str(k))


def escaped(k):
    with k.loop(0, 4) as i:
        pass
    return i + 1


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (escaped, "has ended"),
        (lambda k: bool(k.arg("n") > 0), "only at run time"),
        (lambda k: k.arg("n") + Kernel("other").arg("m"), "value of this kernel"),
        (lambda k: k.arg("n") / 2, "does not apply to index"),
        (lambda k: k.tadd(k.tile("t", (8, 8), "f32")), r"takes \(src0: tile, src1: tile, out=\(dst: tile\)"),
        (lambda k: k.treshape(k.tile("t", (8, 8), "f32")), "needs its result type"),
        (lambda k: k.barrier(pipe="PIPE_Q"), "unknown pipe"),
        (lambda k: k.otherwise().__enter__(), "right after a when"),
    ],
)
def test_misuse_is_an_error_in_the_users_file(misuse, message):
    with pytest.raises(InputError, match=rf"^{re.escape(__file__)}:\d+:\d+: error: .*{message}"):
        misuse(Kernel("k"))
