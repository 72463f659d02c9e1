"""The types of PTO IR. `None` in a shape is a dimension known only at run time."""

from __future__ import annotations

from typing import NamedTuple

from .targets import Space

Dim = int | None


class ScalarType(NamedTuple):
    name: str  # As written in IR: "index", "i32", "ui8", "bf16", "!pto.hif8".
    bits: int
    is_float: bool = False

    @property
    def size(self) -> int:
        return (self.bits + 7) // 8

    @property
    def is_unsigned(self) -> bool:
        return self.name.startswith("ui") or self.bits == 1


INDEX = ScalarType("index", 64)
I1 = ScalarType("i1", 1)
I32 = ScalarType("i32", 32)
I64 = ScalarType("i64", 64)


class TileType(NamedTuple):
    space: Space
    dtype: ScalarType
    rows: int
    cols: int
    valid_rows: Dim
    valid_cols: Dim
    blayout: str = "row_major"
    slayout: str = "none_box"
    fractal: int = 512
    pad: int = 0
    compact: int = 0

    @property
    def is_row_major(self) -> bool:
        return self.blayout == "row_major"

    @property
    def is_boxed(self) -> bool:
        return self.slayout != "none_box"

    @property
    def size(self) -> int:
        """Bytes of storage."""
        major, minor = (self.rows, self.cols) if self.is_row_major else (self.cols, self.rows)
        if self.compact != ROW_PLUS_ONE:
            return major * minor * self.dtype.size
        # ptoas and the a5 library disagree on the padding, so reserve the larger.
        by_ptoas = ((major - 1) * (minor + 1) + minor) * self.dtype.size
        by_library = (-(-self.rows // 16) * 16 + 1) * 32 * -(-self.cols * self.dtype.size // 32)
        return max(by_ptoas, by_library) if self.is_boxed else by_ptoas


ROW_PLUS_ONE = 2


class MultiTileType(NamedTuple):
    slot: TileType
    slots: int


class PointerType(NamedTuple):
    dtype: ScalarType
    space: Space = Space.GM


class ViewType(NamedTuple):
    """A tensor view of GM, or a partition of one."""

    shape: tuple[Dim, ...]
    dtype: ScalarType
    is_partition: bool
    layout: str | None = None


class OpaqueType(NamedTuple):
    """A handle or a scalar aggregate, such as `!pto.pipe` or `!pto.local_array<8xi32>`."""

    name: str
    shape: tuple[int, ...] = ()
    members: tuple[Type, ...] = ()


Type = ScalarType | TileType | MultiTileType | PointerType | ViewType | OpaqueType
