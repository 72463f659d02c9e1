"""Sorting, merging and counting."""

from __future__ import annotations

from ..ir import Op
from ..targets import Target
from ..types import OpaqueType, TileType
from .common import scalar
from .family import calls, flags, integer, read, setting, switch, tile_op, types_of, write
from .rules import (
    FLOATS,
    ROW_MAJOR,
    a5_only,
    at_least,
    dtypes,
    equal,
    fault,
    is_among,
    largest_valid_shape,
    layouts,
    on_a3,
    refuse,
    same_dtype,
    spaces,
    when,
)
from .schema import SOME, Attr, Call, Kind, Operand, Row, Work
from .scratch import ANY_TMP, created, shaped_like, vec_tile

_GROUP = 32  # Elements that tsort32 sorts together.
_EXHAUSTED = switch("exhausted")
_BYTE = integer("byte", 1, 0, 1, 2, 3)
_IS_MSB = Attr("isMSB", bool)  # The older way to say byte 1 or byte 0.
_LISTS = (
    spaces("src srcs tmp dst"),
    same_dtype("dst src srcs tmp"),
    dtypes("dst", FLOATS),
    equal("src srcs tmp dst", "rows", 1),
)


def _has_partial_group(op: Op) -> bool:
    cols = op["src"].tile.valid_cols
    return cols is None or cols % _GROUP != 0


def _block_length(op: Op, target: Target) -> None:
    length = op["block_length"].constant
    if length is not None and (length <= 0 or length % 64):
        raise fault(op, op["block_length"], f"is {length}", "a block length that is a positive multiple of 64")


def _merged_cols(op: Op) -> int:
    return max(op["dst"].tile.cols, sum(largest_valid_shape(src.tile)[1] for src in op.many("srcs")))


def _merged(op: Op) -> TileType:
    return vec_tile(op["dst"].tile.dtype, 1, max(_merged_cols(op), sum(src.tile.cols for src in op.many("srcs"))))


def _holds_four_counts(op: Op, target: Target) -> None:
    counts = op["executed"].type
    assert isinstance(counts, OpaqueType)
    if (counts.name, counts.shape, [getattr(member, "bits", 0) for member in counts.members]) != ("vector", (4,), [16]):
        raise fault(op, op["executed"], "has another type", "a vector<4xi16> for the counts")


def _merge_calls(op: Op, target: Target) -> tuple[Call, ...]:
    return calls(
        "TMRGSORT", "dst executed tmp srcs", *types_of(op, "dst tmp srcs"), str(setting(op, _EXHAUSTED)).lower()
    )


def _merge(syntax: str, *tmp: Operand) -> Row:
    return tile_op(
        "tmrgsort",
        "Merges two to four sorted lists.",
        read("srcs")._replace(variadic=True),
        *tmp,
        outs=(write(), Operand("executed", Kind.OPAQUE)),
        attrs=(_EXHAUSTED,),
        syntax=(f"{syntax} attrs : types) outs(%outs : types)",),
        rules=(
            refuse(lambda op: not 2 <= len(op.many("srcs")) <= 4, "merges 2 to 4 lists"),
            *_LISTS,
            _holds_four_counts,
            at_least("tmp", "cols", _merged_cols, "as many as dst and as all sources together"),
        ),
        aliases=(),
        hidden_flags=lambda op, target: flags("V>S") if setting(op, _EXHAUSTED) else (),
        generic_order=("srcs", "", "dst", "tmp", "executed"),
        scratch=created(_merged),
        work=Work.MERGE_SORT,
        cpp=_merge_calls,
    )


def _byte(op: Op) -> int:
    return int(op.attrs.get(_IS_MSB.name, setting(op, _BYTE)))


def _higher_bytes(op: Op) -> int:
    return 3 - _byte(op)


_HISTOGRAM_RULES = (
    refuse(lambda op: op.attrs.get(_BYTE.name, _byte(op)) != _byte(op), "has conflicting attributes byte and isMSB"),
    a5_only,
    spaces("src idx dst"),
    layouts("src dst", "ND"),
    dtypes("src", "i16 i32"),
    dtypes("idx", "i8"),
    dtypes("dst", "i32"),
    equal("dst", "rows valid_rows", "src"),
    when(
        lambda op: is_among(op["src"].tile.dtype, "i16"),
        refuse(lambda op: _byte(op) > 1, "needs byte to be 0 or 1 when src has 16-bit elements"),
        layouts("idx", "DN"),
        equal("idx", "rows valid_rows", "src"),
        equal("idx", "cols", 1),
        otherwise=(
            when(
                _higher_bytes,
                layouts("idx", "ND"),
                equal("idx", "cols valid_cols", "src"),
                equal("idx", "rows", _higher_bytes, "one for each higher byte"),
                when(lambda op: op["idx"].tile.valid_rows, equal("idx", "valid_rows", "idx.rows")),
            ),
        ),
    ),
    at_least("dst", "cols", 256),
    when(lambda op: op["dst"].tile.valid_cols, at_least("dst", "valid_cols", 256)),
)

SORT_ROWS = (
    tile_op(
        "tsort32",
        "Sorts each group of 32 elements into pairs of value and index.",
        read("src"),
        read("idx", SOME),
        ANY_TMP,
        outs=(write(extent=SOME),),
        rules=(
            spaces("src idx tmp dst"),
            layouts("src idx tmp dst", ROW_MAJOR),
            same_dtype("src dst"),
            dtypes("src", FLOATS),
            dtypes("idx", "i32"),
            on_a3(at_least("tmp", "size", "src")),
        ),
        aliases=(),
        scratch=created(shaped_like("src"), _has_partial_group),
        work=Work.MERGE_SORT,
    ),
    tile_op(
        "tmrgsort",
        "Merges each four sorted blocks of src.",
        read("src"),
        scalar("block_length"),
        outs=(write(extent=SOME),),
        attrs=(_EXHAUSTED,),
        rules=(*_LISTS, equal("dst", "cols", "src"), dtypes("block_length", "i8 i16 i32 i64"), _block_length),
        aliases=(),
        work=Work.MERGE_SORT,
    ),
    _merge("ins(%ins", ANY_TMP._replace(optional=False)),
    _merge("ins(%srcs no_tmp"),
    tile_op(
        "thistogram",
        "For each row, cumulative counts of one byte of the elements whose higher bytes match idx.",
        read("src"),
        read("idx", SOME),
        outs=(write(extent=SOME),),
        attrs=(_BYTE, _IS_MSB),
        rules=_HISTOGRAM_RULES,
        aliases=(),
        cpp=lambda op, target: calls("THISTOGRAM", "dst src idx", f"HistByte::BYTE_{_byte(op)}"),
    ),
)
