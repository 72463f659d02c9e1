"""Which buffers are live together, and so the placement problem of each memory space."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ...frontend.ir import Op
from ...frontend.ops.schema import LIBRARY, Overlap
from ...frontend.targets import ALIGNMENT, LIBRARY_SCRATCH, Pipe, Space
from ..model import expr
from ..model.aliasing import Pair, pairs
from ..model.cells import Cells
from ..model.dataflow import Flow, State
from ..model.program import VIRTUAL, Loop, Program, Step, Undefine
from ..model.regions import members
from .buffers import Buffers, buffer_at
from .problem import Problem


class Item(NamedTuple):
    """A buffer to place, or a range of pinned memory."""

    space: Space
    size: int
    pinned: int | None
    allocations: tuple[Op, ...]


class Presence(NamedTuple):
    """Items, around one step."""

    before: set[int]
    read: set[int]
    written: set[int]
    after: set[int]


class Lifetimes:
    """`program` is lowered at the buffers' virtual addresses. The first items are those buffers."""

    def __init__(self, program: Program, buffers: Buffers) -> None:
        self.program, self.buffers = program, buffers
        self.items = [Item(buffer.space, buffer.size, None, tuple(buffer.offsets)) for buffer in buffers.free]
        self.cells = cells = Cells(program)
        self.always = {index for index, buffer in enumerate(buffers.free) if buffer.always_live}
        for op in buffers.always_live:
            space, address, size = program.homes[op]
            if isinstance(address, int) and address < VIRTUAL:
                self.always.add(len(self.items))
                self.items.append(Item(space, size, address, (op,)))
        self._owners: list[list[int]] = []
        for cell in range(len(cells.bytes)):
            self._owners.append(self._find_owners(cell))
        self._known: dict[int, set[int]] = {}
        self.presence = self._follow()
        self.pipes: list[set[Pipe]] = [set() for _ in self.items]
        for use in (use for uses in cells.uses.values() for use in uses):
            for item in self.owners(use.touched):
                self.pipes[item].add(use.access.pipe)
        self.uses_library = any(use.access.role == LIBRARY for uses in cells.uses.values() for use in uses)
        self.conflicts: list[set[int]] = [set() for _ in self.items]
        self.in_place: dict[tuple[int, int], int | None] = {}
        self.blame: dict[tuple[int, int], Step] = {}  # For conflicts that come from an alias rule alone.
        self._find_conflicts()

    def _find_owners(self, cell: int) -> list[int]:
        if cell in self.cells.atoms_of:
            return [owner for atom in members(self.cells.atoms_of[cell]) for owner in self._owners[atom]]
        space, spans = self.cells.bytes[cell]
        owners = {index for start, _ in spans if (index := buffer_at(start)) is not None}
        capacity = self.program.target.capacity[space]
        for start, end in spans:
            in_library = space is Space.VEC and (start, end) == (LIBRARY_SCRATCH.start, LIBRARY_SCRATCH.stop)
            if start < capacity and not in_library:
                owners.add(len(self.items))
                self.items.append(Item(space, min(end, capacity) - max(start, 0), max(start, 0), ()))
        return sorted(owners)

    def owners(self, cells: int) -> set[int]:
        if cells not in self._known:
            self._known[cells] = {owner for cell in members(cells) for owner in self._owners[cell]}
        return self._known[cells]

    def _follow(self) -> dict[Step, Presence]:
        """A cell is live where some path has written it and some path will read it."""
        cells = self.cells
        masks = {}
        for step, uses in cells.uses.items():
            read = written = replaced = 0
            for use in uses:
                read |= use.window or use.read
                written |= use.touched if use.access.writes else 0
                replaced |= use.replaced
            masks[step] = read, written, replaced
        defined: dict[Step, int] = defaultdict(int)
        needed: dict[Step, int] = defaultdict(int)

        def forward(node: Step | Undefine | Loop, state: State) -> None:
            if isinstance(node, Undefine):
                state[0] &= ~cells.undefined[node.op]
            elif isinstance(node, Step):
                defined[node] |= state[0]
                state[0] |= masks[node][1]

        def backward(node: Step | Undefine | Loop, state: State) -> None:
            if isinstance(node, Undefine):
                state[0] &= ~cells.undefined[node.op]
            elif isinstance(node, Step):
                needed[node] |= state[0]
                state[0] = state[0] & ~masks[node][2] | masks[node][0]
            else:
                for window in members(state[0] & cells.moving[node.number]):
                    state[0] = state[0] & ~(1 << window) | cells.atoms_of[window]

        Flow(self.program.body, [0], forward)
        Flow(self.program.body, [0], backward, backward=True)
        presence = {}
        for step, (read, written, replaced) in masks.items():
            touched = 0
            for use in cells.uses[step]:
                touched |= use.touched if use.access.reads else 0
            before, after = (needed[step] & ~replaced | read) & defined[step], needed[step] & (defined[step] | written)
            presence[step] = Presence(*map(self.owners, (before, touched, written, after)))
        return presence

    def _separate(self, first: int, second: int, gap: int | None = None) -> None:
        a, b = self.items[first], self.items[second]
        if first != second and a.space is b.space and (a.pinned is None or b.pinned is None):
            if gap is not None and second not in self.conflicts[first]:
                self.in_place[first, second], self.in_place[second, first] = gap, -gap
            elif self.in_place.get((first, second), gap) != gap:
                self.in_place[first, second] = self.in_place[second, first] = None
            self.conflicts[first].add(second)
            self.conflicts[second].add(first)

    def _find_conflicts(self) -> None:
        for item in self.always:
            for other in range(len(self.items)):
                self._separate(item, other)
        for step, (_, _, written, after) in self.presence.items():
            for item in written:
                for other in after:
                    self._separate(item, other)
            touched = {id(use.access): self.owners(use.touched) for use in self.cells.uses[step]}
            for pair in pairs(step, self.program.target):
                for item in touched[id(pair.written)]:
                    for other in touched[id(pair.other)]:
                        gap = self._in_place_gap(step, pair, item, other)
                        if gap is None and other not in after and other not in self.conflicts[item]:
                            self.blame[item, other] = step
                        self._separate(item, other, gap)

    def _in_place_gap(self, step: Step, pair: Pair, item: int, other: int) -> int | None:
        """The distance between two items at which the op may run in place."""
        gap = self.buffers.kept_overlaps.get((step.op, pair.written.role, pair.other.role))
        # On a3, an op that reads a tile from a split pop must not write onto its other source.
        popped = self.program.target.name == "a3" and any(
            home.name not in ("pto.alloc_tile", "pto.alloc_multi_tile") for a in step.accesses for home in a.homes
        )
        if gap is None and pair.form_at(0) is Overlap.EXACT and not popped:
            gap = 0
        starts = pair.written.region.start, pair.other.region.start
        if gap is None or not all(isinstance(start, int) for start in starts):
            return None
        inside = [expr.low(start) % VIRTUAL - (self.items[i].pinned or 0) for start, i in zip(starts, (item, other))]
        gap += inside[1] - inside[0]
        return None if gap % ALIGNMENT[self.items[item].space] else gap

    def problems(self, budgets: Mapping[Space, int]) -> dict[Space, tuple[Problem, list[int]]]:
        """For each space its problem, and the item that each buffer of that problem is."""
        in_order = dict.fromkeys(i for here in self.presence.values() for i in sorted(here.written | here.read))
        by_space: dict[Space, list[int]] = defaultdict(list)
        for item in {**dict.fromkeys(sorted(self.always)), **in_order, **dict.fromkeys(range(len(self.items)))}:
            by_space[self.items[item].space].append(item)
        crowds = [
            crowd | self.always for b, r, w, a in self.presence.values() if w for crowd in (b | r | w, a | w, b | r)
        ]
        found = {}
        for space, items in by_space.items():
            number = {item: index for index, item in enumerate(items)}
            capacity = min(self.program.target.capacity[space], budgets.get(space, VIRTUAL))
            if space is Space.VEC and self.uses_library:
                capacity = min(capacity, LIBRARY_SCRATCH.start)
            problem = Problem(
                [self.items[item].size for item in items],
                [{number[other] for other in self.conflicts[item]} for item in items],
                {
                    (number[i], number[j]): gap
                    for (i, j), gap in self.in_place.items()
                    if gap is not None and i in number
                },
                {number[item]: pinned for item in items if (pinned := self.items[item].pinned) is not None},
                ALIGNMENT[space],
                capacity,
                list(dict.fromkeys(tuple(sorted(number[i] for i in crowd if i in number)) for crowd in crowds)),
            )
            found[space] = problem, items
        return found
