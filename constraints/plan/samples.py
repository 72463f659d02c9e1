"""The runs that candidates are timed on. Code that none of them reaches would look free, and get the tightest plan."""

from __future__ import annotations

from collections import Counter

from ..model.program import Program, Step, steps
from ..replay.inputs import Inputs
from ..replay.timing import sample_inputs
from ..replay.trace import Listener, Run

LAPS = 4
_SEEDS, _RUNS = range(12), 3
_VALUES = (0, 1, 8, 100, 5000)
_BUDGET = 300_000  # Nodes, for all trial runs together.


class _Visits(Listener):
    """How often each op on a tile runs, up to the number that shows a loop's steady state."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        self.inputs, self.counts = inputs, Counter[Step]()
        run = Run(program, inputs, self, _BUDGET, LAPS)
        self.work, self.loaded = _BUDGET - run.budget, list(run.loaded)
        if not run.finished:  # Most often a view left its tile.
            self.work, self.counts = _BUDGET // 20, Counter()

    def step(self, step: Step, run: Run) -> None:
        run.require_in_bounds(step)
        if self.counts[step] < LAPS and any(access.is_local for access in step.accesses):
            self.counts[step] += 1


def tuning_inputs(program: Program) -> list[Inputs]:
    """Seeded runs and, if those miss ops or barely enter a loop, one more with scalars that are chosen one by one."""
    samples = sample_inputs(program, _SEEDS, _RUNS)
    visits = [_Visits(program, inputs) for inputs in samples]
    seen, best, budget = Counter[Step](), max(visits, key=lambda each: each.counts.total()), _BUDGET
    for each in visits:
        seen |= each.counts

    def news(trial: _Visits) -> tuple[int, int]:
        return (trial.counts - seen).total(), trial.counts.total()

    on_tiles = [step for step in steps(program.body) if any(access.is_local for access in step.accesses)]
    if all(seen[step] == (LAPS if step.context.loops else 1) for step in on_tiles):
        return samples
    before = None
    while best is not before:
        before = best
        for label in dict.fromkeys([*(variable.label for variable in program.inputs), *best.loaded]):
            for value in _VALUES if budget > 0 else ():
                trial = _Visits(program, Inputs(best.inputs.seed, best.inputs.given | {label: value}))
                best, budget = max(best, trial, key=news), budget - trial.work
    if not news(best)[0]:
        return samples
    # Beside it, a run that touches no tile would only measure the priming of flags.
    return [*(each.inputs for each in visits if each.counts), best.inputs]
