"""Loop-carried values that are functions of the iteration number: constants, counters and toggles."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from . import expr
from .expr import Expr, Term, Var
from .program import Loop

_LONGEST_CYCLE = 8


def closed_forms(loop: Loop) -> dict[Var, Callable[[Term], Term]]:
    """For each carried variable that has one, its value after a given number of iterations."""
    forms: dict[Var, Callable[[Term], Term]] = {}
    for variable, initial, following in loop.carried:
        step = 0 if following == initial else following - variable
        if isinstance(step, int):
            forms[variable] = partial(_counter, initial, step)
    rest = {c.variable: c for c in loop.carried if c.variable not in forms}
    for variable in rest:
        group, pending = {variable}, [variable]
        while pending and pending[-1] in rest:
            needed = {v for v in expr.variables(rest[pending.pop()].next) if loop.number in v.loops} - group
            group |= needed
            pending += needed
        if pending:
            continue
        states: list[dict[Expr, Term]] = [{v: rest[v].initial for v in group}]
        while len(states) <= _LONGEST_CYCLE and all(len(expr.smt(term)) < 200 for term in states[-1].values()):
            state: dict[Expr, Term] = {v: expr.substitute(rest[v].next, states[-1]) for v in group}
            if state == states[0]:
                forms[variable] = partial(_cycle, [earlier[variable] for earlier in states])
                break
            states.append(state)
    return forms


def _counter(initial: Term, step: int, iterations: Term) -> Term:
    return initial + step * iterations


def _cycle(values: list[Term], iterations: Term) -> Term:
    phase, result = expr.modulo(iterations, len(values)), values[0]
    for index, value in enumerate(values[1:], 1):
        result = expr.choose(expr.equal(phase, index), value, result)
    return result
