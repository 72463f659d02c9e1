"""Ops that transpose, join, interleave or pad tiles."""

from __future__ import annotations

from ..ir import Op, Value
from ..targets import Pipe, Space, Target
from ..types import Dim, TileType
from .family import (
    calls,
    enum,
    enumerator,
    exact,
    flags,
    is_a3,
    is_set,
    read,
    round_trip_on_a3,
    scalar_part,
    setting,
    tile_op,
    valid_if,
    write,
)
from .rules import (
    ALL_NUMBERS,
    INTEGERS,
    LOW_PRECISION,
    ROW_MAJOR,
    a5_only,
    at_least,
    derived,
    dtypes,
    equal,
    fault,
    has,
    largest_valid_shape,
    layouts,
    multiple_of,
    on_a3,
    on_a5,
    refuse,
    round_up,
    same_dtype,
    same_dtype_size,
    same_valid,
    spaces,
    when,
)
from .schema import SOME, VALID, WHOLE, Alias, Call, Extent, Overlap, Rule, Work
from .scratch import A3_TMP, BLOCK, created_or_placeholder, one_row, shaped_like

_PAD_VALUES = "null zero max min"
_PAD_VALUE = enum("padValue", "#pto.pad_value<{}>", _PAD_VALUES, has_default=False)


def _transposition_scratch(op: Op) -> TileType:
    """The a3 library transposes whole groups of rows into tmp, unless the pitch of dst forces a scalar loop."""
    src = op["src"].tile
    group = 32 if src.dtype.size == 1 else 16
    if op["dst"].tile.cols % group:
        return one_row(src.dtype)
    return shaped_like("src")(op)._replace(rows=max(src.rows, round_up(largest_valid_shape(src)[0], group)))


def _is_padding_mat(op: Op) -> bool:
    return op["dst"].tile.space is Space.MAT


def _is_expanding(op: Op) -> bool:
    src, dst = op["src"].tile, op["dst"].tile
    return (src.rows, src.cols) != (dst.rows, dst.cols)


def _same_type(op: Op, target: Target) -> None:
    src, dst = op["src"].tile, op["dst"].tile
    if differences := [field for field in TileType._fields if getattr(src, field) != getattr(dst, field)]:
        raise fault(
            op, op["dst"], f"differs from {op['src']!r} in {', '.join(differences)}", "src and dst of one type in mat"
        )


_PADDING_RULES = (
    same_dtype_size("src dst"),
    dtypes("dst", f"{ALL_NUMBERS} {LOW_PRECISION} f8E8M0"),
    at_least("dst", "rows cols", "src"),
    when(
        _is_padding_mat,
        _same_type,
        otherwise=(spaces("src dst"), refuse(has(_PAD_VALUE.name), "takes padValue only in mat")),
    ),
    refuse(lambda op: not op["dst"].tile.pad, "needs dst to have a pad value, and its type says pad=0"),
    refuse(
        lambda op: is_set(op, _PAD_VALUE) and setting(op, _PAD_VALUE) != _PAD_VALUE.choices[op["dst"].tile.pad],
        "needs padValue to be the pad of dst's type",
    ),
)


def _padding_pipe(op: Op, target: Target) -> Pipe:
    """V in vec, MTE2 in mat"""
    return Pipe.MTE2 if _is_padding_mat(op) else Pipe.V


def _padding_aliases(op: Op, target: Target) -> tuple[Alias, ...]:
    """src, if the shapes are equal; in mat it must be"""
    if _is_padding_mat(op):
        return (Alias("dst", "src", Overlap.SAME),)  # The library only pads dst.
    return () if _is_expanding(op) else exact("src")


def _padded_from(op: Op, target: Target) -> Extent:
    # With equal pad values the a3 library trusts the padding that src has.
    return SOME if is_a3(target) and op["src"].tile.pad == op["dst"].tile.pad and not _is_padding_mat(op) else VALID


def _padded_to(op: Op, target: Target) -> Extent:
    # In vec the padding ends with the valid rows of dst.
    return WHOLE if _is_padding_mat(op) or op["dst"].tile.valid_rows == op["dst"].tile.rows else VALID


def _pads_bytes(op: Op, target: Target) -> bool:
    return is_a3(target) and op["dst"].tile.dtype.size == 1 and not _is_padding_mat(op)


def _start(tile: Value) -> object:
    """Something that is equal for two tiles only if they start at one address."""
    op = tile.op
    if op is None:
        return tile
    if op.name in ("pto.treshape", "pto.bitcast") or (
        op.name == "pto.subview" and all(offset.constant == 0 for offset in op.many("offsets"))
    ):
        return _start(op["source"])
    if op.name == "pto.alloc_tile" and (address := op.get("addr")):
        return address if address.constant is None else address.constant
    return tile


def _padding_calls(op: Op, target: Target) -> tuple[Call, ...]:
    if is_set(op, _PAD_VALUE):
        return calls("TFILLPAD", "dst src", enumerator(op, _PAD_VALUE, "pto::PadValue"))
    if _is_expanding(op):
        return calls("TFILLPAD", "dst src", "pto::TFillPadMode::Expand")
    if not _is_padding_mat(op) and _start(op["src"]) == _start(op["dst"]):
        return calls("TFILLPAD", "dst src", "pto::TFillPadMode::InPlace")
    return calls("TFILLPAD", "dst src")


def _joined_width(op: Op) -> Dim:
    left, right = op["src0"].tile.valid_cols, op["src1"].tile.valid_cols
    return None if left is None or right is None else left + right


def _joins_with_scalars(op: Op, target: Target) -> bool:
    """Unless src0 ends at a block, the a3 library copies src1 in a scalar loop and raises no flag after it."""
    left = op["src0"].tile
    return is_a3(target) and (left.valid_cols is None or left.valid_cols * left.dtype.size % BLOCK != 0)


def _joining_rules(roles: str) -> tuple[Rule, ...]:
    return (
        spaces(roles),
        same_dtype("src0 src1 dst"),
        dtypes("dst", ALL_NUMBERS),
        equal(roles, "valid_rows", "dst"),
        on_a5(layouts(roles, ROW_MAJOR)),
    )


_CONCAT = tile_op(
    "tconcat",
    "The valid columns of src0, then those of src1.",
    read("src0"),
    read("src1"),
    outs=(
        write(
            extent=valid_if(lambda op: _joined_width(op) is not None and _joined_width(op) == op["dst"].tile.valid_cols)
        ),
    ),
    rules=(*_joining_rules("src0 src1 dst"), at_least("dst", "cols", _joined_width, "the valid cols of src0 and src1")),
    aliases=(),
    work=Work.COPY,
    more_effects=lambda op, target: scalar_part("src1", "dst") if _joins_with_scalars(op, target) else (),
    hidden_flags=lambda op, target: flags("V>S MTE2>S") if _joins_with_scalars(op, target) else (),
)
# The row of a tconcat whose run-time valid shapes are known to meet at a block and to fill dst.
EVEN_CONCAT = _CONCAT._replace(outs=(write(),), more_effects=(), hidden_flags=())

_WOVEN = "src src0 src1 dst0 dst1"
_WEAVING = (
    a5_only,
    spaces(_WOVEN),
    layouts(_WOVEN, ROW_MAJOR),
    same_dtype(_WOVEN),
    dtypes("dst0", ALL_NUMBERS),
    same_valid("dst0 dst1 src0 src1"),
    multiple_of("src src0", "valid_cols", 2),
)
_HALVES = (write("dst0"), write("dst1"))

ARRANGE_ROWS = (
    tile_op(
        "ttrans",
        "Transposes the valid region.",
        read("src"),
        A3_TMP,
        rules=(
            spaces("src tmp dst"),
            same_dtype("src tmp dst"),
            dtypes("src", ALL_NUMBERS),
            on_a3(layouts("src", ROW_MAJOR), at_least("tmp", "size", lambda op: _transposition_scratch(op).size)),
        ),
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        scratch=created_or_placeholder(_transposition_scratch),
    ),
    tile_op(
        "tfillpad",
        "Copies the valid region of src and fills the rest with dst's pad value.",
        read("src", _padded_from),
        outs=(write(extent=_padded_to),),
        attrs=(_PAD_VALUE,),
        rules=_PADDING_RULES,
        pipe=_padding_pipe,
        aliases=_padding_aliases,
        more_effects=lambda op, target: scalar_part(writes="dst") if _pads_bytes(op, target) else (),
        hidden_flags=lambda op, target: flags("V>S") if _pads_bytes(op, target) else (),
        work=Work.SIMPLE,
        cpp=_padding_calls,
    ),
    _CONCAT,
    tile_op(
        "tconcatidx",
        "As tconcat, with the widths of each row given by two index tiles.",
        *(read(role, SOME) for role in ("src0", "src1", "src0_idx", "src1_idx")),
        outs=(write(extent=SOME),),
        rules=(
            *_joining_rules("src0 src1 src0_idx src1_idx dst"),
            same_dtype("src0_idx src1_idx"),
            dtypes("src0_idx", INTEGERS),
            at_least("src0_idx src1_idx", "valid_cols", 1),
        ),
        aliases=(),
        work=Work.COPY,
        cpp=calls("TCONCAT", "dst src0 src1 src0_idx src1_idx"),
        more_effects=lambda op, target: scalar_part("src0_idx src1_idx") if is_a3(target) else (),
        hidden_flags=lambda op, target: flags("MTE2>S S>V V>S S>MTE3") if is_a3(target) else (),
    ),
    tile_op(
        "tinterleave",
        "Alternates the elements of src0 and src1; dst0 takes the first half of each row.",
        read("src0"),
        read("src1"),
        outs=_HALVES,
        rules=_WEAVING,
        aliases=(),
        cpp=calls("TINTERLEAVE", "dst1 dst0 src1 src0"),
    ),
    tile_op(
        "tdeinterleave",
        "The even elements of src0 and src1 to dst0, the odd ones to dst1.",
        read("src0"),
        read("src1"),
        outs=_HALVES,
        rules=_WEAVING,
        aliases=(),
        cpp=calls("TDEINTERLEAVE", "dst1 dst0 src1 src0"),
    ),
    tile_op(
        "tdeinterleave",
        "The even elements of src to dst0, the odd ones to dst1.",
        read("src"),
        outs=_HALVES,
        rules=(
            *_WEAVING,
            equal("dst0", "valid_rows", "src"),
            equal("dst0", "valid_cols", derived("src.valid_cols", lambda cols: cols // 2), "half those of src"),
        ),
        aliases=(),
        cpp=calls("TDEINTERLEAVE", "dst1 dst0 src"),
    ),
)
