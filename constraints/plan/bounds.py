"""Lower bounds on the peak, from buffers of which no two can overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .problem import Problem


def cliques(problem: Problem) -> Iterator[list[int]]:
    """For each moment, large buffers live then that all exclude each other."""
    for moment in problem.moments:
        clique: list[int] = []
        for buffer in sorted(moment, key=lambda i: -problem.sizes[i]):
            if _excludes(problem, buffer, clique):
                clique.append(buffer)
        yield clique


def _excludes(problem: Problem, buffer: int, others: list[int]) -> bool:
    if buffer in problem.pinned:
        start, end = problem.pinned[buffer], problem.pinned[buffer] + problem.sizes[buffer]
        if any(
            problem.pinned[o] < end and start < problem.pinned[o] + problem.sizes[o]
            for o in others
            if o in problem.pinned
        ):
            return False
        others = [other for other in others if other not in problem.pinned]
    return problem.conflicts[buffer].issuperset(others) and not any((buffer, o) in problem.in_place for o in others)


def height(problem: Problem, clique: Iterable[int]) -> int:
    """The bytes that such buffers need. All but the topmost are padded to the alignment."""
    sizes = [(problem.sizes[i], 0 if i in problem.pinned else -problem.sizes[i] % problem.alignment) for i in clique]
    if any(i in problem.pinned for i in clique):
        return sum(size for size, _ in sizes)
    return sum(map(sum, sizes)) - max((padding for _, padding in sizes), default=0)


def lower_bound(problem: Problem) -> int:
    alone = [size + problem.pinned.get(buffer, 0) for buffer, size in enumerate(problem.sizes)]
    return max([0, *alone, *(height(problem, clique) for clique in cliques(problem))])
