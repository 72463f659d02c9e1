"""Time on the pipes if sync were perfect: each op waits for what it depends on, and for nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...frontend.targets import Pipe, Target
from ..model.program import Step
from ..replay.cost import SYNC_CYCLES, Cost, cost


class Task:
    """Work on one pipe or, for a loop or branch, on several at once."""

    __slots__ = ("costs", "end", "needs", "ready", "start")

    def __init__(self, costs: Sequence[tuple[Pipe, Cost]], needs: Iterable[Task] = ()) -> None:
        self.costs = costs
        self.needs = list(needs)
        self.start = self.end = 0.0
        self.ready = 0.0  # When another pipe can use its result.


def step_costs(step: Step, target: Target) -> list[tuple[Pipe, Cost]]:
    return [(pipe, cost(step, pipe, None, target)) for pipe in dict.fromkeys(a.pipe for a in step.accesses)]


class Clock:
    def __init__(self, target: Target) -> None:
        self.free = [-1.0] * len(Pipe)
        self._done = [0.0] * len(Pipe)
        self._drained = [0.0] * len(Pipe)  # Up to when a barrier has covered each pipe's work.
        self._issue = 0.0
        self._unordered = set(Pipe) - target.ordered_pipes - {Pipe.M}

    def _start_on(self, task: Task, pipe: Pipe) -> float:
        start = max(self.free[pipe], self._issue)
        for need in task.needs:
            if len(need.costs) != 1 or need.costs[0][0] is not pipe:
                start = max(start, need.ready)
            elif pipe in self._unordered and need.end > self._drained[pipe]:
                start = max(start, self._done[pipe] + SYNC_CYCLES)
        return start

    def earliest(self, task: Task) -> float:
        return max([self._start_on(task, pipe) for pipe, _ in task.costs], default=0.0)

    def run(self, task: Task) -> None:
        task.start = task.end = self.earliest(task)
        task.ready = max([need.ready for need in task.needs], default=0.0)
        for pipe, price in task.costs:
            is_idle = task.start > self.free[pipe]
            if task.start > self._done[pipe]:
                self._drained[pipe] = self.free[pipe]
            self.free[pipe] = task.start + price.busy + (price.startup if is_idle else 0)
            self._done[pipe] = max(self._done[pipe], self.free[pipe] + price.tail)
            task.end, task.ready = max(task.end, self.free[pipe]), max(task.ready, self._done[pipe] + 2 * SYNC_CYCLES)
            if pipe is Pipe.S:
                self._issue = task.start
