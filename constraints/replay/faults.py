"""Finds the faults of one run. Races come from vector clocks, so they do not depend on the pipes' timing."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ...frontend.ir import Op
from ...frontend.ops.schema import ask
from ...frontend.targets import Pipe, Target
from ..model.expr import evaluate
from ..model.flags import Flag, illegal
from ..model.orderings import OVERRUN, UNDISPUTED, clashes, ordered_by
from ..model.program import Access, Program, Step, Sync
from ..model.regions import Region, Span, first_overlap
from .inputs import Inputs
from .machine import Instruction, Machine, Observer
from .trace import Run, Stop

Clock = tuple[int, ...]  # For each pipe, how many of its instructions are known to be complete.
Iterations = tuple[tuple[Op, int], ...]
_SEVERITY = ("race", "deadlock", "leak", "invalid")


class Moment(NamedTuple):
    """One execution of an op."""

    op: Op
    pipe: Pipe
    iterations: Iterations
    access: Access | None = None


class Fault(NamedTuple):
    verdict: str
    message: str
    moments: tuple[Moment, ...]  # The last is where the fault shows.
    bytes: Span | None = None


class Outcome(NamedTuple):
    fault: Fault | None  # The gravest.
    run: Run


class _Touch(NamedTuple):
    step: Step
    moment: Moment
    access: Access
    runs: list[Span]
    visit: int


class _Issued(NamedTuple):
    moment: Moment
    clock: Clock
    touches: list[_Touch]


def find_fault(
    program: Program, inputs: Inputs, trusted: frozenset[str], may_alias: bool = False, budget: int = 60_000
) -> Outcome:
    """With `may_alias`, all pointer arguments are one pointer."""
    judge = _Judge(program.target, trusted, may_alias)
    machine = Machine(program.target, observer=judge)
    run = Run(program, inputs, machine, budget)
    blocked = [waiting for waiting in machine.blocked() if waiting.kind == "wait"]
    if blocked and run.budget >= 0 and "race" not in judge.faults:
        moments = tuple(waiting.note.moment for waiting in reversed(blocked))
        cause = "no set reaches it" if len(blocked) == 1 else "the pipes that could set it are waiting too"
        judge.report(Fault("deadlock", f"the wait for {blocked[0].flag} never returns: {cause}", moments))
    if run.finished:
        for flag, sets in machine.raised.items():
            if sets and not flag.is_mutex:
                judge.report(Fault("leak", f"{flag} is still up when the kernel returns", (sets[-1][1].note.moment,)))
        for flag, moment in judge.held.items():
            judge.report(Fault("leak", f"{flag} is still held when the kernel returns", (moment,)))
    gravest = next((judge.faults[verdict] for verdict in _SEVERITY if verdict in judge.faults), None)
    return Outcome(judge.impossible or gravest, run)


def concrete(region: Region, run: Run) -> Region:
    return region.map(lambda term: evaluate(term, run.values))


def bytes_of(region: Region) -> list[Span]:
    runs = region.runs()
    return [region.hull()] if runs is None else runs


class _Judge(Observer):
    def __init__(self, target: Target, trusted: frozenset[str], may_alias: bool) -> None:
        self.faults: dict[str, Fault] = {}
        self.impossible: Fault | None = None  # A flag that does not exist voids the rest of the run.
        self.held: dict[Flag, Moment] = {}
        self._target, self._trusted, self._may_alias = target, trusted, may_alias
        self._known: list[Clock] = [(0,) * len(Pipe)] * len(Pipe)
        self._counts = [0] * len(Pipe)
        self._carried: dict[int, Clock] = {}
        self._up: dict[Flag, int] = defaultdict(int)  # Sets less waits, in program order.
        self._last_wait: dict[Flag, tuple[int, Moment]] = {}
        self._runs: dict[Region, list[Span]] = {}
        self._history: dict[object, dict[tuple[Step, str, Span], tuple[int, _Touch]]] = defaultdict(dict)

    def report(self, fault: Fault) -> None:
        self.faults.setdefault(fault.verdict, fault)
        if fault.verdict == "race":
            raise Stop

    def issue(self, node: Step | Sync, pipe: Pipe, flag: Flag | None, run: Run) -> _Issued:
        moment, touches = Moment(node.op, pipe, tuple(run.iterations)), []
        if isinstance(node, Sync):
            if flag:
                self._check_protocol(node, flag, moment)
        else:
            run.require_in_bounds(node)
            for hidden in ask(node.op.row.hidden_flags, node.op, self._target):
                if self._up[Flag(*hidden)] > 0:
                    self.report(Fault("invalid", f"{node.op.name} raises {Flag(*hidden)}, which is up", (moment,)))
            for access in (access for access in node.accesses if access.pipe is pipe):
                region = concrete(access.region, run)
                if region not in self._runs:
                    self._runs[region] = bytes_of(region)
                access = access._replace(region=region, part=access.part and concrete(access.part, run))
                if self._runs[region]:
                    visit = hash(moment.iterations)
                    touches.append(_Touch(node, moment._replace(access=access), access, self._runs[region], visit))
        return _Issued(moment, self._known[Pipe.S], touches)

    def _check_protocol(self, sync: Sync, flag: Flag, moment: Moment) -> None:
        if reason := illegal(sync, flag.id):
            self.impossible = Fault("invalid", reason, (moment,))
            raise Stop
        problem = None
        if sync.kind == "lock":
            problem = "is taken again before it is released" if any(f.id == flag.id for f in self.held) else None
            self.held[flag] = moment
        elif sync.kind == "unlock":
            problem = None if self.held.pop(flag, None) else "is released by a pipe that does not hold it"
        else:
            self._up[flag] += 1 if sync.kind == "set" else -1
            if self._up[flag] not in (0, 1):
                problem = (
                    "is raised twice with no wait between" if self._up[flag] > 1 else "is waited for before its set"
                )
        if problem:
            self.report(Fault("invalid", f"{flag} {problem}", (moment,)))

    def execute(self, instruction: Instruction, start: float, end: float, setter: Instruction | None) -> None:
        pipe, flag, note, counts = instruction.pipe, instruction.flag, instruction.note, self._counts
        known = tuple(map(max, self._known[pipe], note.clock))
        drained = (*known[:pipe], counts[pipe], *known[pipe + 1 :])
        if instruction.kind == "work":
            counts[pipe] += 1
            for touch in note.touches:
                self._check_race(touch, known)
            for touch in note.touches:
                self._history[self._memory(touch), touch.access.writes][
                    touch.step, touch.access.role, (touch.runs[0][0], touch.runs[-1][1])
                ] = counts[pipe], touch
        elif instruction.kind == "barrier":
            known = drained
            if pipe is Pipe.ALL:
                self._known = [known := tuple(counts)] * len(Pipe)
                self._history.clear()
        elif instruction.kind == "set":
            assert flag is not None
            self._carried[id(note)] = drained
            count, wait = self._last_wait.get(flag, (0, None))
            if wait and OVERRUN not in self._trusted and known[wait.pipe] < count:
                self.report(
                    Fault("invalid", f"{flag} may be raised again before it is waited for", (wait, note.moment))
                )
        else:
            assert flag is not None and setter is not None
            carried = self._carried.pop(id(setter.note))
            if flag.source is not pipe:
                known = tuple(map(max, known, carried))
            if pipe is not Pipe.S and not flag.is_mutex:
                counts[pipe] += 1
                self._last_wait[flag] = counts[pipe], note.moment
        self._known[pipe] = known

    def _memory(self, touch: _Touch) -> object:
        return touch.access.region.space, 0 if self._may_alias else touch.access.region.root

    def _check_race(self, touch: _Touch, known: Clock) -> None:
        access, (first, last) = touch.access, (touch.runs[0][0], touch.runs[-1][1])
        for wrote in (True, False) if access.writes or access.is_local else (True,):
            for (step, _, (start, end)), (count, other) in reversed(self._history[self._memory(touch), wrote].items()):
                if start >= last or end <= first or count <= known[other.access.pipe]:
                    continue
                if (step is touch.step and other.visit == touch.visit) or not clashes(other.access, access):
                    continue
                reason = ordered_by(step, other.access, touch.step, access, self._target)
                if (
                    reason != UNDISPUTED
                    and reason not in self._trusted
                    and (shared := first_overlap(other.runs, touch.runs))
                ):
                    kind = ("RAW", "WAW")[access.writes] if wrote else ("RAR", "WAR")[access.writes]
                    self.report(Fault("race", kind, (other.moment, touch.moment), shared))
