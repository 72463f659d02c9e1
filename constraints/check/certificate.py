"""States in SMT-LIB that the invariant is inductive and implies safety, for one arbitrary tracked access.

The rules of `invariant` are written again here, on truth values, so that Z3 checks the dataflow and does not repeat it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...frontend.targets import Pipe
from ..model.expr import smt
from ..model.flags import Flag
from ..model.program import Step
from ..model.smt import Obligation
from .invariant import Instruction, Invariant, State
from .unfold import Lap

_PIECE = 40  # Instructions between two statements of the invariant.
_SCRIPT = 300  # Lines in one query.
Formulas = dict[Pipe | Flag, str]


def obligations(invariant: Invariant, overrun_free: bool) -> list[Obligation]:
    scripts = [_Script(invariant, overrun_free)]
    for piece in _pieces(invariant):
        if len(scripts[-1].lines) > _SCRIPT:
            scripts.append(_Script(invariant, overrun_free))
        scripts[-1].add(*piece)
    title = "the invariant holds on entry, each piece of code keeps it, and it rules out races"
    return [Obligation(title, script.text()) for script in scripts]


def _pieces(invariant: Invariant) -> Iterator[tuple[State, Sequence[Instruction], list[State]]]:
    """Straight-line code, with the invariant before it and those that must hold after it."""
    yield dict.fromkeys(invariant.pipes, 0), [], [invariant.entries[invariant.graph.segments[0]]]
    for segment in invariant.graph.segments:
        before, code = invariant.entries[segment], segment.instructions
        last = max(len(code) - 1, 0) // _PIECE * _PIECE
        for start in range(0, last, _PIECE):
            after = dict(before)
            for instruction in code[start : start + _PIECE]:
                invariant.apply(instruction, after)
            yield before, code[start : start + _PIECE], [after]
            before = after
        yield before, code[last:], [invariant.entries[successor] for successor in segment.successors]


class _Script:
    def __init__(self, invariant: Invariant, overrun_free: bool) -> None:
        self.lines = ["(declare-const access Int)"]
        self._invariant, self._overrun_free = invariant, overrun_free
        self._failures: list[str] = []
        self._declared: set[str] = set()
        self._sets: dict[tuple[int, str], str] = {}

    def text(self) -> str:
        return "\n".join([*self.lines, f"(assert (or false {' '.join(self._failures)}))"])

    def _define(self, formula: str, sort: str = "Bool") -> str:
        self.lines.append(f"(define-fun x{len(self.lines)} () {sort} {formula})")
        return f"x{len(self.lines) - 1}"

    def _among(self, mask: int, access: str = "access") -> str:
        if not mask:
            return "false"
        if (mask, access) not in self._sets:
            runs, rest = [], mask
            while rest:
                lowest = rest & -rest
                run = rest & ~(rest + lowest)
                runs.append(f"(<= {lowest.bit_length() - 1} {access} {run.bit_length() - 1})")
                rest ^= run
            self._sets[mask, access] = self._define(f"(or false {' '.join(runs)})")
        return self._sets[mask, access]

    def _unknown(self, key: Pipe | Flag) -> str:
        name = f"unordered_{key.name}" if isinstance(key, Pipe) else f"missed_{key[0].name}_{key[1].name}_{key.id}"
        if name not in self._declared:
            self._declared.add(name)
            self.lines.append(f"(declare-const {name} Bool)")
        return name

    def add(self, before: State, code: Sequence[Instruction], after: list[State]) -> None:
        hazards, access = self._invariant.hazards, "access"
        state = {key: _both(self._unknown(key), self._among(mask)) for key, mask in before.items()}
        fresh = 0  # An access can be unordered only if it was before, or has run since.
        for instruction in code:
            needs, issued = [], 0
            if isinstance(instruction, Step):
                demands = enumerate(hazards.demands[instruction])
                needs = [(demand.access.pipe, hazards.remaining_rivals(instruction, i)) for i, demand in demands]
                issued = hazards.issued[instruction]
            elif isinstance(instruction, Lap):
                moves = [f"(ite {self._among(m)} {smt(by)} 0)" for by, m in hazards.ageing(instruction.loop).items()]
                access = self._define(f"(+ access 0 {' '.join(moves)})", "Int")
            else:
                wait = self._invariant.wait_bits.get(instruction.flag, 0)
                needs = [(instruction.pipe, wait)] if instruction.kind == "set" and self._overrun_free else []
                issued = wait if instruction.kind == "wait" else 0
                self._synchronise(state, *instruction[1:])
            for pipe, rivals in needs:
                self._fail(_both(state[pipe], self._among(rivals & (before[pipe] | fresh))))
            if issued:
                fresh |= issued
                state = {key: self._define(f"(or {now} {self._among(issued)})") for key, now in state.items()}
        for goal in after:
            for key, now in state.items():
                self._fail(_both(now, f"(not {self._among(goal[key], access)})"))

    def _fail(self, formula: str) -> None:
        if formula != "false":
            self._failures.append(formula)

    def _synchronise(self, state: Formulas, kind: str, pipe: Pipe, flag: Flag) -> None:
        if kind == "barrier" and pipe is Pipe.ALL:
            state.update(dict.fromkeys(state, "false"))
        elif kind in ("set", "barrier") and pipe in state:
            elsewhere = f"(not {self._among(self._invariant.of_pipe[pipe])})"
            state[flag if kind == "set" else pipe] = _both(state[pipe], elsewhere)
        elif kind in ("wait", "drop"):
            missed = state.pop(flag)
            for key in () if kind == "drop" else list(state) if pipe is Pipe.S else (pipe,):
                state[key] = self._define(_both(state[key], missed))


def _both(left: str, right: str) -> str:
    return "false" if "false" in (left, right) else f"(and {left} {right})"
