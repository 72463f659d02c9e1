"""Copies between tiles: whole, out of a window and into a window."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Space, Target
from .family import (
    GROUP_AXIS,
    OVER_DST,
    SCALAR_ROUND_TRIP,
    calls,
    enum,
    enumerator,
    enumerator_if_set,
    groups_rows,
    is_a3,
    is_set,
    read,
    setting,
    tile_op,
    types_of,
    write,
)
from .fixpipe import (
    FIXPIPE_RULES,
    FP,
    PHASE,
    PRE_QUANT,
    RELU,
    acc_conversions,
    is_quantised,
    pre_quant_arg,
    uses_fixpipe,
)
from .rules import (
    ALL_NUMBERS,
    LOW_PRECISION,
    at_least,
    dtypes,
    either,
    equal,
    every,
    fault,
    has,
    is_among,
    largest_valid_shape,
    layout_of,
    layouts,
    multiple_of,
    on_a3,
    refuse,
    round_up,
    same_dtype,
    same_shape,
    spaces,
    static_valid,
    valid_shape,
    when,
)
from .schema import (
    LIBRARY,
    SOME,
    VALID,
    Alias,
    Call,
    Effect,
    Extent,
    HiddenFlag,
    Kind,
    Mode,
    Operand,
    Overlap,
    PerOp,
    Rule,
    Work,
)

Routes = dict[str, tuple[Rule, ...]]  # The rules of each legal "src>dst" pair of spaces.

_WINDOW_ARGS = "static_cast<uint16_t>({row}) static_cast<uint16_t>({col})"
_WINDOW_ORDER = ("src", "row", "col", "dst", "fp", "pre_quant")
_WINDOW = (Operand("row", Kind.INDEX), Operand("col", Kind.INDEX))
_TO_VEC = enum(
    "accToVecMode",
    "#pto.acc_to_vec_mode<{}>",
    "single_mode_vec0 single_mode_vec1 dual_mode_split_m dual_mode_split_n",
    has_default=False,
)
_SPLIT = enum("tinsertMode", "#pto.tinsert_mode<{}>", "split2 split4", has_default=False)
_SAME_DTYPE = same_dtype("src dst")
_CUBE_DTYPES = dtypes("dst", "i8 f16 bf16 f32", f"i8 f16 bf16 f32 {LOW_PRECISION}")
_A3_ACC_TO_MAT = (
    layouts("src dst", "NZ"),
    equal("dst", "fractal", 512),
    acc_conversions({"f32": "f16 bf16"}, {"f32": "i8", "i32": "i8 i16 f16"}),
)
_A5_FROM_ACC = (
    layouts("src", "NZ"),
    acc_conversions({"f32": "f16 bf16 f32", "i32": "i32"}, {"f32": "i8 f8 hif8 f16 bf16 f32", "i32": "i8 f16 bf16"}),
)


def _route(op: Op) -> str:
    return f"{op['src'].tile.space}>{op['dst'].tile.space}"


def _routes(a3: Routes, a5: Routes) -> Rule:
    def check(op: Op, target: Target) -> None:
        routes = a3 if is_a3(target) else a5
        if _route(op) not in routes:
            found = f"is in {op['dst'].tile.space} and {op['src']!r} in {op['src'].tile.space}"
            legal = either([route.replace(">", " to ") for route in routes])
            raise fault(op, op["dst"], found, f"a move from {legal} on {target.name}")
        every(*routes[_route(op)])(op, target)

    return check


def _only_on_route(attr: str, route: str) -> Rule:
    return refuse(
        lambda op: attr in op.attrs and _route(op) != route, f"takes {attr} only from {route.replace('>', ' to ')}"
    )


_COMMON_RULES = (*FIXPIPE_RULES, _only_on_route(_TO_VEC.name, "acc>vec"))


def _window_inside(outer: str, inner: str, fields: tuple[str, str]) -> Rule:
    def check(op: Op, target: Target) -> None:
        for role, field in zip(("row", "col"), fields):
            start, size, room = op[role].constant, getattr(op[inner].tile, field), getattr(op[outer].tile, f"{role}s")
            if start is not None and start < 0:
                raise fault(op, op[role], f"is {start}", f"a {role} index that is not negative")
            if start is not None and size is not None and start + size > room:
                needed = f"the {size} {role}s of {op[inner]!r} to lie within the {room} of {op[outer]!r}"
                raise fault(op, op[role], f"is {start}", needed)

    return check


def _pipe(op: Op, target: Target) -> Pipe:
    """V within vec; MTE1 from mat; FIX from acc and into scaling, MX scales apart; unknown from vec to mat"""
    source, dst = op["src"].tile.space, op["dst"].tile
    if source is Space.VEC:
        # From vec to mat, ptoas says V, the library's table FIX, and its instruction runs on MTE3 in tinsert.
        return Pipe.V if dst.space is Space.VEC else Pipe.ALL
    if source is Space.ACC or (dst.space is Space.SCALING and not is_among(dst.dtype, "f8E8M0")):
        return Pipe.FIX
    return Pipe.MTE1


def _insert_pipe(op: Op, target: Target) -> Pipe:
    """V within vec; MTE3 from vec to mat; FIX from acc"""
    return Pipe.MTE3 if _route(op) == "vec>mat" else _pipe(op, target)


def _single_element_flags(role: str) -> PerOp[tuple[HiddenFlag, ...]]:
    return lambda op, target: (
        SCALAR_ROUND_TRIP if _route(op) == "vec>vec" and valid_shape(op[role].tile) == (1, 1) else ()
    )


def _unless_split(extent: Extent) -> PerOp[Extent]:
    """A dual mode gives each vector core half of the data."""
    return lambda op, target: SOME if str(setting(op, _TO_VEC)).startswith("dual") else extent


def _calls(function: str, args: str, is_spelled_out: bool, names_relu: bool, op: Op) -> tuple[Call, ...]:
    template = [
        *enumerator_if_set(op, PHASE, "STPhase"),
        *types_of(op, "dst src fp"),
        *enumerator_if_set(op, _TO_VEC, "pto::AccToVecMode"),
    ]
    if names_relu:
        template.append(enumerator(op, RELU, "ReluPreMode"))
    suffix = "_FP" if op.get("fp") and not is_set(op, _TO_VEC) else ""
    return calls(
        function + suffix, f"dst src fp {pre_quant_arg(op)} {args}", *(template if names_relu or is_spelled_out else ())
    )


def _has_modes(op: Op) -> bool:
    return is_set(op, _TO_VEC) or is_set(op, RELU)


def _insert_calls(op: Op, target: Target) -> tuple[Call, ...]:
    if is_set(op, _SPLIT):
        return calls("TINSERT", f"dst src {_WINDOW_ARGS}", f"pto::TInsertMode::{setting(op, _SPLIT).upper()}")
    return _calls("TINSERT", _WINDOW_ARGS, False, _has_modes(op) or "pre_quant" in op.operands, op)


_FROM_MAT = dict.fromkeys(("mat>left", "mat>right", "mat>bias", "mat>scaling"), (same_shape("src dst"),))
_ACC_MOVE_RULES = (
    when(uses_fixpipe, layouts("src", "NZ"), dtypes("src", "i32 f32")),
    when(
        is_quantised,
        refuse(lambda op: str(setting(op, _TO_VEC)).startswith("dual"), "cannot quantise in a dual accToVecMode"),
    ),
)
_MOVE_ROUTES = _routes(
    a3={
        **_FROM_MAT,
        "vec>vec": (same_shape("src dst"),),
        "acc>mat": (
            same_shape("src dst"),
            *_ACC_MOVE_RULES,
            equal("dst", "fractal", 512),
            when(has("fp"), layouts("dst", "NZ")),
        ),
        "acc>vec": (same_shape("src dst"), *_ACC_MOVE_RULES),
    },
    a5={**_FROM_MAT, "vec>vec": (), "vec>mat": (), "acc>mat": _ACC_MOVE_RULES, "acc>vec": _ACC_MOVE_RULES},
)


def _is_regrouping(op: Op) -> bool:
    """With a third tile that is not in scaling, tmov rearranges MX exponents into the ZZ layout."""
    return "fp" in op.operands and op["fp"].tile.space is not Space.SCALING


def _valid_elements(op: Op, role: str) -> int:
    rows, cols = largest_valid_shape(op[role].tile)
    return rows * cols


def _padded_size(op: Op) -> int:
    rows, cols = largest_valid_shape(op["dst"].tile)
    return round_up(rows, 16) * cols


_TIGHT_SRC = equal("src", "cols", "src.valid_cols")
_REGROUPING_RULES = (
    on_a3(refuse(has("fp"), "takes a third tile outside scaling (the X-to-ZZ form) only on a5")),
    refuse(
        lambda op: _has_modes(op) or op.get("pre_quant"),
        "takes no pre-quant scalar, accToVecMode or reluPreMode in its X-to-ZZ form",
    ),
    spaces("src fp dst"),
    static_valid("src dst"),
    same_dtype("src fp dst"),
    dtypes("src", "ui8 hif8 f8E8M0"),
    layouts("src", "ND"),
    layouts("dst", "ZZ"),
    refuse(
        lambda op: _valid_elements(op, "src") != _valid_elements(op, "dst"),
        "needs as many valid elements in dst as in src in its X-to-ZZ form",
    ),
    when(
        groups_rows,
        at_least("src", "valid_rows", 2),
        multiple_of("src", "valid_rows", 2),
        multiple_of("src", "valid_cols", 16),
        _TIGHT_SRC,
        otherwise=(
            multiple_of("dst", "valid_cols", 2),
            when(lambda op: op["src"].tile.valid_rows != 1, _TIGHT_SRC),
            at_least("src dst", "size", _padded_size, "rows are padded to a multiple of 16"),
            at_least("fp", "size", lambda op: 64 + _padded_size(op) // 16, "for the gather offsets"),
        ),
    ),
)


def _move_source_mode(op: Op, target: Target) -> Mode:
    # Regrouping along columns zeroes the padding rows of src.
    return Mode.UPDATE if _is_regrouping(op) and not groups_rows(op) else Mode.READ


def _moved_from(op: Op, target: Target) -> Extent:
    return OVER_DST if op["src"].tile.space is Space.MAT else VALID


def _moved_to(op: Op, target: Target) -> Extent:
    if _is_regrouping(op) or is_set(op, _TO_VEC):
        return SOME
    return VALID if op["src"].tile.space is Space.MAT else Extent("valid", within="src")


def _move_aliases(op: Op, target: Target) -> tuple[Alias, ...]:
    """src, as given"""
    return () if _is_regrouping(op) else (Alias("dst", "src", Overlap.IDENTICAL),)


def _move_calls(op: Op, target: Target) -> tuple[Call, ...]:
    if _is_regrouping(op):
        return calls("TMOV", "dst src fp", *(("0",) if groups_rows(op) else ()))
    return _calls("TMOV", "", bool(is_quantised(op)) or is_set(op, PHASE), _has_modes(op), op)


def _to_operand(source_layouts: str, layout: str) -> tuple[Rule, ...]:
    return _SAME_DTYPE, _CUBE_DTYPES, layouts("src", source_layouts), layouts("dst", layout)


def _same_layout(op: Op, target: Target) -> None:
    layouts("dst", layout_of(op["src"].tile))(op, target)


_EXTRACT_ROUTES = _routes(
    a3={
        "mat>left": _to_operand("ND NZ ZN ZZ", "ZZ"),
        "mat>right": _to_operand("ND NZ ZN ZZ", "ZN"),
        "acc>mat": _A3_ACC_TO_MAT,
        "vec>vec": (_SAME_DTYPE, _CUBE_DTYPES),
    },
    a5={
        "mat>left": _to_operand("ND NZ ZN ZZ", "NZ"),
        "mat>right": _to_operand("NZ ZN", "ZN"),
        "mat>scaling": (
            _SAME_DTYPE,
            dtypes("dst", "f8E8M0", case="from mat to scaling"),
            layouts("src", "ZZ NN"),
            _same_layout,
            equal("src dst", "fractal", 32),
        ),
        "acc>mat": (*_A5_FROM_ACC, layouts("dst", "NZ")),
        "acc>vec": (*_A5_FROM_ACC, layouts("dst", "ND")),
        "vec>mat": (_SAME_DTYPE, _CUBE_DTYPES),
        "vec>vec": (_SAME_DTYPE, _CUBE_DTYPES, layouts("src dst", "ND")),
    },
)


def _widening_scratch(op: Op, target: Target) -> tuple[Effect, ...]:
    """The a3 library turns ND bytes of odd width into NZ by way of f16."""
    src, dst = op["src"].tile, op["dst"].tile
    is_odd = dst.valid_cols is None or dst.valid_cols % 2
    widens = is_a3(target) and src.dtype.size == 1 and is_odd and (layout_of(src), layout_of(dst)) == ("ND", "NZ")
    return (Effect(LIBRARY, Mode.SCRATCH, Pipe.V),) if widens and src.space is Space.VEC else ()


_A5_FROM_VEC = (_SAME_DTYPE, dtypes("dst", f"i8 i32 f16 bf16 f32 {LOW_PRECISION}"), layouts("src", "ND NZ"))
_INSERT_ROUTES = _routes(
    a3={"acc>mat": _A3_ACC_TO_MAT, "vec>vec": (_SAME_DTYPE, _CUBE_DTYPES)},
    a5={
        "acc>mat": (*_A5_FROM_ACC, layouts("dst", "NZ")),
        "acc>vec": (*_A5_FROM_ACC, layouts("dst", "ND NZ")),
        "vec>mat": (*_A5_FROM_VEC, layouts("dst", "NZ"), when(has(_SPLIT.name), layouts("src", "NZ"))),
        "vec>vec": (*_A5_FROM_VEC, _same_layout),
    },
)

MOVE_ROWS = (
    tile_op(
        "tmov",
        "Copies src to dst, between memory spaces or layouts.",
        Operand("src", mode=_move_source_mode, extent=_moved_from),
        FP._replace(mode=lambda op, target: Mode.SCRATCH if _is_regrouping(op) else Mode.READ),
        PRE_QUANT,
        outs=(write(extent=_moved_to),),
        attrs=(_TO_VEC, RELU, PHASE, GROUP_AXIS),
        syntax=("ins(%src : types(?, %fp : types?)(?, %pre_quant : types?)) outs(%dst : types) attrs",),
        generic_order=("src", "dst", "fp", "pre_quant"),
        rules=(
            when(
                _is_regrouping,
                *_REGROUPING_RULES,
                otherwise=(
                    refuse(has(GROUP_AXIS.name), "takes grpAxis only in its X-to-ZZ form"),
                    *_COMMON_RULES,
                    on_a3(dtypes("src dst", f"{ALL_NUMBERS} i64")),
                    _MOVE_ROUTES,
                ),
            ),
        ),
        pipe=_pipe,
        aliases=_move_aliases,
        work=Work.COPY,
        cpp=_move_calls,
    ),
    tile_op(
        "textract",
        "Copies the window of src that starts at (row, col) to dst.",
        read("src", _unless_split(Extent("valid", "dst", ("row", "col")))),
        *_WINDOW,
        FP,
        PRE_QUANT,
        outs=(write(extent=_unless_split(VALID)),),
        attrs=(_TO_VEC, RELU),
        syntax=("ins(%ins : types(? fp %fp : types?)) outs(%dst : types) attrs",),
        generic_order=_WINDOW_ORDER,
        rules=(_window_inside("src", "dst", ("rows", "cols")), *_COMMON_RULES, _EXTRACT_ROUTES),
        pipe=_pipe,
        more_effects=_widening_scratch,
        aliases=(Alias("dst", "src", Overlap.OWN_WINDOW),),
        hidden_flags=_single_element_flags("dst"),
        work=Work.COPY,
        cpp=lambda op, target: _calls("TEXTRACT", _WINDOW_ARGS, False, _has_modes(op), op),
    ),
    tile_op(
        "tinsert",
        "Copies src into the window of dst that starts at (row, col).",
        read("src"),
        *_WINDOW,
        FP,
        PRE_QUANT,
        outs=(write(extent=_unless_split(Extent("valid", "src", ("row", "col")))),),
        attrs=(_TO_VEC, RELU, _SPLIT),
        syntax=("ins(%ins : types(? fp %fp : types?)(? pre_quant %pre_quant : types?)) outs(%dst : types) attrs",),
        generic_order=_WINDOW_ORDER,
        rules=(
            _window_inside("dst", "src", ("valid_rows", "valid_cols")),
            *_COMMON_RULES,
            _only_on_route(_SPLIT.name, "vec>mat"),
            _INSERT_ROUTES,
        ),
        pipe=_insert_pipe,
        aliases=(),
        hidden_flags=_single_element_flags("src"),
        work=Work.COPY,
        cpp=_insert_calls,
    ),
)
