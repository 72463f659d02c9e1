"""Ops that pick or place elements by index or by pattern within a tile."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Target
from ..types import I32, TileType
from .family import (
    OVER_DST,
    calls,
    enum,
    integer,
    is_a3,
    is_set,
    read,
    round_trip_on_a3,
    scalar_part,
    setting,
    tile_op,
    types_of,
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
    layouts,
    on_a3,
    round_up,
    same_dtype,
    same_dtype_size,
    same_valid,
    spaces,
    when,
)
from .schema import SOME, VALID, WHOLE, Call, Effect, Kind, Mode, Operand, Rule, Scratch
from .scratch import A3_TMP, BLOCK, REPEAT, created, one_row, shaped_like, vec_tile

_PATTERN = enum("maskPattern", "#pto.mask_pattern<{}>", "P0101 P1010 P0001 P0010 P0100 P1000 P1111", required=True)
_AXIS = enum("axis", '"{}"', "row col", required=True)
_PATTERN_SYNTAX = ("ins(%src, attrs(maskPattern) : types, $axis) outs(%dst : types) attrs",)
_COMPARISON = enum("cmpMode", "cmp", "eq gt")
_FIRST_INDEX = integer("offset", 0)


def _whole_rows(role: str) -> Rule:
    return equal(role, "valid_cols", f"{role}.cols")


def _pattern_shapes(spaced: str, packed: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        step = 4 // setting(op, _PATTERN).count("1")
        along, across = ("valid_cols", "valid_rows") if setting(op, _AXIS) == "row" else ("valid_rows", "valid_cols")
        equal(spaced, across, packed)(op, target)
        equal(spaced, along, derived(f"{packed}.{along}", lambda size: size * step), f"{step} for each of {packed}")(
            op, target
        )

    return check


def _pattern_gather_calls(op: Op, target: Target) -> tuple[Call, ...]:
    # ptoas 0.80 leaves the axis out, so that the library gathers along rows whatever the IR says.
    axis = ("GatherAxis::GATHER_COL",) if setting(op, _AXIS) == "col" else ()
    return calls("TGATHER", "dst src", "{dst}", "{src}", f"MaskPattern::{setting(op, _PATTERN)}", *axis)


def _comparison_spill(op: Op) -> int:
    """The a3 library keeps an index for each element and the converted thresholds after a byte for each of tmp's."""
    src = op["src"].tile
    return src.rows * src.cols * I32.size + round_up(src.rows * src.dtype.size, REPEAT)


def _comparison_scratch(op: Op, target: Target) -> Scratch:
    src = op["src"].tile
    if not is_a3(target):
        return Scratch("tmp", one_row(src.dtype))
    cols = ceil_div(_comparison_spill(op), src.rows * (I32.size - 1))
    return Scratch("tmp", vec_tile(I32, src.rows, round_up(cols, BLOCK)))


def _comparison_tmp_size(op: Op) -> int:
    return op["tmp"].tile.rows * op["tmp"].tile.cols + _comparison_spill(op)


def _comparison_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    if not is_a3(target):
        return ()
    tmp = (Effect("tmp", Mode.SCRATCH, Pipe.S),) if op.get("tmp") else ()
    return *scalar_part("threshold" if isinstance(op["threshold"].type, TileType) else "", "counts"), *tmp


def _comparison_calls(op: Op, target: Target) -> tuple[Call, ...]:
    template = (*types_of(op, "dst src threshold counts tmp"), f"CmpMode::{setting(op, _COMPARISON).upper()}")
    return calls("TGATHER", f"dst src threshold counts tmp {setting(op, _FIRST_INDEX)}", *template)


def _enough_thresholds(op: Op, target: Target) -> None:
    if isinstance(op["threshold"].type, TileType):
        spaces("threshold")(op, target)
        at_least(
            "threshold", "size", op["src"].tile.rows * op["src"].tile.dtype.size, "an element for each row of src"
        )(op, target)


def _block_count(op: Op) -> int | None:
    dst = op["dst"].tile
    return None if dst.valid_cols is None else round_up(ceil_div(dst.valid_cols * dst.dtype.size, BLOCK), 8)


GATHER_ROWS = (
    tile_op(
        "tgather",
        "dst[i] = src[indices[i]]",
        read("src", SOME),
        read("indices", OVER_DST),
        A3_TMP,
        rules=(
            spaces("src indices tmp dst"),
            same_dtype("src dst"),
            dtypes("src", NUMBERS, f"{ALL_NUMBERS} f8"),
            dtypes("indices", "i32", "i16 i32"),
            _whole_rows("dst"),
            _whole_rows("indices"),
            on_a3(layouts("indices tmp dst", ROW_MAJOR), same_dtype("indices tmp"), same_valid("indices tmp dst")),
        ),
        aliases=(),
        generic_order=("src", "dst", "", "indices", "tmp"),
        scratch=created(shaped_like("indices")),
    ),
    tile_op(
        "tgather",
        "Keeps the elements of each row, or the rows, that the pattern marks.",
        read("src"),
        attrs=(_PATTERN, _AXIS),
        syntax=_PATTERN_SYNTAX,
        rules=(
            spaces("src dst"),
            layouts("src dst", ROW_MAJOR),
            same_dtype_size("src dst"),
            dtypes("src dst", WIDE_NUMBERS, f"{ALL_NUMBERS} f8 hif8"),
            _whole_rows("dst"),
            _pattern_shapes("src", "dst"),
        ),
        aliases=(),
        cpp=_pattern_gather_calls,
    ),
    tile_op(
        "tgather",
        "The indices, and the count per row, of the elements that compare true with the threshold.",
        read("src"),
        Operand(
            "threshold",
            Kind.TILE | Kind.SCALAR,
            lambda op, target: Mode.READ if isinstance(op["threshold"].type, TileType) else None,
        ),
        A3_TMP,
        outs=(write(extent=SOME), write("counts", SOME)),
        attrs=(_COMPARISON, _FIRST_INDEX),
        rules=(
            spaces("src tmp dst counts"),
            layouts("src tmp dst counts", ROW_MAJOR),
            dtypes("dst", "i32", "ui32"),
            same_dtype("dst counts"),
            dtypes("src", "i32 f16 f32", NUMBERS),
            same_dtype("src threshold"),
            _enough_thresholds,
            on_a3(
                when(lambda op: is_set(op, _COMPARISON), dtypes("src", "f16 f32", case="with cmpMode gt")),
                at_least(
                    "tmp",
                    "size",
                    _comparison_tmp_size,
                    "the library also keeps an index for each element of src there; leave tmp out to have it planned",
                ),
            ),
        ),
        aliases=(),
        more_effects=_comparison_effects,
        hidden_flags=round_trip_on_a3(),
        generic_order=("src", "dst", "counts", "", "tmp", "threshold"),
        scratch=_comparison_scratch,
        cpp=_comparison_calls,
    ),
    tile_op(
        "tgatherb",
        "Gathers 32-byte blocks of src by their byte offsets.",
        read("src", SOME),
        read("offsets", SOME),
        rules=(
            spaces("src offsets dst"),
            dtypes("src dst", ALL_NUMBERS),
            on_a3(
                layouts("offsets dst", ROW_MAJOR),
                dtypes("offsets", "i32"),
                equal("offsets", "valid_rows", "dst"),
                equal("offsets", "valid_cols", _block_count, "one for each block of a row of dst, padded to 8"),
            ),
        ),
        aliases=(),
    ),
    tile_op(
        "tscatter",
        "Zeroes dst, then dst[indices[i]] = src[i].",
        read("src"),
        read("indices"),
        outs=(write(extent=WHOLE),),
        rules=(
            spaces("src indices dst"),
            layouts("src indices dst", ROW_MAJOR),
            same_dtype("src dst"),
            dtypes("src", ALL_NUMBERS),
            when(
                lambda op: op["src"].tile.dtype.size == 4,
                dtypes("indices", "i32", case="for 4-byte data"),
                otherwise=(dtypes("indices", "i16", case="for 1- and 2-byte data"),),
            ),
            same_valid("src indices"),
            at_least("dst", "valid_rows valid_cols", "src"),
        ),
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        generic_order=("src", "dst", "indices"),
        more_effects=lambda op, target: scalar_part("src indices", "dst") if is_a3(target) else (),
    ),
    tile_op(
        "tscatter",
        "Zeroes dst, then spreads src over the elements or rows that the pattern marks.",
        read("src"),
        outs=(write(extent=lambda op, target: VALID if setting(op, _PATTERN) == "P1111" else WHOLE),),
        attrs=(_PATTERN, _AXIS),
        syntax=_PATTERN_SYNTAX,
        rules=(
            spaces("src dst"),
            layouts("src dst", ROW_MAJOR),
            same_dtype("src dst"),
            dtypes("src", ALL_NUMBERS),
            _pattern_shapes("dst", "src"),
        ),
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        cpp=lambda op, target: calls(
            "TSCATTER",
            "dst src",
            f"pto::MaskPattern::{setting(op, _PATTERN)}",
            f"pto::ScatterAxis::SCATTER_{setting(op, _AXIS).upper()}",
        ),
    ),
)
