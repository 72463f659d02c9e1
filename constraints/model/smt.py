"""Z3, spoken to in SMT-LIB text, so that what it checks is exactly what `--smt2` exports."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from . import expr
from .expr import Apply, Term
from .z3_context import new_context

# Z3's deterministic resource limit for one arithmetic query.
_ARITHMETIC_LIMIT = 150_000


class Obligation(NamedTuple):
    """A script whose assertions must be unsatisfiable."""

    title: str
    script: str

    def standalone(self) -> str:
        title = "".join(c if c.isascii() and c.isprintable() else "?" for c in self.title)
        head = f"; {title}\n(set-logic ALL)\n(set-info :status unsat)\n"
        return f"{head}{expr.SMT_PRELUDE}{self.script}\n(check-sat)\n"


def holds(term: Term) -> str:
    if isinstance(term, Apply) and term.function in ("zero", "nonpositive"):
        return f"({'=' if term.function == 'zero' else '<='} {expr.smt(term.args[0])} 0)"
    return f"(distinct {expr.smt(term)} 0)"


def has_value(term: Term, value: int) -> str:
    return f"(= {expr.smt(term)} {expr.smt(value)})"


def script(terms: Sequence[Term], assertions: Sequence[str]) -> str:
    """Declares the variables of `terms` with their bounds and definitions, and makes the assertions."""
    variables = expr.with_definitions(*terms)
    facts = [
        f"(= {v} {v.definition})"
        if v.definition is not None and v.definition.variables <= set(variables)
        else f"(<= {expr.smt(v.low)} {v.text} {expr.smt(v.high)})"
        for v in variables
    ]
    declarations = "".join(f"(declare-const {variable.text} Int)\n" for variable in variables)
    return declarations + "\n".join(f"(assert {fact})" for fact in (*facts, *assertions))


class Solver:
    """One Z3 context, for one thread."""

    def __init__(self) -> None:
        self._context, self._unsent = new_context(), expr.SMT_PRELUDE
        self._answers: dict[str, str] = {}

    def _run(self, commands: str) -> str:
        answer, self._unsent = self._context.run(self._unsent + commands), ""
        if "(error" in answer and "resource limit" not in answer and "canceled" not in answer:
            raise RuntimeError(f"Z3 refused a query: {answer}")
        return answer

    def _check(self, limit: int = _ARITHMETIC_LIMIT) -> str:
        return self._run(f"(set-option :rlimit {limit})(check-sat)(set-option :rlimit 0)")

    def refutes(self, script: str, limit: int = _ARITHMETIC_LIMIT) -> bool:
        """True only if Z3 shows the script unsatisfiable."""
        if script not in self._answers:
            self._run(f"(push){script}")
            self._answers[script] = self._check(limit)
            self._run("(pop)")
        return self._answers[script] == "unsat"

    def gave_up(self, script: str) -> bool:
        return self._answers[script] not in ("sat", "unsat")

    def solutions(self, script: str, terms: Sequence[Term], most: int) -> tuple[list[tuple[int, ...]], bool]:
        """Up to `most` combinations of values that `terms` take under the script, and whether that is all."""
        found: list[tuple[int, ...]] = []
        names = [f"asked{index}" for index in range(len(terms))]
        asks = "".join(f"(declare-const {n} Int)(assert (= {n} {expr.smt(t)}))" for n, t in zip(names, terms))
        self._run(f"(push){script}{asks}")
        while (answer := self._check()) == "sat" and len(found) < most:
            model = self._run(f"(get-value ({' '.join(names)}))") if names else ""
            found.append(tuple(int(sign + digits) for sign, digits in re.findall(r"asked\d+\s+\(?(-?)\s*(\d+)", model)))
            same = " ".join(f"(= {name} {expr.smt(value)})" for name, value in zip(names, found[-1]))
            self._run(f"(assert (not (and true {same})))")
        self._run("(pop)")
        return sorted(found), answer == "unsat"
