"""The planners that `compare` can run."""

from __future__ import annotations

import operator
import pkgutil
import runpy
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from . import heuristics
from .constraints.plan.problem import Problem
from .emit.ir import print_ir
from .frontend.cores import assign_cores
from .frontend.parser import parse
from .peer import Ptoas, find_ptoas
from .pipeline import compile, verify
from .results import Verification

Placer = Callable[[Problem], Sequence[int]]


class Source(NamedTuple):
    text: str
    file: str
    arch: str
    is_placed: bool


class PlannerFailed(Exception):
    """Somebody else's planner gave no plan."""


class Ours(NamedTuple):
    """A set of options for `compile`."""

    name: str
    options: Mapping[str, Any]
    placer: Placer | str | None = None  # A plug-in is sent to workers by name, and loaded there.
    keeps_addresses: bool = False

    def applies_to(self, source: Source) -> bool:
        return source.is_placed or self.name != "given"

    def run(self, source: Source) -> tuple[Verification, float]:
        options = {"replan": source.is_placed and not self.keeps_addresses, **self.options}
        if self.placer:
            placer = load_placer(self.placer) if isinstance(self.placer, str) else self.placer
            # The objective gives it the same scratch tiles as our own smallest plan.
            options |= {"placer": partial(_isolated, placer), "objective": "memory"}
        start = time.perf_counter()
        return compile(source.text, file=source.file, arch=source.arch, **options), time.perf_counter() - start


class Theirs(NamedTuple):
    """A set of flags for ptoas. Its result is the IR that it prints."""

    name: str
    flags: Sequence[str]
    ptoas: Ptoas

    def applies_to(self, source: Source) -> bool:
        return not (source.is_placed and _BY_SIZE in self.flags)

    def run(self, source: Source) -> tuple[Verification, float]:
        answer = self.ptoas.run(flags := [*target_flags(source), "--emit-pto-ir", *self.flags], source.text)
        if answer.error:
            answer = self.ptoas.run(flags, respelled(source))
        if answer.error:
            raise PlannerFailed(answer.error)
        return verify(answer.output, file=f"<output of {self.name}>", arch=source.arch), answer.seconds


Planner = Ours | Theirs
Choice = str | Placer | Planner

IN_ORDER = Ours("memory-in-order", {"objective": "memory", "reorder": False})
_OURS = (
    Ours("speed", {}),
    Ours("memory", {"objective": "memory"}),
    IN_ORDER,
    Ours("given", {}, keeps_addresses=True),
    Ours("no-reuse", {}, heuristics.no_reuse),
    Ours("first-fit", {}, heuristics.first_fit),
    Ours("largest-first", {}, heuristics.largest_first),
    Ours("best-fit", {}, heuristics.best_fit),
    Ours("barriers", {"sync": "barriers", "reorder": False, "max_slots": 1}, keeps_addresses=True),
)
_BY_SIZE = "--plan-memory-order-by-size"
_THEIRS = {
    "ptoas": ("--enable-insert-sync",),
    "ptoas-by-size": ("--enable-insert-sync", _BY_SIZE),
    "ptoas-unified": ("--enable-unified-sync",),
}


def target_flags(source: Source) -> list[str]:
    return [f"--pto-arch={source.arch}", f"--pto-level=level{3 if source.is_placed else 2}"]


def respelled(source: Source) -> str:
    """ptoas 0.80 no longer reads some spellings that we do."""
    module = parse(source.text, source.file, source.arch)
    assign_cores(module)
    return print_ir(module)


def choose_planners(
    choices: Iterable[Choice] = ("all",), ptoas: str = "ptoas", cache: str | None = None
) -> list[Planner]:
    """Raises `ValueError` for a choice that names no planner. `all` has ptoas only if it is installed."""
    choices = list(choices)
    known: dict[str, Planner] = {planner.name: planner for planner in _OURS}
    if any(choice in ("all", *_THEIRS) for choice in choices) and (found := find_ptoas(ptoas, cache)):
        known |= {name: Theirs(name, flags, found) for name, flags in _THEIRS.items()}
    chosen: dict[str, Planner] = {}
    for choice in choices:
        for planner in known.values() if choice == "all" else [_planner(choice, known)]:
            if chosen.setdefault(planner.name, planner) != planner:
                raise ValueError(f"two planners are called {planner.name}")
    return list(chosen.values())


def _planner(choice: Choice, known: Mapping[str, Planner]) -> Planner:
    if isinstance(choice, Planner):
        return choice
    if not isinstance(choice, str):
        return Ours(getattr(choice, "__name__", type(choice).__name__), {}, choice)
    if choice in known:
        return known[choice]
    if choice in _THEIRS:
        raise ValueError(f"the planner {choice} needs ptoas, which was not found")
    if ":" not in choice and not choice.endswith(".py"):
        names = ", ".join([*(planner.name for planner in _OURS), *_THEIRS])
        raise ValueError(f"there is no planner {choice!r}; choose among all, {names}, MODULE:FUNCTION and FILE.py")
    load_placer(choice)
    return Ours(choice, {}, choice)


def load_placer(name: str) -> Placer:
    """From `MODULE:FUNCTION`, `FILE.py:FUNCTION`, or `FILE.py` with a function `place`."""
    home, _, function = (f"{name}:place" if name.endswith(".py") else name).rpartition(":")
    try:
        placer: Placer = runpy.run_path(home)[function] if home.endswith(".py") else pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load the function {function} from {home}: {error!r}") from error
    if not callable(placer):
        raise ValueError(f"{function} in {home} is not a function")
    return placer


def _isolated(placer: Placer, problem: Problem) -> list[int]:
    """Its answer is checked against the problem, so it gets a copy."""
    try:
        return [operator.index(offset) for offset in placer(deepcopy(problem))]
    except (Exception, SystemExit) as error:
        raise PlannerFailed(f"the planner raised {error!r}") from error
