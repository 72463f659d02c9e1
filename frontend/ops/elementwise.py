"""Ops that compute each element of dst from the elements at the same place."""

from __future__ import annotations

from typing import Any

from ..ir import Op
from ..targets import Pipe, Target
from ..types import TileType
from .common import scalar
from .family import (
    OVER_DST,
    SCALAR_ROUND_TRIP,
    calls,
    exact,
    flags,
    is_a3,
    is_precise,
    read,
    round_trip_on_a3,
    scalar_part,
    tile_op,
    write,
)
from .rules import (
    ALL_NUMBERS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    ROW_MAJOR,
    WIDE_NUMBERS,
    at_least,
    ceil_div,
    conversions,
    derived,
    dtypes,
    every,
    fault,
    has,
    largest_valid_shape,
    layouts,
    on_a3,
    refuse,
    round_up,
    same_dtype,
    same_shape,
    same_valid,
    spaces,
    when,
)
from .schema import Alias, Call, Effect, HiddenFlag, Mode, Operand, Overlap, Row, Rule, Work
from .scratch import (
    A3_TMP,
    ANY_TMP,
    BLOCK,
    I8,
    created,
    created_or_placeholder,
    shaped_like,
    vec_tile,
)

_SRC, _SRC0, _SRC1, _SRC2 = (read(role, OVER_DST) for role in ("src", "src0", "src1", "src2"))
_PAIR = (_SRC0, _SRC1)
_SCALED = (_SRC, scalar("scalar"))
_DATA = "src src0 src1 src2 dst"
_UNIFORM = (spaces(f"{_DATA} tmp"), same_dtype(_DATA), same_valid(_DATA))
_ROW_MAJOR = every(layouts(_DATA, ROW_MAJOR), on_a3(layouts("tmp", ROW_MAJOR)))
_SCALAR_OF_TILE = same_dtype("dst scalar")
_TMP_LIKE_DST = (same_dtype("dst tmp"), at_least("tmp", "size", "dst"))


def _map(
    name: str,
    summary: str,
    ins: tuple[Operand, ...],
    a3: str,
    a5: str | None = None,
    *,
    rules: tuple[Rule, ...] = (_ROW_MAJOR,),
    **facts: Any,
) -> Row:
    """An op whose tiles agree in type and valid shape."""
    return tile_op(name, summary, *ins, rules=(*_UNIFORM, dtypes("dst", a3, a5), *rules), **facts)


def _unary(name: str, summary: str, a3: str, a5: str | None = None, **facts: Any) -> Row:
    return _map(name, summary, (_SRC,), a3, a5, aliases=exact("src"), **facts)


def _binary(name: str, summary: str, a3: str, a5: str | None = None, **facts: Any) -> Row:
    return _map(name, summary, _PAIR, a3, a5, aliases=exact("src0", "src1"), **facts)


def _with_scalar(name: str, summary: str, a3: str = NUMBERS, a5: str = ALL_NUMBERS, *rules: Rule) -> Row:
    return _map(name, summary, _SCALED, a3, a5, rules=rules, aliases=exact("src"), work=Work.WITH_SCALAR)


def _bitwise_with_scalar(name: str, summary: str, *tmp: Operand, **facts: Any) -> Row:
    """The a3 library fills dst with the scalar before it reads src."""
    rules = (_ROW_MAJOR, dtypes("scalar", f"{INTEGERS} i64"), on_a3(*_TMP_LIKE_DST))
    return _map(name, summary, (*_SCALED, *tmp), "i8 i16", INTEGERS, rules=rules, aliases=(), work=Work.BINARY, **facts)


def _then_add(name: str, summary: str, function: str, ins: tuple[Operand, ...]) -> Row:
    """Two calls, of which the second adds the last input to what the first left in dst."""
    *first, last = (operand.name for operand in ins)

    def cpp(op: Op, target: Target) -> tuple[Call, ...]:
        barrier = () if Pipe.V in target.ordered_pipes else calls("pipe_barrier", str(Pipe.V))
        return (Call(function, ("dst", *first)), *barrier, Call("TADD", ("dst", "dst", last)))

    in_place = exact(*(role for role in first if role != "scalar"))
    rules = (_ROW_MAJOR, same_shape(_DATA)) if function.startswith("TADD") else (_ROW_MAJOR,)
    return _map(name, summary, ins, NUMBERS, ALL_NUMBERS, rules=rules, aliases=in_place, cpp=cpp, work=Work.BINARY)


def _is_integer(op: Op) -> bool:
    return not op["dst"].tile.dtype.is_float


def _shift_amount(op: Op, target: Target) -> None:
    if (amount := op["scalar"].constant) is not None and amount < 0:
        raise fault(op, op["scalar"], f"is {amount}", "a shift that is not negative")


def _division_flags(op: Op, target: Target) -> tuple[HiddenFlag, ...]:
    if not _is_integer(op):
        return ()
    return SCALAR_ROUND_TRIP if is_a3(target) else flags("V>S")


def _division_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    """The a5 library divides integers in a scalar loop and raises no flag after it."""
    return scalar_part("src", "dst") if _is_integer(op) and not is_a3(target) else ()


def _division(summary: str, ins: tuple[Operand, ...]) -> Row:
    def aliases(op: Op, target: Target) -> tuple[Alias, ...]:
        """a5: src; a3: a float tile divided by a scalar, as given"""
        if not is_a3(target):
            return exact("src")
        return (Alias("dst", "src", Overlap.AS_GIVEN),) if ins[0] is _SRC and not _is_integer(op) else ()

    return _map(
        "tdivs",
        summary,
        ins,
        NUMBERS,
        f"i8 {NUMBERS}",
        rules=(),
        algorithm="div",
        aliases=aliases,
        hidden_flags=_division_flags,
        more_effects=_division_effects,
        work=Work.DIV_SCALAR,
    )


def _remainder_tmp_cols(op: Op) -> int:
    """A row of whole repeats, a bit mask over it and one block, with room for the copies that the variant makes."""

    def working_row(cols: int) -> int:
        return cols + round_up(cols // 32, 8) + 8

    cols = op["dst"].tile.cols
    if _is_integer(op):
        return working_row(round_up(cols, 64)) + round_up(cols, 8) * (2 if "src1" in op.operands else 1)
    if is_precise(op):
        cols -= cols % 64
        return max(912, working_row(cols) + 2 * cols + 10 * min(cols, 512))
    return working_row(round_up(cols, 64))


def _remainder(name: str, summary: str, ins: tuple[Operand, ...], **facts: Any) -> Row:
    def mode(op: Op, target: Target) -> Mode:
        # The a3 library converts integer sources to float and back where they lie.
        return Mode.UPDATE if is_a3(target) and _is_integer(op) else Mode.READ

    sources = tuple(operand._replace(mode=mode) if operand.mode else operand for operand in ins)
    tmp_rules = (
        same_dtype("dst tmp"),
        at_least("tmp", "valid_rows", 1),
        at_least("tmp", "cols valid_cols", _remainder_tmp_cols),
    )
    return _map(
        name,
        summary,
        (*sources, A3_TMP),
        "i32 f32",
        NUMBERS,
        rules=(_ROW_MAJOR, _SCALAR_OF_TILE, on_a3(*tmp_rules)),
        aliases=(),
        scratch=created_or_placeholder(lambda op: vec_tile(op["dst"].tile.dtype, 1, _remainder_tmp_cols(op))),
        work=Work.DIV,
        **facts,
    )


def _power(name: str, summary: str, ins: tuple[Operand, ...]) -> Row:
    rules = (
        _ROW_MAJOR,
        _SCALAR_OF_TILE,
        on_a3(refuse(is_precise, "does not support precisionType high_precision on a3")),
        when(
            is_precise,
            dtypes("dst", "f16 bf16 f32", case="with high_precision"),
            otherwise=(dtypes("dst", f"{INTEGERS} {FLOATS}"),),
        ),
        when(_is_integer, refuse(has("tmp"), "takes no tmp operand when the element type is an integer")),
        same_dtype("dst tmp"),
        same_valid("dst tmp"),
        on_a3(*_TMP_LIKE_DST),
    )
    return _map(
        name,
        summary,
        (*ins, A3_TMP),
        f"{INTEGERS} f32",
        ALL_NUMBERS,
        rules=rules,
        generic_order=(*(operand.name for operand in ins), "dst", "tmp"),
        algorithm="pow",
        aliases=(),
        hidden_flags=round_trip_on_a3(),
        scratch=created(shaped_like("dst"), lambda op: not _is_integer(op)),
        work=Work.EXP,
    )


def _sign_mask(op: Op) -> TileType:
    """A bit for each element, and one spare row."""
    rows, cols = largest_valid_shape(op["dst"].tile)
    mask_cols = ceil_div(cols, 8)
    return vec_tile(I8, rows + 1, max(BLOCK, round_up(mask_cols, BLOCK)))._replace(
        valid_rows=rows, valid_cols=mask_cols
    )


_SIGN_MASK_RULES = (
    dtypes("tmp", "i8"),
    at_least("tmp", "rows", derived("dst.valid_rows", lambda rows: rows + 1), "one more than the valid rows of dst"),
    at_least("tmp", "valid_cols", derived("dst.valid_cols", lambda cols: ceil_div(cols, 8)), "a bit for each column"),
    at_least("tmp", "size", lambda op: _sign_mask(op).size),
)


_SHIFT_RULES = (dtypes("scalar", f"{INTEGERS} i64"), _shift_amount)

ELEMENTWISE_ROWS = (
    _unary("tabs", "|src|", FLOATS, f"{INTEGERS} {FLOATS}", work=Work.SIMPLE),
    _unary("tneg", "-src", NUMBERS, ALL_NUMBERS, rules=(), work=Work.SIMPLE),
    _unary("tnot", "~src", "i16", INTEGERS, work=Work.SIMPLE),
    _unary("trelu", "max(src, 0)", "i32 f16 f32", work=Work.SIMPLE),
    _unary("texp", "exp(src)", FLOATS, algorithm="exp", work=Work.EXP),
    _unary("tlog", "log(src)", FLOATS, algorithm="log", work=Work.LOG),
    _unary("tsqrt", "sqrt(src)", FLOATS, algorithm="sqrt", work=Work.EXP),
    _map("trecip", "1 / src", (_SRC,), FLOATS, algorithm="recip", aliases=(), work=Work.DIV_SCALAR),
    _map(
        "trsqrt",
        "1 / sqrt(src)",
        (_SRC, ANY_TMP),
        FLOATS,
        generic_order=("src", "dst", "tmp"),
        algorithm="rsqrt",
        aliases=(),
        work=Work.EXP,
        rules=(
            _ROW_MAJOR,
            at_least("tmp", "size", BLOCK),
            refuse(
                lambda op: is_precise(op) and not op.get("tmp"), "needs a tmp operand with precisionType high_precision"
            ),
        ),
    ),
    _binary("tadd", "src0 + src1", NUMBERS, ALL_NUMBERS, work=Work.BINARY),
    _binary("tsub", "src0 - src1", NUMBERS, ALL_NUMBERS, work=Work.BINARY),
    _binary("tmul", "src0 * src1", NUMBERS, WIDE_NUMBERS, work=Work.BINARY),
    _binary("tdiv", "src0 / src1", FLOATS, NUMBERS, algorithm="div", work=Work.DIV),
    _binary("tmax", "max(src0, src1)", NUMBERS, ALL_NUMBERS, work=Work.MINMAX),
    _binary("tmin", "min(src0, src1)", NUMBERS, ALL_NUMBERS, work=Work.MINMAX),
    _binary("tand", "src0 & src1", INTEGERS, work=Work.BINARY),
    _binary("tor", "src0 | src1", INTEGERS, work=Work.BINARY),
    _binary("tshl", "src0 << src1", INTEGERS, hidden_flags=round_trip_on_a3()),
    _binary("tshr", "src0 >> src1", INTEGERS, hidden_flags=round_trip_on_a3()),
    _map(
        "txor",
        "src0 ^ src1",
        (*_PAIR, A3_TMP),
        INTEGERS,
        rules=(_ROW_MAJOR, on_a3(*_TMP_LIKE_DST, same_valid("dst tmp"))),
        aliases=exact("src0", "src1"),
        scratch=created_or_placeholder(shaped_like("dst")),
        work=Work.BINARY,
    ),
    _with_scalar("tadds", "src + scalar"),
    _with_scalar("tsubs", "src - scalar"),
    _with_scalar("tmuls", "src * scalar"),
    _with_scalar("tmaxs", "max(src, scalar)"),
    _with_scalar("tmins", "min(src, scalar)"),
    _with_scalar("tshls", "src << scalar", INTEGERS, INTEGERS, *_SHIFT_RULES),
    _with_scalar("tshrs", "src >> scalar", "i16 i32", INTEGERS, _ROW_MAJOR, *_SHIFT_RULES),
    _with_scalar("tlrelu", "src where it is positive, else src * scalar", FLOATS, FLOATS, dtypes("scalar", "f32")),
    _bitwise_with_scalar("tands", "src & scalar"),
    _bitwise_with_scalar("tors", "src | scalar"),
    _bitwise_with_scalar("txors", "src ^ scalar", A3_TMP, scratch=created_or_placeholder(shaped_like("dst"))),
    _division("src / scalar", _SCALED),
    _division("scalar / src", _SCALED[::-1]),
    _then_add("taddc", "src0 + src1 + src2", "TADD", (*_PAIR, _SRC2)),
    _then_add("tsubc", "src0 - src1 + src2", "TSUB", (*_PAIR, _SRC2)),
    _then_add("taddsc", "src0 + scalar + src1", "TADDS", (_SRC0, scalar("scalar"), _SRC1)),
    _then_add("tsubsc", "src0 - scalar + src1", "TSUBS", (_SRC0, scalar("scalar"), _SRC1)),
    tile_op(
        "taxpy",
        "dst + src * scalar",
        *_SCALED,
        outs=(write()._replace(mode=Mode.UPDATE),),
        aliases=(),
        work=Work.BINARY,
        rules=(
            spaces(_DATA),
            _ROW_MAJOR,
            same_valid(_DATA),
            same_shape(_DATA),
            same_dtype("src scalar"),
            dtypes("src", FLOATS, "f16 bf16 f32"),
            conversions({"f16": FLOATS, "bf16": "bf16", "f32": "f32"}),
        ),
    ),
    _map(
        "tfmod",
        "The remainder of src0 / src1, with the sign of src0.",
        _PAIR,
        NUMBERS,
        algorithm="fmod",
        aliases=(),
        work=Work.DIV,
    ),
    _map(
        "tfmods",
        "The remainder of src / scalar, with the sign of src.",
        _SCALED,
        NUMBERS,
        WIDE_NUMBERS,
        rules=(_ROW_MAJOR, _SCALAR_OF_TILE),
        aliases=(),
        work=Work.DIV,
    ),
    _remainder("trem", "The remainder of src0 / src1, with the sign of src1.", _PAIR, algorithm="rem"),
    _remainder("trems", "The remainder of src / scalar, with the sign of the scalar.", _SCALED),
    _power("tpow", "src0 to the power src1", _PAIR),
    _power("tpows", "src to the power scalar", _SCALED),
    _map(
        "tprelu",
        "src0 where it is positive, else src0 * src1",
        (*_PAIR, A3_TMP),
        FLOATS,
        aliases=(),
        work=Work.SELECT,
        rules=(_ROW_MAJOR, same_shape(_DATA), on_a3(*_SIGN_MASK_RULES)),
        scratch=created_or_placeholder(_sign_mask),
    ),
)
