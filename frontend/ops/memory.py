"""Rows that declare or view local storage: tiles, reserved buffers, arrays and structs."""

from __future__ import annotations

from ..ir import Op
from ..layout import fractal_shape
from ..targets import Space, Target
from ..type_syntax import is_struct, type_text
from ..types import I32, INDEX, ROW_PLUS_ONE, MultiTileType, OpaqueType, PointerType, TileType, Type
from .common import (
    as_inferred,
    check_range,
    fault,
    gives,
    handle,
    in_range,
    index,
    like,
    same_types,
    scalar,
    slot_type,
    typed,
)
from .schema import Attr, Kind, Operand, Row, Rule

VALID_ROLES = ("valid_row", "valid_col")
OPTIONAL_VALID = tuple(index(role, optional=True) for role in VALID_ROLES)
_SOURCE, _TILE = Operand("source"), Operand("tile")
_ALLOC_INS = (scalar("addr", optional=True), *OPTIONAL_VALID)
_ALLOC = "(? addr = %addr?)(? valid_row = %valid_row?)(? valid_col = %valid_col?) attrs : result(?, index_type?)"
_POINTER_CAST = "(%addr)(? %valid_row, %valid_col?) attrs : result(?, index_type?)"
_RETYPE = ("%source attrs : types -> result",)
_DECLARE = ("attrs -> result",)
_NAME = Attr("name", required=True, spelling='"{}"')
_LINE_BYTES = 32


def result_tile(op: Op) -> TileType:
    tile = op.results[0].type
    if not isinstance(tile, TileType):
        raise fault(op, f"gives a !pto.tile_buf, not {type_text(tile)}")
    return tile


def _check_layout(op: Op, tile: TileType) -> None:
    if tile.is_boxed:
        rows, cols = fractal_shape(tile)
        any_rows = tile.space is Space.VEC or tile.fractal == 32 or tile.rows == 1
        if tile.cols % cols or (tile.rows % rows and not any_rows):
            raise fault(op, f"needs a boxed tile to be a multiple of {rows}x{cols}, not {tile.rows}x{tile.cols}")
        return
    line, size = ("row", tile.cols) if tile.is_row_major else ("column", tile.rows)
    alignment = _LINE_BYTES // 2 if tile.dtype.name.startswith("!pto.f4") else _LINE_BYTES
    if size * tile.dtype.size % alignment:
        raise fault(op, f"needs each {line} to be {alignment}-byte aligned, but it has {size * tile.dtype.size} bytes")


def check_valid_bounds(op: Op, tile: TileType) -> None:
    for role, size in zip(VALID_ROLES, (tile.rows, tile.cols)):
        if role in op.operands:
            check_range(op, role, op[role].constant, 0, size)


def _alloc(op: Op, target: Target) -> None:
    given = op.results[0].type
    tile = slot_type(given)
    if not isinstance(tile, TileType) or isinstance(given, MultiTileType) != ("multi" in op.name):
        raise fault(op, f"cannot allocate a {type_text(given)}")
    if isinstance(given, MultiTileType) and tile.compact == ROW_PLUS_ONE:
        raise fault(op, "cannot have slots with row_plus_one compaction, which are larger than their shape")
    _check_layout(op, tile)
    check_valid_bounds(op, tile)
    for role, extent in zip(VALID_ROLES, (tile.valid_rows, tile.valid_cols)):
        if (role in op.operands) != (extent is None):
            raise fault(op, f"needs a {role} operand exactly when the type has '?' there")
    if "addr" in op.operands:
        check_range(op, "addr", op["addr"].constant, 0)


def _slot(op: Op, target: Target) -> None:
    source = op["source"].type
    assert isinstance(source, MultiTileType)
    check_range(op, "a constant slot", op["slot"].constant, 0, source.slots - 1)


def _subview_type(op: Op) -> tuple[TileType]:
    sizes = op.attrs["sizes"]
    if len(sizes) != 2 or len(op.many("offsets")) != 2 or min(sizes) <= 0:
        raise fault(op, "needs two offsets and two positive sizes")
    rows, cols = (op[role].constant if role in op.operands else size for role, size in zip(VALID_ROLES, sizes))
    return (op["source"].tile._replace(rows=sizes[0], cols=sizes[1], valid_rows=rows, valid_cols=cols),)


def _subview(op: Op, target: Target) -> None:
    source, result, (wanted,) = op["source"].tile, result_tile(op), _subview_type(op)
    check_valid_bounds(op, wanted)
    if ("valid_row" in op.operands) != ("valid_col" in op.operands):
        raise fault(op, "needs valid_row and valid_col together")
    if "valid_row" not in op.operands and None not in (result.valid_rows, result.valid_cols):
        wanted = wanted._replace(valid_rows=result.valid_rows, valid_cols=result.valid_cols)
    same_types(op, "a result", op.results, [wanted])
    blocks = fractal_shape(source)
    spans = zip(("row", "column"), op.many("offsets"), op.attrs["sizes"], (source.rows, source.cols), blocks)
    for axis, offset, size, extent, block in spans:
        check_range(op, f"the {axis} offset", offset.constant, 0)
        if (offset.constant or 0) + size > extent:
            raise fault(op, f"ends at {axis} {(offset.constant or 0) + size}, which exceeds the source's {extent}")
        if size % block or (offset.constant or 0) % block:
            raise fault(op, f"of a boxed tile needs its {axis} offset and size to be multiples of {block}")


def _treshape(op: Op, target: Target) -> None:
    source, result = op["source"].tile, result_tile(op)
    if source.space != result.space:
        raise fault(op, f"cannot move a tile from {source.space} to {result.space}")
    before, after = (tile.rows * tile.cols * tile.dtype.size for tile in (source, result))
    if before != after:
        raise fault(op, f"needs the same total byte size, but the source has {before} and the result {after}")
    if source.is_boxed != result.is_boxed:
        raise fault(op, "cannot switch between boxed and unboxed layouts")


def _bitcast(op: Op, target: Target) -> None:
    source, result = op["source"].tile, result_tile(op)
    if result._replace(dtype=source.dtype) != source or result.dtype == source.dtype:
        raise fault(op, "changes the element type and nothing else; use pto.treshape for shapes and layouts")
    if result.size > source.size:
        raise fault(op, f"needs {result.size} bytes for its result, but the source has only {source.size}")


def _set_validshape(op: Op, target: Target) -> None:
    tile = op["tile"].tile
    if tile.valid_rows is not None and tile.valid_cols is not None:
        raise fault(op, f"needs a tile with a dynamic valid shape (valid=?x?), but {op['tile']} is {type_text(tile)}")
    check_valid_bounds(op, tile)


def _address_type(op: Op) -> tuple[Type]:
    return (PointerType(op["tile"].tile.dtype, op["tile"].tile.space),)


def _reserve(op: Op, target: Target) -> None:
    if not op.attrs["auto"] and "base" not in op.attrs:
        raise fault(op, "needs a base when auto is false")


def _array_element(op: Op) -> tuple[Type]:
    array = op["array"].type
    name = "!" + op.name.rpartition("_")[0]
    if not isinstance(array, OpaqueType) or array.name != name:
        raise fault(op, f"needs a {name}, not {type_text(array)}")
    if is_struct(array):
        return (_field(op, array),)
    if len(op.many("indices")) != len(array.shape):
        raise fault(op, f"needs {len(array.shape)} indices, not {len(op.many('indices'))}")
    for position, extent in zip(op.many("indices"), array.shape):
        check_range(op, "a constant index", position.constant, 0, extent - 1)
    return (array.members[0] if array.members else INDEX,)


def _field(op: Op, member: Type) -> Type:
    for step in op.attrs["path"]:
        if not isinstance(member, OpaqueType):
            raise fault(op, f"has a path that descends into the scalar field {type_text(member)}")
        check_range(op, f"the path index into {type_text(member)}", step, 0, len(member.members) - 1)
        member = member.members[step]
    if is_struct(member):
        raise fault(op, f"needs a path that ends at a scalar field, not at {type_text(member)}")
    return member


def _stores_element(op: Op, target: Target) -> None:
    same_types(op, "a value", op.many("value"), _array_element(op))


def _declare(name: str, summary: str, rule: Rule) -> Row:
    return Row(f"pto.declare_{name}", summary=summary, syntax=_DECLARE, rules=(rule,))


def _aggregate(name: str, noun: str) -> tuple[Row, ...]:
    """The declaration, read and write of a kind of scalar aggregate."""
    ins = (handle("array"),) if name == "struct" else (handle("array"), index("indices", variadic=True))
    attrs = (Attr("path", tuple, required=True, spelling="[{}]"),) if name == "struct" else ()
    place = "%array$path" if name == "struct" else "%array[%indices]"
    result, value = ("", "") if name == "eventid_array" else (" -> result", ", type(value)")
    get = (f"{place} attrs : type(array){result}",)
    put = (f"{place}, %value attrs : type(array){value}",)
    return (
        _declare(name, f"Declares {noun}.", typed("result", f"!pto.{name}")),
        Row(f"pto.{name}_get", ins, (), attrs, f"Reads from {noun}.", get, (as_inferred,), results=_array_element),
        Row(f"pto.{name}_set", (*ins, scalar("value")), (), attrs, f"Writes to {noun}.", put, (_stores_element,)),
    )


def _is_tile(op: Op, target: Target) -> None:
    result_tile(op)


MEMORY_ROWS = (
    Row(
        "pto.alloc_tile",
        _ALLOC_INS,
        attrs=(Attr("pto.view_semantics", spelling='"{}"'),),  # ptoas's note of the view op that it lowered to this.
        summary="A tile, at a given or planned address.",
        syntax=(_ALLOC, _POINTER_CAST),
        rules=(_alloc, typed("addr", "i64")),
    ),
    Row(
        "pto.alloc_multi_tile",
        _ALLOC_INS,
        summary="Several equal tiles, for multi-buffering.",
        syntax=(_ALLOC,),
        rules=(_alloc, typed("addr", "i64")),
    ),
    Row(
        "pto.multi_tile_get",
        (Operand("source", Kind.MULTI_TILE), index("slot")),
        summary="One slot of a multi-buffer.",
        syntax=("%source[%slot] attrs : type(source) -> result",),
        rules=(_slot, as_inferred),
        pure=True,
        results=lambda op: (slot_type(op["source"].type),),
    ),
    _declare("tile", "A tile that has no storage until `tassign` or `tpop` binds it.", _is_tile),
    Row(
        "pto.tassign",
        (_TILE, scalar("addr")),
        summary="Binds a tile to an address.",
        syntax=("%tile, %addr attrs : type(tile) -> result",),
        rules=(typed("addr", "i64"), as_inferred),
        results=like("tile"),
    ),
    Row(
        "pto.subview",
        (_SOURCE, index("offsets", variadic=True), *OPTIONAL_VALID),
        attrs=(Attr("sizes", tuple, required=True, spelling="[{}]"),),
        summary="A window of a tile, on the same bytes.",
        syntax=(
            "%source[%offsets] sizes $sizes(? valid [%valid_row, %valid_col]?) attrs : type(source)(? -> result?)",
        ),
        rules=(_subview,),
        pure=True,
        results=_subview_type,
    ),
    Row("pto.treshape", (_SOURCE,), (), (), "A tile's bytes in another shape.", _RETYPE, (_treshape,), pure=True),
    Row("pto.bitcast", (_SOURCE,), (), (), "A tile's bytes as another element type.", _RETYPE, (_bitcast,), pure=True),
    Row(
        "pto.set_validshape",
        (_TILE, *map(index, VALID_ROLES)),
        summary="Changes the valid shape of one tile handle.",
        syntax=("%tile, %valid_row, %valid_col attrs : type(tile)(?, index_type?)",),
        rules=(_set_validshape,),
    ),
    Row(
        "pto.get_validshape",
        (_TILE,),
        summary="A tile's current valid rows and columns.",
        syntax=("%tile attrs : types",),
        results=gives(INDEX, INDEX),
    ),
    *(
        Row(
            f"pto.tile_valid_{axis}",
            (_TILE,),
            summary=f"A tile's current valid {axis}.",
            syntax=("%tile attrs : types -> result",),
            rules=(as_inferred,),
            results=gives(INDEX),
        )
        for axis in ("rows", "cols")
    ),
    Row(
        "pto.tile_buf_addr",
        (_TILE,),
        summary="A pointer to a tile's first element.",
        syntax=("%tile attrs : types -> result",),
        rules=(as_inferred,),
        results=_address_type,
    ),
    Row(
        "pto.reserve_buffer",
        attrs=(
            _NAME,
            Attr("size", int, required=True),
            Attr("location", Space, (Space.VEC, Space.MAT), required=True, spelling="#pto.address_space<{}>"),
            Attr("auto", bool, required=True),
            Attr("base", int),
        ),
        summary="The address of a range that is set aside for the whole function.",
        syntax=_DECLARE,
        rules=(in_range("size", 1), in_range("base", 0), _reserve, as_inferred),
        results=gives(I32),
    ),
    Row(
        "pto.import_reserved_buffer",
        attrs=(_NAME, Attr("peer_func", required=True, spelling="@{}")),
        summary="The address of another function's reserved buffer.",
        syntax=_DECLARE,
        rules=(as_inferred,),
        results=gives(I32),
    ),
    *_aggregate("local_array", "an array of scalars"),
    *_aggregate("eventid_array", "an array of event ids"),
    *_aggregate("struct", "a struct"),
)
