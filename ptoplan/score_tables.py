"""Comparisons as tables, for the terminal and for reports alike."""

from __future__ import annotations

from .emit.report.records import Table
from .scores import FAILED, ComparedFunction, Summary


def kernel_table(title: str, function: ComparedFunction, bandwidths: str) -> Table:
    spaces = sorted({space for score in function.scores.values() for space in score.peaks})
    head = ["planner", *spaces, "gap", "flags", "barriers", "cycles", "seconds", "verdict"]
    rows = []
    for planner, score in function.scores.items():
        figures = [
            *(_figure(score.peaks.get(space), "d") for space in spaces),
            _figure(score.gap, "+.0%"),
            _figure(score.flags, "d"),
            _figure(score.barriers, "d"),
            _figure(score.cycles.get(bandwidths), ".0f"),
            _figure(score.seconds, ".2f"),
        ]
        values = {None: "", True: ", same values", False: ", OTHER VALUES"}[score.same_values]
        rows.append([planner, *figures, f"{score.verdict}{values}{f': {score.error}' if score.error else ''}"])
    peaks = ", ".join(f"{space} {bound}" for space, bound in function.lower_bounds.items()) or "none"
    cycles = ", ".join(f"{name} {by_table[bandwidths]:.0f}" for name, by_table in function.cycle_bounds.items())
    notes = [f"bound on bytes, in source order: {peaks}", f"bounds on modelled cycles: {cycles}"]
    return Table(f"{title} ({function.kind})", head, rows, range(1, len(head) - 1), notes)


def summary_tables(summary: Summary) -> list[Table]:
    tables = []
    for kind, standings in summary.standings.items():
        head = ["planner", "kernels", FAILED, "proved", "bytes", "cycles", "flags", "barriers", "median seconds"]
        rows = [
            [planner, *map(str, standing[:-1]), _figure(standing.median_seconds, ".2f")]
            for planner, standing in standings.items()
        ]
        bounds = ", ".join(f"{name} {mean}" for name, mean in summary.cycle_bounds[kind].items())
        notes = [f"bounds on cycles: {bounds}", f"cycles are modelled, with the {summary.bandwidths} bandwidths"]
        title = f"{kind} kernels: geometric means against {summary.baseline} (and how many kernels each covers)"
        tables.append(Table(title, head, rows, range(1, len(head)), notes))
    return tables


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def table_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(table.head, *table.rows)]
    lines = [
        "  ".join(
            cell.rjust(width) if column in table.figures else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in (table.head, *table.rows)
    ]
    return "\n  ".join([table.title, *lines, *table.notes]) + "\n\n"
