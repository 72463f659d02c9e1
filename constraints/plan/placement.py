"""Gives addresses to the buffers of one version of a function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ...frontend.errors import InputError
from ...frontend.ir import Module
from ...frontend.targets import Pipe, Space
from ..options import Options
from . import greedy
from .bounds import lower_bound
from .buffers import Buffers
from .draft import Draft, Stages, in_order, peaks
from .errors import overflow
from .lifetimes import Lifetimes
from .packing import pack
from .problem import Packing, Problem
from .retrace import retraced
from .stalls import stall_penalties

Offsets = dict[Space, list[int]]
_SOLVER_PAIRS = 1500
_SOLVER_TIME = 0.15
_ANY_REUSE = 1.0  # A penalty that hardly does more than break ties.
_NEIGHBOURS = 40


class Placement:
    def __init__(
        self, stages: Stages, buffers: Buffers, module: Module, options: Options, lifetimes: Lifetimes | None = None
    ) -> None:
        self.stages, self._buffers, self._module, self._options = stages, buffers, module, options
        self.lifetimes = lifetimes or Lifetimes(stages.ordered, buffers)
        found = self.lifetimes.problems(options.budgets)
        self._items = {space: items for space, (_, items) in found.items()}
        self.problems = {space: problem for space, (problem, _) in found.items()}
        self.bounds = {space: lower_bound(problem) for space, problem in self.problems.items()}

    def _safe(self, space: Space) -> Problem:
        """The problem without the top of UB, unless pinned tiles are there already."""
        problem = self.problems[space]
        pinned = [offset + problem.sizes[buffer] for buffer, offset in problem.pinned.items()]
        safe = max([self._module.target.safe_vec_bytes, *pinned]) if space is Space.VEC else problem.capacity
        return problem._replace(capacity=min(problem.capacity, safe))

    def _pack(self, space: Space, enough: int, solver: bool = True) -> Packing:
        best = pack(self.problems[space], self._options.effort, enough, solver)
        self.bounds[space] = max(self.bounds[space], best.lower_bound)
        return best

    def _fitting(self, space: Space, best: Packing) -> Packing:
        if best.peak > self.problems[space].capacity:
            raise overflow(self.lifetimes, space, self.problems[space], self._items[space], best, self._options.effort)
        return best

    @cached_property
    def _penalties(self) -> dict[Space, list[dict[int, float]]]:
        by_item, found = stall_penalties(self.lifetimes), {}
        for space, items in self._items.items():
            number, problem = {item: index for index, item in enumerate(items)}, self.problems[space]
            found[space] = [
                {
                    other: weight
                    for other, weight in ((number[j], weight) for j, weight in by_item[item].items())
                    if (other not in problem.conflicts[index] or (index, other) in problem.in_place)
                    and not (other in problem.pinned and index in problem.pinned)
                }
                for index, item in enumerate(items)
            ]
        return found

    def smallest(self, solver: bool = True) -> Offsets:
        """The lowest peak in each space. Raises if that does not fit."""
        return {space: self._fitting(space, self._pack(space, 0, solver)).offsets for space in self.problems}

    def relaxed(self, offsets: Offsets) -> Offsets:
        """With fewer stalls, and no higher peak."""
        return {
            space: greedy.improved(
                problem._replace(capacity=problem.peak(offsets[space])), self._penalties[space], offsets[space]
            )
            for space, problem in self.problems.items()
        }

    def fastest(self, must_fit: bool, spread: bool = False) -> Offsets | None:
        """Little harmful reuse or, with `spread`, little at all. Where None would be returned, `must_fit` raises."""
        found = {}
        for space in self.problems:
            problem, penalties = self._safe(space), self._penalties[space]
            if self.bounds[space] > problem.capacity and not must_fit:
                return None
            if spread:
                penalties = _against_any_reuse(
                    problem, penalties, [self.lifetimes.pipes[item] for item in self._items[space]]
                )
            options = list(_greedy_starts(problem, penalties))
            if not options:
                best = self._pack(space, problem.capacity, solver=must_fit)
                if best.peak > problem.capacity and not must_fit:
                    return None
                problem = problem._replace(capacity=max(problem.capacity, self._fitting(space, best).peak))
                options = [greedy.improved(problem, penalties, best.offsets)]
            found[space] = min(options, key=lambda offsets: greedy.penalty(problem, penalties, offsets))
        return found

    def squeezed(self, offsets: Offsets, share: float) -> Offsets:
        """With each space's peak cut to a share of what it is, where that fits."""
        found = dict(offsets)
        for space, problem in self.problems.items():
            smaller = problem._replace(capacity=max(int(problem.peak(offsets[space]) * share), self.bounds[space]))
            penalties = self._penalties[space]
            options = [
                option for option in _greedy_starts(smaller, penalties) if problem.peak(option) <= smaller.capacity
            ]
            found[space] = min(
                options, key=lambda option: greedy.penalty(smaller, penalties, option), default=offsets[space]
            )
        return found

    def solved(self, offsets: Offsets) -> Offsets:
        """Lets CP-SAT choose again wherever harmful reuse is left."""
        found = dict(offsets)
        for space in self.problems:
            problem, penalties = self._safe(space), self._penalties[space]
            pairs = sum(map(len, (*penalties, *problem.conflicts))) // 2
            is_worth_it = (
                greedy.penalty(problem, penalties, offsets[space]) and pairs <= _SOLVER_PAIRS * self._options.effort
            )
            if is_worth_it and problem.peak(offsets[space]) <= problem.capacity:
                from .cpsat import lower_penalty

                found[space] = lower_penalty(problem, penalties, offsets[space], _SOLVER_TIME * self._options.effort)
        return found

    def by_placer(self) -> Offsets:
        assert self._options.placer is not None
        found = {}
        for space, problem in self.problems.items():
            found[space] = list(self._options.placer(problem))
            peak, where = problem.peak(found[space]), self.stages.ordered.function.location
            if violation := problem.violation(found[space]):
                raise InputError(where, f"the planner's {space} placement is not legal: {violation}")
            if peak > problem.capacity:
                raise InputError(
                    where, f"the planner needs {peak} bytes of {space}, and {problem.capacity} are available"
                )
        return found

    def draft(self, offsets: Offsets) -> Draft:
        starts = {item: offset for space, items in self._items.items() for item, offset in zip(items, offsets[space])}
        addresses = self._buffers.addresses([starts[index] for index in range(len(self._buffers.free))])
        with in_order(self.stages.order):
            placed = retraced(self.stages.ordered, addresses)
        pinned = peaks(self.stages.ordered)
        bounds = pinned | {space: max(bound, pinned.get(space, 0)) for space, bound in self.bounds.items()}
        return Draft(self.stages, addresses, placed, bounds, tuple(self._buffers.stuck))


def _greedy_starts(problem: Problem, penalties: greedy.Penalties) -> Iterator[list[int]]:
    everyone = range(len(problem.sizes))
    for order in (everyone, sorted(everyone, key=lambda buffer: -problem.sizes[buffer])):
        if (offsets := greedy.least_stalls(problem, penalties, order)) is not None:
            if not greedy.penalty(problem, penalties, offsets):
                yield offsets
                return
            yield greedy.improved(problem, penalties, offsets)


def _against_any_reuse(
    problem: Problem, penalties: Sequence[Mapping[int, float]], pipes: Sequence[set[Pipe]]
) -> list[dict[int, float]]:
    """Reuse that costs nothing in the ideal run may cost in another, above all if it needs a flag."""
    found = []
    for buffer, weights in enumerate(penalties):
        near = range(max(0, buffer - _NEIGHBOURS), min(len(penalties), buffer + _NEIGHBOURS + 1))
        others = [
            o for o in near if o != buffer and (o not in problem.conflicts[buffer] or (buffer, o) in problem.in_place)
        ]
        found.append(
            {
                o: (_ANY_REUSE if len(pipes[buffer] | pipes[o]) > 1 else _ANY_REUSE / 100) / abs(o - buffer) ** 0.5
                for o in others
            }
            | dict(weights)
        )
    return found
