"""Reductions along rows and columns."""

from __future__ import annotations

from typing import Any

from ..ir import Op
from ..targets import Target
from ..types import TileType
from .family import (
    FIRST_ROW,
    calls,
    read,
    round_trip_on_a3,
    setting,
    switch,
    tile_op,
    valid_if,
    with_attrs_inside,
    write,
)
from .rules import (
    ALL_NUMBERS,
    NUMBERS,
    ROW_MAJOR,
    WIDE_NUMBERS,
    at_least,
    ceil_div,
    derived,
    dtypes,
    equal,
    has,
    largest_valid_shape,
    layout_of,
    layouts,
    nonempty,
    on_a3,
    on_a5,
    refuse,
    round_up,
    same_dtype,
    same_dtype_size,
    spaces,
    unless_empty,
    valid_shape,
    when,
)
from .schema import SOME, Alias, Call, Operand, Overlap, Row, Rule, Work
from .scratch import A3_TMP, BLOCK, REPEAT, created, created_or_placeholder, shaped_like, tmp, vec_tile

_COMMON = (spaces("src tmp dst dst_value"), layouts("src", "ND"))
_TMP_OF_SRC = on_a3(same_dtype("src tmp"), at_least("tmp", "size", BLOCK))
_LIKE_SRC = created_or_placeholder(shaped_like("src"))
_FIRST_COLUMN = valid_if(lambda op: 1 in (op["dst"].tile.cols, op["dst"].tile.valid_cols))
_ONE_PER_ROW = (nonempty("src"), equal("dst dst_value", "valid_rows", "src"), equal("dst dst_value", "valid_cols", 1))
_COLUMN = (
    layouts("dst dst_value", "ND DN"),
    when(lambda op: layout_of(op["dst"].tile) == "DN", equal("dst", "cols", 1)),
)
_ONE_PER_COLUMN = equal("dst dst_value", "valid_cols", "src")
# The library copies row 0 of src to dst and folds the other rows into it.
_ONTO_FIRST_ROW = (Alias("dst", "src", Overlap.SAME_START),)
_IS_BINARY = switch("isBinary")


def _spans_repeats(op: Op) -> bool:
    src = op["src"].tile
    return largest_valid_shape(src)[1] * src.dtype.size > REPEAT


def _partial_results_size(op: Op, halves: bool) -> int:
    """Float rows wider than a repeat are folded into the rows of tmp: pairwise for a sum, else into one repeat."""
    src, (rows, cols) = op["src"].tile, largest_valid_shape(op["src"].tile)
    if not src.dtype.is_float or not _spans_repeats(op):
        return BLOCK
    repeats = max(1, cols * src.dtype.size // REPEAT // 2) if halves else 1
    return (rows - 1) * op["tmp"].tile.cols * src.dtype.size + repeats * REPEAT


def _row_reduction(name: str, noun: str, a5: str = NUMBERS) -> Row:
    return tile_op(
        f"trow{name}",
        f"The {noun} of each row.",
        read("src"),
        A3_TMP,
        outs=(write(extent=_FIRST_COLUMN),),
        rules=(
            *_COMMON,
            *_COLUMN,
            same_dtype("src dst"),
            dtypes("src", NUMBERS, a5),
            unless_empty(*_ONE_PER_ROW),
            _TMP_OF_SRC,
            on_a3(
                at_least(
                    "tmp",
                    "size",
                    lambda op: _partial_results_size(op, name == "sum"),
                    "for the partial results of each row",
                )
            ),
        ),
        aliases=(),
        scratch=_LIKE_SRC,
        work=Work.ROW_SUM,
        hidden_flags=round_trip_on_a3(lambda op: name == "prod" or not op["src"].tile.dtype.is_float),
    )


def _column_rules(a5: str) -> tuple[Rule, ...]:
    shapes = unless_empty(on_a5(nonempty("src")), _ONE_PER_COLUMN)
    return (*_COMMON, layouts("tmp dst", "ND"), same_dtype("src tmp dst"), dtypes("src", NUMBERS, a5), shapes)


def _column_reduction(name: str, noun: str, work: Work, a5: str = ALL_NUMBERS) -> Row:
    return tile_op(
        f"tcol{name}",
        f"The {noun} of each column.",
        read("src"),
        outs=(write(extent=FIRST_ROW),),
        rules=_column_rules(a5),
        aliases=_ONTO_FIRST_ROW,
        work=work,
    )


def _is_binary(op: Op) -> bool:
    return bool(setting(op, _IS_BINARY))


def _pair_sums(op: Op) -> TileType:
    src, (rows, cols) = op["src"].tile, largest_valid_shape(op["src"].tile)
    return vec_tile(src.dtype, max(1, ceil_div(rows, 2)), round_up(max(1, cols), BLOCK // src.dtype.size))


def _column_sum_calls(op: Op, target: Target) -> tuple[Call, ...]:
    return calls("TCOLSUM", f"dst src tmp {str(_is_binary(op)).lower()}" if op.get("tmp") else "dst src")


def _column_sum(*tmp: Operand, **facts: Any) -> Row:
    tmp_rules = (
        refuse(lambda op: _IS_BINARY.name not in op.attrs, "needs the attribute isBinary with a tmp operand"),
        when(
            _is_binary,
            at_least("tmp", "cols", "src.valid_cols"),
            at_least("tmp", "size", lambda op: _pair_sums(op).size, "half the rows of src"),
        ),
    )
    return tile_op(
        "tcolsum",
        "The sum of each column; with isBinary, as a tree of pairs.",
        read("src"),
        *tmp,
        outs=(write(extent=FIRST_ROW),),
        rules=(*_column_rules(ALL_NUMBERS), when(has("tmp"), *tmp_rules)),
        aliases=_ONTO_FIRST_ROW,
        work=Work.BINARY,
        cpp=_column_sum_calls,
        **facts,
    )


def _search_stride(op: Op) -> int | None:
    """The row of tmp holds a value and an index for each repeat, then the values alone."""
    src = op["src"].tile
    if src.valid_cols is None:
        return None
    repeats, per_block = ceil_div(src.valid_cols * src.dtype.size, REPEAT), BLOCK // src.dtype.size
    return round_up(2 * repeats, per_block) + round_up(repeats, per_block)


_SEARCH_STRIDE = (layouts("tmp", ROW_MAJOR), at_least("tmp", "valid_cols", _search_stride, "for the valid cols of src"))
_NARROW_ROW_SEARCH_TMP = when(
    lambda op: layout_of(op["tmp"].tile) == "DN",
    equal("tmp", "cols", 1),
    at_least(
        "tmp", "valid_rows", derived("src.valid_rows", lambda rows: 2 * rows), "a value and an index for each row"
    ),
    otherwise=(layouts("tmp", "ND"), at_least("tmp", "valid_rows", "src"), at_least("tmp", "valid_cols", 2)),
)
_ROW_SEARCH_TMP = when(
    _spans_repeats,
    equal("tmp", "rows", "src"),
    at_least("tmp", "valid_rows", "src"),
    *_SEARCH_STRIDE,
    otherwise=(_NARROW_ROW_SEARCH_TMP,),
)


def _search(name: str, summary: str, shapes: tuple[Rule, ...], tmp_rules: tuple[Rule, ...], **facts: Any) -> Row:
    def has_own_tmp_shape(op: Op) -> bool:
        return "tmp" in op.operands and valid_shape(op["tmp"].tile) != valid_shape(op["src"].tile)

    return tile_op(
        name,
        summary,
        read("src"),
        A3_TMP,
        outs=(write(extent=SOME), write("dst_value", SOME, optional=True)),
        rules=(
            *_COMMON,
            *shapes,
            same_dtype("src dst_value"),
            _TMP_OF_SRC,
            on_a3(when(has_own_tmp_shape, *tmp_rules)),
        ),
        aliases=(),
        scratch=_LIKE_SRC,
        cpp=calls(name.upper(), "dst_value dst src tmp"),
        **facts,
    )


def _row_search(name: str) -> Row:
    shapes = (*_COLUMN, *_ONE_PER_ROW, dtypes("src", NUMBERS, WIDE_NUMBERS), dtypes("dst", "i32"))
    summary = f"The index of the {name}imum of each row, and its value."
    return _search(
        f"trowarg{name}", summary, shapes, (_ROW_SEARCH_TMP,), hidden_flags=round_trip_on_a3(), work=Work.ROW_SUM
    )


def _column_search(name: str) -> Row:
    shapes = (
        layouts("dst dst_value", "ND"),
        equal("dst dst_value", "valid_rows", 1),
        nonempty("src"),
        _ONE_PER_COLUMN,
        dtypes("src", ALL_NUMBERS),
        layouts("tmp", ROW_MAJOR),
        when(
            has("dst_value"),
            dtypes("src", "ui16 ui32 f16 f32", case="with dst_value"),
            dtypes("dst", "i16 i32"),
            same_dtype_size("src dst"),
            otherwise=(dtypes("dst", "i32"),),
        ),
    )
    summary = f"The index of the {name}imum of each column, and its value."
    return _search(
        f"tcolarg{name}", summary, shapes, (at_least("tmp", "valid_rows", 1), *_SEARCH_STRIDE), work=Work.SELECT
    )


REDUCE_ROWS = (
    _row_reduction("sum", "sum"),
    _row_reduction("prod", "product"),
    _row_reduction("max", "maximum", f"i8 {NUMBERS}"),
    _row_reduction("min", "minimum", f"i8 {NUMBERS}"),
    _column_sum(attrs=(_IS_BINARY,), scratch=created(_pair_sums, _is_binary)),
    _column_sum(tmp(lambda op, target: _is_binary(op))._replace(optional=False), **with_attrs_inside(_IS_BINARY)),
    _column_reduction("prod", "product", Work.BINARY, WIDE_NUMBERS),
    _column_reduction("max", "maximum", Work.MINMAX),
    _column_reduction("min", "minimum", Work.MINMAX),
    *map(_row_search, ("max", "min")),
    *map(_column_search, ("max", "min")),
)
