"""Decides a kernel's sync: a proof that Z3 has checked, a fault that the simulator has replayed, or neither."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ...frontend.ir import Op
from ..model.disjoint import Disjointness, overlap_facts
from ..model.orderings import OVERRUN
from ..model.program import Program
from ..model.pruning import pruned
from ..model.smt import Obligation
from . import certificate
from .invariant import Invariant, Race
from .tracking import PRECISIONS, Precision
from .unfold import Doubt, Graph

if TYPE_CHECKING:
    from .witness import Refutation

_CERTIFICATE_LIMIT = 400_000_000


class Proof(NamedTuple):
    relies_on: frozenset[str]  # Disputed orderings.
    invariant: Invariant
    certificate: list[Obligation]
    disjoint: Disjointness

    def obligations(self) -> list[Obligation]:
        return [*self.certificate, *self.invariant.graph.obligations(), *self.disjoint.obligations()]


class Unknown(NamedTuple):
    op: Op | None
    reason: str


def prove(program: Program, trusted: frozenset[str], disjoint: Disjointness) -> Proof | Refutation | Unknown:
    """`trusted` names the disputed orderings that may be relied on."""
    search, unknown, essence = None, None, pruned(program, disjoint.may_alias)
    for precision in PRECISIONS:
        try:
            return _attempt(essence, precision, trusted, disjoint)
        except Doubt as doubt:
            from .witness import WitnessSearch  # A proof at the first attempt needs no simulator.

            if doubt.op or not unknown:
                unknown = Unknown(doubt.op, doubt.reason)
            if search is None:
                search = WitnessSearch(program, trusted, disjoint.may_alias)
                if found := search.quickly():
                    return found
            if found := search.near(doubt.facts, disjoint.solver):
                return found
    assert search and unknown
    return search.thoroughly() or unknown._replace(reason=f"{unknown.reason}, but no run was found that shows it")


def _attempt(program: Program, precision: Precision, trusted: frozenset[str], disjoint: Disjointness) -> Proof:
    graph = Graph(program, precision, disjoint.solver)
    invariant = Invariant(graph, program.target, disjoint, trusted)
    overruns = False
    for fault in invariant.faults(invariant.entries):
        if isinstance(fault, Race):
            earlier, access, loop = fault.earlier
            overlap = overlap_facts(access, earlier.context, fault.access, fault.step.context, loop)
            facts = [*graph.facts.get(fault.segment, ()), *((fact, 1) for fact in overlap)]
            raise Doubt(fault.step.op, f"it may race with {earlier.op.name} at line {earlier.op.location.line}", facts)
        if OVERRUN not in trusted:
            raise Doubt(fault.op, f"{fault.flag} may be raised again before it is waited for")
        overruns = True
    obligations = certificate.obligations(invariant, overrun_free=not overruns)
    if not all(disjoint.solver.refutes(obligation.script, _CERTIFICATE_LIMIT) for obligation in obligations):
        raise Doubt(None, "Z3 did not confirm the invariant")
    relies_on = frozenset(invariant.hazards.assumed | ({OVERRUN} if overruns else set()))
    return Proof(relies_on, invariant, obligations, disjoint)
