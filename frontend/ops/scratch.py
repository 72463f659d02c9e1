"""The `tmp` operand: when the library uses it, and the tile to create when the input leaves it out."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import Op
from ..targets import Space, Target
from ..types import ScalarType, TileType
from .family import is_a3
from .rules import Condition, largest_valid_shape
from .schema import Mode, Operand, PerOp, Scratch

BLOCK = 32  # Bytes in the unit of vector addressing.
REPEAT = 256  # Bytes that one vector instruction step handles.
I8 = ScalarType("i8", 8)
F32 = ScalarType("f32", 32, True)

TileFor = Callable[[Op], TileType]


def tmp(used: Callable[[Op, Target], object] = lambda op, target: is_a3(target)) -> Operand:
    return Operand("tmp", mode=lambda op, target: Mode.SCRATCH if used(op, target) else None, optional=True)


A3_TMP = tmp()
ANY_TMP = Operand("tmp", mode=Mode.SCRATCH, optional=True)


def vec_tile(dtype: ScalarType, rows: int, cols: int) -> TileType:
    return TileType(Space.VEC, dtype, rows, cols, rows, cols)


def one_row(dtype: ScalarType, size: int = BLOCK) -> TileType:
    return vec_tile(dtype, 1, max(size, BLOCK) // dtype.size)


def shaped_like(role: str) -> TileFor:
    def tile_for(op: Op) -> TileType:
        tile = op[role].tile
        return TileType(Space.VEC, tile.dtype, tile.rows, tile.cols, *largest_valid_shape(tile))

    return tile_for


def created(tile_for: TileFor, needed: Condition = lambda op: True) -> PerOp[Scratch | None]:
    """The same tile on every target."""
    return lambda op, target: Scratch("tmp", tile_for(op)) if needed(op) else None


def created_on_a3(tile_for: TileFor, needed: Condition = lambda op: True) -> PerOp[Scratch | None]:
    return lambda op, target: Scratch("tmp", tile_for(op)) if is_a3(target) and needed(op) else None


def created_or_placeholder(tile_for: TileFor) -> PerOp[Scratch | None]:
    """The a5 library does not use this scratch, but its C++ signature has it."""
    return lambda op, target: Scratch("tmp", tile_for(op) if is_a3(target) else one_row(tile_for(op).dtype))
