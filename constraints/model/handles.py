"""Tiles, pointers and views as tuples of terms, and the bytes that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...frontend.layout import element_strides, fractal_shape
from ...frontend.targets import Space
from ...frontend.types import ROW_PLUS_ONE, TileType
from . import expr
from .expr import Term
from .regions import Region

# What a value is at run time. Branches and loops merge these term by term.
Handle = tuple[Term, ...]
_BLOCK = 32
_CACHE_LINE = 64


class Tile(NamedTuple):
    home: Term  # The number of its allocation.
    address: Term
    valid_rows: Term
    valid_cols: Term
    rows: Term
    cols: Term
    pitch: Term  # Elements from one row (or column, if col-major) to the next.


class Pointer(NamedTuple):
    root: Term  # The argument in GM, the allocation in local memory; 0 if unknown.
    offset: Term


class View(NamedTuple):
    root: Term
    offset: Term
    sizes: Sequence[Term]
    strides: Sequence[Term]  # In elements.

    def flat(self) -> Handle:
        return (self.root, self.offset, *self.sizes, *self.strides)


def as_view(handle: Handle) -> View:
    rank = len(handle) // 2 - 1
    return View(handle[0], handle[1], handle[2 : 2 + rank], handle[2 + rank :])


def dense_view(root: Term, offset: Term, sizes: Sequence[Term]) -> Handle:
    strides: list[Term] = [1]
    for size in reversed(sizes[1:]):
        strides.insert(0, strides[0] * size)
    return View(root, offset, sizes, strides[: len(sizes)]).flat()


def whole_tile(home: Term, address: Term, type: TileType, rows: Term | None = None, cols: Term | None = None) -> Tile:
    """A tile that owns its rows. Its type's valid shape wins over `rows` and `cols`, and its shape comes last."""
    valid_rows = next(dim for dim in (type.valid_rows, rows, type.rows) if dim is not None)
    valid_cols = next(dim for dim in (type.valid_cols, cols, type.cols) if dim is not None)
    pitch = element_strides(type)[not type.is_row_major]
    return Tile(home, address, valid_rows, valid_cols, type.rows, type.cols, pitch)


@lru_cache(maxsize=1024)
def has_plain_layout(type: TileType) -> bool:
    is_whole_fractals = not any(size % inner for size, inner in zip((type.rows, type.cols), fractal_shape(type)))
    return type.compact != ROW_PLUS_ONE and is_whole_fractals and (not type.is_boxed or type.fractal in (512, 1024))


def window(tile: Tile, type: TileType, space: Space, at: tuple[Term, Term], shape: tuple[Term, Term]) -> Region:
    """The bytes of `shape` elements from row and column `at`."""
    outer, inner = (0, 1) if type.is_row_major else (1, 0)
    major, minor, lines, length = at[outer], at[inner], shape[outer], shape[inner]
    # In a boxed tile, this many rows (or columns) are interleaved in one contiguous line of fractals.
    width, size = fractal_shape(type)[outer], type.dtype.size
    start = tile.address + (major * tile.pitch + minor * width) * size
    return Region(space, 0, start, length * width * size, ((expr.ceil_div(lines, width), tile.pitch * width * size),))


def fractals_around(tile: Tile, type: TileType, space: Space, at: Sequence[Term], size: TileType) -> Region | None:
    """The blocks of a boxed tile that a window as large as `size` may reach. Transposing moves take 32 by 32."""
    if type.compact or not has_plain_layout(type):
        return None
    row, col = (max(expr.low(start), 0) // 32 * 32 for start in at)
    end_row = expr.minimum(expr.ceil_div(expr.high(at[0]) + size.rows, 32) * 32, tile.rows)
    end_col = expr.minimum(expr.ceil_div(expr.high(at[1]) + size.cols, 32) * 32, tile.cols)
    return window(tile, type, space, (row, col), (end_row - row, end_col - col))


def footprint(tile: Tile, type: TileType, space: Space) -> Region:
    """Every byte that an op on the tile may touch, padding included."""
    if not has_plain_layout(type):
        return Region(space, 0, tile.address, type.size)
    region = window(tile, type, space, (0, 0), (tile.rows, tile.cols))
    # Transfers round each row up to whole blocks.
    return region._replace(run=expr.minimum(expr.ceil_div(region.run, _BLOCK) * _BLOCK, region.dims[0][1]))


def view_region(view: View, element_size: int) -> Region:
    dims = [(size, stride * element_size) for size, stride in zip(view.sizes, view.strides) if size != 1]
    dims.sort(key=lambda dim: -expr.high(dim[1]))
    run: Term = element_size
    while dims and dims[-1][1] == run:
        run = run * dims.pop()[0]
    return Region(Space.GM, view.root, view.offset, run, tuple(dims))


def cache_lines(region: Region) -> Region:
    """The scalar unit reaches GM through whole cache lines, and a pointer's alignment is not known."""
    return region._replace(start=region.start - (_CACHE_LINE - 1), run=region.run + 2 * (_CACHE_LINE - 1))
