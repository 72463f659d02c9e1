"""Gathers from and scatters to a table in GM. Nothing holds an index inside the view of the table."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..types import TileType
from .family import (
    SCALAR_ROUND_TRIP,
    calls,
    enum,
    enumerator,
    enumerator_if_set,
    flags,
    is_a3,
    is_set,
    read,
    scalar_part,
    setting,
    tile_op,
)
from .rules import (
    ALL_NUMBERS,
    agree,
    dtypes,
    equal,
    fault,
    has,
    layouts,
    multiple_of,
    on_a3,
    refuse,
    same_dtype,
    shape_text,
    spaces,
    valid_shape,
    when,
)
from .schema import ONWARD, Call, Effect, HiddenFlag, Kind, Mode, Operand, Rule, Work
from .scratch import BLOCK
from .transfer import partitions

_COALESCE = enum("coalesce", "coalesce", "row elem", has_default=False)
_GATHER_BOUNDS = enum("gatherOob", "gather_oob", "undefined clamp wrap zero")
_ATOMIC = enum("scatterAtomicOp", "scatter_atomic_op", "none add max min")
_SCATTER_MODES = {
    "pto::Coalesce": _COALESCE,
    "pto::ScatterAtomicOp": _ATOMIC,
    "pto::ScatterOOB": enum("scatterOob", "scatter_oob", "undefined skip clamp wrap"),
    "pto::ScatterConflict": enum("scatterConflict", "scatter_conflict", "last default", has_default=False),
}
_SCALAR_LOOKUP = Effect("mem", Mode.READ, Pipe.S, ONWARD)
_PAYLOAD = dtypes("mem", ALL_NUMBERS, f"{ALL_NUMBERS} f8 hif8")


def _by_element(op: Op) -> bool:
    return bool(setting(op, _COALESCE) == "elem")


def _to_mat(op: Op) -> bool:
    return "dst" in op.operands and op["dst"].tile.space is Space.MAT


def _index_shape(data: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        (rows, cols), idx = valid_shape(op[data].tile), op["idx"].tile
        legal = [(rows, cols)]
        if setting(op, _COALESCE) == "row":
            legal = [(unit, rows) if idx.is_row_major else (rows, unit) for unit in (1, 0)]
        elif not _by_element(op):
            legal += [(rows, 1), (rows, 0)]
        if not any(agree(valid_shape(idx), shape) for shape in legal):
            each = "row" if setting(op, _COALESCE) == "row" else "element"
            needed = f"idx to have valid shape {shape_text(legal[0])}, an index for each {each} of {data} {op[data]!r}"
            raise fault(op, op["idx"], f"has valid shape {shape_text(valid_shape(idx))}", needed)

    return check


def _vec_rules(data: str) -> tuple[Rule, ...]:
    return spaces(f"{data} idx"), layouts(data, "ND"), layouts("idx", "ND DN"), _index_shape(data)


def _table_rules(data: str) -> tuple[Rule, ...]:
    return partitions("mem"), same_dtype(f"{data} mem"), _PAYLOAD, dtypes("idx", "i32")


_MAT_GATHER_RULES = (
    partitions("idx scratch"),
    layouts("dst", "NZ"),
    equal("dst", "fractal", 512),
    multiple_of("dst", "rows", 16),
    multiple_of("dst", "cols", lambda op: BLOCK // op["dst"].tile.dtype.size),
    same_dtype("dst scratch"),
)


def _has_tile_index(op: Op, target: Target) -> None:
    if not isinstance(op["idx"].type, TileType):
        raise fault(op, op["idx"], "is a view of GM", "idx to be a tile unless dst is in mat")


def _gather_pipe(op: Op, target: Target) -> Pipe:
    """MTE2 into mat and for rows on a3, with S reading the indices; S for elements on a3; else V"""
    if _to_mat(op):
        return Pipe.MTE2
    if is_a3(target):
        return Pipe.S if _by_element(op) else Pipe.MTE2
    return Pipe.V


def _scatter_pipe(op: Op, target: Target) -> Pipe:
    """a3: MTE3 for rows, with S reading the indices, and S for elements; a5: V"""
    if is_a3(target):
        return Pipe.S if _by_element(op) else Pipe.MTE3
    return Pipe.V


def _is_single_element(op: Op, data: str) -> bool:
    return _by_element(op) and valid_shape(op[data].tile) == (1, 1)


def _index_mode(op: Op, target: Target) -> Mode | None:
    """The scalar unit reads the indices except on the a5 vector core."""
    return None if is_a3(target) or _to_mat(op) else Mode.READ


def _gather_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    if _to_mat(op):
        staging = (_SCALAR_LOOKUP, Effect("scratch", Mode.SCRATCH, Pipe.S)) if _by_element(op) else ()
        return *scalar_part("idx"), *staging
    if is_a3(target):
        return scalar_part("idx", "dst" if setting(op, _GATHER_BOUNDS) == "zero" and not _by_element(op) else "")
    return (_SCALAR_LOOKUP, *scalar_part("idx", "dst")) if _is_single_element(op, "dst") else ()


def _scatter_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    if is_a3(target):
        return scalar_part("idx")
    store = Effect("mem", Mode.UPDATE, Pipe.S, ONWARD)
    return (*scalar_part("src idx"), store) if _is_single_element(op, "src") else ()


_ELEMENT_FLAGS = flags("V>S MTE2>S MTE3>S S>V S>MTE2 S>MTE3")


def _gather_flags(op: Op, target: Target) -> tuple[HiddenFlag, ...]:
    if _to_mat(op):
        return flags("S>MTE2")
    if is_a3(target):
        return _ELEMENT_FLAGS if _by_element(op) else flags("V>S MTE3>S S>V S>MTE2 S>MTE3 MTE2>V MTE2>MTE3")
    return SCALAR_ROUND_TRIP if _is_single_element(op, "dst") else ()


def _scatter_flags(op: Op, target: Target) -> tuple[HiddenFlag, ...]:
    if is_a3(target):
        return _ELEMENT_FLAGS if _by_element(op) else _ELEMENT_FLAGS + flags("MTE3>V MTE3>MTE2")
    return SCALAR_ROUND_TRIP if _is_single_element(op, "src") else ()


def _scatter_calls(op: Op, target: Target) -> tuple[Call, ...]:
    modes = list(_SCATTER_MODES.items())
    while modes and not is_set(op, modes[-1][1]):
        modes.pop()
    return calls("MSCATTER", "mem src idx", *(enumerator(op, attr, cpp_enum) for cpp_enum, attr in modes))


LOOKUP_ROWS = (
    tile_op(
        "mgather",
        "Gathers rows or elements of a table in GM.",
        read("mem", ONWARD, Kind.VIEW),
        Operand("idx", Kind.TILE | Kind.VIEW, _index_mode),
        Operand("scratch", Kind.VIEW, Mode.SCRATCH, optional=True),
        attrs=(_COALESCE._replace(required=True), _GATHER_BOUNDS),
        rules=(
            when(_to_mat, *_MAT_GATHER_RULES, otherwise=(_has_tile_index, *_vec_rules("dst"))),
            *_table_rules("dst"),
            refuse(
                lambda op: bool(op.get("scratch")) != (_to_mat(op) and _by_element(op)),
                "takes a GM scratch operand when, and only when, it gathers elements into mat",
            ),
        ),
        generic_order=("mem", "idx", "dst", "scratch"),
        pipe=_gather_pipe,
        more_effects=_gather_effects,
        aliases=(),
        hidden_flags=_gather_flags,
        work=Work.COPY,
        cpp=lambda op, target: calls(
            "MGATHER",
            "dst mem idx scratch",
            enumerator(op, _COALESCE, "pto::Coalesce"),
            *enumerator_if_set(op, _GATHER_BOUNDS, "pto::GatherOOB"),
        ),
    ),
    tile_op(
        "mscatter",
        "Scatters rows or elements into a table in GM.",
        read("src"),
        Operand("idx", mode=_index_mode),
        outs=(
            Operand("mem", Kind.VIEW, lambda op, target: Mode.UPDATE if is_set(op, _ATOMIC) else Mode.WRITE, ONWARD),
        ),
        attrs=tuple(_SCATTER_MODES.values()),
        rules=(
            *_vec_rules("src"),
            *_table_rules("src"),
            refuse(
                lambda op: not is_set(op, _COALESCE) and any(is_set(op, attr) for attr in _SCATTER_MODES.values()),
                "needs the attribute coalesce with scatterAtomicOp, scatterOob or scatterConflict",
            ),
            on_a3(refuse(has("scatterConflict"), "takes scatterConflict only on a5")),
            when(lambda op: is_set(op, _ATOMIC), dtypes("src", "i32 f16 f32", case="with scatterAtomicOp")),
            when(
                lambda op: setting(op, _ATOMIC) in ("max", "min"),
                dtypes("src", "i32 f32", case="for an atomic max or min"),
            ),
        ),
        pipe=_scatter_pipe,
        more_effects=_scatter_effects,
        aliases=(),
        hidden_flags=_scatter_flags,
        work=Work.COPY,
        cpp=_scatter_calls,
    ),
)
