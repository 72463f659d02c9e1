"""Ops that fill a tile from scalars."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..types import TileType
from .common import scalar
from .family import FIRST_ROW, calls, integer, setting, switch, tile_op, types_of, with_attrs_inside, write
from .rules import (
    ALL_NUMBERS,
    NUMBERS,
    ROW_MAJOR,
    WIDE_NUMBERS,
    a5_only,
    at_least,
    dtypes,
    layouts,
    on_a3,
    same_dtype,
    spaces,
    when,
)
from .schema import Call, Work
from .scratch import A3_TMP, F32, created_on_a3, one_row

_DESCENDING = switch("descending")
_UPPER = integer("upperOrLower", 0, 0, 1)
_ROUNDS = integer("rounds", 10, 7, 10)
_SEED = ("key0", "key1", "counter0", "counter1", "counter2", "counter3")


def _is_in_vec(op: Op) -> bool:
    return op["dst"].tile.space is Space.VEC


def _fill_pipe(op: Op, target: Target) -> Pipe:
    """V in vec, MTE2 in mat"""
    return Pipe.V if _is_in_vec(op) else Pipe.MTE2


def _sequence_pipe(op: Op, target: Target) -> Pipe:
    """V with tmp, else S"""
    return Pipe.V if op.get("tmp") else Pipe.S


def _sequence_scratch(op: Op) -> TileType:
    return one_row(F32, 1792 if op["dst"].tile.dtype.size == 2 else 768)


def _sequence_calls(op: Op, target: Target) -> tuple[Call, ...]:
    return calls("TCI", "dst start tmp", *types_of(op, "dst tmp"), "{dst.dtype}", str(int(setting(op, _DESCENDING))))


def _word_array(type: str, name: str, roles: tuple[str, ...]) -> str:
    words = ", ".join(f"static_cast<uint32_t>({{{role}}})" for role in roles)
    return f"{type} {name} = {{{{{words}}}}}"


GENERATE_ROWS = (
    tile_op(
        "texpands",
        "Fills the valid region with the scalar.",
        scalar("scalar"),
        rules=(
            spaces("dst", "vec mat"),
            same_dtype("dst scalar"),
            dtypes("dst", WIDE_NUMBERS, ALL_NUMBERS),
            on_a3(when(_is_in_vec, layouts("dst", ROW_MAJOR))),
        ),
        pipe=_fill_pipe,
        work=Work.SIMPLE,
    ),
    tile_op(
        "tci",
        "Fills the first row with start, start + 1, ..., or counts down.",
        scalar("start"),
        A3_TMP,
        outs=(write(extent=FIRST_ROW),),
        attrs=(_DESCENDING,),
        rules=(
            spaces("tmp dst"),
            dtypes("dst", "i16 i32"),
            same_dtype("dst start"),
            at_least("dst", "cols", 2),
            on_a3(
                dtypes("tmp", "i32 f32"),
                layouts("tmp", "ND"),
                at_least("tmp", "size", lambda op: _sequence_scratch(op).size),
            ),
        ),
        pipe=_sequence_pipe,
        aliases=(),
        scratch=created_on_a3(_sequence_scratch),
        cpp=_sequence_calls,
    ),
    tile_op(
        "ttri",
        "Ones on and below, or above, the given diagonal, and zeros elsewhere.",
        scalar("diagonal"),
        **with_attrs_inside(_UPPER),
        rules=(
            spaces("dst"),
            layouts("dst", ROW_MAJOR),
            dtypes("diagonal", "i8 i16 i32 i64"),
            dtypes("dst", NUMBERS, ALL_NUMBERS),
        ),
        work=Work.SIMPLE,
        cpp=lambda op, target: calls("TTRI", "dst diagonal", "{dst}", str(setting(op, _UPPER))),
    ),
    tile_op(
        "trandom",
        "Philox random numbers for a key and a counter.",
        *map(scalar, _SEED),
        **with_attrs_inside(_ROUNDS),
        rules=(a5_only, spaces("dst"), layouts("dst", ROW_MAJOR), dtypes(" ".join(("dst", *_SEED)), "i32")),
        cpp=lambda op, target: calls("TRANDOM", "dst ptoplan_key ptoplan_counter", str(setting(op, _ROUNDS))),
        cpp_locals=(
            _word_array("TRandomKey", "ptoplan_key", _SEED[:2]),
            _word_array("TRandomCounter", "ptoplan_counter", _SEED[2:]),
        ),
    ),
)
