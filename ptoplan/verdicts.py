"""Verdicts and witnesses as plain records, and their wording."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .constraints.check.prove import Proof, Unknown
from .constraints.model import expr
from .constraints.model.program import VIRTUAL, Program
from .frontend.errors import Location, PtoplanError, render

if TYPE_CHECKING:
    from .constraints.check.witness import Refutation
    from .constraints.replay.faults import Moment

# What every verdict takes for granted, beside what it `assumes` of one kernel.
SCOPE = {
    "one-core": "it is about one core, whose peers make progress",
    "distinct-pointers": "pointer arguments do not overlap",
    "local-arguments-apart": "tile and UB pointer arguments avoid the kernel's own tiles",
    "no-index-overflow": "index arithmetic does not overflow",
    "views-in-bounds": "run-time offsets and slots stay inside their tile",
}
_HAZARDS = {
    "RAW": "is read while it may still be being written",
    "WAR": "is overwritten while it may still be read",
    "WAW": "is overwritten while it may still be being written",
    "RAR": "is read by two pipes at once",
}


class Event(NamedTuple):
    """One execution of an op in a witness."""

    op: str
    location: Location
    pipe: str
    iterations: list[tuple[int, int]]  # The line of each enclosing loop, and its iteration from 0.
    access: str | None  # "read" or "write".


class Witness(NamedTuple):
    """A run that the simulator has replayed. The fault shows at the last event."""

    message: str
    arguments: dict[str, int]
    events: list[Event]
    hazard: str | None = None
    space: str | None = None
    bytes: tuple[int, int] | None = None
    missing: str | None = None

    def to_json(self) -> dict[str, Any]:
        events = [{**e._asdict(), "location": str(e.location), "line": e.location.line} for e in self.events]
        return {**self._asdict(), "events": events}


class SyncResult(NamedTuple):
    verdict: str  # "proved", "race", "deadlock", "leak", "invalid" or "unknown".
    assumes: list[str]
    scope: list[str]
    flags: int  # `set_flag` ops.
    barriers: int
    location: Location
    witness: Witness | None = None
    reason: str | None = None  # For a verdict that has neither proof nor witness.

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in self._asdict().items() if key != "location"}
        return fields | {"witness": self.witness and self.witness.to_json()}

    def message(self) -> str:
        """What is wrong, for any verdict but `proved`."""
        if not self.witness:
            return f"{'the sync is undecided: ' if self.verdict == 'unknown' else ''}{self.reason}"
        arguments = ", ".join(f"{name} = {value}" for name, value in self.witness.arguments.items())
        where = (
            f" on {self.witness.space} bytes [{self.witness.bytes[0]}, {self.witness.bytes[1]})"
            if self.witness.bytes
            else ""
        )
        kind = "invalid sync" if self.verdict == "invalid" else self.verdict
        return f"{kind}{where}{f' when {arguments}' if arguments else ''}: {self.witness.message}"

    def notes(self) -> list[tuple[Location, str]]:
        notes = []
        for event in self.witness.events if self.witness else ():
            laps = "".join(f", iteration {count} of the loop at line {line}" for line, count in event.iterations)
            notes.append(
                (event.location, f"{event.op} {f'{event.access}s' if event.access else 'runs'} on {event.pipe}{laps}")
            )
        return [*notes, (self.location, self.witness.missing)] if self.witness and self.witness.missing else notes

    def diagnostic(self, severity: str) -> str:
        return render(severity, self.location, self.message(), self.notes())


class SyncError(PtoplanError):
    """Hand-written sync hangs, leaks or breaks the flag protocol, which adding more cannot mend."""

    function: str
    sync: SyncResult


def summarise(
    program: Program, outcome: Proof | Refutation | Unknown, assumed: Iterable[str], may_alias: bool
) -> SyncResult:
    names = [op.name for op in program.function.body.walk()]
    result = SyncResult(
        "proved",
        sorted({*assumed, *(outcome.relies_on if isinstance(outcome, Proof) else ())}),
        [name for name in SCOPE if not (may_alias and name == "distinct-pointers")],
        names.count("pto.set_flag") + names.count("pto.set_flag_dyn"),
        names.count("pto.barrier"),
        program.function.location,
    )
    if isinstance(outcome, Proof):
        return result
    if isinstance(outcome, Unknown):
        return result._replace(
            verdict="unknown", reason=outcome.reason, location=outcome.op.location if outcome.op else result.location
        )
    witness = _witness(outcome)
    return result._replace(verdict=outcome.fault.verdict, witness=witness, location=witness.events[-1].location)


def _witness(refutation: Refutation) -> Witness:
    fault = refutation.fault
    witness = Witness(fault.message, refutation.values, [_event(moment) for moment in fault.moments])
    if fault.bytes is None:
        return witness
    first, second = fault.moments
    assert first.access and second.access
    region = second.access.region
    # A tile without an address is its own storage, so its bytes count from its start.
    base = expr.low(region.start) // VIRTUAL * VIRTUAL if second.access.is_local else 0
    what = second.access.value or first.access.value or "the library's scratch"
    order = f"{first.pipe} before {second.pipe}" if first.pipe is not second.pipe else f"the two ops on {first.pipe}"
    lap = next((a[0] for a, b in zip(first.iterations, second.iterations) if a[0] is b[0] and a[1] != b[1]), None)
    across = f" across the back edge of the loop at line {lap.location.line}" if lap else ""
    return witness._replace(
        message=f"{what} {_HAZARDS[fault.message]}",
        hazard=fault.message,
        space=region.space.value,
        bytes=(fault.bytes[0] - base, fault.bytes[1] - base),
        missing=f"no flag or barrier orders {order}{across}",
    )


def _event(moment: Moment) -> Event:
    access = moment.access and ("write" if moment.access.writes else "read")
    laps = [(loop.location.line, count) for loop, count in moment.iterations]
    return Event(moment.op.name, moment.op.location, str(moment.pipe), laps, access)
