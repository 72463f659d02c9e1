"""Comparisons into bit masks, selection by such masks, and ops on sources that are valid in part."""

from __future__ import annotations

from typing import Any

from ..ir import Op
from ..targets import Pipe, Target
from ..types import I32
from .common import scalar
from .family import (
    OVER_DST,
    calls,
    enum,
    exact,
    flags,
    is_a3,
    read,
    setting,
    tile_op,
    with_attrs_inside,
    write,
)
from .rules import (
    ALL_NUMBERS,
    NUMBERS,
    ROW_MAJOR,
    WIDE_NUMBERS,
    agree,
    at_least,
    at_most,
    dtypes,
    equal,
    fault,
    layouts,
    on_a3,
    on_a5,
    same_dtype,
    same_shape,
    same_valid,
    spaces,
    valid_shape,
)
from .schema import SOME, Effect, Extent, Mode, Operand, Row, Rule, Work
from .scratch import (
    A3_TMP,
    created_or_placeholder,
    one_row,
    shaped_like,
)

_SRC, _SRC0, _SRC1 = (read(role, OVER_DST) for role in ("src", "src0", "src1"))
_DATA = "src src0 src1 dst"
_COMPARISON = enum("cmpMode", "cmp", "eq ne lt le gt ge")


def _comparison(name: str, summary: str, ins: tuple[Operand, ...], *rules: Rule) -> Row:
    first = ins[0].name
    roles = " ".join(operand.name for operand in ins)
    return tile_op(
        name,
        summary,
        *(operand._replace(extent=Extent("valid", first)) for operand in ins),
        outs=(write(extent=SOME),),
        **with_attrs_inside(_COMPARISON),
        rules=(spaces(_DATA), *rules, equal("dst", "valid_rows", first)),
        aliases=(),
        work=Work.BINARY,
        cpp=lambda op, target: calls(name.upper(), f"dst {roles} CmpMode::{setting(op, _COMPARISON).upper()}"),
    )


def _selection(name: str, summary: str, ins: tuple[Operand, ...], *rules: Rule, **facts: Any) -> Row:
    common = (
        spaces(f"mask {_DATA} tmp"),
        same_dtype(_DATA),
        layouts(_DATA, ROW_MAJOR),
        on_a3(layouts("tmp", ROW_MAJOR)),
        dtypes("dst", WIDE_NUMBERS, ALL_NUMBERS),
    )
    return tile_op(name, summary, read("mask", SOME), *ins, rules=(*common, *rules), work=Work.SELECT, **facts)


# The a3 library passes the address of each row of the mask through tmp.
_MASK_ADDRESS = created_or_placeholder(lambda op: one_row(I32, 64))
_MASK_ADDRESS_RULES = (
    dtypes("mask", "i8"),
    on_a3(dtypes("tmp", "i32 f32"), at_least("tmp", "size", lambda op: 32 // op["dst"].tile.dtype.size)),
)


def _one_source_fills_dst(op: Op, target: Target) -> None:
    shape = valid_shape(op["dst"].tile)
    if not any(agree(shape, valid_shape(op[role].tile)) for role in ("src0", "src1")):
        raise fault(op, op["dst"], "is larger than either source", "src0 or src1 to have the valid shape of dst")


_PARTIAL = (spaces(_DATA), same_dtype(_DATA), at_most("src0 src1", "valid_rows valid_cols", "dst"))


def _partial(name: str, verb: str, work: Work, a5: str = ALL_NUMBERS, *rules: Rule) -> Row:
    return tile_op(
        f"tpart{name}",
        f"The {verb} where both sources are valid, and the valid one elsewhere.",
        read("src0"),
        read("src1"),
        rules=(*_PARTIAL, dtypes("dst", NUMBERS, a5), on_a3(_one_source_fills_dst), *rules),
        aliases=(),
        work=work,
    )


def _partial_with_index(name: str) -> Row:
    indices = "src0_idx src1_idx dst_idx"
    return tile_op(
        f"tpartarg{name}",
        f"As tpart{name}, carrying an index with each element.",
        *map(read, ("src0", "src1", "src0_idx", "src1_idx")),
        outs=(write(), write("dst_idx")),
        rules=(
            *_PARTIAL,
            dtypes("dst", NUMBERS, ALL_NUMBERS),
            _one_source_fills_dst,
            spaces(indices),
            same_dtype(indices),
            dtypes("dst_idx", "i32"),
            same_shape(f"{_DATA} {indices}"),
            *(same_valid(f"{role} {role}_idx") for role in ("src0", "src1", "dst")),
        ),
        aliases=(),
        work=Work.SELECT,
        cpp=calls(f"TPARTARG{name.upper()}", "dst src0 src1 dst_idx src0_idx src1_idx"),
    )


MASK_ROWS = (
    _comparison(
        "tcmp",
        "A bit for each comparison of src0 with src1.",
        (_SRC0, _SRC1),
        same_dtype("src0 src1"),
        same_valid("src0 src1"),
        dtypes("src0", "i32 f16 f32", ALL_NUMBERS),
        dtypes("dst", "i8"),
        on_a5(same_shape("src0 src1")),
    ),
    _comparison(
        "tcmps",
        "A bit for each comparison of src with the scalar.",
        (_SRC, scalar("scalar")),
        dtypes("src", NUMBERS, ALL_NUMBERS),
    ),
    _selection(
        "tsel",
        "src0 where the mask's bit is set, else src1.",
        (_SRC0, _SRC1, A3_TMP),
        *_MASK_ADDRESS_RULES,
        aliases=exact("src0", "src1"),
        scratch=_MASK_ADDRESS,
    ),
    _selection(
        "tpartsel",
        "As tsel, for sources that are valid in part.",
        (read("src0", SOME), read("src1", SOME), A3_TMP),
        *_MASK_ADDRESS_RULES,
        outs=(write(extent=SOME),),
        aliases=(),
        scratch=_MASK_ADDRESS,
    ),
    _selection(
        "tsels",
        "src where the mask's bit is set, else the scalar.",
        (_SRC, A3_TMP, scalar("scalar")),
        same_valid(_DATA),
        on_a5(layouts("mask", ROW_MAJOR)),
        on_a3(
            same_dtype("dst tmp"),
            at_least("tmp", "size", lambda op: op["src"].tile.cols * op["src"].tile.dtype.size, "one row of src"),
        ),
        aliases=exact("src"),
        # The a3 library puts the scalar in tmp without waiting for anything.
        more_effects=lambda op, target: (
            (Effect("tmp", Mode.SCRATCH, Pipe.S),) if is_a3(target) and op.get("tmp") else ()
        ),
        hidden_flags=lambda op, target: flags("S>V") if is_a3(target) else (),
        scratch=created_or_placeholder(lambda op: shaped_like("src")(op)._replace(rows=1, valid_rows=1)),
    ),
    _partial("add", "sum", Work.BINARY),
    _partial("mul", "product", Work.BINARY, WIDE_NUMBERS),
    _partial("max", "maximum", Work.MINMAX, ALL_NUMBERS, same_shape(_DATA)),
    _partial("min", "minimum", Work.MINMAX, ALL_NUMBERS, same_shape(_DATA)),
    _partial_with_index("max"),
    _partial_with_index("min"),
)
