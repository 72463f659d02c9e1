"""Finds the lowest peak: quick orders, then a search for a perfect fit, then CP-SAT for whatever gap is left."""

from __future__ import annotations

from collections.abc import Sequence

from .bounds import cliques, height, lower_bound
from .greedy import attempts
from .problem import Packing, Problem

# At effort 1:
_GREEDY_WORK = 400_000  # Conflicts looked at.
_MOST_ROUNDS = 200
_STACKING_NODES = 4000
_MOST_STACKED = 600  # Buffers.
_SOLVER_TIME = 1.0  # CP-SAT's deterministic seconds.
_MOST_PAIRS = 40_000


def pack(problem: Problem, effort: float = 1, enough: int = 0, solver: bool = True) -> Packing:
    """The best packing found, whether or not it fits. The search ends early at a peak of `enough`."""
    bound = lower_bound(problem)
    pairs = sum(map(len, problem.conflicts)) // 2
    rounds = int(effort * min(_MOST_ROUNDS, _GREEDY_WORK / (2 * pairs + 1))) if solver else 0
    best = None
    for offsets in attempts(problem, rounds):
        if best is None or problem.peak(offsets) < best.peak:
            best = Packing(offsets, problem.peak(offsets), bound)
            if best.peak <= max(bound, enough):
                return best
    assert best is not None
    goal = max(bound, enough)
    if (
        solver
        and effort
        and not problem.pinned
        and len(problem.sizes) <= _MOST_STACKED
        and (enough or not problem.in_place)
    ):
        from .stacking import stack

        if stacked := stack(problem, goal, int(_STACKING_NODES * effort)):
            return Packing(stacked, problem.peak(stacked), bound)
    if not solver or not effort or pairs > _MOST_PAIRS * effort:
        return best
    from .cpsat import lower_peak  # Importing OR-Tools takes longer than most compiles.

    return lower_peak(problem, best, _SOLVER_TIME * effort, enough)


def culprits(problem: Problem, effort: float) -> list[int]:
    """Buffers that cannot all fit, of a problem known not to. As far as the search can tell, none is spare."""
    worst = max(cliques(problem), key=lambda clique: height(problem, clique), default=[])
    for count in range(1, len(worst) + 1):
        if height(problem, worst[:count]) > problem.capacity:
            return sorted(worst[:count])
    kept = list(range(len(problem.sizes)))
    for buffer in sorted(kept, key=lambda i: problem.sizes[i]):
        rest = [other for other in kept if other != buffer]
        if pack(_restricted(problem, rest), effort / 20, problem.capacity).lower_bound > problem.capacity:
            kept = rest
    return kept


def _restricted(problem: Problem, kept: Sequence[int]) -> Problem:
    number = {buffer: index for index, buffer in enumerate(kept)}
    return problem._replace(
        sizes=[problem.sizes[buffer] for buffer in kept],
        conflicts=[{number[other] for other in problem.conflicts[buffer] if other in number} for buffer in kept],
        in_place={
            (number[i], number[j]): gap for (i, j), gap in problem.in_place.items() if i in number and j in number
        },
        pinned={number[buffer]: offset for buffer, offset in problem.pinned.items() if buffer in number},
        moments=[[number[buffer] for buffer in moment if buffer in number] for moment in problem.moments],
    )
