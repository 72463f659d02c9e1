"""Conversions between element types, plain and scaled."""

from __future__ import annotations

from math import prod

from ..ir import Op
from ..targets import Target
from ..types import TileType
from .family import (
    GROUP_AXIS,
    MX_GROUP,
    OVER_DST,
    calls,
    enum,
    exact,
    groups_rows,
    is_a3,
    is_set,
    read,
    round_trip_on_a3,
    setting,
    switch,
    tile_op,
    types_of,
    with_attrs_inside,
    write,
)
from .rules import (
    ALL_NUMBERS,
    COL_MAJOR,
    LOW_PRECISION,
    ROW_MAJOR,
    a5_only,
    at_least,
    ceil_div,
    conversions,
    derived,
    dtypes,
    equal,
    fault,
    has,
    is_among,
    largest_valid_shape,
    layouts,
    multiple_of,
    nonempty,
    on_a3,
    refuse,
    round_up,
    same_dtype,
    same_shape,
    same_valid,
    shape_text,
    spaces,
    static_valid,
    valid_shape,
    when,
)
from .schema import SOME, VALID, Alias, Call, Mode, Operand, Overlap, Rule, Work
from .scratch import A3_TMP, BLOCK, I8, REPEAT, created_on_a3, one_row, shaped_like

_ROUNDING = enum("rmode", "round_mode", "CAST_RINT NONE RINT ROUND FLOOR CEIL TRUNC ODD")
_SATURATION = enum("satmode", "saturation_mode", "ON OFF")
_ORDINARY = f"{ALL_NUMBERS} i64"
_LOW_PRECISION_PAIRS = {
    "f32": "f8 hif8",
    "f16": "hif8",
    "bf16": "f4",
    "f4": "bf16",
    "f4E2M1x2": "f8E4M3FN",
    "f8 hif8": "f32",
}


def _wraps(op: Op) -> bool:
    """The a3 library narrows to these integers without saturation by way of a wider type."""
    source, result = op["src"].tile.dtype, op["dst"].tile.dtype
    return is_set(op, _SATURATION) and is_among(result, {"f32": "i16", "f16": "i8 i16"}.get(source.name, ""))


def _wrapping_scratch(op: Op) -> TileType:
    src, dst = op["src"].tile, op["dst"].tile
    rows, cols = largest_valid_shape(dst)
    if src.dtype.name == "f16":
        width = min(cols, 64)
        size = max(4 * round_up(width, 8), 128 + 2 * round_up(width, 16) if dst.dtype.size == 1 else 0)
    else:
        tail_cols = cols % 64 if dst.valid_cols is not None else min(cols, 63)
        tail = tail_cols and BLOCK * ((min(rows, 255) - 1) * (src.cols // 8) + ceil_div(tail_cols, 8))
        size = max(REPEAT * min(cols // 64, 255), tail)
    return one_row(I8, size)


def _conversion_aliases(op: Op, target: Target) -> tuple[Alias, ...]:
    """src, with equal element sizes; narrowing from the same start, as given"""
    source, result = op["src"].tile.dtype.size, op["dst"].tile.dtype.size
    if result > source or (is_a3(target) and _wraps(op)):
        return ()
    return exact("src") if result == source else (Alias("dst", "src", Overlap.SAME_START),)


def _conversion_calls(op: Op, target: Target) -> tuple[Call, ...]:
    rounding = setting(op, _ROUNDING).removeprefix("CAST_")
    return calls("TCVT", f"dst src tmp RoundMode::CAST_{rounding} SaturationMode::{setting(op, _SATURATION)}")


def _is_low_precision(op: Op) -> bool:
    return not all(is_among(op[role].tile.dtype, _ORDINARY) for role in ("src", "dst"))


_INT8_KIND = enum("quant_type", "quant_type", "INT8_SYM INT8_ASYM", required=True)
_INT8_RULES = (
    when(
        lambda op: setting(op, _INT8_KIND) == "INT8_SYM",
        refuse(has("offset"), "takes no offset operand with INT8_SYM"),
        otherwise=(refuse(lambda op: not op.get("offset"), "needs an offset operand with INT8_ASYM"),),
    ),
    spaces("src scale offset dst tmp"),
    dtypes("src offset tmp", "f32"),
    dtypes("dst", "i8"),
    same_valid("src dst"),
    on_a3(
        layouts("src dst tmp", ROW_MAJOR),
        same_shape("src tmp"),
        same_valid("src tmp"),
        layouts("scale offset", COL_MAJOR),
        equal("scale offset", "valid_rows", "dst"),
        equal("scale offset", "valid_cols", 1),
    ),
)


def _int8_calls(op: Op, target: Target) -> tuple[Call, ...]:
    args = f"dst src scale tmp {'&{offset}' if op.get('offset') else ''}"
    return calls("TQUANT", args, f"pto::QuantType::{setting(op, _INT8_KIND)}", *types_of(op, "dst src scale tmp"))


_MX_KIND = enum("quant_type", "quant_type", "MXFP8 MXFP4_E2M1", required=True)
_ALGORITHM = enum("quantScaleAlg", "quant_scale_alg", "ocp nv")
_STORE_MODE = enum("storeMode", "vec_store_mode", "nd nz", has_default=False)
_INTERLEAVE = switch("interleave")
_MX_TILES = "src dst exp max scaling exp_zz"


def _is_fp4(op: Op) -> bool:
    return bool(setting(op, _MX_KIND) == "MXFP4_E2M1")


def _is_b16(op: Op) -> bool:
    return op["src"].tile.dtype.size == 2


def _is_interleaved(op: Op) -> bool:
    return is_set(op, _INTERLEAVE)


def _group_count(op: Op) -> int:
    rows, cols = largest_valid_shape(op["src"].tile)
    return rows * cols // MX_GROUP


def _one_per_group(role: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        rows, cols = largest_valid_shape(op["src"].tile)
        legal = [(rows // MX_GROUP, cols)] if groups_rows(op) else [(rows, cols // MX_GROUP), (1, _group_count(op))]
        if (shape := valid_shape(op[role].tile)) not in legal:
            needed = (
                f"{role} to have valid shape {' or '.join(map(shape_text, legal))}, an element for each group of src"
            )
            raise fault(op, op[role], f"has valid shape {shape_text(shape)}", needed)

    return check


def _packed(role: str) -> Rule:
    return when(lambda op: op[role].tile.valid_rows != 1, equal(role, "cols", f"{role}.valid_cols"))


def _flat_scaling_size(op: Op) -> int:
    """The library stores whole registers of scales, and for large f32 tiles each scale twice."""
    src = op["src"].tile
    used = largest_valid_shape(src)[0] * src.cols
    is_unrolled = not _is_b16(op) and src.rows * src.cols > 1024 and src.rows * src.cols % 256 == used % 256 == 0
    return round_up(_group_count(op) * src.dtype.size * (2 if is_unrolled else 1), REPEAT)


def _pads_source(op: Op) -> bool:
    return _is_b16(op) and op["src"].tile.valid_cols != op["src"].tile.cols


def _pads_part_of_register(op: Op) -> bool:
    src = op["src"].tile
    return _pads_source(op) and 128 % src.cols == 0 and largest_valid_shape(src)[0] * src.cols % 128 != 0


_DST_PITCH = equal(
    "dst", "cols", lambda op: op["src"].tile.cols // (2 if _is_fp4(op) else 1), "the cols of src, packed"
)
_ROW_GROUP_RULES = (
    multiple_of("src", "valid_rows", MX_GROUP, "with grpAxis axis0"),
    _one_per_group("max"),
    _one_per_group("scaling"),
    when(
        _is_interleaved,
        multiple_of("src", "valid_rows rows", 64, "with interleave"),
        equal(
            "exp",
            "valid_rows",
            derived("src.valid_rows", lambda rows: rows // 64),
            "with interleave, one for 64 of src",
        ),
        equal(
            "exp", "valid_cols", derived("src.valid_cols", lambda cols: 2 * cols), "with interleave, twice those of src"
        ),
        equal("exp", "rows", derived("src.rows", lambda rows: rows // 64), "with interleave, one for 64 of src"),
        equal(
            "exp",
            "cols",
            derived("src.cols", lambda cols: round_up(2 * cols, BLOCK)),
            "with interleave, twice those of src",
        ),
        dtypes("src", "f16 bf16", case="with interleave"),
        otherwise=(_one_per_group("exp"), equal("exp", "cols", "src")),
    ),
    when(
        _is_fp4,
        _DST_PITCH,
        when(
            lambda op: op["src"].tile.dtype.name == "f16",
            multiple_of("dst", "cols", BLOCK, "from f16 with grpAxis axis0"),
        ),
    ),
    equal("max scaling", "cols", "src"),
)
_FLAT_RULES = (
    equal("src", "cols", "src.valid_cols"),
    equal("exp", "valid_cols", _group_count),
    refuse(
        lambda op: _is_b16(op) and is_set(op, _ALGORITHM),
        "does not support quantScaleAlg nv from a 16-bit src with a flat exp",
    ),
    at_least("scaling", "size", _flat_scaling_size, "whole registers, with a flat exp"),
)
_COLUMN_GROUP_RULES = (
    refuse(_is_interleaved, "takes interleave only with grpAxis axis0"),
    multiple_of("src", "valid_cols", MX_GROUP, "with grpAxis axis1"),
    *map(_one_per_group, ("max", "scaling", "exp")),
    _DST_PITCH,
    *map(_packed, ("max", "scaling")),
    when(
        lambda op: op["exp"].tile.rows == 1,
        *_FLAT_RULES,
        otherwise=(
            when(lambda op: op["exp"].tile.valid_rows == 1, equal("exp", "rows", 1, "a flat exp")),
            dtypes("src", "f32", case="with grpAxis axis1, unless exp is one flat row"),
        ),
    ),
)
_MX_RULES = (
    a5_only,
    spaces(_MX_TILES),
    layouts(_MX_TILES, "ND"),
    refuse(
        lambda op: op.get("exp_zz") and groups_rows(op),
        "takes exp_zz only with grpAxis axis1; regroup axis0 exponents with pto.tmov",
    ),
    refuse(lambda op: bool(op.get("exp_zz")) != is_set(op, _STORE_MODE), "takes exp_zz and storeMode only together"),
    refuse(lambda op: op.get("exp_zz") and is_set(op, _ALGORITHM), "takes no quantScaleAlg with storeMode"),
    dtypes("src", "f16 bf16 f32"),
    dtypes("exp exp_zz", "i8"),
    same_dtype("src max scaling"),
    when(
        _is_fp4,
        dtypes("dst", "f4E2M1x2", case="for MXFP4"),
        dtypes("src", "f16 bf16", case="for MXFP4"),
        multiple_of("src", "cols", 2, "MXFP4 packs pairs"),
        otherwise=(dtypes("dst", "i8", case="for MXFP8"),),
    ),
    static_valid(_MX_TILES),
    same_valid("src dst"),
    nonempty("src"),
    when(groups_rows, *_ROW_GROUP_RULES, otherwise=_COLUMN_GROUP_RULES),
    refuse(
        lambda op: op.get("exp_zz") and prod(largest_valid_shape(op["exp_zz"].tile)) != _group_count(op),
        "needs a valid element in exp_zz for each group of src",
    ),
    refuse(
        _pads_part_of_register, "does not support a padded 16-bit src whose valid rows end inside a 256-byte register"
    ),
)


def _mx_calls(op: Op, target: Target) -> tuple[Call, ...]:
    args = "dst src &{exp} &{max} &{scaling}"
    if op.get("exp_zz"):
        modes = f"pto::QuantType::{setting(op, _MX_KIND)}", f"pto::VecStoreMode::{setting(op, _STORE_MODE).upper()}"
        return calls("TQUANT", args + " &{exp_zz}", *modes, *types_of(op, "dst src exp max scaling"))
    algorithm = f"pto::MxQuantAlg::{setting(op, _ALGORITHM).title()}{'MxFp4E2M1' if _is_fp4(op) else 'MxFp8E4M3'}"
    return calls(
        "TQUANT", args, "0" if groups_rows(op) else "1", algorithm, *(("true",) if _is_interleaved(op) else ())
    )


QUANT_ROWS = (
    tile_op(
        "tcvt",
        "Converts each element to the type of dst.",
        read("src", lambda op, target: VALID if _is_low_precision(op) else OVER_DST),
        A3_TMP,
        **with_attrs_inside(_ROUNDING, _SATURATION),
        rules=(
            spaces("src tmp dst"),
            same_shape("src dst"),
            same_valid("src dst"),
            dtypes("src dst", _ORDINARY, f"{_ORDINARY} {LOW_PRECISION}"),
            when(_is_low_precision, conversions(_LOW_PRECISION_PAIRS, "and one of the two is a low-precision type")),
            layouts("tmp", ROW_MAJOR),
            on_a3(when(_wraps, at_least("tmp", "size", lambda op: _wrapping_scratch(op).size))),
        ),
        aliases=_conversion_aliases,
        scratch=created_on_a3(_wrapping_scratch, _wraps),
        work=Work.CONVERT,
        cpp=_conversion_calls,
    ),
    tile_op(
        "tquant",
        "src * scale + offset for each row, rounded to 8 bits. The a3 library destroys src.",
        Operand("src", mode=lambda op, target: Mode.UPDATE if is_a3(target) else Mode.READ, extent=VALID),
        read("scale"),
        read("offset", optional=True),
        outs=(write(), A3_TMP),
        attrs=(_INT8_KIND,),
        generic_order=("src", "scale", "offset", "tmp", "dst"),
        rules=_INT8_RULES,
        aliases=(),
        scratch=created_on_a3(shaped_like("src")),
        work=Work.CONVERT,
        cpp=_int8_calls,
    ),
    tile_op(
        "tquant.mx",
        "Quantises groups of 32 elements to an MX format, with an exponent for each group.",
        Operand("src", mode=lambda op, target: Mode.UPDATE if _pads_source(op) else Mode.READ, extent=VALID),
        outs=(*(write(role, SOME) for role in ("dst", "exp", "max", "scaling")), write("exp_zz", SOME, optional=True)),
        attrs=(_MX_KIND, _ALGORITHM, _STORE_MODE, GROUP_AXIS, _INTERLEAVE),
        rules=_MX_RULES,
        aliases=(),
        work=Work.CONVERT,
        cpp=_mx_calls,
    ),
    tile_op(
        "tdequant",
        "(src - offset) * scale for each row.",
        read("src", OVER_DST),
        read("scale", SOME),
        read("offset", SOME),
        rules=(
            spaces("src scale offset dst"),
            dtypes("src", "i8 i16"),
            dtypes("scale offset dst", "f32"),
            on_a3(layouts("src dst", ROW_MAJOR)),
        ),
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        work=Work.CONVERT,
        cpp=calls("TDEQUANT", "dst src scale offset", "{dst}", "{src}", "{scale}"),
    ),
)
