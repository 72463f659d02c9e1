"""Asynchronous pipes: queues, flags and time."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from ...frontend.ir import Op
from ...frontend.targets import Pipe, Target
from ..model.expr import evaluate, variables
from ..model.flags import Flag
from ..model.program import Step, Sync
from .cost import DEFAULT_BANDWIDTHS, SYNC_CYCLES, Bandwidths, Cost, cost
from .trace import Listener, Run, Stop


class Instruction(NamedTuple):
    op: Op
    kind: str  # "work", or the kind of a `Sync`.
    pipe: Pipe
    issued: float
    cost: Cost
    flag: Flag | None
    note: Any  # Whatever an observer attached when it was issued.


class Observer:
    """Watches a machine. Whatever `issue` returns comes back as the instruction's note."""

    def issue(self, node: Step | Sync, pipe: Pipe, flag: Flag | None, run: Run) -> Any: ...

    def execute(self, instruction: Instruction, start: float, end: float, setter: Instruction | None) -> None:
        """For a wait, `start` is when its pipe got there, and `setter` is the set that it took."""


_SYNC = Cost(0, SYNC_CYCLES, 0)


class Machine(Listener):
    def __init__(
        self,
        target: Target,
        bandwidths: Bandwidths = DEFAULT_BANDWIDTHS,
        observer: Observer | None = None,
        stretch: Callable[[], float] | None = None,
    ) -> None:
        """`stretch` gives a factor for the duration of each op."""
        self.queues: list[deque[Instruction]] = [deque() for _ in Pipe]
        self.raised: dict[Flag, deque[tuple[float, Instruction]]] = defaultdict(deque)
        self.busy = [0.0] * len(Pipe)
        self._target, self._bandwidths, self._observer, self._stretch = target, bandwidths, observer, stretch
        self._free = [0.0] * len(Pipe)  # When each pipe can start its next instruction.
        self._done = [0.0] * len(Pipe)  # When its results so far are complete.
        self._idle = [True] * len(Pipe)
        self._costs: dict[Step, list[tuple[Pipe, Cost]]] = {}
        self._holders: dict[int, Flag] = {}

    @property
    def cycles(self) -> float:
        return max(*self._free, *self._done)

    def blocked(self) -> list[Instruction]:
        return sorted((queue[0] for queue in self.queues if queue), key=lambda waiting: waiting.op.location[1:3])

    def step(self, step: Step, run: Run) -> None:
        costs = self._costs.get(step)
        if costs is None:
            pipes = dict.fromkeys(access.pipe for access in step.accesses)
            costs = [(pipe, cost(step, pipe, run.values, self._target, self._bandwidths)) for pipe in pipes]
            if not variables(*(dim for access in step.accesses for dim in access.shape)):
                self._costs[step] = costs
        if self._observer and not costs:
            self._observer.issue(step, Pipe.S, None, run)
        for pipe, price in costs:
            note = self._observer and self._observer.issue(step, pipe, None, run)
            self._issue(Instruction(step.op, "work", pipe, self._free[Pipe.S], price, None, note))

    def sync(self, sync: Sync, run: Run) -> None:
        flag = None if sync.kind == "barrier" else Flag.of(sync, evaluate(sync.id, run.values))
        kind, pipe = sync.kind, sync.destination if sync.kind == "wait" else sync.source
        note = self._observer and self._observer.issue(sync, pipe, flag, run)
        if flag and kind == "lock":  # It waits for whoever took the mutex last.
            previous, self._holders[flag.id] = self._holders.get(flag.id), flag
            if previous is None:
                return
            kind, flag = "wait", previous
        self._issue(
            Instruction(sync.op, "set" if kind == "unlock" else kind, pipe, self._free[Pipe.S], _SYNC, flag, note)
        )

    def _issue(self, instruction: Instruction) -> None:
        queue = self.queues[instruction.pipe]
        if queue or not self._execute(instruction):
            queue.append(instruction)
            if instruction.pipe in (Pipe.S, Pipe.ALL):
                raise Stop  # Nothing more is issued, so nothing can end the wait.
        elif instruction.kind == "set":
            while waiting := next((q for q in self.queues if q and self._execute(q[0])), None):
                waiting.popleft()

    def _execute(self, instruction: Instruction) -> bool:
        _, kind, pipe, issued, price, flag, _ = instruction
        free, setter = self._free, None
        start = free[pipe]
        if issued > start:
            start, self._idle[pipe] = issued, True
        if kind == "work":
            duration = price.busy + (price.startup if self._idle[pipe] else 0)
            end = free[pipe] = start + (duration * self._stretch() if self._stretch else duration)
            self._done[pipe], self._idle[pipe] = max(self._done[pipe], end + price.tail), False
            self.busy[pipe] += price.busy
        elif kind == "set":
            assert flag is not None
            free[pipe] = start + SYNC_CYCLES
            end = max(start, self._done[pipe]) + SYNC_CYCLES
            self.raised[flag].append((end, instruction))
        elif kind == "wait":
            assert flag is not None
            if not self.raised[flag]:
                return False
            fired, setter = self.raised[flag].popleft()
            self._idle[pipe] |= fired > start
            end = free[pipe] = max(start, fired) + SYNC_CYCLES
        elif pipe is Pipe.ALL:
            if any(self.queues):
                return False
            start, end = issued, self.cycles + SYNC_CYCLES
            self._free, self._idle = [end] * len(Pipe), [True] * len(Pipe)
        else:
            end = free[pipe] = max(start, self._done[pipe]) + SYNC_CYCLES
            self._idle[pipe] = True
        if self._observer:
            self._observer.execute(instruction, start, end, setter)
        return True

    def mark(self) -> tuple[list[float], list[float]]:
        return list(self._free), list(self.busy)

    def repeat(self, mark: tuple[list[float], list[float]], times: float) -> None:
        moved = [(now, then) for now, then in zip(self._free, mark[0]) if now > then]
        # A pipe that was only catching up with the others since the mark would not do so again.
        pace = max((now for now, _ in moved), default=0) - max((then for _, then in moved), default=0)
        work = [now - then for now, then in zip(self.busy, mark[1])]
        shifts = [max(min(now - then, pace), busy) * times for now, then, busy in zip(self._free, mark[0], work)]
        self.busy = [now + more * times for now, more in zip(self.busy, work)]
        self._free = [time + shift for time, shift in zip(self._free, shifts)]
        self._done = [time + shift for time, shift in zip(self._done, shifts)]
        for flag, sets in self.raised.items():
            self.raised[flag] = deque((time + shifts[flag.source], setter) for time, setter in sets)
