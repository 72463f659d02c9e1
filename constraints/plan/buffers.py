"""Groups tile operands into buffers by the flow of data, and gives each buffer allocations of its own.

A read and the writes that it may see must move together. Nothing else must: two values in one tile, or at one
address, become two buffers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...frontend.ir import Function, Op, Value
from ...frontend.ops.schema import Overlap
from ...frontend.targets import Space
from ...frontend.types import MultiTileType, TileType
from ..model import expr
from ..model.aliasing import TOLERATED, pairs
from ..model.cells import Cells
from ..model.dataflow import Flow, State
from ..model.program import VIRTUAL, Access, Loop, Program, Step, Undefine, steps
from ..model.regions import first_overlap, members
from .rewrite import ALLOCATIONS, all_blocks, remove_dead

_VIEWS = ("pto.subview", "pto.treshape", "pto.bitcast", "pto.multi_tile_get")
_MERGING_OPS = (
    "scf.yield",
    "scf.for",
    "scf.while",
    "scf.condition",
    "arith.select",
    "pto.tget_scale_addr",
    "pto.tassign",
)
_ESCAPING_OPS = ("pto.tile_buf_addr", "pto.comm.build_async_session", "func.call", "func.return")
# In place these are another library call, which does less. A plan keeps that, and creates it only to save bytes.
CHEAPER_IN_PLACE = ("pto.tfillpad",)
# Above the virtual addresses that lowering hands out, so that the two never meet.
_FIRST_BUFFER = 1 << 24
Operand = tuple[Op, str, Value | None]


class Buffer(NamedTuple):
    space: Space
    size: int
    offsets: dict[Op, int]  # Of its allocations.
    always_live: bool


class Buffers(NamedTuple):
    free: list[Buffer]
    always_live: list[Op]  # Pinned allocations that something outside the function may use at any time.
    kept_overlaps: dict[tuple[Op, str, str], int]  # The input's tolerated overlaps, as the gap between two roles.
    stuck: list[Op]  # Allocations that `replan` could not move.

    def addresses(self, starts: list[int] | None = None) -> dict[Op, int]:
        """Of each allocation. Without `starts`, virtual ones at which no two buffers overlap."""
        starts = starts or [(_FIRST_BUFFER + index) * VIRTUAL for index in range(len(self.free))]
        return {op: start + offset for buffer, start in zip(self.free, starts) for op, offset in buffer.offsets.items()}


def buffer_at(address: int) -> int | None:
    return address // VIRTUAL - _FIRST_BUFFER if address >= _FIRST_BUFFER * VIRTUAL else None


class _Groups:
    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        while (parent := self._parents.setdefault(item, item)) != item:
            self._parents[item] = self._parents[parent]
            item = parent
        return item

    def unite(self, first: Hashable, second: Hashable) -> None:
        self._parents[self.find(second)] = self.find(first)


def _operand(step: Step, access: Access) -> Operand:
    return step.op, access.role, access.value


def _flows(program: Program) -> Iterator[tuple[Operand, Operand]]:
    """Each read with each write that it may see."""
    cells = Cells(program)
    writers: list[Operand] = []
    bits = {}
    for step, uses in cells.uses.items():
        for use in (use for use in uses if use.access.writes):
            bits[step, id(use)] = 1 << len(writers)
            writers.append(_operand(step, use.access))
    seen: dict[Operand, int] = defaultdict(int)

    def transfer(node: Step | Undefine | Loop, state: State) -> None:
        if isinstance(node, Undefine):
            for cell in members(cells.undefined[node.op]):
                state[cell] = 0
        elif isinstance(node, Loop):
            for cell in members(cells.moving[node.number]):
                state[cell] = -1
        else:
            for use in cells.uses[node]:
                through = state[use.window.bit_length() - 1] if use.window else -1
                for cell in members(use.read):
                    seen[_operand(node, use.access)] |= state[cell] & through
            for use in (use for use in cells.uses[node] if use.access.writes):
                for cell in members(use.replaced):
                    state[cell] = 0
            for use in (use for use in cells.uses[node] if use.access.writes):
                for cell in members(use.touched):
                    state[cell] |= bits[node, id(use)]

    Flow(program.body, [0] * len(cells.bytes), transfer)
    for reader, mask in seen.items():
        yield from ((reader, writers[index]) for index in members(mask))


def _allocation(value: Value) -> Op | None:
    while value.op is not None and value.op.name in _VIEWS:
        value = value.op["source"]
    return value.op if value.op is not None and value.op.name in ALLOCATIONS else None


def _tile_operands(function: Function) -> Iterator[Operand]:
    for op in function.body.walk():
        for role, values in op.operands.items():
            yield from ((op, role, value) for value in values if isinstance(value.type, TileType | MultiTileType))


def split_into_buffers(program: Program, replan: bool) -> Buffers:
    """Rewrites the program's function. Without `replan`, whatever has an address keeps it."""
    function, homes, groups = program.function, program.homes, _Groups()
    own = set(function.body.walk())
    accesses = {_operand(step, a): a for step in steps(program.body) for a in step.accesses if a.is_local}
    kept, bound = _unite_by_rules(program, groups)
    for reader, writer in _flows(program):
        groups.unite(reader, writer)

    # A handle that is merged with another or escapes cannot be duplicated, so all of its uses stay together.
    whole = {op for op in homes if op.name not in ALLOCATIONS}
    exposed = set(whole)
    for op, role, value in _tile_operands(function):
        remembers = op.row.fence and (op, role, value) not in accesses
        if value and (home := _allocation(value)) and (remembers or op.name in (*_MERGING_OPS, *_ESCAPING_OPS)):
            whole.add(home)
            exposed |= {home} if op.name in _ESCAPING_OPS else set()
    for operand, access in accesses.items():
        for home in access.homes:
            if home in whole or len(access.homes) > 1 or not (access.value and _allocation(access.value) is home):
                whole.add(home)
                groups.unite(home, operand)
    given = {op for op in homes if op.get("addr") or op.attrs.get("base") is not None or not op.results}
    fixed = {
        op for op in given if not replan or not isinstance(homes[op].address, int) or op not in own or not op.results
    }
    fixed |= {op for op in exposed & given if op.name != "pto.reserve_buffer"} | (homes.keys() - own)
    for operand, access in accesses.items():
        if not access.homes or not fixed.isdisjoint(access.homes):
            groups.unite("pinned", operand)
    for home in fixed:
        groups.unite("pinned", home)
    _unite_partial_uses(program, accesses, groups)

    pinned = groups.find("pinned")
    group_of = {operand: groups.find(operand) for operand in accesses}
    clones = _duplicate(
        function, {o: g for o, g in group_of.items() if g != pinned and whole.isdisjoint(accesses[o].homes)}
    )
    remove_dead(function)
    originals = {copy: op for (op, _), copy in clones.items()}
    held = {home for operand, access in accesses.items() if group_of[operand] == pinned for home in access.homes}
    grouped: dict[Hashable, list[Op]] = defaultdict(list)
    membership = {copy: group for (_, group), copy in clones.items()}
    for op in function.body.walk():
        if op in originals and op.name in ALLOCATIONS:
            grouped[membership[op]].append(op)
        elif op in homes and not (op in given and (op in held or groups.find(op) == pinned)):
            grouped[groups.find(op) if op in whole else op].append(op)
    free = []
    for ops in grouped.values():
        places = [homes[originals.get(op, op)] for op in ops]
        starts = [expr.low(place.address) for place in places]
        offsets = _offsets(starts, [place.size for place in places], bound)
        size = max(offset + place.size for offset, place in zip(offsets, places))
        free.append(Buffer(places[0].space, size, dict(zip(ops, offsets)), not exposed.isdisjoint(ops)))
    moved = {op for buffer in free for op in buffer.offsets}
    stuck = [op for op in function.body.walk() if replan and op in homes and op not in moved and op.results]
    return Buffers(free, [op for op in homes if op in exposed and op not in moved], kept, stuck)


def _unite_by_rules(program: Program, groups: _Groups) -> tuple[dict[tuple[Op, str, str], int], dict[int, int]]:
    """Unites operands that must share an address.

    Returns the tolerated overlaps, and for each tile without an address that must lie on another, the distance to it.
    """
    kept, bound = {}, {}
    for step in steps(program.body):
        for pair in pairs(step, program.target):
            overlapping = isinstance(pair.gap, int) and first_overlap(pair.written.spans, pair.other.spans)
            form = pair.form_at(pair.gap) if overlapping else None
            if Overlap.SAME in pair.forms or form is Overlap.AS_GIVEN or (form and step.op.name in CHEAPER_IN_PLACE):
                groups.unite(_operand(step, pair.written), _operand(step, pair.other))
                if isinstance(pair.gap, int) and pair.gap:
                    bound[expr.low(pair.written.region.start) // VIRTUAL] = -pair.gap
            elif form in TOLERATED:
                kept[step.op, pair.written.role, pair.other.role] = expr.low(pair.gap)
    return kept, bound


def _offsets(starts: list[int], sizes: list[int], bound: dict[int, int]) -> list[int]:
    """Allocations keep their distances, except that distinct tiles without addresses lie side by side."""
    settled = []
    for start in starts:
        for _ in bound:
            start += bound.get(start // VIRTUAL, 0)
        settled.append(start)
    offsets, end = [0] * len(starts), 0
    for tile in dict.fromkeys((start + VIRTUAL // 2) // VIRTUAL for start in settled):
        together = [index for index, start in enumerate(settled) if (start + VIRTUAL // 2) // VIRTUAL == tile]
        lowest = min(settled[index] for index in together)
        for index in together:
            offsets[index] = end + settled[index] - lowest
        end = -(-max(offsets[index] + sizes[index] for index in together) // 512) * 512
    return offsets


def _unite_partial_uses(program: Program, accesses: dict[Operand, Access], groups: _Groups) -> None:
    """A buffer is as large as its allocations, so flows that each use only a part of one stay together."""
    reach: dict[tuple[Hashable, Op], tuple[int, int]] = {}
    for operand, access in accesses.items():
        for home in access.homes[:1] if access.spans else ():
            start, end = reach.get(key := (groups.find(operand), home), access.spans[0])
            reach[key] = min(start, access.spans[0][0]), max(end, access.spans[-1][1])
    covered: dict[Hashable, tuple[int, int]] = {}
    for (group, _), (start, end) in reach.items():
        low, high = covered.get(group, (start, end))
        covered[group] = min(low, start), max(high, end)
    for group, home in reach:
        start, end = covered[group]
        address = expr.low(program.homes[home].address)
        if start > address or end < address + program.homes[home].size:
            groups.unite((home, "in part"), group)


def _duplicate(function: Function, group_of: dict[Operand, Hashable]) -> dict[tuple[Op, Hashable], Op]:
    """Gives each group its own copy of the allocations and views that it uses, next to the originals."""
    clones: dict[tuple[Op, Hashable], Op] = {}
    beside: dict[Op, list[Op]] = defaultdict(list)
    twins: dict[Value, list[Value]] = defaultdict(list)

    def own(value: Value, group: Hashable) -> Value:
        assert value.op is not None
        if (value.op, group) not in clones:
            source = value.op.get("source")
            copy = clones[value.op, group] = value.op.clone({source: own(source, group)} if source else {})
            beside[value.op].append(copy)
            twins[value].append(copy.results[0])
        return clones[value.op, group].results[0]

    for (op, role, value), group in group_of.items():
        if value is not None:
            op.operands[role] = tuple([own(value, group) if other is value else other for other in op.operands[role]])
    for op in function.body.walk():
        if op.name == "pto.set_validshape":
            beside[op] = [op.clone({op["tile"]: twin}) for twin in twins[op["tile"]]]
    for block in all_blocks(function.body):
        block.ops = [new for op in block.ops for new in (op, *beside.get(op, ()))]
    return clones
