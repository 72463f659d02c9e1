"""Tile handles: their declarations, addresses and valid shapes."""

from __future__ import annotations

from collections.abc import Sequence

from ...frontend.errors import InputError
from ...frontend.ir import Op, Value
from ...frontend.layout import element_strides, physical_type, slot_stride
from ...frontend.targets import Space
from ...frontend.types import MultiTileType, PointerType, TileType
from . import spelling
from .writer import Binding, Handler, Index, Writer, call, plus, times


def declare(w: Writer, op: Op, value: Value, valid: Sequence[Index] = (), type: TileType | None = None) -> str:
    """Declares a handle. Of `valid`, only the sizes that its type leaves open are used."""
    type = type or value.tile
    name, alias = w.names.variable(value.name), w.type_name(op, type)
    sizes = zip((type.valid_rows, type.valid_cols), valid, spelling.packing(type))
    args = [times(size, packed) for fixed, size, packed in sizes if fixed is None]
    w.bound[value] = Binding(name, alias, tile=type)
    w.line(f"{alias} {call(name, args) if args else name};", name)
    return name


def _assign(w: Writer, value: Value, address: Index) -> None:
    text = f"({address})" if " " in str(address) else address
    w.line(f"TASSIGN({w[value]}, (uint64_t){text});", w[value])


def _place(w: Writer, op: Op, address: Index, valid: Sequence[Index], type: TileType | None = None) -> None:
    result = op.results[0]
    declare(w, op, result, valid, type)
    _assign(w, result, address)
    w.bound[result] = w.bound[result]._replace(address=address)


def valid_shape(w: Writer, op: Op, otherwise: TileType) -> list[Index]:
    sizes = {"valid_row": otherwise.rows, "valid_col": otherwise.cols}
    return [w.index(op[role]) if role in op.operands else size for role, size in sizes.items()]


def rebound(w: Writer, tile: Value) -> None:
    """Notes that from here on only the handle knows its address."""
    w.bound[tile] = w.bound[tile]._replace(address=None)


def _alloc(w: Writer, op: Op) -> None:
    _place(w, op, w.index(op["addr"]), valid_shape(w, op, op.results[0].tile))


def _slot(w: Writer, op: Op) -> None:
    buffers, slot = op["source"], w.index(op["slot"])
    assert isinstance(buffers.type, MultiTileType)
    if buffers.op is None or buffers.op.name != "pto.alloc_multi_tile":
        raise InputError(op.location, f"%{buffers.name} must come directly from pto.alloc_multi_tile")
    # As in ptoas, an index that is out of range selects the first slot.
    slots = buffers.type.slots
    slot = slot * (0 <= slot < slots) if isinstance(slot, int) else f"((uint64_t){slot} < {slots} ? {slot} : 0)"
    address = plus(w.index(buffers.op["addr"]), times(slot, slot_stride(buffers.type.slot)))
    _place(w, op, address, valid_shape(w, buffers.op, buffers.type.slot))


def _subview(w: Writer, op: Op) -> None:
    parent, child = w.bound[op["source"]].tile, op.results[0].tile
    assert parent
    strides = element_strides(parent)
    steps = [times(w.index(at), stride, parent.dtype.size) for at, stride in zip(op.many("offsets"), strides)]
    start = w.bound[op["source"]].address
    address = plus(f"(int64_t){w[op['source']]}.data()" if start is None else start, *steps)
    _place(w, op, address, valid_shape(w, op, child), physical_type(parent, child))
    if start is None:
        rebound(w, op.results[0])


def _reshape(w: Writer, op: Op) -> None:
    name = declare(w, op, op.results[0])
    w.line(f"TRESHAPE({name}, {w[op['source']]});", name)


def _bitcast(w: Writer, op: Op) -> None:
    declare(w, op, op.results[0])
    _assign(w, op.results[0], f"{w[op['source']]}.data()")


def _tassign(w: Writer, op: Op) -> None:
    _assign(w, op["tile"], w.index(op["addr"]))
    rebound(w, op["tile"])
    w.bound[op.results[0]] = w.bound[op["tile"]]


def _valid_sizes(*getters: str) -> Handler:
    return lambda w, op: [w.define(op, f"{w[op['tile']]}.{getter}()", index) for index, getter in enumerate(getters)]


def _data(w: Writer, op: Op) -> None:
    tile, type = op["tile"], op.results[0].type
    is_same = type == PointerType(tile.tile.dtype, tile.tile.space) and tile.tile.space is not Space.BIAS
    w.define(op, f"{'' if is_same else f'({w.type_name(op, type)})'}{w[tile]}.data()")


HANDLERS: dict[str, Handler] = {
    "pto.alloc_tile": _alloc,
    "pto.alloc_multi_tile": lambda w, op: None,
    "pto.multi_tile_get": _slot,
    "pto.declare_tile": lambda w, op: declare(w, op, op.results[0], valid_shape(w, op, op.results[0].tile)),
    "pto.tassign": _tassign,
    "pto.subview": _subview,
    "pto.treshape": _reshape,
    "pto.bitcast": _bitcast,
    "pto.set_validshape": lambda w, op: w.call(
        f"{w[op['tile']]}.SetValidShape", w[op["valid_row"]], w[op["valid_col"]]
    ),
    "pto.get_validshape": _valid_sizes("GetValidRow", "GetValidCol"),
    "pto.tile_valid_rows": _valid_sizes("GetValidRow"),
    "pto.tile_valid_cols": _valid_sizes("GetValidCol"),
    "pto.tile_buf_addr": _data,
}
