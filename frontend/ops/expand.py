"""Ops that spread one value per row or column over a tile."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..ir import Op
from ..targets import Pipe, Target
from ..types import TileType
from .family import OVER_DST, exact, is_a3, read, round_trip_on_a3, tile_op
from .rules import (
    ALL_NUMBERS,
    COL_MAJOR,
    FLOATS,
    NUMBERS,
    ROW_MAJOR,
    agree,
    at_least,
    ceil_div,
    dtypes,
    equal,
    has,
    layouts,
    nonempty,
    on_a3,
    same_dtype,
    same_shape,
    same_valid,
    spaces,
    unless_empty,
    valid_shape,
    when,
)
from .schema import LIBRARY, SOME, VALID, Alias, Effect, Extent, Mode, Operand, Overlap, Row, Rule, Scratch, Work
from .scratch import BLOCK, REPEAT, one_row, tmp

_COPY_RULES = (spaces("src dst"), layouts("dst", "ND"), same_dtype("src dst"), dtypes("dst", ALL_NUMBERS))
_BINARY_RULES = (spaces("src0 src1 tmp dst"), same_dtype("src0 src1 dst"), layouts("dst", ROW_MAJOR))
_OPERATIONS = (
    ("add", "plus", NUMBERS, ALL_NUMBERS, Work.BINARY),
    ("sub", "minus", NUMBERS, ALL_NUMBERS, Work.BINARY),
    ("mul", "times", NUMBERS, ALL_NUMBERS, Work.BINARY),
    ("max", "or, if larger,", NUMBERS, ALL_NUMBERS, Work.MINMAX),
    ("min", "or, if smaller,", NUMBERS, ALL_NUMBERS, Work.MINMAX),
    ("expdif", "as exp of its difference from", FLOATS, FLOATS, Work.EXP),
)


def _full_source(op: Op) -> str:
    """The source that has dst's shape. The library takes src0 unless its valid shape rules that out."""
    dst = op["dst"].tile

    def may_be_full(tile: TileType) -> bool:
        fits_rows = tile.rows > 1 or dst.rows == 1 or dst.valid_rows == 1
        return tile.is_row_major and fits_rows and agree(valid_shape(tile), valid_shape(dst))

    first, second = op["src0"].tile, op["src1"].tile
    if may_be_full(first) and may_be_full(second):
        return "src1" if first.cols < dst.cols == second.cols else "src0"
    return "src1" if may_be_full(second) else "src0"


def _column_source(role: str) -> Operand:
    return read(role, lambda op, target: OVER_DST if _full_source(op) == role else VALID)


def _by_order(rules: Callable[[str, str], tuple[Rule, ...]]) -> Rule:
    """Applies the rules for the full and the spread source, whichever comes first."""
    return when(lambda op: _full_source(op) == "src0", *rules("src0", "src1"), otherwise=rules("src1", "src0"))


def _block_cols(op: Op) -> int:
    return BLOCK // op["dst"].tile.dtype.size


def _row_source(role: str) -> Operand:
    def extent(op: Op, target: Target) -> Extent:
        if _full_source(op) == role:
            return OVER_DST
        # Of a row-major source the library reads a block for each row, whatever its valid shape.
        tile = op[role].tile
        return SOME if tile.is_row_major and tile.valid_cols != _block_cols(op) else VALID

    return read(role, extent)


def _row_shapes(checks_block: bool, full: str, spread: str) -> tuple[Rule, ...]:
    block = (equal(spread, "valid_cols", _block_cols, "one 32-byte block"),) if checks_block else ()
    per_row = when(lambda op: op[spread].tile.is_row_major, *block, otherwise=(equal(spread, "valid_cols", 1),))
    tmp_rules = (layouts(spread, COL_MAJOR), same_dtype("dst tmp"), at_least("tmp", "size", _broadcast_size))
    shapes = unless_empty(same_valid(f"dst {full}"), equal(spread, "valid_rows", "dst"), per_row)
    return layouts(full, ROW_MAJOR), shapes, on_a3(when(has("tmp"), *tmp_rules))


def _column_shapes(full: str, spread: str) -> tuple[Rule, ...]:
    return (
        layouts("src0 src1", ROW_MAJOR),
        same_shape(f"dst {full}"),
        same_valid(f"dst {full}"),
        equal(spread, "valid_cols", "dst"),
    )


def _needs_broadcast(op: Op, target: Target) -> bool:
    """The a3 library first widens a column of values to a block per row."""
    return is_a3(target) and not (op["src0"].tile.is_row_major and op["src1"].tile.is_row_major)


def _broadcast_size(op: Op) -> int:
    rows = op["dst"].tile.valid_rows
    if rows is None:
        return 8192  # ptoas accepts no less, whatever the physical shape.
    return REPEAT * (ceil_div(rows, 8) if rows < 256 else 30)


def _broadcast_scratch(op: Op, target: Target) -> Scratch | None:
    if not _needs_broadcast(op, target) or valid_shape(op["dst"].tile) == (0, 0):
        return None
    return Scratch("tmp", one_row(op["dst"].tile.dtype, _broadcast_size(op)), demanded=False)


def _library_scratch(op: Op, target: Target) -> tuple[Effect, ...]:
    return (Effect(LIBRARY, Mode.SCRATCH, Pipe.V),) if _needs_broadcast(op, target) and not op.get("tmp") else ()


def _onto_full_source(op: Op, target: Target) -> tuple[Alias, ...]:
    """the source of dst's shape"""
    return exact(_full_source(op))


def _onto_or_behind_full_source(op: Op, target: Target) -> tuple[Alias, ...]:
    """the source of dst's shape"""
    return *_onto_full_source(op, target), Alias("dst", _full_source(op), Overlap.BEHIND_READS)


def _with_rows(name: str, relation: str, a3: str, a5: str, work: Work) -> Row:
    # For these three, ptoas accepts a row-major source of any width.
    checks_block = name not in ("sub", "mul", "div")
    return tile_op(
        f"trowexpand{name}",
        f"Each element {relation} the value for its row.",
        _row_source("src0"),
        _row_source("src1"),
        tmp(_needs_broadcast),
        algorithm="div" if name == "div" else "",
        rules=(*_BINARY_RULES, dtypes("dst", a3, a5), _by_order(partial(_row_shapes, checks_block))),
        aliases=_onto_or_behind_full_source,
        more_effects=_library_scratch,
        scratch=None if name == "expdif" else _broadcast_scratch,
        work=work,
    )


def _with_columns(name: str, relation: str, a3: str, a5: str, work: Work) -> Row:
    return tile_op(
        f"tcolexpand{name}",
        f"Each element {relation} the value for its column.",
        _column_source("src0"),
        _column_source("src1"),
        algorithm="div" if name == "div" else "",
        rules=(*_BINARY_RULES, dtypes("dst", a3, a5), _by_order(_column_shapes)),
        aliases=_onto_full_source,
        work=work,
    )


EXPAND_ROWS = (
    tile_op(
        "trowexpand",
        "Fills each row with the first element of that row of src.",
        read("src"),
        rules=(
            *_COPY_RULES,
            layouts("src", "ND DN"),
            unless_empty(equal("src", "valid_rows", "dst"), nonempty("src dst")),
        ),
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        work=Work.SIMPLE,
    ),
    tile_op(
        "tcolexpand",
        "Fills each row with the first row of src.",
        read("src"),
        rules=(*_COPY_RULES, layouts("src", "ND"), equal("src", "valid_cols", "dst")),
        aliases=(),
        work=Work.SIMPLE,
    ),
    *(_with_rows(*operation) for operation in _OPERATIONS),
    _with_rows("div", "divided by", FLOATS, "ui8 ui16 ui32 f16 bf16 f32", Work.DIV),
    *(_with_columns(*operation) for operation in _OPERATIONS),
    _with_columns("div", "divided by", FLOATS, f"ui8 {NUMBERS} bf16", Work.DIV),
)
