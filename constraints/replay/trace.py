"""Runs a program's control flow, as the scalar pipe does, and hands each instruction to a listener."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

from ...frontend.ir import Op
from ..model.expr import evaluate
from ..model.program import Assign, Branch, Loop, Node, Program, Step, Sync, Undefine
from .inputs import Inputs

_DEEPEST_REPEATED = 6  # With `laps`, deeper loops run once, or a nest would take exponential time.


class Stop(Exception):
    """Ends a run early."""


class Listener:
    def step(self, step: Step, run: Run) -> None: ...

    def sync(self, sync: Sync, run: Run) -> None: ...

    def undefine(self, node: Undefine) -> None: ...

    def mark(self) -> Any:
        """A note of the progress so far, for `repeat`."""

    def repeat(self, mark: Any, times: float) -> None:
        """Skipped iterations would have made the progress since `mark` this many times over."""


class Run:
    """With `laps`, a longer loop runs only that many of its iterations and the listener extrapolates."""

    def __init__(
        self, program: Program, inputs: Inputs, listener: Listener, budget: int, laps: int | None = None
    ) -> None:
        self.values: dict[str, Any] = {variable.text: inputs.value(variable) for variable in program.inputs}
        self.iterations: list[tuple[Op, int]] = []
        self.loaded: dict[str, int] = {}  # The first value of each load, by label.
        self.budget = budget
        self.trips = 0  # Of all the loops that were entered.
        self._inputs, self._listener, self._laps = inputs, listener, laps
        self._memory: dict[Hashable, Any] = {}
        self._visits: Counter[Op] = Counter()
        self.finished = False
        try:
            self._block(program.body)
            self.finished = True
        except Stop:
            pass

    def require_in_bounds(self, step: Step) -> None:
        """Ends a run in which a view leaves its tile. No verdict is about such a run."""
        for access in step.accesses:
            if access.is_local and not isinstance(access.region.start, int):
                first, last = access.region.map(lambda term: evaluate(term, self.values)).hull()
                if not any(start <= first and last <= end for start, end in access.spans):
                    self.budget = -1
                    raise Stop

    def _block(self, nodes: list[Node]) -> None:
        self.budget -= len(nodes) + 1
        if self.budget < 0:
            raise Stop
        for node in nodes:
            if isinstance(node, Step):
                self._listener.step(node, self)
                if node.result is not None or node.op.name == "pto.store":
                    self._scalar_memory(node)
            elif isinstance(node, Sync):
                self._listener.sync(node, self)
            elif isinstance(node, Undefine):
                self._listener.undefine(node)
            elif isinstance(node, Branch):
                self._block(node.arms[0 if evaluate(node.condition, self.values) else 1])
            elif isinstance(node, Assign):
                variable, definition = node.variable, node.variable.definition
                self.values[variable.text] = (
                    definition.evaluate(self.values) if definition else self._inputs.value(variable)
                )
            else:
                self._loop(node)

    def _scalar_memory(self, step: Step) -> None:
        self._visits[step.op.origin] += 1
        cell: Hashable = step.op.location[1:3], self._visits[step.op.origin]
        if step.op.name in ("pto.load", "pto.store") and not step.accesses[0].is_local:
            cell = tuple(evaluate(term, self.values) for term in step.accesses[0].region[1:3])
        if step.result is None:
            self._memory[cell] = evaluate(step.scalars[0], self.values)
            return
        if cell not in self._memory:
            self._memory[cell] = self._inputs.value(step.result, cell)
            self.loaded.setdefault(step.result.label, self._memory[cell])
        self.values[step.result.text] = max(step.result.low, min(self._memory[cell], step.result.high))

    def _loop(self, loop: Loop) -> None:
        values, laps = self.values, self._laps
        values.update({c.variable.text: evaluate(c.initial, values) for c in loop.carried})
        trips = None if loop.trips is None else evaluate(loop.trips, values)
        self.trips += trips or 0
        laps = laps and (1 if loop.depth > _DEEPEST_REPEATED else max(2, laps >> max(0, loop.depth - 2)))
        skips = laps and trips is not None and trips > laps
        done, mark = 0, None
        self.iterations.append((loop.op, 0))
        while trips is None or done < trips:
            if skips and laps and done == (laps - 1) // 2:
                mark = self._listener.mark()
            values[loop.counter.text] = done
            self.iterations[-1] = loop.op, done
            if trips is None:
                self._block(loop.head)
                if not evaluate(loop.condition, values) or (laps and done >= laps):
                    break
            self._block(loop.body)
            values.update({c.variable.text: evaluate(c.next, values) for c in loop.carried})
            done += 1
            if skips and laps and trips and done == max(laps - 1, 1):  # The last iteration runs too, if laps allow.
                self._listener.repeat(mark, (trips - laps) / (done - (laps - 1) // 2))
                done += trips - laps
        self.iterations.pop()
        values.update({variable.text: evaluate(term, values) for variable, term in loop.results})
