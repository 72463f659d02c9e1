"""How C++ writes scalar, pointer and tile types, and literals."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence

from ...frontend.targets import Space
from ...frontend.types import Dim, PointerType, ScalarType, TileType

_FLOATS = {
    "f16": "half",
    "bf16": "bfloat16_t",
    "f32": "float",
    "f64": "double",
    "f8E4M3": "float8_e4m3_t",
    "f8E4M3FN": "float8_e4m3_t",
    "f8E5M2": "float8_e5m2_t",
    "!pto.f8E8M0": "float8_e8m0_t",
    "!pto.hif8": "hifloat8_t",
    "!pto.hif8x2": "hifloat8x2_t",
    "!pto.bf16x2": "bfloat16x2_t",
    "!pto.f4E1M2x2": "float4_e1m2x2_t",
    "!pto.f4E2M1x2": "float4_e2m1x2_t",
}
_QUALIFIERS = {
    Space.GM: "__gm__",
    Space.VEC: "__ubuf__",
    Space.MAT: "__cbuf__",
    Space.LEFT: "__ca__",
    Space.RIGHT: "__cb__",
    Space.ACC: "__cc__",
    Space.BIAS: "__gm__",
    Space.SCALING: "__fbuf__",
}
_LAYOUTS = {"row_major": "RowMajor", "col_major": "ColMajor", "none_box": "NoneBox"}
_LAYOUT_LABELS = {
    ("row_major", "none_box"): "",
    ("col_major", "none_box"): "col",
    ("row_major", "row_major"): "zz",
    ("row_major", "col_major"): "zn",
    ("col_major", "row_major"): "nz",
    ("col_major", "col_major"): "nn",
}
_SCALE_ROLES = {"zz": "ScaleLeft", "nn": "ScaleRight"}
_PADS = ("Null", "Zero", "Max", "Min")
_COMPACT_MODES = ("Null", "Normal", "RowPlusOne")


def scalar(type: ScalarType) -> str:
    if type.is_float:
        return _FLOATS[type.name]
    return "bool" if type.bits == 1 else f"{'u' * type.is_unsigned}int{type.bits}_t"


def pointer(type: PointerType) -> str:
    return f"{_QUALIFIERS[type.space]} {scalar(type.dtype)}*"


def is_fp4(type: ScalarType) -> bool:
    """IR counts these in pairs in vec tiles and views, and pto-isa one by one."""
    return type.name.startswith("!pto.f4")


def is_mx_scale(type: ScalarType) -> bool:
    return type.name == "!pto.f8E8M0"


def layout_label(tile: TileType) -> str:
    return _LAYOUT_LABELS[tile.blayout, tile.slayout]


def packing(tile: TileType) -> tuple[int, int]:
    """The library's rows for one row of the IR, and the same for columns."""
    if not is_fp4(tile.dtype) or tile.space is not Space.VEC:
        return 1, 1
    return (1, 2) if tile.is_row_major else (2, 1)


def tile(type: TileType) -> str:
    per_row, per_col = packing(type)
    valid_rows, valid_cols = type.valid_rows, type.valid_cols
    # The cube unit takes all of the inner dimension of 8-bit and 4-bit floats.
    if type.dtype.name.startswith("f8") or is_fp4(type.dtype):
        if type.space is Space.LEFT and type.rows != 1 and valid_cols is not None:
            valid_cols = type.cols
        if type.space is Space.RIGHT and valid_rows is not None:
            valid_rows = type.rows
    role = type.space.capitalize()
    if type.space is Space.SCALING and is_mx_scale(type.dtype):
        role = _SCALE_ROLES.get(layout_label(type), role)
    valid = ", ".join("-1" if n is None else str(n * per) for n, per in ((valid_rows, per_row), (valid_cols, per_col)))
    return (
        f"Tile<TileType::{role}, {scalar(type.dtype)}, {type.rows * per_row}, {type.cols * per_col}, "
        f"BLayout::{_LAYOUTS[type.blayout]}, {valid}, SLayout::{_LAYOUTS[type.slayout]}, {type.fractal}, "
        f"PadValue::{_PADS[type.pad]}, CompactMode::{_COMPACT_MODES[type.compact]}>"
    )


def label(kind: str, dtype: ScalarType | None, shape: Sequence[Dim], *details: str) -> str:
    """A name for an alias, such as `Vec_f32_16x64_col`. N stands for a size that is known only at run time."""
    sizes = "x".join("N" if size is None else str(size) for size in shape)
    return "_".join(filter(None, (kind, dtype and dtype.name.removeprefix("!pto."), sizes, *details)))


def tile_label(type: TileType) -> str:
    shape, valid = (type.rows, type.cols), (type.valid_rows, type.valid_cols)
    valid_label = "" if valid == shape else "dyn" if valid == (None, None) else label("valid", None, valid)
    pad = f"pad{_PADS[type.pad]}" if type.pad else ""
    return label(type.space.capitalize(), type.dtype, shape, layout_label(type), valid_label, pad)


def integer(value: int) -> str:
    if value == -(1 << 63):
        return f"({value + 1} - 1)"  # The minus sign is no part of a literal, and the rest is too large for one.
    return f"{value}u" if value >= 1 << 63 else str(value)


def real(value: float, type: ScalarType) -> str:
    suffix = "" if type.bits == 64 else "f"
    if not math.isfinite(value):
        sign = "-" if math.copysign(1, value) < 0 else ""
        text = f"{sign}__builtin_inf{suffix}()" if math.isinf(value) else f'{sign}__builtin_nan{suffix}("")'
    elif suffix:
        bits = struct.pack("f", value)
        candidates = (float(f"{value:.{digits}g}") for digits in (6, 7, 8, 9, 17))
        text = repr(next(short for short in candidates if struct.pack("f", short) == bits)) + suffix
    else:
        text = repr(value)
    return text if type.bits >= 32 and type.name.startswith("f") else f"({scalar(type)}){text}"


def string(text: str) -> str:
    """A string literal that has no trigraph, and none of the words that PyPTO rewrites."""

    def escape(match: re.Match[str]) -> str:
        named = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}.get(match[0])
        return named or "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return '"' + re.sub(r'[^ -~]|["\\]|\?(?=\?)|A(?=ICORE)|T(?=ensor)|M(?=GATHER)', escape, text) + '"'
