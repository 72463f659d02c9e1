"""Ops that move tiles to and from GM, or out to the scalar unit and the console."""

from __future__ import annotations

from math import prod

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..types import ViewType
from .common import scalar
from .family import (
    calls,
    enum,
    enumerator,
    enumerator_if_set,
    is_set,
    read,
    setting,
    tile_op,
    types_of,
    write,
)
from .fixpipe import FIXPIPE_RULES, FP, PHASE, PRE_QUANT, RELU, acc_conversions, pre_quant_arg
from .rules import (
    ALL_NUMBERS,
    LOW_PRECISION,
    Condition,
    at_most,
    dtypes,
    fault,
    given,
    has,
    is_among,
    layouts,
    on_a3,
    on_a5,
    refuse,
    same_dtype,
    same_dtype_size,
    shape_text,
    spaces,
    valid_shape,
    when,
)
from .schema import SOME, WHOLE, Call, Extent, Kind, Mode, Operand, Rule, Work

_MOVABLE = dtypes("src dst", f"{ALL_NUMBERS} i64", f"{ALL_NUMBERS} i64 {LOW_PRECISION} f8E8M0 hif8x2")
_L2_CASES = "normal_first_victim normal_last_victim normal_persistent not_alloc_clean"
_LOAD_HINT = enum("l2_hint", "#pto.load_l2_hint<{}>", f"{_L2_CASES} not_alloc_keep not_alloc_drop", has_default=False)
_STORE_HINT = enum("l2_hint", "#pto.store_l2_hint<{}>", _L2_CASES, has_default=False)
_HINT_RULE = on_a3(refuse(has("l2_hint"), "takes l2_hint only on a5"))
_ATOMIC = enum("atomicType", "atomic_type", "atomic_none atomic_add")
# ptoas leaves this on loads and stores as a note of what it inferred. The layout that counts is the view's.
_LAYOUT_NOTE = enum("layout", "#pto.layout<{}>", "nd dn nz mx_a_zz mx_b_nn", has_default=False)
_PRINT_FORMAT = enum("printFormat", "print_format", "width8_precision4 width8_precision2 width10_precision6")
_ELEMENT = Extent("element", at=("offset",))
_OFFSET = Operand("offset", Kind.INDEX)


def partitions(roles: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        for role, value in given(op, roles):
            if not isinstance(value.type, ViewType):
                raise fault(op, value, "is a tile", f"{role} to be a partition view of GM")
            if not value.type.is_partition:
                raise fault(op, value, "is a whole tensor view", f"{role} to be a partition of one")
            if 0 in value.type.shape:
                raise fault(op, value, f"has shape {shape_text(value.type.shape)}", "positive dimensions")

    return check


_LOAD_RULES = (partitions("src"), on_a3(spaces("dst", "vec mat")), _MOVABLE, same_dtype_size("src dst"))


def _is_in(role: str, space: Space) -> Condition:
    return lambda op: op[role].tile.space is space


def _fills_view(op: Op, target: Target) -> None:
    view, valid = op["dst"].type, valid_shape(op["src"].tile)
    assert isinstance(view, ViewType)
    stored, room = (prod(dim or 0 for dim in shape) for shape in (valid, view.shape))
    if stored and room and stored != room and not op.get("fp"):
        needed = f"as many elements in dst as in the valid shape of src ({op['src']!r}, {shape_text(valid)})"
        raise fault(op, op["dst"], f"has {room} elements", needed)


_UNQUANTISED = {"i32 f32": "i32 f16 bf16 f32"}
_ACC_STORE_RULES = when(
    has("fp"),
    dtypes("src", "i32 f32"),
    otherwise=(
        on_a3(acc_conversions(_UNQUANTISED, {"i32": "i8 f16", "f32": "i8"})),
        on_a5(acc_conversions(_UNQUANTISED, {"i32": "i8 f16 bf16", "f32": "i8 f16 bf16 f32 hif8 f8E4M3 f8E4M3FN"})),
    ),
)
_STORE_RULES = (
    partitions("dst"),
    _HINT_RULE,
    on_a3(spaces("src", "vec mat acc")),
    on_a5(spaces("src", "vec acc", "on a5")),
    *FIXPIPE_RULES,
    when(has("fp"), refuse(lambda op: is_set(op, PHASE), "takes no stPhase with an fp tile")),
    _fills_view,
    when(
        _is_in("src", Space.ACC),
        _ACC_STORE_RULES,
        on_a3(at_most("src", "cols", 4095)),
        otherwise=(
            _MOVABLE,
            same_dtype_size("src dst"),
            on_a5(when(lambda op: 1 not in (op["src"].tile.rows, op["src"].tile.cols), layouts("src", "ND DN NZ"))),
        ),
    ),
)


def _store_pipe(op: Op, target: Target) -> Pipe:
    """FIX from acc, else MTE3"""
    return Pipe.FIX if op["src"].tile.space is Space.ACC else Pipe.MTE3


def _store_calls(op: Op, target: Target) -> tuple[Call, ...]:
    template = [*enumerator_if_set(op, _STORE_HINT, "pto::TStoreL2Hint"), *enumerator_if_set(op, PHASE, "STPhase")]
    names_relu = is_set(op, RELU) or op.get("pre_quant") or (op.get("fp") and is_set(op, _ATOMIC))
    if names_relu or is_set(op, _ATOMIC):
        template += [*types_of(op, "src dst fp"), enumerator(op, _ATOMIC, "AtomicType")]
    if names_relu:
        template.append(enumerator(op, RELU, "ReluPreMode"))
    return calls("TSTORE_FP" if op.get("fp") else "TSTORE", f"dst src fp {pre_quant_arg(op)}", *template)


def _element_rules(role: str) -> tuple[Rule, ...]:
    def in_bounds(op: Op, target: Target) -> None:
        tile, offset = op[role].tile, op["offset"].constant
        if offset is not None and not 0 <= offset < tile.rows * tile.cols:
            needed = f"an offset inside {op[role]!r}, from 0 to {tile.rows * tile.cols - 1}"
            raise fault(op, op["offset"], f"is {offset}", needed)

    return spaces(role), in_bounds


def _yields_element(op: Op, target: Target) -> None:
    dtype = op["src"].tile.dtype
    if [result.type for result in op.results] != [dtype]:
        raise fault(op, op["src"], f"is {dtype.name}", "one result of the same element type")


def _print_calls(op: Op, target: Target) -> tuple[Call, ...]:
    template = (f"pto::PrintFormat::{setting(op, _PRINT_FORMAT).title()}",) if _PRINT_FORMAT.name in op.attrs else ()
    return calls("TPRINT", "src tmp", *template)


_TILE_PRINT_RULES = (
    dtypes("src", "i8 i16 i32 f16 f32"),
    when(
        has("tmp"),
        on_a3(spaces("src", "vec mat acc")),
        on_a5(spaces("src", "vec acc", "on a5")),
        otherwise=(spaces("src", "vec", "without a tmp view"),),
    ),
    partitions("tmp"),
    same_dtype("src tmp"),
)

TRANSFER_ROWS = (
    tile_op(
        "tload",
        "Copies a view of GM into the valid region of dst.",
        read("src", WHOLE, Kind.VIEW),
        # It only counts with a pad_mode, which the library does not have.
        Operand("left_padding_num", Kind.INDEX, optional=True),
        syntax=("ins(%src : types) outs(%dst : types) attrs(? left_padding_num = %left_padding_num : types?)",),
        generic_order=("src", "dst", "", "left_padding_num"),
        attrs=(_LAYOUT_NOTE, _LOAD_HINT, enum("cache_policy", "#pto.load_cache_policy<{}>", "default l2_bypass")),
        rules=(
            *_LOAD_RULES,
            _HINT_RULE,
            on_a5(
                when(_is_in("dst", Space.VEC), layouts("dst", "ND DN NZ")),
                refuse(
                    lambda op: is_among(op["dst"].tile.dtype, "i64") and op["dst"].tile.pad > 1,
                    "can pad 64-bit elements only with zero",
                ),
            ),
        ),
        pipe=Pipe.MTE2,
        work=Work.COPY,
        cpp=lambda op, target: calls("TLOAD", "dst src", *enumerator_if_set(op, _LOAD_HINT, "pto::TLoadL2Hint")),
    ),
    tile_op(
        "tprefetch",
        "Draws a view of GM into the cache, by way of dst.",
        read("src", WHOLE, Kind.VIEW),
        outs=(write(extent=SOME),),
        rules=(*_LOAD_RULES, spaces("dst", "vec mat")),
        pipe=Pipe.MTE2,
        work=Work.COPY,
    ),
    tile_op(
        "tstore",
        "Copies or adds the valid region of src to a view of GM.",
        read("src"),
        FP,
        PRE_QUANT,
        outs=(Operand("dst", Kind.VIEW, lambda op, target: Mode.UPDATE if is_set(op, _ATOMIC) else Mode.WRITE),),
        attrs=(PHASE, _ATOMIC, RELU, _STORE_HINT, _LAYOUT_NOTE),
        syntax=("ins(%src : types(? fp %fp : types?)(?, %pre_quant : types?)) outs(%dst : types) attrs",),
        generic_order=("src", "dst", "fp", "pre_quant"),
        rules=_STORE_RULES,
        pipe=_store_pipe,
        work=Work.COPY,
        cpp=_store_calls,
    ),
    tile_op(
        "tgetval",
        "Reads the element at a linear offset.",
        read("src", _ELEMENT),
        _OFFSET,
        outs=(),
        syntax=("ins(%ins : types) outs : result attrs",),
        rules=(*_element_rules("src"), _yields_element),
        results=lambda op: (op["src"].tile.dtype,),
        pipe=Pipe.S,
        cpp=calls("{src}.GetValue", "offset"),
    ),
    tile_op(
        "tsetval",
        "Writes the element at a linear offset.",
        _OFFSET,
        scalar("value"),
        outs=(write(extent=_ELEMENT),),
        generic_order=("dst", "offset", "value"),
        rules=_element_rules("dst"),
        pipe=Pipe.S,
        cpp=calls("{dst}.SetValue", "offset value"),
    ),
    tile_op(
        "tprint",
        "Prints a tile or a view; mat and acc tiles pass through the GM view tmp.",
        read("src", WHOLE, Kind.TILE | Kind.VIEW),
        Operand("tmp", Kind.VIEW, Mode.SCRATCH, optional=True),
        outs=(),
        attrs=(_PRINT_FORMAT,),
        rules=(
            when(
                lambda op: isinstance(op["src"].type, ViewType),
                refuse(has("tmp"), "takes a tmp operand only when src is a tile"),
                otherwise=_TILE_PRINT_RULES,
            ),
        ),
        pipe=Pipe.S,
        barriers=(Pipe.ALL,),
        fence=True,
        cpp=_print_calls,
    ),
)
