"""Where each tile of a placed function lies, and over which of its ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from .constraints.model.program import VIRTUAL, Access, Loop, Program, Step, steps, walk
from .constraints.model.regions import Span
from .constraints.plan.draft import peaks
from .emit.report.records import LoopSpan, MemoryMap, SpaceMap, Stay
from .frontend.ir import Op
from .frontend.layout import slot_stride
from .frontend.targets import Space

Use = tuple[int, Step, Access]


def memory_map(program: Program, lower_bounds: Mapping[str, int]) -> MemoryMap | None:
    """None if no tile has an address."""
    ordered = [step for step in steps(program.body) if step.accesses]
    loops = _loop_spans(program, ordered)
    uses: dict[tuple[Op, Span], list[Use]] = defaultdict(list)
    for position, step in enumerate(ordered):
        for access in step.accesses:
            for home in (home for home in access.homes if home in program.homes and home.name != "pto.reserve_buffer"):
                for slot in _slots(program, home, access):
                    uses[home, slot].append((position, step, access))
    lives = {key: list(_lives(some, key[1], loops)) for key, some in uses.items()}
    for op, (_, address, size) in program.homes.items():
        if op.name == "pto.reserve_buffer" and isinstance(address, int):
            lives[op, (address, address + size)] = [(0, max(0, len(ordered) - 1))]
    # Unrolling gives a rotating tile one allocation for each slot.
    slots: dict[Op, set[Span]] = defaultdict(set)
    for home, slot in lives:
        slots[home.origin].add(slot)
    stays: dict[Space, list[Stay]] = defaultdict(list)
    for (home, (start, end)), spans in lives.items():
        name = home.attrs.get("name") or (str(home.results[0]) if home.results else home.name)
        turn = sorted(slots[home.origin]).index((start, end)), len(slots[home.origin])
        for span in spans if start < VIRTUAL else ():
            stays[program.homes[home].space].append(Stay(name, home.location.line, start, end - start, *span, *turn))
    spaces = [
        SpaceMap(space.value, program.target.capacity[space], peak, lower_bounds.get(space), stays[space])
        for space, peak in peaks(program).items()
    ]
    positions = [f"{step.op.name} (line {step.op.location.line})" for step in ordered]
    return MemoryMap(positions, list(loops.values()), spaces) if spaces else None


def _loop_spans(program: Program, ordered: list[Step]) -> dict[int, LoopSpan]:
    inside: dict[int, list[int]] = defaultdict(list)
    for position, step in enumerate(ordered):
        for number in step.context.loops:
            inside[number].append(position)
    return {
        loop.number: LoopSpan(loop.op.location.line, loop.depth, inside[loop.number][0], inside[loop.number][-1])
        for loop in walk(program.body)
        if isinstance(loop, Loop) and loop.number in inside
    }


def _slots(program: Program, home: Op, access: Access) -> list[Span]:
    """The places of an allocation that an access may touch."""
    _, address, size = program.homes[home]
    if not isinstance(address, int):
        return list(access.spans)
    slot = getattr(home.results[0].type, "slot", None) if home.results else None
    stride = slot_stride(slot) if slot else max(size, 1)
    places = [(start, min(start + stride, address + size)) for start in range(address, address + size, stride)]
    return [(start, end) for start, end in places if any(a < end and start < b for a, b in access.spans)]


def _lives(uses: list[Use], slot: Span, loops: Mapping[int, LoopSpan]) -> Iterator[Span]:
    """From a write to the last use before the tile is replaced whole, and through each loop that carries it."""
    first, opening, _ = uses[0]
    last = first
    if any(access.reads for position, _, access in uses if position == first) and opening.context.loops:
        carrier = next((n for n in reversed(opening.context.loops) if _is_written_in(n, uses)), None)
        if carrier is not None:
            first, last = loops[carrier].first, loops[carrier].last
    for position, step, access in uses:
        rereads = any(other.reads for at, _, other in uses if at == position)
        if position > last and not rereads and step.context == opening.context and _replaces(access, slot):
            yield first, last
            first = position
        entered = [number for number in step.context.loops if number not in opening.context.loops]
        last = max(last, loops[entered[0]].last if entered else position)
    yield first, last


def _is_written_in(loop: int, uses: list[Use]) -> bool:
    return any(access.writes and loop in step.context.loops for _, step, access in uses)


def _replaces(access: Access, slot: Span) -> bool:
    return access.part is not None and access.part.runs() == [slot]
