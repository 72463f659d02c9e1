"""The modelled cycles that no placement or sync can beat, short of changing the order of a pipe's ops."""

from __future__ import annotations

from collections import defaultdict

from .constraints.model.program import Program, Step, Undefine
from .constraints.model.regions import Region, Span, first_overlap
from .constraints.plan.clock import Clock, Task
from .constraints.replay.cost import Bandwidths, Cost, cost
from .constraints.replay.faults import bytes_of, concrete
from .constraints.replay.inputs import Inputs
from .constraints.replay.timing import LAPS, timed
from .constraints.replay.trace import Listener, Run
from .frontend.targets import Pipe

_BUDGET = 3_000_000


def busiest_pipe(program: Program, inputs: Inputs, bandwidths: Bandwidths) -> float:
    return max(timed(program, inputs, bandwidths).busy)


def unlimited_buffers(program: Program, inputs: Inputs, bandwidths: Bandwidths) -> float:
    """Each pipe runs its ops in source order, and an op waits only for those whose results it reads."""
    ideal = _Ideal(program, bandwidths)
    Run(program, inputs, ideal, _BUDGET, LAPS)
    return max(ideal.clock.free)


class _Ideal(Listener):
    def __init__(self, program: Program, bandwidths: Bandwidths) -> None:
        self.clock = Clock(program.target)
        self._target, self._bandwidths = program.target, bandwidths
        self._bytes: dict[Region, list[Span]] = {}
        self._writers: dict[object, dict[Region, Task]] = defaultdict(dict)  # By space and GM pointer.

    def step(self, step: Step, run: Run) -> None:
        touched = [(access, concrete(access.region, run)) for access in step.accesses]
        for _, region in touched:
            if region not in self._bytes:
                self._bytes[region] = bytes_of(region)
        needs = [
            writer
            for access, region in touched
            if access.reads
            for written, writer in self._writers[region[:2]].items()
            if first_overlap(self._bytes[written], self._bytes[region])
        ]
        pipes = dict.fromkeys(access.pipe for access in step.accesses)
        task = Task([(pipe, cost(step, pipe, run.values, self._target, self._bandwidths)) for pipe in pipes], needs)
        self.clock.run(task)
        task.needs.clear()
        for access, region in touched:
            if access.writes and self._bytes[region]:
                if access.is_local and len(self._bytes[region]) == 1:
                    self._forget(region[:2], self._bytes[region][0])
                self._writers[region[:2]][region] = task

    def undefine(self, node: Undefine) -> None:
        self._forget((node.space, 0), node.span)

    def _forget(self, memory: object, span: Span) -> None:
        self._writers[memory] = {
            region: task
            for region, task in self._writers[memory].items()
            if self._bytes[region][0][0] < span[0] or self._bytes[region][-1][1] > span[1]
        }

    def mark(self) -> list[float]:
        return list(self.clock.free)

    def repeat(self, mark: list[float], times: float) -> None:
        """Each pipe that worked since the mark, and what it wrote, falls behind by the skipped iterations."""
        delays = {pipe: (self.clock.free[pipe] - max(mark[pipe], 0)) * times for pipe in Pipe}
        for task in {task for writers in self._writers.values() for task in writers.values()}:
            pipe = task.costs[0][0]
            if task.end > mark[pipe]:
                task.end, task.ready = task.end + delays[pipe], task.ready + delays[pipe]
        for pipe in reversed(Pipe):
            if delays[pipe] > 0:
                self.clock.run(Task([(pipe, Cost(0, delays[pipe], 0))]))
