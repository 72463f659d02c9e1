"""`compile` and `verify`, from text to results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from .constraints.check.coherence import uncovered_handover
from .constraints.check.layout import check_layout
from .constraints.check.prove import Proof, Unknown, prove
from .constraints.model.disjoint import Disjointness
from .constraints.model.lower import lower
from .constraints.model.orderings import DISPUTED
from .constraints.model.program import Program
from .constraints.model.smt import Solver
from .constraints.model.z3_context import prepare_context
from .constraints.options import Options
from .constraints.plan.calls import callees_first, entry_points, inline_calls
from .constraints.plan.rewrite import ALLOCATIONS
from .constraints.planner import FaultySync, Planner
from .frontend.cores import assign_cores
from .frontend.errors import InputError, render
from .frontend.ir import Module
from .frontend.normalize import normalize
from .frontend.parser import parse
from .frontend.targets import TARGETS, Space
from .frontend.tile_forms import settle_tile_forms
from .results import CheckedFunction, Compilation, PlannedFunction, Verification
from .verdicts import SyncError, summarise

if TYPE_CHECKING:
    from .constraints.plan.problem import Problem

_COHERENCE = "scalar-cache-coherent"


def compile(
    source: object,
    *,
    file: str = "<input>",
    arch: str | None = None,
    level: int | None = None,
    objective: Literal["speed", "memory"] = "speed",
    replan: bool = False,
    budget: Mapping[str, int] | None = None,
    reorder: bool = True,
    max_slots: int = Options().max_slots,
    sync: bool | Literal["barriers"] = True,
    strict: bool = False,
    may_alias: bool = False,
    effort: float = 1,
    placer: Callable[[Problem], Sequence[int]] | None = None,
    on_stage: Callable[[str, Module], None] | None = None,
) -> Compilation:
    """Places, synchronises and proves PTO IR: text, or any object whose `str()` is.

    Raises a `PtoplanError` about the kernel, or `ValueError` about an option. docs/api.md describes the options.
    """
    if objective not in ("speed", "memory") or max_slots < 1 or not 0 <= effort < float("inf"):
        raise ValueError("objective must be 'speed' or 'memory', max_slots at least 1, and effort at least 0")
    budgets = {Space(space): size for space, size in (budget or {}).items()}
    options = Options(objective, replan, budgets, reorder, max_slots, sync, strict, may_alias, effort, placer)
    show = on_stage or (lambda name, module: None)
    module = _parse(source, file, arch, level)
    show("parsed", module)
    if not replan:
        _refuse_mixed_placement(module)
    # For fewest bytes, ops that can use the library's own scratch do so, as they do at level3.
    normalize(module, 3 if objective == "memory" else level)
    inline_calls(module)
    show("normalized", module)
    functions, warnings = {}, list[str]()
    for name in callees_first(module, module.functions):
        if module.functions[name].body.ops:
            functions[name] = _plan(name, module, options, warnings)
    show("planned", module)
    return Compilation(
        file, {name: functions[name] for name in module.functions if name in functions}, warnings, module
    )


def verify(
    source: object,
    *,
    file: str = "<input>",
    arch: str | None = None,
    level: int | None = None,
    strict: bool = False,
    may_alias: bool = False,
) -> Verification:
    """Decides the sync of PTO IR as it stands. A fault is a verdict; only bad input raises."""
    module = _parse(source, file, arch, level)
    ops = [op for function in module.functions.values() for op in function.body.walk()]
    if any(op.name in ALLOCATIONS and not op.get("addr") for op in ops):
        normalize(module, level)
    else:
        assign_cores(module)
        for function in module.functions.values():
            settle_tile_forms(function)
    functions, warnings = {}, list[str]()
    for name in entry_points(module):
        if module.functions[name].body.ops:
            functions[name] = _check(lower(module.functions[name], module), strict, may_alias, warnings)
    # A private helper has been checked wherever it is called.
    for caller in sorted(functions.values(), key=lambda checked: checked.sync.verdict == "proved"):
        for name in callees_first(module, [caller.name]):
            if name not in functions and module.functions[name].body.ops:
                functions[name] = CheckedFunction(caller.program, caller.sync, None)
    return Verification(file, {name: functions[name] for name in module.functions if name in functions}, warnings)


def _parse(source: object, file: str, arch: str | None, level: int | None) -> Module:
    if arch is not None and arch not in TARGETS:
        raise ValueError(f"arch must be 'a3' or 'a5', not {arch!r}")
    prepare_context()
    return parse(str(source), file, arch, level)


def _refuse_mixed_placement(module: Module) -> None:
    for function in module.functions.values():
        ops = list(function.body.walk())
        manual = {op.attrs["location"]: op for op in ops if op.name == "pto.reserve_buffer" and not op.attrs["auto"]}
        for op in (op for op in ops if manual and op.name in ALLOCATIONS and not op.get("addr")):
            space = getattr(op.results[0].type, "slot", op.results[0].type).space  # type: ignore[union-attr]
            if space in manual:
                message = f"{op.results[0]} has no address, but {space} memory has a manual reserve_buffer"
                advice = "give every tile in that memory an address, or let this buffer be placed too (auto = true)"
                raise InputError(op.location, message, [(manual[space].location, advice)])


def _plan(name: str, module: Module, options: Options, warnings: list[str]) -> PlannedFunction:
    try:
        plan = Planner(module.functions[name], module, options).plan()
    except FaultySync as faulty:
        result = summarise(faulty.program, faulty.refutation, (), options.may_alias)
        error = SyncError(result.location, result.message(), result.notes())
        error.function, error.sync = name, result
        raise error from None
    module.functions[name] = plan.program.function
    assumed = {*plan.assumed, *_coherence(plan.source, plan.disjoint, warnings)}
    result = summarise(plan.program, plan.verdict, assumed, options.may_alias)
    if result.verdict != "proved":
        warnings.append(result.diagnostic("warning"))
    return PlannedFunction(plan, result, None if isinstance(plan.verdict, Unknown) else plan.verdict)


def _check(program: Program, strict: bool, may_alias: bool, warnings: list[str]) -> CheckedFunction:
    disjoint = Disjointness(Solver(), may_alias)
    outcome = prove(program, frozenset() if strict else DISPUTED, disjoint)
    assumed = set(_coherence(program, disjoint, warnings))
    try:
        assumed.update(name for _, name in check_layout(program, disjoint))
    except InputError as error:
        if isinstance(outcome, Proof | Unknown):
            result = summarise(program, Unknown(None, error.message), (), may_alias)
            return CheckedFunction(program, result._replace(verdict="invalid", location=error.location), None)
    evidence = None if isinstance(outcome, Unknown) else outcome
    return CheckedFunction(program, summarise(program, outcome, assumed, may_alias), evidence)


def _coherence(program: Program, disjoint: Disjointness, warnings: list[str]) -> list[str]:
    if not (handover := uncovered_handover(program, disjoint)):
        return []
    write, access = handover
    message = (
        f"{access.name} may share a cache line with an earlier {write.name}; flags order them, but the scalar cache"
        " can still hold stale bytes without pto.cmo.cacheinvalid, which the proof does not cover"
    )
    warnings.append(render("warning", access.location, message, [(write.location, "the earlier write")]))
    return [_COHERENCE]
