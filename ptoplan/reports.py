"""Turns results into the sections of a report."""

from __future__ import annotations

from collections.abc import Mapping

from .constraints.check.witness import Refutation
from .constraints.model.program import Sync, walk
from .constraints.plan.errors import DoesNotFit
from .constraints.replay.timing import timed
from .emit.report.records import Overflow, Point, Scatter, Section, Table
from .frontend.errors import PtoplanError
from .frontend.ir import Op
from .memory_map import memory_map
from .results import CheckedFunction, PlannedFunction, Verification
from .score_tables import kernel_table, summary_tables
from .scores import FAILED, ComparedFunction, Comparison, Summary
from .sync_reasons import OTHER, Reason, is_closing, sync_reasons
from .timeline import telling_inputs, timeline
from .verdicts import SCOPE


def sections(result: Verification | Comparison | PtoplanError, file: str, bandwidths: str) -> list[Section]:
    if isinstance(result, PtoplanError):
        return [_failure(result, file)]
    if isinstance(result, Comparison):
        return [_compared(name, function, file, bandwidths) for name, function in result.functions.items()]
    # A private helper is shown within its caller.
    return [_checked(f, file, result.warnings) for name, f in result.functions.items() if f.name == name]


def _failure(error: PtoplanError, file: str) -> Section:
    if not isinstance(error, DoesNotFit):
        return Section(file, "No output was written.", FAILED, messages=[str(error)])
    rows = [[tile.name, str(tile.size), str(tile.location.original or tile.location)] for tile in error.culprits]
    return Section(
        file,
        "No output was written.",
        "does not fit",
        [(f"{error.space} bytes needed", f"{error.needed:,}"), ("available", f"{error.available:,}")],
        [str(error)],
        Overflow(error.space.value, error.needed, error.available, [tile[:2] for tile in error.culprits]),
        tables=[Table("Tiles that cannot fit together", ["tile", "bytes", "allocated at"], rows, [1])],
    )


def _checked(function: CheckedFunction, file: str, warnings: list[str]) -> Section:
    program, sync = function.program, function.sync
    facts = [("flags", str(sync.flags)), ("barriers", str(sync.barriers))]
    messages = list(dict.fromkeys(warnings))
    run_on = function.evidence if isinstance(function.evidence, Refutation) else telling_inputs(program)
    if not isinstance(run_on, Refutation):
        facts.append(("modelled cycles of the run below", f"{timed(program, run_on).cycles:,.0f}"))
    if isinstance(function, PlannedFunction):
        bounds = {space: use.lower_bound for space, use in function.memory.items()}
        shared = function.plan.shared_waits
        used = [(f"{s} bytes{', optimal' * use.optimal}", f"{use.peak:,}") for s, use in function.memory.items()]
        facts = used + facts
        messages += function.notes
    else:
        bounds, shared = {}, set()
        messages += [sync.diagnostic("error")] if sync.verdict != "proved" else []
    reasons = sync_reasons(function, shared)
    return Section(
        f"@{function.name}",
        f"{file}, on {program.target.name}",
        sync.verdict,
        facts,
        messages,
        memory=memory_map(program, bounds),
        timeline=timeline(program, run_on, reasons),
        tables=[_sync_table(function, reasons)] if sync.verdict == "proved" else [],
    )


def _sync_table(function: CheckedFunction, reasons: Mapping[Op, Reason]) -> Table:
    """A row for each barrier, and for each flag with all its sets and waits."""
    groups = {op: purpose.ops for purpose in function.purposes for op in purpose.ops}
    syncs = {node.op: node for node in walk(function.program.body) if isinstance(node, Sync)}
    rows, listed = [], set[Op]()
    for op, node in syncs.items():
        if op in listed:
            continue
        listed.update(group := groups.get(op, [op]))
        closes = is_closing(node, function.program)
        unexamined = Reason(OTHER, "the next kernel: nothing is in flight at the return" if closes else "not examined")
        lines = ", ".join(map(str, sorted({member.location.line for member in group})))
        rows.append([_sync_name(node), lines, *reasons.get(op, unexamined)])
    notes = [f"The proof assumes that {'; '.join(SCOPE[name] for name in function.sync.scope)}."]
    notes += [f"It relies on {', '.join(function.sync.assumes)}."] if function.sync.assumes else []
    return Table("What each flag and barrier protects", ["sync", "lines", "cause", "dependence"], rows, notes=notes)


def _sync_name(node: Sync) -> str:
    id = f"id {node.id}" if isinstance(node.id, int) else "with a computed id"
    if node.kind in ("set", "wait"):
        return f"flag {node.source.name}->{node.destination.name} {id}"
    return f"barrier {node.source.name}" if node.kind == "barrier" else f"{node.kind} on {node.source.name} {id}"


def _compared(name: str, function: ComparedFunction, file: str, bandwidths: str) -> Section:
    scatter = Scatter(
        "Bytes against cycles",
        ("peak bytes, all spaces together", f"modelled cycles, {bandwidths} bandwidths"),
        [Point(planner, s.bytes, s.cycles[bandwidths]) for planner, s in function.scores.items() if s.cycles],
        [Point("ptoplan under a budget", s.bytes, s.cycles[bandwidths]) for s in function.trade_off],
        sum(function.lower_bounds.values()) or None,
        {bound: cycles[bandwidths] for bound, cycles in function.cycle_bounds.items()},
    )
    return Section(f"@{name}", file, scatters=[scatter], tables=[kernel_table("Planners", function, bandwidths)])


def summary_sections(summary: Summary) -> list[Section]:
    scatters = [
        Scatter(
            f"{kind.capitalize()} kernels: geometric means",
            (f"peak bytes, relative to {summary.baseline}", f"modelled cycles, relative to {summary.baseline}"),
            [
                Point(name, s.bytes.ratio, s.cycles.ratio)
                for name, s in some.items()
                if s.bytes.ratio and s.cycles.ratio
            ],
            [],
            None,
            {bound: mean.ratio for bound, mean in summary.cycle_bounds[kind].items() if mean.ratio},
        )
        for kind, some in summary.standings.items()
    ]
    scatters = [scatter for scatter in scatters if scatter.points]
    return [Section("Summary", f"against {summary.baseline}", scatters=scatters, tables=summary_tables(summary))]
