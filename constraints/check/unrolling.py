"""Checks an unrolled function by running it beside its source. Unlike the other checks, this covers only some runs."""

from __future__ import annotations

from typing import Any

from ...frontend.ir import Op
from ..model.expr import evaluate
from ..model.program import Program, Step, Sync
from ..replay.inputs import Inputs
from ..replay.trace import Listener, Run
from .errors import PlanRejected

_SEEDS = range(5)
_BUDGET = 1500  # Nodes of each run.


class _Log(Listener):
    def __init__(self) -> None:
        self.entries: list[tuple[Op, list[Any]]] = []

    def step(self, step: Step, run: Run) -> None:
        terms = [*step.scalars, *(term for a in step.accesses for term in (a.shape if a.is_local else a.region[1:3]))]
        self.entries.append((step.op.origin, [evaluate(term, run.values) for term in terms]))

    def sync(self, sync: Sync, run: Run) -> None:
        self.entries.append((sync.op.origin, [evaluate(sync.id, run.values)]))


def check_unrolling(source: Program, unrolled: Program) -> None:
    """The same ops must run in the same order, with the same scalars, valid shapes and GM addresses."""
    for seed in _SEEDS:
        logs = _Log(), _Log()
        runs = [Run(program, Inputs(seed), log, _BUDGET) for program, log in zip((source, unrolled), logs)]
        common = min([len(log.entries) for log, run in zip(logs, runs) if not run.finished], default=None)
        if logs[0].entries[:common] != logs[1].entries[:common]:
            raise PlanRejected(source.function.location, "an unrolled loop does not run what the source's does")
