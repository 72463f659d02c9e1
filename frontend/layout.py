"""Where the parts of a tile lie, as ptoas addresses them."""

from __future__ import annotations

from .targets import Space
from .types import ROW_PLUS_ONE, TileType

_LINE_BYTES = 32


def element_strides(tile: TileType) -> tuple[int, int]:
    """Elements from the start of the tile for each row and for each column. Boxed tiles move by whole fractals."""
    pitch = (tile.cols if tile.is_row_major else tile.rows) + (tile.compact == ROW_PLUS_ONE)
    inner_rows, inner_cols = fractal_shape(tile)
    return (pitch, inner_rows) if tile.is_row_major else (inner_cols, pitch)


def fractal_shape(tile: TileType) -> tuple[int, int]:
    if not tile.is_boxed:
        return 1, 1
    if tile.fractal != 512:
        return 16, 16 if tile.fractal == 1024 else 2
    line = _LINE_BYTES // tile.dtype.size
    return (16, line) if tile.slayout == "row_major" else (line, 16)


def physical_type(parent: TileType, child: TileType) -> TileType:
    """The type that the library sees for a subview. It takes the pitch from the shape, so that may be the parent's."""
    lines = child.rows if child.is_row_major else child.cols
    is_one_line = lines == 1 and not child.is_boxed and child.rows * child.cols * child.dtype.size % _LINE_BYTES == 0
    if is_one_line or element_strides(child) == element_strides(parent):
        return child
    return child._replace(rows=parent.rows, cols=parent.cols)


def slot_stride(slot: TileType) -> int:
    """Bytes from one slot of a multi-buffer to the next."""
    alignment = 512 if slot.space in (Space.LEFT, Space.RIGHT, Space.ACC) else _LINE_BYTES
    return -(-slot.size // alignment) * alignment
