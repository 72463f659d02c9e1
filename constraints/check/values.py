"""Checks that each read still finds the value that the source meant, after tiles have moved.

Two programs with the same ops in the same order run in step. Each access lies some distance, its *shift*, from
its twin. For a cell of the source and a shift, one bit says "on some path the source holds a value here that the
other program does not hold that far away". A write clears the bit for its own shift where it surely replaces the
cell. It raises the bit for every other shift, both where it writes in the source and where it lands in the other
program. Cells that hold nothing yet are never wrong. No read may meet a raised bit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...frontend.targets import Space
from ..model import expr
from ..model.cells import Cells, Use, touched_bytes
from ..model.dataflow import Flow, State
from ..model.program import Access, Loop, Program, Step, Undefine, steps
from ..model.regions import Span, SpanIndex, first_overlap, members
from .errors import PlanRejected


class _Effect(NamedTuple):
    use: Use
    read: int
    window: int
    defines: int
    repairs: int
    spoils: int
    overwrites: int  # Spoiled if they hold anything.


def check_values(source: Program, moved: Program) -> None:
    cells, before, after = Cells(source), steps(source.body), steps(moved.body)
    if [step.op.origin for step in before] != [step.op.origin for step in after]:
        raise PlanRejected(source.function.location, "the ops are not those of the source")
    twins = {}
    for step, twin in zip(before, after):
        others = [access for access in twin.accesses if access.is_local]
        twins[step] = [
            t for use, b in zip(cells.uses[step], others) for t in _twins(step, use, cells, source, b, moved)
        ]
    if not any(shift for uses in twins.values() for _, _, shift in uses):
        return

    bits: dict[tuple[int, int], int] = {}
    by_cell: dict[int, int] = defaultdict(int)
    by_shift: dict[int, int] = defaultdict(int)
    landed: dict[Space, list[tuple[Span, int]]] = defaultdict(list)
    for use, _, shift in (twin for uses in twins.values() for twin in uses):
        for cell in members(use.read | use.window):
            if (cell, shift) not in bits:
                bit = bits[cell, shift] = 1 << len(bits)
                by_cell[cell] |= bit
                by_shift[shift] |= bit
                space, spans = cells.bytes[cell]
                landed[space] += [((start + shift, end + shift), bit) for start, end in spans]
    indexes = {space: SpanIndex(landed[space]) for space in Space}

    def of(mask: int) -> int:
        return sum(by_cell.get(cell, 0) for cell in members(mask))

    def effect(use: Use, twin: Access, shift: int) -> _Effect:
        own = by_shift[shift]
        if not twin.writes:
            return _Effect(use, of(use.read) & own, of(use.window) & own, 0, 0, 0, 0)
        touched, hit = of(use.touched), indexes[twin.region.space].overlapping(touched_bytes(twin)[1])
        reads = of(use.read) & own, of(use.window) & own
        return _Effect(use, *reads, touched, of(use.replaced) & own, touched & ~own, hit & ~own)

    effects = {step: [effect(*twin) for twin in uses] for step, uses in twins.items()}

    def transfer(node: Step | Undefine | Loop, state: State) -> None:
        wrong, defined = state
        if isinstance(node, Undefine):
            kept = ~of(cells.undefined[node.op])
            wrong, defined = wrong & kept, defined & kept
        elif isinstance(node, Loop):
            wrong |= of(cells.moving[node.number])
        else:
            for e in effects[node]:
                if wrong & e.read and (not e.window or wrong & e.window):
                    value = e.use.access.value
                    raise PlanRejected(
                        node.op.location, f"{node.op.name} may read another value of {value} than the source"
                    )
            for e in effects[node]:
                wrong, defined = wrong & ~e.repairs, defined | e.defines
            for e in effects[node]:
                wrong |= e.spoils | (e.overwrites & defined)
        state[:] = wrong, defined

    Flow(source.body, [0, 0], transfer)


def _twins(
    step: Step, use: Use, cells: Cells, source: Program, twin: Access, moved: Program
) -> Iterator[tuple[Use, Access, int]]:
    """The use with its shift. A tile chosen at run time among several counts as a weak use of each."""
    access = use.access
    shifts = [moved.homes[b].address - source.homes[a].address for a, b in zip(access.homes, twin.homes)]
    if access.region.reach() != twin.region.reach() or len(access.homes) != len(twin.homes):
        raise PlanRejected(step.op.location, f"{access.value} has another shape than in the source")
    if not shifts or (access.region.is_static and twin.region.is_static):
        yield use, twin, twin.spans[0][0] - access.spans[0][0] if access.spans and twin.spans else 0
        return
    for home, shift in zip(access.homes, shifts):
        if not isinstance(shift, int):
            raise PlanRejected(step.op.location, f"{access.value} has not moved by a fixed distance")
        if len(set(shifts)) == 1:
            yield use, twin, shift
            return
        start = expr.low(source.homes[home].address)
        span = start, start + source.homes[home].size
        inside = sum(1 << cell for cell in members(use.touched) if first_overlap(cells.bytes[cell][1], [span]))
        landed = twin._replace(spans=((span[0] + shift, span[1] + shift),))
        yield Use(access, use.touched & inside, 0, use.read & inside, 0), landed, shift
