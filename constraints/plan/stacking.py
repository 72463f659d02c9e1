"""Fits tight problems by backtracking: each buffer rests on the floor or on another, so they are stacked bottom-up.

A buffer that could go next either rests where it would land now, or on some buffer that is not placed yet. A branch
fails when the buffers of one moment cannot all fit above their lowest offsets. The lowest level is filled first,
starting where failures were most frequent, and the search restarts at growing intervals.
Parts that no longer touch are solved one by one.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bounds import cliques
from .problem import Problem

Array = NDArray[Any]
# Buffers still to place, where each would land now, and which of them have been ruled out there (they float).
Part = tuple[Array, Array, Array]
_FIRST_RUN = 600  # Nodes.


class _Restart(Exception):
    pass


def stack(problem: Problem, capacity: int, nodes: int) -> list[int] | None:
    """Offsets within `capacity`, if a search of that many nodes finds any. It uses no in-place op."""
    search = _Search(problem, capacity)
    for run in count():
        search.left = min(nodes, int((_FIRST_RUN + len(problem.sizes)) * 1.05**run))
        nodes -= search.left
        try:
            return search.run(run)
        except _Restart:
            if nodes <= 0:
                break
    return None


class _Search:
    def __init__(self, problem: Problem, capacity: int) -> None:
        sizes = -(-np.array(problem.sizes) // problem.alignment) * problem.alignment
        self.unit = int(np.gcd.reduce(sizes))
        self.sizes, self.capacity = (sizes // self.unit).astype(np.int32), capacity // self.unit
        everyone = np.arange(len(sizes))
        self.touches = np.array([np.isin(everyone, list(others)) for others in problem.conflicts])
        moments = [np.isin(everyone, clique) for clique in cliques(problem)]
        self.lives = np.array(moments).T  # Buffer by moment.
        self.failures = np.ones(len(moments))
        self.offsets = np.zeros(len(sizes), np.int32)
        self.random = np.random.default_rng(0)
        self.known: dict[tuple[bytes, ...], Array | None] = {}
        self.left = 0

    def run(self, run: int) -> list[int] | None:
        """Runs take turns among three preferences and two ways to branch. After the first round they add noise."""
        span = self.lives.sum(1)
        area, crowd = span * self.sizes, (self.lives * (self.sizes @ self.lives)).max(1)
        if run >= 6:
            area, span = area * self.random.uniform(1, 1.5, len(span)), span + self.random.integers(0, 2, len(span))
        keys = ((crowd, area, span), (span, area, crowd), (area, span, crowd))[run // 2 % 3]
        self.preference, self.by_moment = np.argsort(np.lexsort(keys)), run % 2 == 0
        everyone = np.arange(len(self.sizes))
        if self._solve((everyone, np.zeros_like(self.sizes), np.zeros(len(everyone), bool))):
            return [int(offset) * self.unit for offset in self.offsets]
        return None

    def _solve(self, whole: Part) -> bool:
        """Runs `_branch` and all that it asks for, on a stack of our own, and remembers each answer."""
        pending = [(whole, self._branch(*whole))]
        answer: Any = None
        while pending:
            part, search = pending[-1]
            try:
                part = search.send(answer)
            except StopIteration as done:
                self.known[_key(part)] = self.offsets[part[0]] if done.value else None
                pending.pop()
            if _key(part) not in self.known:
                pending.append((part, self._branch(*part)))
                answer = None
            else:
                offsets = self.known[_key(part)]
                answer = offsets is not None
                if offsets is not None:
                    self.offsets[part[0]] = offsets
        return bool(answer)

    def _branch(self, todo: Array, base: Array, floating: Array) -> Generator[Part, bool, bool]:
        touches, sizes, lives = self.touches[todo][:, todo], self.sizes[todo], self.lives[todo]
        parts = list(_components(touches))
        if len(parts) > 1:
            parts.sort(key=lambda part: -self.failures[lives[part].any(0)].max(initial=0))
            for part in parts:
                if not (yield todo[part], base[part], floating[part]):
                    return False
            return True
        if len(todo) <= 1:
            self.offsets[todo] = base
            return not (floating.any() or (base + sizes > self.capacity).any())
        moments = np.flatnonzero(lives.any(0))
        lives, floating = lives[:, moments], floating.copy()
        loads = lives * sizes[:, None]
        while True:
            self.left -= 1
            if self.left < 0:
                raise _Restart
            lowest = base.copy()
            for _ in range(2):
                support = np.where(touches, lowest + sizes, self.capacity + 1).min(1)
                lowest = np.where(floating, np.maximum(support, base + 1), base)
            order = np.argsort(-lowest, kind="stable")
            slack = self.capacity - ((loads[order].cumsum(0) + lowest[order, None]) * lives[order]).max(0)
            if (slack < 0).any():
                self.failures[moments[slack < 0]] += 1
                return False
            floor = np.where(lives, lowest[:, None], self.capacity).min(0)
            options = lives & (~floating & (support > base))[:, None] & (base[:, None] == floor)
            choices = options.sum(0)
            if not choices.any() or (lowest + sizes > self.capacity).any():
                return False
            usable = options.any(1)
            usable &= base == base[usable].min()
            if self.by_moment:
                urgency = self.failures[moments] / (choices + (slack > 0) + 1e-9) / (1 + 4 * slack / self.capacity)
                usable = options[:, np.where(options[usable].any(0), urgency, -1).argmax()]
            buffer = np.where(usable, self.preference[todo], -1).argmax()
            top = base[buffer] + sizes[buffer]
            raised, rest = touches[buffer] & (base < top), np.arange(len(todo)) != buffer
            if (yield todo[rest], np.where(raised, top, base)[rest], (floating & ~raised)[rest]):
                self.offsets[todo[buffer]] = base[buffer]
                return True
            floating |= (sizes == sizes[buffer]) & (base == base[buffer]) & (lives == lives[buffer]).all(1)


def _key(part: Part) -> tuple[bytes, ...]:
    return tuple(array.tobytes() for array in part)


def _components(touches: Array) -> Iterator[Array]:
    left = np.ones(len(touches), bool)
    while left.any():
        part = new = np.arange(len(left)) == left.argmax()
        while new.any():
            new = touches[new].any(0) & ~part
            part = part | new
        left &= ~part
        yield part
