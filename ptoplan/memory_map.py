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
    highest = peaks(program)
    spaces = [
        SpaceMap(space.value, program.target.capacity[space], peak, lower_bounds.get(space), stays[space])
        for space in Space
        if (peak := highest.get(space))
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
    last, reads = first, {position for position, _, access in uses if access.reads}
    if opening.context.loops and _reads_earlier_iteration(uses):
        first, last = loops[opening.context.loops[-1]][2:]
    for position, step, access in uses:
        if position > last and position not in reads and step.context == opening.context and _replaces(access, slot):
            yield first, last
            first = position
        entered = [number for number in step.context.loops if number not in opening.context.loops]
        last = max(last, loops[entered[0]].last if entered else position)
    yield first, last


def _reads_earlier_iteration(uses: list[Use]) -> bool:
    """Whether the tile is written, but before its first read either not at all or only on one other branch."""
    position, reader = next(((at, step) for at, step, access in uses if access.reads), (0, None))
    if reader is None or not any(access.writes for _, _, access in uses):
        return False
    earlier = {step.context.guards for at, step, _ in uses if at < position}
    return len(earlier) < 2 and not any(set(guards) <= set(reader.context.guards) for guards in earlier)


def _replaces(access: Access, slot: Span) -> bool:
    return access.part is not None and access.part.runs() == [slot]
