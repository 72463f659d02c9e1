"""Which scalar terms the proof splits on, at each level of precision."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..model import expr
from ..model.expr import Apply, Expr, Term, Var
from ..model.lower import ON_CUBE
from ..model.program import Branch, Loop, Node, Step, Sync, walk

MOST_CASES = 16


class Precision(NamedTuple):
    sync_guards: bool  # Split on dynamic ids, slot addresses and the conditions around sync.
    all_guards: bool  # Also on the conditions around accesses.
    counted: int  # How many first and last iterations of each loop are told apart.


PRECISIONS = (
    Precision(False, False, 0),
    Precision(True, False, 0),
    Precision(True, True, 1),
    Precision(True, False, 4),
    Precision(True, False, 8),
)


def atoms(term: Term) -> list[Expr]:
    """The largest parts of a term that have few values, and the other variables in it that may turn out to."""
    found = []
    for atom in expr.linear(term)[1]:
        if expr.possible_values(atom, MOST_CASES) or (isinstance(atom, Var) and atom.text.startswith("v")):
            found.append(atom)
        elif isinstance(atom, Apply):
            found += [inner for arg in atom.args for inner in atoms(arg)]
    return found


def address_atoms(step: Step) -> list[Expr]:
    return [atom for access in step.accesses if access.is_local for atom in atoms(access.region.start)]


def _entry_tests(body: list[Node], inputs: list[Var]) -> list[Expr]:
    guards = [
        node.condition
        for node in walk(body)
        if isinstance(node, Branch)
        and node.arms[0]
        and all(isinstance(inner, Sync) for arm in node.arms for inner in arm)
    ]
    tests = [atom for guard in guards for atom in atoms(guard) if atom.variables <= set(inputs) and atom != ON_CUBE]
    return [*[ON_CUBE] * (ON_CUBE in inputs), *dict.fromkeys(tests)][: 1 + (ON_CUBE in inputs)]


class Tracking:
    def __init__(self, body: list[Node], inputs: list[Var], precision: Precision) -> None:
        self.precision = precision
        self.splits: dict[int, list[Expr]] = {}  # By the id of a node: the terms to split on when it runs.
        self.heads: dict[int, list[Expr]] = {}  # By loop: the terms known at the start of each iteration.
        self.positions: dict[int, int] = {}  # By the id of a node: where it ends.
        # Tests of the arguments that guard nothing but sync, and the kind of core: they split every run at its start.
        self.at_entry = _entry_tests(body, inputs)
        self.last_use = dict.fromkeys(expr.variables(*self.at_entry), expr.LIMIT)
        self._position = 0
        self._scan(body)

    def _use(self, terms: Iterable[Term], keep: int | None = None) -> None:
        """Facts about the variables of `terms` are kept until now; with `keep`, only those that outlive its body."""
        for variable in expr.with_definitions(*terms):
            if keep not in variable.loops:
                self.last_use[variable] = max(self._position, self.last_use.get(variable, 0))

    def _scan(self, nodes: list[Node]) -> tuple[list[Expr], bool]:
        """The terms split on within `nodes`, and whether the nodes matter at this precision."""
        found: list[Expr] = []
        matters = False
        for node in nodes:
            self._position += 1
            start, terms = self._position, []
            if isinstance(node, Sync):
                terms, matters = atoms(node.id), True
            elif isinstance(node, Step):
                terms, matters = address_atoms(node), matters or self.precision.all_guards
            elif isinstance(node, Branch):
                (then, first), (otherwise, second) = map(self._scan, node.arms)
                found += then + otherwise
                terms, matters = atoms(node.condition) if first or second else [], matters or first or second
            elif isinstance(node, Loop):
                terms, inner, relevant = self._scan_loop(node)
                found, matters = found + inner, matters or relevant
            terms = [term for term in dict.fromkeys(terms) if self.precision.sync_guards]
            self.splits[id(node)] = terms
            for variable in expr.with_definitions(*terms):
                self.last_use[variable] = max(start, self.last_use.get(variable, 0))
            found += terms
            self._position += 1
            self.positions[id(node)] = self._position
        return list(dict.fromkeys(found)), matters

    def _scan_loop(self, loop: Loop) -> tuple[list[Expr], list[Expr], bool]:
        (head, first), (body, second) = self._scan(loop.head), self._scan(loop.body)
        self.heads[loop.number] = []
        if not self.precision.sync_guards or not (first or second or head or body):
            return [], [], False
        inside = head + body + atoms(loop.condition)
        carried = {c.variable for c in loop.carried}
        inside += [v for v in expr.with_definitions(*inside) if v in carried]
        if counted := self.precision.counted:
            inside += atoms(expr.minimum(loop.counter, counted))
            inside += (
                []
                if loop.trips is None
                else atoms(expr.maximum(expr.minimum(loop.trips - loop.counter, counted + 1), 1))
            )
        carried.add(loop.counter)
        varying = {term: {v for v in term.variables if loop.number in v.loops} for term in inside}
        heads = self.heads[loop.number] = [term for term, changed in varying.items() if changed and changed <= carried]
        self._position += 1
        self._use([*heads, loop.trips or 0, *(term for c in loop.carried if c.variable in heads for term in c[1:])])
        self._use(inside, keep=loop.number)
        outside = [term for term, changed in varying.items() if not changed]
        outside += [atom for term in heads for atom in atoms(expr.substitute(term, loop.first_values()))]
        return atoms(loop.condition if loop.trips is None else expr.less(0, loop.trips)), outside, True
