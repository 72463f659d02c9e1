"""Z3, spoken to in SMT-LIB text, so that what it checks is exactly what `--smt2` exports."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from typing import NamedTuple

from . import expr
from .expr import Apply, Term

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


@cache
def _library() -> ctypes.CDLL:
    # Importing Z3's Python layer takes longer than a whole small compile, and only its C library is needed.
    package = PathFinder.find_spec("z3")
    assert package is not None and package.origin is not None, "z3-solver is not installed"
    folder = os.path.join(os.path.dirname(package.origin), "lib")
    z3 = ctypes.CDLL(os.path.join(folder, min(name for name in os.listdir(folder) if name.startswith("libz3."))))
    z3.Z3_mk_context.restype = ctypes.c_void_p
    z3.Z3_eval_smtlib2_string.restype = ctypes.c_char_p
    return z3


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
    """One Z3 context, for one thread. It starts on first use."""

    def __init__(self) -> None:
        self._context: ctypes.c_void_p | None = None
        self._answers: dict[str, str] = {}

    def __del__(self) -> None:
        if self._context is not None:
            self._z3.Z3_del_context(self._context)

    def _run(self, commands: str) -> str:
        if self._context is None:
            self._z3 = _library()
            self._context = ctypes.c_void_p(self._z3.Z3_mk_context(None))
            self._z3.Z3_set_error_handler(self._context, None)
            commands = f"(set-option :ctrl_c false)\n{expr.SMT_PRELUDE}{commands}"
        answer: str = self._z3.Z3_eval_smtlib2_string(self._context, commands.encode()).decode().strip()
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
