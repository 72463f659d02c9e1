"""Unfolds a program into a finite graph in which every flag id is a number and every flag is known to be up or down.

A node is a place in the program together with facts: the values of a few scalar terms. Every run is a path through
the graph, because Z3 lists all the cases wherever the graph splits. The more terms are tracked, the fewer other
paths there are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...frontend.ir import Op
from ...frontend.ops.schema import ask
from ...frontend.targets import Pipe
from ..model import expr, smt
from ..model.expr import Expr, Term
from ..model.flags import Flag, illegal
from ..model.program import Branch, Loop, Node, Program, Step, Sync
from ..model.smt import Obligation, Solver
from .tracking import MOST_CASES, Precision, Tracking

Facts = tuple[tuple[Expr, int], ...]
_MOST_JOINT_CASES = 256
_MOST_QUERIES = 6000
_SPARE_INSTRUCTIONS = 150_000


class Signal(NamedTuple):
    """A sync op with its id known. A mutex is a flag that its last holder sets."""

    op: Op
    kind: str  # "set", "wait", "barrier", or "drop" (a wait that orders nothing).
    pipe: Pipe
    flag: Flag


class Lap(NamedTuple):
    loop: int


class Segment:
    __slots__ = ("instructions", "number", "successors")

    def __init__(self, number: int) -> None:
        self.number = number
        self.instructions: list[Step | Signal | Lap] = []
        self.successors: list[Segment] = []


class Path(NamedTuple):
    segment: Segment
    facts: Facts
    up: frozenset[Flag]
    held: frozenset[Flag]  # Mutexes, each with its holder as the source.


class Doubt(Exception):
    """The proof fails here, perhaps only for lack of precision."""

    def __init__(self, op: Op | None, reason: str, facts: Sequence[tuple[Term, int]] = ()) -> None:
        self.op, self.reason, self.facts = op, reason, facts


class Graph:
    def __init__(self, program: Program, precision: Precision, solver: Solver) -> None:
        self.segments = [Segment(0)]
        self.facts: dict[Segment, Facts] = {}
        self._program, self._solver = program, solver
        self._tracking = Tracking(program.body, program.inputs, precision)
        self._budget = 4 * len(self._tracking.positions) + _SPARE_INSTRUCTIONS
        self._joins: dict[object, Segment] = {}
        self._cases: dict[tuple[Facts, tuple[Term, ...]], list[tuple[int, ...]] | None] = {}
        self._resolved: dict[tuple[Step, Facts], Step] = {}
        self._seen: dict[Expr, set[int]] = {}
        starts = self._split([Path(self.segments[0], (), frozenset(), frozenset())], self._tracking.at_entry)
        ends = self._run(program.body, starts)
        if not ends:
            raise Doubt(None, "no run reaches the end of the function, so a proof would be vacuous")
        for path in ends:
            if path.held or any(not flag.is_mutex for flag in path.up):
                raise Doubt(program.function.body.ops[-1], "a flag may still be up at the end", path.facts)

    def obligations(self) -> list[Obligation]:
        found = []
        for (facts, terms), cases in self._cases.items():
            if cases is not None:
                listed = [f"(not (and true {' '.join(map(smt.has_value, terms, case))}))" for case in cases]
                found.append(Obligation("a case split misses no case", _script(facts, terms, listed)))
        return found

    def _enumerate(
        self, facts: Facts, terms: Sequence[Term], most: int = _MOST_JOINT_CASES
    ) -> list[tuple[int, ...]] | None:
        """Every combination of values that `terms` may have; None if they are too many."""
        known: dict[Expr, Term] = dict(facts)
        terms = tuple([expr.substitute(term, known) for term in terms])
        if all(isinstance(term, int) for term in terms):
            return [tuple(map(expr.low, terms))]
        if (facts, terms) not in self._cases:
            if len(self._cases) > _MOST_QUERIES:
                raise Doubt(None, "there are too many cases to split")
            cases, complete = self._solver.solutions(_script(facts, terms, []), terms, most)
            self._cases[facts, terms] = cases if complete else None
        return self._cases[facts, terms]

    def _follow(self, path: Path) -> Path:
        segment = Segment(len(self.segments))
        self.segments.append(segment)
        self.facts[segment] = path.facts
        path.segment.successors.append(segment)
        return path._replace(segment=segment)

    def _split(self, paths: list[Path], terms: Sequence[Expr]) -> list[Path]:
        for term in terms:
            split = []
            for path in paths:
                cases = self._enumerate(path.facts, [term], MOST_CASES)
                if cases is None:
                    split.append(path)
                for (value,) in cases or ():
                    known = path._replace(facts=_adding(path.facts, [(term, value)]))
                    split.append(known if cases and len(cases) == 1 else self._follow(known))
            paths = split
        return paths

    def _join(self, place: object, paths: list[Path], position: int | None) -> list[Path]:
        """Merges paths in the same state, and drops those whose state has been here before."""
        fresh = []
        for path in paths:
            if position is not None:
                path = path._replace(facts=self._still_needed(path.facts, position))
            key = place, *path[1:]
            if key in self._joins:
                path.segment.successors.append(self._joins[key])
            else:
                fresh.append(self._follow(path))
                self._joins[key] = fresh[-1].segment
        return fresh

    def _still_needed(self, facts: Facts, position: int) -> Facts:
        names = [set(expr.with_definitions(term)) for term, _ in facts]
        live = {v for group in names for v in group if self._tracking.last_use.get(v, -1) >= position}
        while grown := {v for group in names if group & live for v in group} - live:
            live |= grown
        return tuple([fact for fact, group in zip(facts, names) if group & live])

    def _run(self, nodes: list[Node], paths: list[Path]) -> list[Path]:
        for node in nodes:
            self._budget -= len(paths)
            if self._budget < 0:
                raise Doubt(None, "there are too many cases to split")
            terms = self._tracking.splits[id(node)]
            if isinstance(node, Step):
                paths = self._split(paths, terms)
                for path in paths:
                    self._step(node, path, terms)
            elif isinstance(node, Sync):
                paths = [after for path in self._split(paths, terms) for after in self._sync(node, path)]
            elif isinstance(node, Branch):
                taken, skipped = self._test(self._split(paths, terms), node.condition)
                paths = self._run(node.arms[0], taken) + self._run(node.arms[1], skipped)
            elif isinstance(node, Loop):
                paths = self._loop(node, paths)
            if isinstance(node, Branch | Loop) or (terms and len(paths) > 1):
                paths = self._join(id(node), paths, self._tracking.positions[id(node)])
        return paths

    def _test(self, paths: list[Path], condition: Term) -> tuple[list[Path], list[Path]]:
        taken, skipped = [], []
        for path in paths:
            value = expr.substitute(condition, dict(path.facts))
            if value != 0:
                taken.append(path if isinstance(value, int) else self._follow(path))
            if value == 0 or not isinstance(value, int):
                skipped.append(path if value == 0 else self._follow(path))
        return taken, skipped

    def _step(self, step: Step, path: Path, terms: Sequence[Expr]) -> None:
        for hidden in ask(step.op.row.hidden_flags, step.op, self._program.target):
            if Flag(*hidden) in path.up:
                raise Doubt(step.op, f"{step.op.name} uses {Flag(*hidden)} itself, which may be up", path.facts)
        if self._tracking.at_entry and not all(access.is_local for access in step.accesses):
            terms = (*terms, *self._tracking.at_entry)
        if known := tuple([fact for fact in path.facts if fact[0] in terms]):
            if (step, known) not in self._resolved:
                self._resolved[step, known] = _resolve(step, dict(known))
            step = self._resolved[step, known]
        path.segment.instructions.append(step)

    def _sync(self, sync: Sync, path: Path) -> Iterator[Path]:
        cases = self._enumerate(path.facts, [sync.id], 2 * MOST_CASES)
        if cases is None:
            raise Doubt(sync.op, "the id may be out of range", path.facts)
        for (id,) in cases:
            here = path if len(cases) == 1 else self._follow(path)
            if reason := illegal(sync, id):
                raise Doubt(sync.op, reason, (*path.facts, (sync.id, id)))
            yield _signal(sync, id, here)

    def _loop(self, loop: Loop, paths: list[Path]) -> list[Path]:
        tests = self._tracking.splits[id(loop)]
        entry, onward = loop.first_values(), loop.next_values()
        ends = []
        if loop.trips is not None:
            paths, skipped = self._test(self._split(paths, tests), expr.less(0, loop.trips))
            ends = [self._leave(loop, path, entry) for path in skipped]
        pending = self._begin(loop, paths, entry)
        while pending:
            if loop.trips is None:
                again, last = self._test(self._split(self._run(loop.head, pending), tests), loop.condition)
                again = self._run(loop.body, again)
                ends += [self._leave(loop, path, {}) for path in last]
            else:
                paths, more = self._run(loop.body, pending), expr.less(loop.counter + 1, loop.trips)
                if self._tracking.heads[loop.number] and isinstance(more, Expr):
                    paths = self._split(paths, [more])
                again, last = self._test(paths, more)
                ends += [self._leave(loop, path, onward) for path in last]
            for path in again:
                path.segment.instructions.append(Lap(loop.number))
            pending = self._begin(loop, again, onward)
        return ends

    def _begin(self, loop: Loop, paths: list[Path], assigned: dict[Expr, Term]) -> list[Path]:
        """Starts an iteration: the loop's variables take their new values, and old facts about them lapse."""
        started = []
        for path in paths:
            kept = tuple([f for f in path.facts if not any(loop.number in v.loops for v in f[0].variables)])
            heads = [t for t in self._tracking.heads[loop.number] if self._has_few_values(t, path.facts, assigned)]
            cases = self._enumerate(path.facts, [expr.substitute(term, assigned) for term in heads])
            if cases is None:
                raise Doubt(None, "there are too many cases to split")
            if heads and loop.trips is not None and isinstance(running := expr.less(loop.counter, loop.trips), Expr):
                kept = _adding(kept, [(running, 1)])
            started += [path._replace(facts=_adding(kept, list(zip(heads, case)))) for case in cases]
        return self._join(loop.number, started, None)

    def _has_few_values(self, term: Expr, facts: Facts, assigned: dict[Expr, Term]) -> bool:
        if expr.possible_values(term, MOST_CASES):
            return True
        seen = self._seen.setdefault(term, set())
        cases = (
            self._enumerate(facts, [expr.substitute(term, assigned)], MOST_CASES) if len(seen) <= MOST_CASES else None
        )
        seen.update(value for (value,) in cases or ())
        return cases is not None

    def _leave(self, loop: Loop, path: Path, assigned: dict[Expr, Term]) -> Path:
        wanted = [(v, term) for v, term in loop.results if v in self._tracking.last_use]
        links = [expr.equal(variable, expr.substitute(term, assigned)) for variable, term in wanted]
        return path._replace(facts=_adding(path.facts, [(link, 1) for link in links if isinstance(link, Expr)]))


def _adding(facts: Facts, more: list[tuple[Expr, int]]) -> Facts:
    return tuple(sorted(dict((*facts, *more)).items(), key=lambda fact: fact[0].text)) if more else facts


def _script(facts: Facts, terms: Sequence[Term], more: list[str]) -> str:
    return smt.script([*terms, *(term for term, _ in facts)], [*(smt.has_value(*fact) for fact in facts), *more])


def _resolve(step: Step, known: dict[Expr, Term]) -> Step:
    accesses, fold = [], partial(expr.substitute, mapping=known)
    for access in step.accesses:
        if access.is_local:
            region = access.region.map(fold)
            start, end = region.hull()
            spans = tuple([(max(a, start), min(b, end)) for a, b in access.spans if a < end and start < b])
            spans = ((start, end),) if region.is_static else spans
            access = access._replace(region=region, spans=spans, part=access.part and access.part.map(fold))
        accesses.append(access)
    guards = *step.context.guards, *(expr.equal(term, value) for term, value in known.items())
    return Step(step.op, accesses, step.scalars, step.context._replace(guards=guards), step.position)


def _signal(sync: Sync, id: int, path: Path) -> Path:
    flag, emit = Flag.of(sync, id), path.segment.instructions.append
    if sync.kind == "barrier":
        emit(Signal(sync.op, "barrier", sync.source, flag))
        return path
    if sync.kind == "lock":
        if any(held.id == id for held in path.held):
            raise Doubt(sync.op, f"{flag} may be held already", path.facts)
        released = frozenset(other for other in path.up if other.is_mutex and other.id == id)
        for other in released:
            emit(Signal(sync.op, "drop" if other == flag else "wait", sync.source, other))
        return path._replace(up=path.up - released, held=path.held | {flag})
    if sync.kind == "wait":
        if flag not in path.up:
            raise Doubt(sync.op, f"{flag} may not have been set before this wait", path.facts)
        emit(Signal(sync.op, "wait", sync.destination, flag))
        return path._replace(up=path.up - {flag})
    if flag in path.up or (sync.kind == "unlock" and flag not in path.held):
        raise Doubt(sync.op, f"{flag} may {'not be held' if flag.is_mutex else 'be up already'}", path.facts)
    emit(Signal(sync.op, "set", sync.source, flag))
    return path._replace(up=path.up | {flag}, held=path.held - {flag})
