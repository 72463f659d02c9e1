"""Placement with CP-SAT. Its limits count deterministic time, so results do not depend on the machine's load."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from math import ceil, gcd
from typing import Any

from ortools.sat.python import cp_model

from .bounds import cliques
from .greedy import Penalties
from .problem import Packing, Problem


class _Model:
    """Offsets in units of the largest step that every size and distance is a multiple of."""

    def __init__(self, problem: Problem, ceiling: int, start: Sequence[int]) -> None:
        alignment, pinned = problem.alignment, problem.pinned
        starts = [pinned.get(buffer, 0) // alignment * alignment for buffer in range(len(problem.sizes))]
        sizes = [
            -(-(pinned.get(i, 0) + size) // alignment) * alignment - starts[i] for i, size in enumerate(problem.sizes)
        ]
        self.unit = unit = gcd(*sizes, *starts, *problem.in_place.values())
        self.sizes = [size // unit for size in sizes]
        self.model = model = cp_model.CpModel()
        self.problem = problem
        self.offsets = []
        for buffer, size in enumerate(problem.sizes):
            bounds = (starts[buffer] // unit,) * 2 if buffer in pinned else (0, (ceiling - size) // unit)
            self.offsets.append(model.new_int_var(*bounds, ""))
            model.add_hint(self.offsets[-1], start[buffer] // unit)
        intervals = [model.new_fixed_size_interval_var(at, size, "") for at, size in zip(self.offsets, self.sizes)]
        covered: set[tuple[int, int]] = set()
        for clique in sorted(cliques(problem), key=len, reverse=True):
            clique = sorted(buffer for buffer in clique if buffer not in pinned)
            if len(clique) > 2 and not covered.issuperset(combinations(clique, 2)):
                covered.update(combinations(clique, 2))
                model.add_no_overlap([intervals[buffer] for buffer in clique])
        self.on_top: dict[tuple[int, int], Any] = {}
        for first, others in enumerate(problem.conflicts):
            for second in sorted(other for other in others if other > first and (first, other) not in covered):
                exception = []
                if (first, second) in problem.in_place and not any(
                    pinned.get(i, 0) % alignment for i in (first, second)
                ):
                    exception = [model.new_bool_var("")]
                    self.on_top[first, second] = exception[0]
                    distance = problem.in_place[first, second] // unit
                    model.add(self.offsets[first] - self.offsets[second] == distance).only_enforce_if(exception)
                self.keep_apart(first, second, exception)

    def keep_apart(self, first: int, second: int, unless: list[Any]) -> None:
        orders = [self.model.new_bool_var("") for _ in range(2)]
        for order, (low, high) in zip(orders, ((first, second), (second, first))):
            self.model.add(self.offsets[low] + self.sizes[low] <= self.offsets[high]).only_enforce_if(order)
        self.model.add_bool_or([*orders, *unless])

    def solve(self, limit: float) -> tuple[list[int] | None, float]:
        """The best offsets found, and a bound on the objective (infinite if there is no solution)."""
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        solver.parameters.max_deterministic_time = limit
        solver.parameters.catch_sigint_signal = False
        solver.parameters.linearization_level = 0
        status = solver.solve(self.model)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None, float("inf") if status == cp_model.INFEASIBLE else 0
        pinned = self.problem.pinned
        return [
            pinned.get(i, solver.value(at) * self.unit) for i, at in enumerate(self.offsets)
        ], solver.best_objective_bound


def lower_peak(problem: Problem, known: Packing, limit: float, enough: int) -> Packing:
    """Improves a packing and its bound, but stops at a peak of `enough`."""
    floor = max(known.lower_bound, enough)
    packing = _Model(problem, known.peak - 1, known.offsets)
    peak = packing.model.new_int_var(floor, known.peak - 1, "")
    for buffer, (offset, size) in enumerate(zip(packing.offsets, problem.sizes)):
        packing.model.add(peak >= problem.pinned.get(buffer, offset * packing.unit) + size)
    packing.model.minimize(peak)
    offsets, bound = packing.solve(limit)
    offsets = offsets or known.offsets
    proved = ceil(min(bound, known.peak)) if bound > floor else known.lower_bound
    return Packing(offsets, problem.peak(offsets), proved)


def lower_penalty(problem: Problem, penalties: Penalties, start: Sequence[int], limit: float) -> list[int]:
    """Chooses which reuse to accept."""
    packing = _Model(problem, problem.capacity, start)
    costs = []
    for first, weights in enumerate(penalties):
        for second, weight in weights.items():
            if first < second and second not in problem.conflicts[first]:
                overlap = packing.model.new_bool_var("")
                apart = (
                    start[first] + problem.sizes[first] <= start[second]
                    or start[second] + problem.sizes[second] <= start[first]
                )
                packing.model.add_hint(overlap, not apart)
                packing.keep_apart(first, second, [overlap])
                costs.append(ceil(weight) * overlap)
            elif (first, second) in packing.on_top:
                costs.append(ceil(weight) * packing.on_top[first, second])
    packing.model.minimize(sum(costs))
    return packing.solve(limit)[0] or list(start)
