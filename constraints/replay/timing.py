"""Modelled cycles of a kernel, and sample inputs to measure them on."""

from __future__ import annotations

from collections.abc import Iterable

from ..model.program import Program, Step
from .cost import DEFAULT_BANDWIDTHS, Bandwidths
from .inputs import Inputs
from .machine import Machine
from .trace import Listener, Run

# Iterations of a loop that are really run; the rest are extrapolated, so trip counts cost nothing.
LAPS = 12
_BUDGET = 3_000_000


def timed(program: Program, inputs: Inputs, bandwidths: Bandwidths = DEFAULT_BANDWIDTHS, laps: int = LAPS) -> Machine:
    machine = Machine(program.target, bandwidths)
    Run(program, inputs, machine, _BUDGET, laps)
    return machine


class _Coverage(Listener):
    def __init__(self) -> None:
        self.steps: set[Step] = set()

    def step(self, step: Step, run: Run) -> None:
        run.require_in_bounds(step)
        self.steps.add(step)


def sample_inputs(program: Program, seeds: Iterable[int], count: int) -> list[Inputs]:
    """Among the seeds whose runs reach the most ops, `count` from short loops to long; fewer if they all run alike."""
    reached: dict[tuple[int, int], int] = {}
    for seed in seeds:
        coverage = _Coverage()
        run = Run(program, Inputs(seed), coverage, _BUDGET, laps=2)
        reached.setdefault((run.trips, len(coverage.steps) * run.finished), seed)
    most = max(steps for _, steps in reached)
    ranked = [seed for (_, steps), seed in sorted(reached.items()) if steps >= 0.9 * most]
    picks = [ranked[len(ranked) * (2 * index + 1) // (2 * count)] for index in range(count)]
    return [Inputs(seed) for seed in dict.fromkeys(picks)]
