"""Seeded random kernels and terms. benchmarks/random_sweep.py runs many more."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judge import check_random_kernel, judge_random_mutant

from ptoplan.constraints.model import expr, smt
from ptoplan.constraints.model.expr import Var


@pytest.mark.parametrize("seed", [*range(48), 1668])
def test_a_compiled_kernel_does_what_its_source_does(seed):
    assert check_random_kernel(seed) == []


def test_no_faulty_mutant_is_proved_and_all_are_decided():
    outcomes = [judge_random_mutant(seed) for seed in range(60)]
    assert not any(is_unsound for _, is_unsound in outcomes)
    assert {"proved", "race", "deadlock"} <= {verdict for verdict, _ in outcomes} - {"unknown"}
    assert "unknown" not in {verdict for verdict, _ in outcomes}


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


# Each constructor beside what it means.
OPERATIONS = [
    (lambda a, b: a + b,) * 2,
    (lambda a, b: a - b,) * 2,
    (lambda a, b: a * b,) * 2,
    (lambda a, b: expr.floor_div(a * 4 + b, 6), lambda a, b: (a * 4 + b) // 6),
    (lambda a, b: expr.modulo(2 * expr.modulo(a, 6) + b, 4), lambda a, b: (2 * (a % 6) + b) % 4),
    (expr.quotient, truncated),
    (expr.remainder, lambda a, b: a - b * truncated(a, b) if b else 0),
    (expr.minimum, min),
    (expr.maximum, max),
    (expr.less, lambda a, b: int(a < b)),
    (expr.equal, lambda a, b: int(a == b)),
    (lambda a, b: expr.choose(expr.at_most(a, 0), a, b), lambda a, b: a if a <= 0 else b),
    (lambda a, b: expr.bitwise("bitand", a, b), lambda a, b: a & b),
    (lambda a, b: expr.bitwise("bitor", a, b), lambda a, b: a | b),
    (lambda a, b: expr.bitwise("bitxor", a, b), lambda a, b: a ^ b),
]
VARIABLES = [Var("signed", -20, 20), Var("natural", 0, 20), Var("bit", 0, 1)]
TREES = st.recursive(
    st.sampled_from(VARIABLES) | st.integers(-3, 8),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=6,
)
SOLVER = smt.Solver()


@settings(derandomize=True, database=None, deadline=None, max_examples=600)
@given(TREES, st.tuples(*(st.integers(v.low, v.high) for v in VARIABLES)))
def test_folding_bounds_and_smt_text_agree_with_arithmetic(tree, numbers):
    values = dict(zip(VARIABLES, numbers))

    def build(node, side):
        if isinstance(node, tuple):
            return node[0][side](build(node[1], side), build(node[2], side))
        return values.get(node, node) if side else node

    term, expected = build(tree, 0), build(tree, 1)
    assert expr.evaluate(term, {v.text: n for v, n in values.items()}) == expected == expr.substitute(term, values)
    assert expr.low(term) <= expected <= expr.high(term)
    assert expected in (expr.possible_values(term) or [expected])
    facts = [smt.has_value(*pair) for pair in (*values.items(), (term, expected))]
    assert not SOLVER.refutes(smt.script([term, *VARIABLES], facts))
