"""Follows tiles, pointers and views through the ops that make them, and turns effects into accesses."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ...frontend.fifos import Fifo
from ...frontend.ir import Op, Value
from ...frontend.layout import slot_stride
from ...frontend.ops.schema import LIBRARY, Effect, Mode
from ...frontend.targets import LIBRARY_SCRATCH, Pipe, Space, Target
from ...frontend.types import MultiTileType, PointerType, TileType, ViewType
from . import expr
from .expr import Term
from .handles import (
    Handle,
    Pointer,
    Tile,
    as_view,
    cache_lines,
    dense_view,
    footprint,
    fractals_around,
    has_plain_layout,
    view_region,
    whole_tile,
    window,
)
from .program import VIRTUAL, Access, Home
from .regions import Region, Span

Environment = dict[Hashable, Handle]
# MX scales lie in a memory of their own, at an address that follows their L0 tile. It is modelled as lying this far up.
_SCALE_OFFSET = 1 << 20


def handle_of(value: Value) -> Value:
    """`pto.tassign` returns the very handle that it rebinds."""
    while value.op is not None and value.op.name == "pto.tassign":
        value = value.op["tile"]
    return value


class Memory:
    def __init__(self, target: Target, values: Environment, addresses: Mapping[Op, int]) -> None:
        self.target = target
        self.values = values
        self.homes: dict[Op, Home] = {}
        self.wandering: set[int] = set()  # Allocations whose handles pass round a loop.
        self.loosely_tracked: set[Value] = set()
        self._addresses = addresses
        self._numbers: dict[Hashable, int] = {}
        self._roots: dict[Hashable, int] = {}
        self._owners: dict[int, Op] = {}
        self._spaces: dict[int, Space] = {}
        self._enclosing: dict[Op, Span] = {}

    def number(self, owner: Hashable) -> int:
        return self._numbers.setdefault(owner, len(self._numbers) + 1)

    def gm_root(self, owner: Hashable) -> int:
        return self._roots.setdefault(owner, len(self._roots) + 1)

    def scalar(self, value: Value) -> Term:
        return self.values[value][0]

    def optional(self, op: Op, role: str) -> Term | None:
        return self.scalar(op[role]) if op.get(role) else None

    def tile(self, value: Value) -> Tile:
        return Tile(*self.values[handle_of(value)])

    def allocate(self, op: Op, space: Space, address: Term | None, size: int) -> Pointer:
        number = self.number(op)
        address = self._addresses.get(op, number * VIRTUAL if address is None else address)
        self.homes[op] = Home(space, address, size)
        self._owners[number], self._spaces[number] = op, space
        return Pointer(number, address)

    def foreign(self, value: Value, sizes: list[Term]) -> Handle:
        """Memory that the caller owns, taken to overlap nothing else."""
        type = value.type
        if isinstance(type, ViewType):
            return dense_view(self.gm_root(value), 0, sizes)
        if isinstance(type, PointerType) and type.space is Space.GM:
            return Pointer(self.gm_root(value), 0)
        number = self.number(value)
        if isinstance(type, PointerType):
            return Pointer(number, number * VIRTUAL + VIRTUAL // 2)
        return whole_tile(
            number, number * VIRTUAL, type.slot if isinstance(type, MultiTileType) else value.tile, *sizes
        )

    def derive(self, op: Op) -> Handle | None:
        """The result of an op that makes a handle, or None if it is another kind of op."""
        name, type = op.name.removeprefix("pto."), op.results[0].type
        valid = self.optional(op, "valid_row"), self.optional(op, "valid_col")
        if name in ("alloc_tile", "alloc_multi_tile"):
            slot = type.slot if isinstance(type, MultiTileType) else op.results[0].tile
            size = slot.size + (slot_stride(slot) * (type.slots - 1) if isinstance(type, MultiTileType) else 0)
            tile = whole_tile(0, 0, slot, *valid)
            if op.attrs.get("pto.view_semantics") == "subview":
                tile, size = self._lowered_subview(op, tile)
            return (*self.allocate(op, slot.space, self.optional(op, "addr"), size), *tile[2:])
        if name == "declare_tile":
            return self.foreign(op.results[0], [])
        if name == "multi_tile_get":
            tile = self.tile(op["source"])
            return tile._replace(address=tile.address + self.scalar(op["slot"]) * slot_stride(op.results[0].tile))
        if name == "subview":
            return self._subview(op, valid)
        if name in ("treshape", "bitcast"):
            tile = self.tile(op["source"])
            kept = (tile.valid_rows, tile.valid_cols) if name == "bitcast" else ()
            view = whole_tile(tile.home, tile.address, op.results[0].tile, *kept)
            source = op["source"].tile
            if name == "bitcast" and tile.pitch != whole_tile(0, 0, source).pitch:
                return view._replace(rows=tile.rows, cols=tile.cols, pitch=tile.pitch)
            return view
        if name == "tile_buf_addr":
            return self.tile(op["tile"])[:2]
        if name == "addptr" and isinstance(type, PointerType):
            root, offset = self.values[op["pointer"]]
            return Pointer(root, offset + self.scalar(op["offset"]) * type.dtype.size)
        if name == "castptr" and isinstance(type, PointerType):
            source_handle = self.values[op["source"]]
            return source_handle[:2] if len(source_handle) > 1 else Pointer(0, source_handle[0])
        if name == "castptr" and isinstance(pointer := op["source"].type, PointerType):
            root, offset = self.values[op["source"]]
            is_known = pointer.space is not Space.GM and expr.high(offset) < VIRTUAL
            return (offset if is_known else expr.opaque(root, offset),)
        if name == "make_tensor_view":
            return (*self.values[op["pointer"]], *map(self.scalar, (*op.many("shape"), *op.many("strides"))))
        if name == "partition_view" and isinstance(type, ViewType):
            whole = as_view(self.values[op["source"]])
            skipped = sum(self.scalar(at) * stride for at, stride in zip(op.many("offsets"), whole.strides))
            sizes = list(map(self.scalar, op.many("sizes")))
            if len(type.shape) == len(sizes):  # The C++ takes a size from the type where it can.
                sizes = [size if dim is None else dim for size, dim in zip(sizes, type.shape)]
            return whole._replace(offset=whole.offset + skipped * type.dtype.size, sizes=sizes).flat()
        return None

    def _subview(self, op: Op, valid: tuple[Term | None, Term | None]) -> Tile:
        parent, type, result = self.tile(op["source"]), op["source"].tile, op.results[0].tile
        row, col = map(self.scalar, op.many("offsets"))
        rows, cols = op.attrs["sizes"]
        start = window(parent, type, type.space, (row, col), (rows, cols)).start
        view = whole_tile(parent.home, start, result._replace(rows=rows, cols=cols), *valid)
        return view._replace(pitch=parent.pitch)

    def _lowered_subview(self, op: Op, tile: Tile) -> tuple[Tile, int]:
        """ptoas writes a subview as a tile of its parent's shape, at the parent's address plus an offset."""
        type, total = op.results[0].tile, op["addr"].op
        if total is not None and total.name == "arith.addi":
            base = self.scalar(total["lhs"])
            sizes = [home.size for home in self.homes.values() if home[:2] == (type.space, base)]
            if sizes:
                self._enclosing[op] = expr.low(base), expr.high(base) + max(sizes)
        tile = tile._replace(
            rows=expr.minimum(tile.valid_rows, tile.rows), cols=expr.minimum(tile.valid_cols, tile.cols)
        )
        return tile, min(type.size, footprint(tile, type, type.space).hull()[1])

    def _extent(self, op: Op) -> Span:
        _, address, size = self.homes[op]
        return self._enclosing.get(op) or (expr.low(address), expr.high(address) + size)

    def bind_scale(self, op: Op) -> Tile:
        source = self.tile(op["src"])
        return self.tile(op["dst"])._replace(home=source.home, address=source.address + _SCALE_OFFSET)

    def slot(self, fifo: Fifo, space: Space, count: Term, tile_size: int) -> Pointer:
        """The local slot that the FIFO uses after `count` others."""
        stride = tile_size if fifo.gm and self.target.name == "a5" else fifo.slot_size
        owner = fifo.buffer and fifo.buffer.op
        if owner in self.homes:
            base = Pointer(self.number(owner), self.homes[owner].address)
        else:
            given = fifo.buffer.constant if fifo.buffer else None
            base = self.allocate(fifo.init, space, given, fifo.slot_size * fifo.local_slots)
        return Pointer(base.root, base.offset + expr.modulo(count, fifo.local_slots) * stride)

    def accesses(self, op: Op, effect: Effect) -> list[Access]:
        if effect.role == LIBRARY:
            span = LIBRARY_SCRATCH.start, LIBRARY_SCRATCH.stop
            region = Region(Space.VEC, 0, span[0], span[1] - span[0])
            return [Access(LIBRARY, None, effect.mode, effect.pipe, region, (span,))]
        values = op.results[:1] if effect.role == "result" else op.many(effect.role)
        return [access for value in values if (access := self.access(op, value, effect))]

    def access(self, op: Op, value: Value, effect: Effect) -> Access | None:
        type, extent = value.type, effect.extent
        if isinstance(type, TileType):
            return self._tile_access(op, value, effect)
        if isinstance(type, ViewType):
            region = view_region(as_view(self.values[value]), type.dtype.size)
            if extent.part == "onward":
                region = region._replace(run=VIRTUAL * VIRTUAL, dims=())
        elif isinstance(type, PointerType):
            root, offset = self.values[value]
            if extent.part == "element":
                offset += sum(self.scalar(op[role]) for role in extent.at) * type.dtype.size
                region = Region(type.space, root, offset, type.dtype.size)
            else:
                region = Region(type.space, root, offset - VIRTUAL // 2, VIRTUAL)
            if type.space is not Space.GM:
                region = region._replace(root=0)
                access = self.local(effect, value, root, region)
                return access._replace(part=region) if extent.part == "element" else access
        else:
            return None
        return Access(
            effect.role, value, effect.mode, effect.pipe, cache_lines(region) if effect.pipe is Pipe.S else region
        )

    def local(self, effect: Effect, value: Value | None, home: Term, region: Region) -> Access:
        """An access within the allocation numbered `home`, which a dynamic offset is taken not to leave."""
        numbers = [home] if isinstance(home, int) else expr.possible_values(home) or sorted(self.wandering)
        owners = tuple(self._owners[n] for n in numbers if self._spaces.get(n) is region.space)
        spans = [region.hull()]
        if not region.is_static:
            bounds = [(n * VIRTUAL, (n + 1) * VIRTUAL) for n in numbers if n and n not in self._owners]
            bounds += map(self._extent, owners)
            if (
                0 in numbers
                or not bounds
                or expr.low(region.start) - bounds[0][0] in range(_SCALE_OFFSET, VIRTUAL // 4)
            ):
                bounds.append((0, VIRTUAL // 2))
            spans = [(max(start, spans[0][0]), min(end, spans[0][1])) for start, end in bounds]
        spans = [(start, end) for start, end in spans if start < end]
        return Access(effect.role, value, effect.mode, effect.pipe, region, tuple(spans), homes=owners)

    def _tile_access(self, op: Op, value: Value, effect: Effect) -> Access:
        tile, type = self.tile(value), value.tile
        space = self._spaces.get(tile.home, type.space) if isinstance(tile.home, int) else type.space
        region = footprint(tile, type, space)
        part, packed = self._part(op, value, region, effect)
        if part is not None and effect.extent.at and not type.is_boxed:
            region = part if effect.extent.part == "element" else _whole_blocks(part, region)
        if effect.mode is Mode.SCRATCH:
            part = None
        access = self.local(effect, value, tile.home, region)
        if type.is_boxed and len(effect.extent.at) == 2 and effect.extent.shape_of:
            at = [self.scalar(op[role]) for role in effect.extent.at]
            access = access._replace(fractals=fractals_around(tile, type, space, at, op[effect.extent.shape_of].tile))
        return access._replace(part=part, packed=packed, shape=(tile.valid_rows, tile.valid_cols))

    def _part(self, op: Op, value: Value, whole: Region, effect: Effect) -> tuple[Region | None, bool]:
        tile, type, extent = self.tile(value), value.tile, effect.extent
        at = [self.scalar(op[role]) for role in extent.at]
        if extent.part == "element":
            plain = not type.is_boxed and tile.pitch == (tile.cols if type.is_row_major else tile.rows)
            element = Region(whole.space, 0, tile.address + at[0] * type.dtype.size, type.dtype.size)
            return element if plain else None, False
        shapes = (op[role] for role in (extent.shape_of, extent.within) if role)
        if extent.part == "some" or (self.loosely_tracked and self.loosely_tracked & {value, *shapes}):
            return None, False
        model = self.tile(op[extent.shape_of]) if extent.shape_of else tile
        shape = model.valid_rows, model.valid_cols
        if extent.within:
            limit = self.tile(op[extent.within])
            shape = expr.minimum(shape[0], limit.valid_rows), expr.minimum(shape[1], limit.valid_cols)
        if extent.part == "whole":
            at, shape = [], (tile.rows, tile.cols)
        if at and type.is_boxed:
            inside = zip(at, shape, (tile.valid_rows, tile.valid_cols))
            if effect.mode is not Mode.READ or any(expr.at_most(a + n, valid) != 1 for a, n, valid in inside):
                return None, False
            at, shape = [], (tile.valid_rows, tile.valid_cols)
        shape = expr.minimum(shape[0], tile.rows), expr.minimum(shape[1], tile.cols)
        is_whole = not at and shape == (tile.rows, tile.cols)
        if not has_plain_layout(type):
            return whole if is_whole else None, False
        row, col = at or (0, 0)
        return window(tile, type, whole.space, (row, col), shape), type.is_boxed and not is_whole


def _whole_blocks(part: Region, whole: Region) -> Region:
    """A window's rows, rounded up as transfers do."""
    return part._replace(run=expr.minimum(expr.ceil_div(part.run, 32) * 32, whole.run))
