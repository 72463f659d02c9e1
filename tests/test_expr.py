"""Folding a term changes neither its value nor the truth of its bounds. Every proof rests on that."""

from random import Random

import pytest

from ptoplan.constraints.model import expr
from ptoplan.constraints.model.expr import Var

X, N = Var("x", -40, 40), Var("n", 0, 50)


def truncated(a, d):
    return int(a / d)


# Each op on terms, and on plain integers. `d` is a positive constant.
OPS = [
    (lambda a, b, d: a + b,) * 2,
    (lambda a, b, d: a - d * b,) * 2,
    (lambda a, b, d: a * b,) * 2,
    (lambda a, b, d: expr.floor_div(a, d), lambda a, b, d: a // d),
    (lambda a, b, d: expr.modulo(a, d), lambda a, b, d: a % d),
    (lambda a, b, d: expr.quotient(a, d), lambda a, b, d: truncated(a, d)),
    (lambda a, b, d: expr.remainder(a, d), lambda a, b, d: a - d * truncated(a, d)),
    (lambda a, b, d: 3 * a + b - 3 * d * expr.floor_div(a, d), lambda a, b, d: 3 * (a % d) + b),
    (lambda a, b, d: a - d * expr.quotient(a, d), lambda a, b, d: a - d * truncated(a, d)),
    (lambda a, b, d: d * expr.quotient(a, d) + b + expr.remainder(a, d), lambda a, b, d: a + b),
    (lambda a, b, d: d * expr.floor_div(a, d) - b + expr.modulo(a, d), lambda a, b, d: a - b),
    (lambda a, b, d: expr.minimum(a, b), lambda a, b, d: min(a, b)),
    (lambda a, b, d: expr.maximum(d * a, d * b), lambda a, b, d: d * max(a, b)),
    (lambda a, b, d: expr.choose(expr.less(a, b), a, d), lambda a, b, d: a if a < b else d),
    (lambda a, b, d: expr.equal(a, b), lambda a, b, d: int(a == b)),
    (lambda a, b, d: expr.bitwise("bitand", a, d - 1), lambda a, b, d: a & (d - 1)),
    (lambda a, b, d: expr.bitwise("bitxor", a, d - 1), lambda a, b, d: a ^ (d - 1)),
]


@pytest.mark.parametrize("seed", range(4))
def test_folded_terms_have_the_value_of_plain_arithmetic(seed):
    random = Random(seed)
    for _ in range(600):
        point = {"x": random.randint(X.low, X.high), "n": random.randint(N.low, N.high)}
        known = [(X, point["x"]), (N, point["n"]), (N + 5, point["n"] + 5), (7, 7)]
        for _ in range(6):
            (a, plain_a), (b, plain_b) = random.choices(known, k=2)
            (symbolic, plain), d = random.choice(OPS), random.choice((1, 2, 3, 4, 8))
            term, value = symbolic(a, b, d), plain(plain_a, plain_b, d)
            assert expr.evaluate(term, point) == value
            assert expr.low(term) <= value <= expr.high(term)
            assert expr.substitute(term, {X: point["x"], N: point["n"]}) == value
            known.append((term, value))


def test_a_remainder_written_with_a_quotient_is_seen():
    assert 16 * N + 3 - 64 * expr.quotient(N, 4) == 16 * expr.modulo(N, 4) + 3
    assert X - 4 * expr.quotient(X, 4) == expr.remainder(X, 4)
    assert 32 * expr.quotient(X, 4) + 8 * expr.remainder(X, 4) == 8 * X
