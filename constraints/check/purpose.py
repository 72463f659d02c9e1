"""What each flag and barrier of a proved kernel is for, found by taking it away."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from ...frontend.ir import Op
from ..model.flags import Flag
from .invariant import Invariant, Race
from .unfold import Segment, Signal

_BUDGET = 1_500_000  # Instructions visited, since each question costs a pass over the function.


class Purpose(NamedTuple):
    ops: list[Op]  # A barrier, or sets with the waits that they reach.
    race: Race | None  # What goes wrong without them, if it is a race.
    needed: bool


def purposes(invariant: Invariant, overrun_free: bool, asked: Container[Op]) -> Iterator[Purpose]:
    """All the groups that are not `needed` can go together. In a huge function only the first groups are examined."""
    invariant.hazards.trusted = frozenset()  # Nothing is spare on the strength of a further disputed ordering.
    cost = sum(len(segment.instructions) + 1 for segment in invariant.graph.segments)
    gone: set[Op] = set()
    for group in [group for group in _groups(invariant) if all(op in asked for op in group)][: _BUDGET // (4 * cost)]:
        without = gone.union(group)
        faults = invariant.faults(invariant.solve(without), without)
        fault = next((fault for fault in faults if overrun_free or isinstance(fault, Race)), None)
        if fault is None:
            gone = without
        yield Purpose(group, fault if isinstance(fault, Race) else None, fault is not None)


def _groups(invariant: Invariant) -> list[list[Op]]:
    """Barriers, then flags: a set, every wait that may take it, every set that those may take, and so on."""
    groups: dict[Op, list[Op]] = {}
    barriers: dict[Op, None] = {}
    setters: dict[Segment, dict[Flag, Op]] = {invariant.graph.segments[0]: {}}

    def unite(first: Op, second: Op) -> None:
        kept, merged = groups.setdefault(first, [first]), groups.setdefault(second, [second])
        if kept is not merged:
            kept += merged
            groups.update(dict.fromkeys(merged, kept))

    for segment in invariant.graph.segments:
        up = dict(setters[segment])
        for signal in (i for i in segment.instructions if isinstance(i, Signal)):
            if signal.kind == "barrier":
                barriers[signal.op] = None
            elif signal.kind == "set" and not signal.flag.is_mutex:
                up[signal.flag] = signal.op
            elif not signal.flag.is_mutex:
                unite(up.pop(signal.flag), signal.op)
        for successor in segment.successors:
            for flag, op in setters.setdefault(successor, up).items():
                unite(op, up[flag])
    return [[op] for op in barriers] + list({id(group): group for group in groups.values()}.values())
