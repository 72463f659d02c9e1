"""Whether two accesses can share a byte, in one iteration or across iterations."""

from __future__ import annotations

from itertools import accumulate
from math import gcd

from . import expr, smt
from .expr import Expr, Term, Var
from .program import Access, Context
from .regions import Region, first_overlap
from .smt import Obligation, Solver

Guarded = tuple[Region, tuple[Term, ...]]


class Disjointness:
    def __init__(self, solver: Solver, may_alias: bool) -> None:
        self.may_alias = may_alias
        self.solver = solver
        self._known: dict[tuple[Guarded, Guarded, int | None], bool] = {}
        self._signs: dict[Term, dict[Expr, Term]] = {}
        self._shown: list[tuple[Guarded, Guarded, tuple[Term, ...]]] = []

    def apart(self, a: Access, where_a: Context | None, b: Access, where_b: Context, loop: int | None = None) -> bool:
        """Whether `a` surely misses `b`. `a` ran in an earlier iteration of `loop`, or else in the current one of all.

        Without `where_a`, nothing is assumed about why `a` ran.
        """
        first, second = a.region, b.region
        if first.root != second.root or not (a.is_local or (isinstance(first.root, int) and first.root)):
            return not self.may_alias and all(isinstance(r.root, int) and r.root for r in (first, second))
        for outer, inner in ((a, b), (b, a)):
            if outer.is_local and not inner.region.is_static and outer.region.runs() == list(inner.spans):
                return False
        static = first.is_static and second.is_static
        key = (first, () if static or not where_a else where_a.guards), (second, () if static else where_b.guards), loop
        if key not in self._known:
            runs = first.runs(), second.runs()
            if runs[0] is not None and runs[1] is not None:
                self._known[key] = first_overlap(runs[0], runs[1]) is None
            else:
                self._known[key] = self._decide(*key)
        return self._known[key]

    def _decide(self, earlier: Guarded, later: Guarded, loop: int | None) -> bool:
        extra: tuple[Term, ...] = ()
        if loop is not None:
            earlier, extra = _in_earlier_iteration(earlier, loop)
        naturals = {old: new for guard in later[1] for old, new in self._naturals(guard).items()}
        first, second = earlier[0], later[0]
        if naturals:
            first, second = (region.map(lambda term: expr.substitute(term, naturals)) for region in (first, second))
        gap = first.start - second.start
        apart = _plainly_apart(gap, first, second)
        if not apart and gap != 0:
            # Division folds further once its operand is known not to be negative, which spares Z3 the cases.
            same = tuple(expr.equal(old, naturals[old]) for old in sorted(naturals, key=expr.smt))
            folded = _overlap_script((first, earlier[1]), (second, later[1]), (*extra, *same))
            apart = self.solver.refutes(folded)
            if not apart and naturals and self.solver.gave_up(folded):
                apart = self.solver.refutes(_overlap_script(earlier, later, extra))
        if apart:
            self._shown.append((earlier, later, extra))
        return apart

    def _naturals(self, guard: Term) -> dict[Expr, Term]:
        """The arguments that a guard shows not to be negative, each with a stand-in that says so."""
        if guard not in self._signs:
            signed = [v for v in expr.variables(guard) if v.low < 0 < v.high and not v.loops]
            refuted = [v for v in signed if expr.substitute(guard, {v: Var("negative", v.low, -1)}) == 0]
            self._signs[guard] = {v: Var(f"natural_{v}", 0, v.high) for v in refuted}
        return self._signs[guard]

    def obligations(self) -> list[Obligation]:
        return [Obligation("two accesses share no byte", _overlap_script(*claim)) for claim in self._shown]


def _in_earlier_iteration(guarded: Guarded, loop: int) -> tuple[Guarded, tuple[Term, ...]]:
    """The access with fresh variables for all that `loop` changes, and a bound on how far back it was."""
    region, guards = guarded
    mapping: dict[Expr, Term] = {}
    bound: tuple[Term, ...] = ()
    for old in expr.variables(*region.terms(), *guards):
        if old.text == f"t{loop}":
            mapping[old] = old - Var("distance", 1, max(old.high, 1))
            bound = (expr.at_most(0, mapping[old]),)
        elif loop in old.loops:
            mapping[old] = Var(f"earlier_{old}", old.low, old.high)
    earlier = region.map(lambda term: expr.substitute(term, mapping))
    return (earlier, tuple([expr.substitute(guard, mapping) for guard in guards])), bound


def _plainly_apart(gap: Term, first: Region, second: Region) -> bool:
    """Interval arithmetic on the gap between the starts, also modulo each stride and each step of the gap."""
    (first_low, first_high), (second_low, second_high) = first.reach(), second.reach()
    if expr.low(gap) + first_low >= second_high or expr.high(gap) + first_high <= second_low:
        return True
    strides = [stride for _, stride in first.dims + second.dims if isinstance(stride, int)]
    steps = sorted(map(abs, expr.linear(gap)[1].values()), reverse=True)
    for period in filter(None, dict.fromkeys((*map(abs, strides), *accumulate(steps, gcd)))):
        (first_low, first_high), (second_low, second_high) = (
            region._replace(dims=tuple(dim for dim in region.dims if expr.modulo(dim[1], period) != 0)).reach()
            for region in (first, second)
        )
        phase = expr.modulo(gap, period)
        if expr.low(phase) + first_low >= second_high and expr.high(phase) + first_high <= period + second_low:
            return True
    return False


def overlap_facts(a: Access, where_a: Context, b: Access, where_b: Context, loop: int | None) -> list[Term]:
    """Terms that are all true in a run in which both accesses happen and share a byte."""
    earlier: Guarded = a.region, where_a.guards
    earlier, extra = (earlier, ()) if loop is None else _in_earlier_iteration(earlier, loop)
    return _overlap_facts(earlier, (b.region, where_b.guards), extra)


def _overlap_facts(first: Guarded, second: Guarded, extra: tuple[Term, ...]) -> list[Term]:
    facts = [*first[1], *second[1], *extra]
    bytes_touched = []
    for name, region in (("first", first[0]), ("second", second[0])):
        byte = region.start
        for index, (count, stride) in enumerate((*region.dims, (region.run, 1))):
            position = Var(f"{name}{index}", 0, max(expr.high(count) - 1, 0))
            facts.append(expr.less(position, count))
            byte += position * stride
        bytes_touched.append(byte)
    # Left unfolded, so that an exported script shows the two addresses.
    meeting = Var("byte", -(expr.LIMIT**2), expr.LIMIT**2)
    return [fact for fact in (*facts, *(expr.equal(meeting, byte) for byte in bytes_touched)) if fact != 1]


def _overlap_script(first: Guarded, second: Guarded, extra: tuple[Term, ...]) -> str:
    facts = _overlap_facts(first, second, extra)
    return smt.script(facts, [smt.holds(fact) for fact in facts])
