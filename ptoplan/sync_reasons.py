"""Why each flag and barrier of a proved function is there."""

from __future__ import annotations

from collections.abc import Container
from itertools import islice
from typing import NamedTuple

from .constraints.check.invariant import Invariant, Race
from .constraints.check.prove import Proof
from .constraints.check.purpose import Purpose
from .constraints.model.program import Access, Program, Step, Sync, walk
from .frontend.ir import Op
from .results import CheckedFunction

TRUE_DEPENDENCE, REUSE, EVENT_IDS = "true dependence", "reuse of an address", "event ids"
UNNECESSARY, HANG, OTHER = "unnecessary", "never returns", "other sync"
_MOST_RACES = 2000


class Reason(NamedTuple):
    cause: str
    text: str


def is_closing(node: Step | Sync, program: Program) -> bool:
    """Whether this is the barrier that ends the kernel."""
    return node.op.name == "pto.barrier" and node.op is program.function.body.ops[-2]


def sync_reasons(function: CheckedFunction, shared_waits: Container[Op]) -> dict[Op, Reason]:
    if not isinstance(function.evidence, Proof):
        return {}
    races, reasons = _Races(function.program, function.evidence.invariant, function.purposes), {}
    for purpose in function.purposes:
        if not purpose.needed:
            reason = Reason(UNNECESSARY, "nothing: the proof holds without it")
        elif not purpose.race:
            reason = Reason(EVENT_IDS, "another flag, from being raised again before it is waited for")
        else:
            race = races.nearest(purpose.ops) or purpose.race
            text = f"{_touch(*race.earlier[:2])}, before {_touch(race.step, race.access)}"
            if any(op.origin in shared_waits for op in purpose.ops):
                reason = Reason(EVENT_IDS, f"{text}; it waits early because the ids ran out")
            else:
                reason = Reason(REUSE if _is_reuse(race) else TRUE_DEPENDENCE, text)
        reasons.update(dict.fromkeys(purpose.ops, reason))
    return reasons


class _Races:
    """Without one flag, every chain of orderings through it breaks too. Its own race is the one right at its wait."""

    def __init__(self, program: Program, invariant: Invariant, purposes: list[Purpose]) -> None:
        self._invariant = invariant
        self._spare = {op for purpose in purposes if not purpose.needed for op in purpose.ops}
        self._nodes = {node.op: node for node in walk(program.body)}
        self._positions = {op: position for position, op in enumerate(self._nodes)}

    def nearest(self, group: list[Op]) -> Race | None:
        waits = [node for op in group if isinstance(node := self._nodes[op], Sync) and node.kind != "set"]

        def remoteness(race: Race) -> tuple[int, int, bool, int]:
            earlier, later = race.earlier.step.op, race.step.op
            return (
                (race.earlier.access.pipe is not waits[0].source) + (race.access.pipe is not waits[0].destination),
                min(self._distance(wait.op, later) for wait in waits),
                _is_reuse(race),
                self._distance(earlier, later),
            )

        without = self._spare.union(group)
        faults = islice(self._invariant.faults(self._invariant.solve(without), without), _MOST_RACES)
        return min((fault for fault in faults if isinstance(fault, Race)), key=remoteness, default=None)

    def _distance(self, first: Op, second: Op) -> int:
        """Forwards, and round again as a loop would go."""
        return (self._positions[second] - self._positions[first] - 1) % len(self._positions)


def _is_reuse(race: Race) -> bool:
    return race.access.is_local and not (race.earlier.access.writes and race.access.reads)


def _touch(step: Step, access: Access) -> str:
    what = access.value or "the library's scratch"
    verb = "writes" if access.writes else "reads"
    return f"{step.op.name} at line {step.op.location.line} {verb} {what} in {access.region.space}"
