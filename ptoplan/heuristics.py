"""The textbook placements that `compare` measures against. Each is also an example of a plug-in."""

from __future__ import annotations

from math import inf

from .constraints.plan import greedy
from .constraints.plan.problem import Problem


def no_reuse(problem: Problem) -> list[int]:
    """Every buffer gets bytes of its own."""
    everyone = set(range(len(problem.sizes)))
    return first_fit(problem._replace(conflicts=[everyone] * len(everyone), in_place={}))


def first_fit(problem: Problem) -> list[int]:
    """In order of first use, each buffer at its lowest offset."""
    return greedy.first_fit(problem, range(len(problem.sizes)))


def largest_first(problem: Problem) -> list[int]:
    """In order of size, each buffer at its lowest offset."""
    return greedy.first_fit(problem, sorted(range(len(problem.sizes)), key=lambda buffer: -problem.sizes[buffer]))


def best_fit(problem: Problem) -> list[int]:
    """In order of first use, each buffer in the tightest hole. Running in place is the tightest of all."""
    offsets = dict(problem.pinned)
    for buffer in range(len(problem.sizes)):
        if buffer not in offsets:
            holes = [(inf if end is None else end - at, at) for at, end in greedy.gaps(problem, offsets, buffer)]
            offsets[buffer] = min(holes + [(0, at) for at in greedy.in_place_offsets(problem, offsets, buffer)])[1]
    return [offsets[buffer] for buffer in range(len(problem.sizes))]
