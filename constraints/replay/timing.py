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
    """Those among the seeds whose runs reach the most ops; `count` of them, unless they all run alike."""
    reached = []
    for seed in seeds:
        coverage = _Coverage()
        run = Run(program, Inputs(seed), coverage, _BUDGET, laps=2)
        reached.append((len(coverage.steps) * run.finished, run.shape, seed))
    best = max(steps for steps, _, _ in reached)
    distinct = {(steps, shape): seed for steps, shape, seed in reversed(reached) if steps >= 0.8 * best}
    ranked = sorted(distinct, key=lambda key: (-key[0], distinct[key]))
    return [Inputs(distinct[key]) for key in ranked[:count]]
