"""A placement problem as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Problem(NamedTuple):
    """Find an offset for each buffer of one memory space. Buffers are numbered in order of first use."""

    sizes: Sequence[int]
    # For each buffer, those that it must not overlap...
    conflicts: Sequence[set[int]]
    # ...unless the op between them runs in place: offsets[i] - offsets[j] == in_place[i, j]. Both orders are listed.
    in_place: Mapping[tuple[int, int], int]
    pinned: Mapping[int, int]
    alignment: int
    capacity: int
    # Sets of buffers that are live at one point. They only guide bounds and search.
    moments: Sequence[Sequence[int]] = ()

    def peak(self, offsets: Sequence[int]) -> int:
        return max((offset + size for offset, size in zip(offsets, self.sizes)), default=0)

    def violation(self, offsets: Sequence[int]) -> str | None:
        """What is wrong with a placement, capacity aside."""
        if len(offsets) != len(self.sizes):
            return f"{len(offsets)} offsets for {len(self.sizes)} buffers"
        for i, offset in enumerate(offsets):
            if offset != self.pinned.get(i, offset) or (
                i not in self.pinned and (offset < 0 or offset % self.alignment)
            ):
                return f"buffer {i} cannot lie at {offset}"
            for j in sorted(self.conflicts[i]):
                overlap = offset < offsets[j] + self.sizes[j] and offsets[j] < offset + self.sizes[i]
                if overlap and self.in_place.get((i, j)) != offset - offsets[j]:
                    return f"buffers {i} and {j} overlap"
        return None


class Packing(NamedTuple):
    offsets: list[int]
    peak: int
    lower_bound: int
