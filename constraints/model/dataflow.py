"""A may-analysis over every path of a program. A state is a list of bit sets, and paths join by union."""

from __future__ import annotations

from collections.abc import Callable
from operator import or_

from . import expr
from .expr import Expr, Term, Var
from .program import Branch, Loop, Node, Step, Undefine, blocks, walk

State = list[int]
Transfer = Callable[[Step | Undefine | Loop, State], None]
_MOST_PEELED = 3


class Flow:
    """Runs `transfer` to a fixpoint. It gets a `Loop` each time that loop goes round.

    A first iteration is followed apart from the others where a branch tests for it, as K loops do.
    """

    def __init__(self, body: list[Node], state: State, transfer: Transfer, backward: bool = False) -> None:
        self._transfer, self._backward = transfer, backward
        self._relevant: dict[int, list[Node]] = {}
        self._heads: dict[tuple[object, ...], State] = {}
        self._tests_first: dict[int, bool] = {}
        self._block(body, state, {})

    def _filter(self, nodes: list[Node]) -> list[Node]:
        if id(nodes) not in self._relevant:
            kept = [n for n in nodes if isinstance(n, Step | Undefine) or any(map(self._filter, blocks(n)))]
            self._relevant[id(nodes)] = kept[::-1] if self._backward else kept
        return self._relevant[id(nodes)]

    def _block(self, nodes: list[Node], state: State, phase: dict[Expr, Term]) -> State:
        for node in self._filter(nodes):
            if isinstance(node, Branch):
                condition = expr.substitute(node.condition, phase) if phase else node.condition
                if isinstance(condition, int):
                    state = self._block(node.arms[not condition], state, phase)
                else:
                    state = _join(
                        self._block(node.arms[0], list(state), phase), self._block(node.arms[1], state, phase)
                    )
            elif isinstance(node, Loop):
                state = self._loop(node, state, phase)
            elif isinstance(node, Step | Undefine):
                self._transfer(node, state)
        return state

    def _loop(self, loop: Loop, state: State, phase: dict[Expr, Term]) -> State:
        if loop.trips is None:
            return self._while(loop, state, phase)
        if expr.high(loop.trips) == 0:
            return state
        skipped = list(state) if expr.low(loop.trips) == 0 else None
        if expr.high(loop.trips) == 1:
            state = self._block(loop.body, state, phase)
        elif len(phase) < _MOST_PEELED and self._peels(loop):
            first, later = (phase | {loop.counter: t} for t in (0, Var(f"later_{loop.counter}", 1, loop.counter.high)))
            if self._backward:
                rest = self._repeat(loop, list(state), later)
                self._transfer(loop, rest)
                state = self._block(loop.body, _join(state, rest), first)
            else:
                state = self._block(loop.body, state, first)
                once = list(state)
                self._transfer(loop, state)
                state = _join(once, self._repeat(loop, state, later))
        else:
            state = self._repeat(loop, state, phase)
        return state if skipped is None else _join(state, skipped)

    def _peels(self, loop: Loop) -> bool:
        if loop.number not in self._tests_first:
            conditions = [node.condition for node in walk(loop.body) if isinstance(node, Branch)]
            self._tests_first[loop.number] = any(expr.variables(c) == {loop.counter} for c in conditions)
        return self._tests_first[loop.number]

    def _repeat(self, loop: Loop, state: State, phase: dict[Expr, Term]) -> State:
        """One or more iterations."""
        key = loop.number, *phase.items()
        head = _join(state, self._heads.get(key, state))
        while True:
            state = self._block(loop.body, list(head), phase)
            self._transfer(loop, again := list(state))
            self._heads[key] = _join(head, again)
            if self._heads[key] == head:
                return state
            head = self._heads[key]

    def _while(self, loop: Loop, state: State, phase: dict[Expr, Term]) -> State:
        key = loop.number, *phase.items()
        entry = _join(state, self._heads.get(key, state))
        while True:
            state = self._block(loop.head, list(entry), phase)
            again = list(state)
            if self._backward:
                self._transfer(loop, again)
            again = self._block(loop.body, again, phase)
            if not self._backward:
                self._transfer(loop, again)
            self._heads[key] = _join(entry, again)
            if self._heads[key] == entry:
                return state
            entry = self._heads[key]


def _join(left: State, right: State) -> State:
    return list(map(or_, left, right))
