"""Sets of bytes, and finding which of many overlap."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import prod
from operator import or_
from typing import NamedTuple, cast

from ...frontend.targets import Space
from . import expr
from .expr import Term

Span = tuple[int, int]
_MOST_RUNS = 4096


class Region(NamedTuple):
    """Runs of `run` bytes at `start` plus a multiple of each stride."""

    space: Space
    root: Term  # In GM, which pointer argument `start` counts from; 0 if that is unknown, and in local memory.
    start: Term
    run: Term
    dims: tuple[tuple[Term, Term], ...] = ()  # Count and stride, outermost first.

    def terms(self) -> list[Term]:
        return [self.root, self.start, self.run, *(term for dim in self.dims for term in dim)]

    def map(self, function: Callable[[Term], Term]) -> Region:
        dims = tuple([(function(count), function(stride)) for count, stride in self.dims])
        return Region(self.space, function(self.root), function(self.start), function(self.run), dims)

    @property
    def is_static(self) -> bool:
        static = isinstance(self.start, int) and isinstance(self.run, int) and isinstance(self.root, int)
        for count, stride in self.dims:
            static = static and isinstance(count, int) and isinstance(stride, int)
        return static

    def reach(self) -> Span:
        """Bounds on the bytes, counted from `start`."""
        least, most = 0, expr.high(self.run)
        for count, stride in self.dims:
            last = max(expr.high(count) - 1, 0)
            least += min(0, last * expr.low(stride))
            most += max(0, last * expr.high(stride))
        return least, most

    def hull(self) -> Span:
        least, most = self.reach()
        return expr.low(self.start) + least, expr.high(self.start) + most

    def runs(self) -> list[Span] | None:
        """The bytes as sorted disjoint spans; None unless they are static and reasonably few."""
        if not self.is_static:
            return None
        start, run, dims = cast(tuple[int, int, Sequence[Span]], (self.start, self.run, self.dims))
        if run <= 0 or any(count <= 0 for count, _ in dims):
            return []
        while dims and (0 <= dims[-1][1] <= run or dims[-1][0] == 1):
            run, dims = run + (dims[-1][0] - 1) * dims[-1][1], dims[:-1]
        if prod(count for count, _ in dims) > _MOST_RUNS:
            return None
        starts = [start]
        for count, stride in dims:
            starts = [first + index * stride for first in starts for index in range(count)]
        return merge([(first, first + run) for first in starts])

    def covers(self, other: Region) -> bool:
        """Whether `other` is surely part of this region."""
        return (
            self[:3] == other[:3]
            and len(self.dims) == len(other.dims)
            and expr.at_most(other.run, self.run) == 1
            and all(a[1] == b[1] and expr.at_most(b[0], a[0]) == 1 for a, b in zip(self.dims, other.dims))
        )


def merge(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def first_overlap(left: Sequence[Span], right: Sequence[Span]) -> Span | None:
    """The first bytes that two sorted lists of disjoint spans share."""
    i = j = 0
    while i < len(left) and j < len(right):
        start, end = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if start < end:
            return start, end
        if left[i][1] <= right[j][1]:
            i += 1
        else:
            j += 1
    return None


def members(mask: int) -> Iterable[int]:
    """The positions of the bits of `mask`, highest first."""
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


class SpanIndex:
    """Spans that each stand for a bit mask. Spans with one mask may lie anywhere."""

    def __init__(self, entries: Iterable[tuple[Span, int]]) -> None:
        masks: dict[Span, int] = {}
        for span, mask in entries:
            masks[span] = masks.get(span, 0) | mask
        self._masks = list(masks.values())
        starts = sorted((start, 1 << index) for index, (start, _) in enumerate(masks))
        ends = sorted((end, 1 << index) for index, (_, end) in enumerate(masks))
        self._starts, self._ends = [start for start, _ in starts], [end for end, _ in ends]
        self._started = [0, *accumulate((bit for _, bit in starts), or_)]
        self._ended = [0, *accumulate((bit for _, bit in ends), or_)]
        self._known: dict[Span, int] = {}

    def overlapping(self, spans: Iterable[Span]) -> int:
        found = 0
        for span in spans:
            if span not in self._known:
                hits = (
                    self._started[bisect_left(self._starts, span[1])] & ~self._ended[bisect_right(self._ends, span[0])]
                )
                mask = 0
                for index in members(hits):
                    mask |= self._masks[index]
                self._known[span] = mask
            found |= self._known[span]
        return found
