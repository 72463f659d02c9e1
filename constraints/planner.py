"""One function from checked IR to a proved plan: the planner proposes, and the checks dispose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..frontend.errors import InputError, PtoplanError
from ..frontend.ir import Function, Module, Op
from ..frontend.ops.schema import Overlap
from ..frontend.targets import Pipe, Space
from .check.errors import PlanRejected
from .check.layout import check_layout
from .check.prove import Proof, Unknown, prove
from .model.aliasing import TOLERATED, pairs
from .model.disjoint import Disjointness
from .model.lower import lower
from .model.orderings import DISPUTED, RELIED_ON_BY_OUR_SYNC
from .model.program import VIRTUAL, Program, Sync, steps, walk
from .model.smt import Solver
from .options import Options
from .plan.draft import Draft, in_order, peaks
from .plan.rewrite import all_blocks, remove_dead, write_addresses
from .plan.sync import Insertions, Style, plan_sync
from .plan.unroll import factors, unrolled

if TYPE_CHECKING:
    from .check.witness import Refutation


class Plan(NamedTuple):
    source: Program
    program: Program
    bounds: dict[Space, int]
    verdict: Proof | Refutation | Unknown  # A proof, unless no sync was asked for.
    assumed: set[str]  # Of the addresses.
    disjoint: Disjointness
    shared_waits: set[Op]  # Origins of waits that come early for lack of event ids.
    notes: list[str]


class FaultySync(Exception):
    """The author's own sync hangs, leaks or breaks the protocol, which adding more cannot mend."""

    def __init__(self, program: Program, refutation: Refutation) -> None:
        self.program, self.refutation = program, refutation


class Planner:
    def __init__(self, function: Function, module: Module, options: Options) -> None:
        self._module, self._options = module, options
        self._disjoint = Disjointness(Solver(), options.may_alias)
        self._trusted = frozenset() if options.strict else RELIED_ON_BY_OUR_SYNC if options.sync else DISPUTED
        self._source = lower(function, module)
        self._assumed = check_layout(self._source, self._disjoint)
        self._own_sync = [n for n in walk(self._source.body) if isinstance(n, Sync) and n.kind != "barrier"]
        self._notes: list[str] = []

    def plan(self) -> Plan:
        """Raises a `PtoplanError` if there is none."""
        failure: PtoplanError | None = None
        styles = [Style.FLAGS, *[Style.ACKNOWLEDGED] * self._options.strict]
        drafts = list(self._drafts())
        attempts = [(draft, style) for draft in drafts for style in styles if self._options.sync != "barriers"]
        for draft, style in (*attempts, (drafts[-1], Style.BARRIERS)):
            try:
                return self._finish(draft, style)
            except PlanRejected as rejected:
                failure = rejected
                if style is not Style.FLAGS or not self._options.strict:
                    self._notes.append(f"fell back to a simpler plan: {rejected.location}: {rejected.message}")
        assert failure is not None
        raise failure

    def _drafts(self) -> Iterator[Draft]:
        source, options = self._source, self._options
        unplaced = [
            op
            for op, home in source.homes.items()
            if op.results and isinstance(home.address, int) and home.address >= VIRTUAL
        ]
        only_scratch = len(unplaced) < len(source.homes) and all(_is_created(op, source) for op in unplaced)
        over = [space for space, peak in peaks(source).items() if peak > options.budgets.get(space, peak)]
        if not unplaced and not (options.replan and source.homes) and not over:
            yield from self._as_given()
            return
        from .plan.search import Search  # A kernel with all its addresses needs none of the planner.

        search = Search(source, self._module, options, self._disjoint, self._trusted)
        if only_scratch and not options.replan:
            yield search.around_given()
        else:
            has_own = options.replan and only_scratch and not over
            yield from search.drafts((search.around_given() if unplaced else self._as_given()[0]) if has_own else None)

    def _as_given(self) -> list[Draft]:
        """With computed slots made static by unrolling, unless the author's sync is enough."""
        plain, chosen = Draft.as_given(self._source), factors(self._source)[0]
        if not chosen or not self._options.sync or (self._own_sync and self._is_proved(self._source)):
            return [plain]
        return [Draft.as_given(lower(unrolled(self._source.function, self._module, chosen), self._module)), plain]

    def _is_proved(self, program: Program) -> bool:
        return isinstance(prove(program, self._trusted, self._disjoint), Proof)

    def _synchronised(self, draft: Draft, style: Style) -> tuple[Program, Insertions]:
        """A copy of the draft's function with its addresses and sync written in."""
        function = draft.placed.function
        with in_order(draft.stages.order):
            insertions = Insertions()
            if self._options.sync:
                insertions = plan_sync(draft.placed, self._disjoint, self._trusted, style)
                if not function.private or any(
                    a.pipe is not Pipe.S for s in steps(draft.placed.body) for a in s.accesses
                ):
                    insertions.close(function.body)
            insertions.apply(function.body)
            copy = function.clone()
            twins = dict(zip(function.body.walk(), copy.body.walk()))
        write_addresses(copy, {twins[op]: address for op, address in draft.addresses.items()})
        if draft.addresses:
            remove_dead(copy)
        return lower(copy, self._module), insertions

    def _finish(self, draft: Draft, style: Style) -> Plan:
        program, insertions = self._synchronised(draft, style)
        assumed = self._check_against_source(draft, program) if draft.addresses else self._assumed
        if len(steps(program.body)) != len(steps(self._source.body)):
            from .check.unrolling import check_unrolling

            check_unrolling(self._source, draft.stages.unrolled)
        verdict = prove(program, self._trusted, self._disjoint)
        if self._options.sync and not isinstance(verdict, Proof):
            raise self._rejection(verdict)
        if self._own_sync and insertions.added and isinstance(verdict, Proof) and style is Style.FLAGS:
            program, verdict = self._without_spare_sync(program, verdict, insertions)
        notes = [
            f"{op.results[0]} (line {op.location.line}) stays at its address: its flow of data could not be recovered"
            for op in draft.stuck
            if op.name != "pto.reserve_buffer"
        ]
        return Plan(
            self._source,
            program,
            draft.bounds,
            verdict,
            {name for _, name in assumed},
            self._disjoint,
            insertions.shared,
            [*self._notes, *dict.fromkeys(notes)],
        )

    def _check_against_source(self, draft: Draft, program: Program) -> set[tuple[Op, str]]:
        from .check.order import check_order
        from .check.values import check_values

        stages = draft.stages
        try:
            check_values(stages.unrolled, stages.split)
        except PlanRejected as rejected:
            # Tiles that must share an address are the one case in which splitting is the author's fault.
            for step in steps(stages.unrolled.body):
                for pair in pairs(step, program.target):
                    if Overlap.SAME in pair.forms and pair.gap != 0:
                        cause = f"{step.op.name} adds into {pair.other.value} itself, so that tile cannot be read again"
                        raise InputError(step.op.location, cause, [(rejected.location, "it is read here")]) from None
            raise
        with in_order(stages.order):
            check_order(stages.split, stages.source_order, self._disjoint)
        check_values(stages.ordered, program)
        try:
            assumed = check_layout(program, self._disjoint)
        except PtoplanError as error:
            raise PlanRejected(error.location, error.message) from None
        for op, name in assumed - self._assumed:
            if name in TOLERATED.values():
                raise PlanRejected(
                    op.location, f"the plan created an overlap that is only tolerated in the input ({name})"
                )
        return assumed

    def _rejection(self, verdict: Refutation | Unknown) -> Exception:
        if isinstance(verdict, Unknown):
            where = verdict.op.location if verdict.op else self._source.function.location
            return PlanRejected(where, f"the sync could not be proved: {verdict.reason}")
        if self._own_sync and verdict.fault.verdict != "race":
            own = {sync.op.origin for sync in self._own_sync}
            if (
                any(moment.op.origin in own for moment in verdict.fault.moments)
                or verdict.fault.moments[-1].op.row.hidden_flags
            ):
                return FaultySync(self._source, verdict)
        return PlanRejected(
            verdict.fault.moments[-1].op.location,
            f"the planned sync has a {verdict.fault.verdict}: {verdict.fault.message}",
        )

    def _without_spare_sync(self, program: Program, proof: Proof, insertions: Insertions) -> tuple[Program, Proof]:
        """Synthesis gives the author's guarded and dynamic flags no credit, but the checker does."""
        from .check.purpose import purposes

        added = set(insertions.added)
        ours = {op for op in program.function.body.walk() if op.origin in added}
        found = purposes(proof.invariant, self._options.strict, ours)
        spare = {op for purpose in found if not purpose.needed for op in purpose.ops}
        with in_order(
            {block: [op for op in block.ops if op not in spare] for block in all_blocks(program.function.body)}
        ):
            lean = lower(program.function.clone(), self._module)
        verdict = prove(lean, self._trusted, self._disjoint) if spare else None
        return (lean, verdict) if isinstance(verdict, Proof) else (program, proof)


def _is_created(allocation: Op, program: Program) -> bool:
    """Whether normalisation made this scratch tile: it has the position of the op that needs it."""
    return any(step.op.location is allocation.location for step in steps(program.body))
