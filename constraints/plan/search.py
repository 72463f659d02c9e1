"""Tries unrollings, orders and placements, and ranks them by synchronising and timing each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from math import exp, log
from typing import NamedTuple

from ...frontend.ir import Module, Op
from ...frontend.targets import Space
from ..model.disjoint import Disjointness
from ..model.lower import lower
from ..model.program import Program, steps
from ..options import Options
from ..replay.inputs import Inputs
from ..replay.timing import timed
from .buffers import split_into_buffers
from .draft import Draft, Order, Stages, current_order, in_order, peaks
from .errors import DoesNotFit, SearchGaveUp
from .order import Reorderer
from .placement import Offsets, Placement
from .retrace import retraced
from .samples import LAPS, tuning_inputs
from .sync import plan_sync
from .unroll import Factor, factors, unrolled

# At effort 1, in steps: the largest function that unrolling may make, and all the candidates together.
_MOST_STEPS = 450
_WORK = 5000
# A larger or bolder plan must be this much faster, which is beyond the noise of sampled runs.
_CLEAR_GAIN = 0.995
_SQUEEZES = (0.5, 0.7, 0.85)  # Shares of the peak to try, for a plan that is as fast with fewer bytes.
_WORTH_SOLVING = 1.05  # Times the busiest pipe.


class _Scored(NamedTuple):
    cycles: float
    busiest: float
    draft: Draft
    placement: Placement | None
    offsets: Offsets

    @property
    def bytes(self) -> int:
        return sum(peaks(self.draft.placed).values())


class _Version:
    """The function unrolled in one way and split into buffers."""

    def __init__(self, program: Program, module: Module, options: Options, disjoint: Disjointness) -> None:
        self._module, self._options, self._disjoint = module, options, disjoint
        self.buffers = split_into_buffers(program, options.replan)
        split = lower(program.function, module, self.buffers.addresses())
        order = current_order(program.function)
        self.in_source_order = Placement(Stages(program, split, order, split, order), self.buffers, module, options)

    @cached_property
    def reorderer(self) -> Reorderer:
        return Reorderer(self.in_source_order.lifetimes, self._disjoint)

    def reordered(self, order: Order) -> Placement:
        stages = self.in_source_order.stages
        if order == stages.order:
            return self.in_source_order
        with in_order(order):
            ordered = retraced(stages.split, {})
        return Placement(stages._replace(ordered=ordered, order=order), self.buffers, self._module, self._options)


class Search:
    def __init__(
        self,
        source: Program,
        module: Module,
        options: Options,
        disjoint: Disjointness,
        trusted: frozenset[str],
    ) -> None:
        self._source, self._module, self._options = source, module, options
        self._disjoint, self._trusted = disjoint, trusted
        self._work = _WORK * options.effort
        self._tried: list[_Scored] = []
        self._to_beat = float("inf")  # The cycles of the plain plan, or of the input's addresses if those are fewer.

    def _version(self, chosen: dict[Op, Factor], options: Options | None = None) -> _Version:
        function = unrolled(self._source.function, self._module, chosen)
        return _Version(lower(function, self._module), self._module, options or self._options, self._disjoint)

    def around_given(self) -> Draft:
        """Places what has no address, and changes nothing else."""
        placement = self._version(factors(self._source)[0], self._options._replace(replan=False)).in_source_order
        small = self._options.objective == "memory"
        return placement.draft(placement.smallest() if small else placement.fastest(must_fit=True, spread=True) or {})

    def drafts(self, given: Draft | None) -> list[Draft]:
        """The best first, then plainer ones to fall back on. `given` has the input's own addresses."""
        plain = self._version(factors(self._source)[0])
        if self._options.placer:
            return [plain.in_source_order.draft(plain.in_source_order.by_placer())]
        if given:
            # The input may overlap buffers of which only parts are live, which the bound does not allow for.
            before, problems = peaks(given.placed), plain.in_source_order.problems
            bounds = plain.in_source_order.bounds.items()
            given = given._replace(
                bounds={s: b if b <= before.get(s, 0) else max(problems[s].sizes) for s, b in bounds}
            )
        try:
            return self._smallest(plain, given) if self._options.objective == "memory" else self._fastest(plain, given)
        except (DoesNotFit, SearchGaveUp):
            if given is None:
                raise
            return [given]

    def _in_source_order(self, plain: _Version) -> Offsets:
        """If the source's order does not fit, the error says whether another would."""
        try:
            return plain.in_source_order.fastest(must_fit=True) or {}
        except DoesNotFit as error:
            with suppress(DoesNotFit, SearchGaveUp):
                plain.reordered(plain.reorderer.for_memory(self._options.effort)).smallest()
                error.notes.append((error.location, "another order of the ops fits, which --objective memory finds"))
            raise

    def _smallest(self, plain: _Version, given: Draft | None) -> list[Draft]:
        def total(placement: Placement, offsets: Offsets) -> int:
            return sum(problem.peak(offsets[space]) for space, problem in placement.problems.items())

        found = []
        if (
            self._options.reorder
            and (lean := plain.reordered(plain.reorderer.for_memory(self._options.effort))) is not plain.in_source_order
        ):
            with suppress(DoesNotFit, SearchGaveUp):
                found.append((lean, lean.smallest()))
        # If the source's order cannot win, it is only a fallback, and not worth a long search.
        may_win = not found or total(*found[0]) >= sum(plain.in_source_order.bounds.values())
        with suppress(*(DoesNotFit, SearchGaveUp) if found else ()):
            found.insert(0, (plain.in_source_order, plain.in_source_order.smallest(solver=may_win)))
        drafts = [
            placement.draft(placement.relaxed(offsets))
            for placement, offsets in sorted(found, key=lambda pair: total(*pair))
        ]
        if given is None:
            return drafts
        before = peaks(given.placed)
        return [*(d for d in drafts if all(peak <= before[space] for space, peak in peaks(d.placed).items())), given]

    @cached_property
    def _samples(self) -> list[Inputs]:
        return tuning_inputs(self._source)

    def _score(self, draft: Draft, placement: Placement | None = None, offsets: Offsets | None = None) -> _Scored:
        with in_order(draft.stages.order):
            insertions = plan_sync(draft.placed, self._disjoint, self._trusted, with_rare=False)
            program = retraced(draft.placed, {}, insertions.apply(draft.placed.function.body))
        runs = [timed(program, inputs, laps=LAPS) for inputs in self._samples]
        cycles, busiest = (
            exp(sum(log(max(x, 1)) for x in xs) / len(runs)) for xs in zip(*((r.cycles, max(r.busy)) for r in runs))
        )
        self._work -= len(steps(program.body))
        self._tried.append(_Scored(cycles, busiest, draft, placement, offsets or {}))
        return self._tried[-1]

    def _try(self, placement: Placement, offsets: Offsets | None) -> None:
        if offsets is not None and not any(t.placement is placement and t.offsets == offsets for t in self._tried):
            self._score(placement.draft(offsets), placement, offsets)

    def _best(self, among: list[_Scored]) -> _Scored:
        """Of those that are about the fastest, the one with least code, and then with fewest bytes."""
        fastest = min(tried.cycles for tried in among)
        slowest = max(fastest, min(fastest / _CLEAR_GAIN, self._to_beat))
        near = [tried for tried in among if tried.cycles <= slowest]
        return min(near, key=lambda tried: (len(steps(tried.draft.placed.body)), tried.bytes, tried.cycles))

    def _is_done(self) -> bool:
        return self._work <= 0 or any(tried.cycles <= 1.01 * tried.busiest for tried in self._tried)

    def _orders(self, version: _Version) -> Iterator[Placement]:
        if self._options.reorder and not self._is_done():
            room = {space: problem.capacity for space, problem in version.in_source_order.problems.items()}
            room[Space.VEC] = min(room.get(Space.VEC, 0), self._module.target.safe_vec_bytes)
            seen = [version.in_source_order.stages.order]
            for share, critical_first in ((0.8, False), (0.8, True), (0.4, False)):
                order = version.reorderer.for_speed(
                    {space: share * size for space, size in room.items()}, critical_first
                )
                if order not in seen and not self._is_done():
                    seen.append(order)
                    yield version.reordered(order)

    def _explore(self, version: _Version) -> None:
        for placement in chain([version.in_source_order], self._orders(version)):
            if self._work > 0:
                self._try(placement, placement.fastest(must_fit=False, spread=True))

    def _explore_unrolled(self) -> None:
        """Doubles the copies of the innermost loops while that helps, and then rotates the next loops out too."""
        seen, best_copies, most = [factors(self._source)[0]], 1, self._options.max_slots

        def helps(copies: int, outer_copies: int) -> bool:
            before = min(tried.cycles for tried in self._tried)
            for split in (False, True)[: 1 + (self._options.reorder and (2 * copies - 1) * outer_copies <= most)]:
                chosen, size = factors(self._source, copies, outer_copies, split)
                if (
                    chosen not in seen
                    and size <= min(_MOST_STEPS * self._options.effort, self._work)
                    and not self._is_done()
                ):
                    seen.append(chosen)
                    self._explore(self._version(chosen))
            return min(tried.cycles for tried in self._tried) < before * _CLEAR_GAIN

        for copies in sorted({min(count, most) for count in (2, 4, 8)}):
            if helps(copies, 1):
                best_copies = copies
            elif copies > 2 * best_copies:
                break
        for copies in (best_copies, best_copies // 2):
            if 0 < 2 * copies <= most:
                helps(copies, 2)

    def _fastest(self, plain: _Version, given: Draft | None) -> list[Draft]:
        fallbacks = [self._score(given).draft] if given else []
        self._try(plain.in_source_order, self._in_source_order(plain))
        fallbacks.insert(0, self._tried[-1].draft)
        self._to_beat = min(tried.cycles for tried in self._tried)
        self._explore(plain)
        self._explore_unrolled()
        # The best order and unrolling, with only harmful reuse avoided: that takes fewer bytes, and may be as fast.
        best = self._best([tried for tried in self._tried if tried.placement])
        assert best.placement is not None
        if self._work > -_WORK and (tight := best.placement.fastest(must_fit=False)):
            self._try(best.placement, tight)
            if min(tried.cycles for tried in self._tried) > _WORTH_SOLVING * best.busiest:
                self._try(best.placement, best.placement.solved(tight))
        for share in _SQUEEZES:
            if (best := self._best(self._tried)).placement and self._work > -_WORK:
                self._try(best.placement, best.placement.squeezed(best.offsets, share))
        chosen = self._best(self._tried).draft
        return [chosen, *(draft for draft in fallbacks if draft is not chosen)]
