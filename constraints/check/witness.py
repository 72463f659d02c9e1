"""Looks for a small run that shows a fault, and describes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from ..model import expr, smt
from ..model.expr import Apply, Term, Var
from ..model.program import Branch, Loop, Program, Sync, walk
from ..model.smt import Solver
from ..replay.faults import Fault, Outcome, find_fault
from ..replay.inputs import Inputs

_SMALL = (2, 1, 0, 3, 4, 5, 9, 17, 33)
_QUICK_RUNS, _QUICK_BUDGET = 9, 30_000
_LONG_BUDGET = 150_000


class Refutation(NamedTuple):
    fault: Fault
    inputs: Inputs
    values: dict[str, int]  # Of the scalars that steer control flow, by label.


class WitnessSearch:
    def __init__(self, program: Program, trusted: frozenset[str], may_alias: bool) -> None:
        self._program, self._trusted, self._may_alias = program, trusted, may_alias
        self._terms: list[Term] = []
        for node in walk(program.body):
            if isinstance(node, Loop):
                self._terms += [node.trips or 0, node.condition, *(term for c in node.carried for term in c[1:])]
            elif isinstance(node, Branch | Sync):
                self._terms.append(node.condition if isinstance(node, Branch) else node.id)
        self._steering = _free(self._terms)
        self._tried: set[object] = set()
        self._lesser: Refutation | None = None

    def quickly(self) -> Refutation | None:
        """A fault that shows on the most ordinary inputs."""
        found = self._search(islice(self._guesses(), _QUICK_RUNS), _QUICK_BUDGET)
        # A breach of the flag protocol rules out a proof, so all that is left is to look for something graver.
        return found or (self._lesser and self.thoroughly(_QUICK_BUDGET))

    def near(self, facts: Sequence[tuple[Term, int]], solver: Solver) -> Refutation | None:
        """One that shows on inputs for which the facts at a failed step of the proof can hold."""
        terms = [term for term, _ in facts]
        free, guesses = _free(terms), []
        for least, most in ((0, 4), (0, 64), (-64, 64), (-4096, 4096), (-(1 << 20), 1 << 20)) if free else ():
            small = [f"(<= {expr.smt(least)} {variable} {most})" for variable in free]
            script = smt.script(terms, [*(smt.has_value(*fact) for fact in facts), *small])
            if models := solver.solutions(script, free, 3)[0]:
                guesses = [
                    Inputs(seed, dict(zip([v.label for v in free], model))) for model in models for seed in (0, 1)
                ]
                break
        return self._search(iter(guesses), _LONG_BUDGET)

    def thoroughly(self, budget: int = _LONG_BUDGET) -> Refutation | None:
        """Any fault, a breach of the flag protocol included."""
        return self._search(self._guesses(), budget) or (self._lesser and self._shrink(self._lesser))

    def _guesses(self) -> Iterator[Inputs]:
        labels = [variable.label for variable in self._steering]
        for seed, value in enumerate(_SMALL[:4]):
            yield Inputs(seed, dict.fromkeys(labels, value))
        yield from map(Inputs, range(16))
        for values in islice(product((0, 1, 2, 3), repeat=len(labels)), 64):
            yield Inputs(0, dict(zip(labels, values)))
        tested = [t.args[0] for term in self._terms for t in expr.subterms(term) if isinstance(t, Apply)]
        edges = {abs(expr.linear(term)[0]) + offset for term in tested for offset in (0, 1, 2)}
        for value in (*_SMALL[4:], -1, *sorted(edges)[-12:]):
            yield Inputs(0, dict.fromkeys(labels, value))
            yield from (Inputs(0, {label: value}) for label in labels[:8])
        yield from map(Inputs, range(16, 96))

    def _run(self, inputs: Inputs, budget: int) -> Outcome:
        return find_fault(self._program, inputs, self._trusted, self._may_alias, budget)

    def _search(self, guesses: Iterator[Inputs], budget: int) -> Refutation | None:
        for inputs in guesses:
            key = inputs.seed if len(inputs.given) < len(self._steering) else 0, *inputs.given.items()
            if key in self._tried and (self._steering or inputs.seed > 3):
                continue
            if budget < 1000:
                break
            fault, run = self._run(inputs, allowed := budget // 2)
            budget -= allowed - max(run.budget, 0)
            if run.budget >= 0:
                self._tried.add(key)
            if fault and fault.verdict != "invalid":
                return self._shrink(Refutation(fault, inputs, {}))
            self._lesser = self._lesser or (fault and Refutation(fault, inputs, {}))
        return None

    def _shrink(self, found: Refutation) -> Refutation:
        """Lowers one argument at a time while the fault stays of its kind. What is returned has been replayed."""
        arguments = [variable for variable in self._program.inputs if variable in self._steering]
        for variable in arguments[:8]:
            value = found.inputs.value(variable)
            for smaller in sorted(
                {n for n in (0, 1, 2, 3, value // 2, value - 1) if variable.low <= n < value and n >= 0}
            ):
                inputs = Inputs(found.inputs.seed, found.inputs.given | {variable.label: smaller})
                fault = self._run(inputs, _QUICK_BUDGET).fault
                if fault and fault.verdict == found.fault.verdict:
                    found = Refutation(fault, inputs, {})
                    break
        fault, run = self._run(found.inputs, _LONG_BUDGET)
        assert fault is not None, "a witness must replay"
        involved = [t for m in fault.moments for n in walk(self._program.body) if n.op is m.op for t in _addresses(n)]
        shown = self._steering + _free(involved)
        values = {v.label: run.values[v.text] for v in self._program.inputs if v in shown}
        return Refutation(
            fault, found.inputs, values | {v.label: run.loaded[v.label] for v in shown if v.label in run.loaded}
        )


def _addresses(node: object) -> list[Term]:
    return [term for access in getattr(node, "accesses", ()) for term in access.region.terms()]


def _free(terms: list[Term]) -> list[Var]:
    """The arguments and loaded values behind some terms."""
    return [v for v in expr.with_definitions(*terms) if v.definition is None and v.label and not v.text.startswith("t")]
