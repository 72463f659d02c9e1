"""What `compare` returns, and its means over many kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from .emit.report.records import plain
from .results import SCHEMA

FAILED = "failed"
Cycles = Mapping[str, float]  # By table of bandwidths.


class Score(NamedTuple):
    """What one planner made of one function. If it failed, there is only the `error`."""

    verdict: str
    error: str | None  # Also the fault behind any verdict but `proved`.
    peaks: Mapping[str, int]
    cycles: Cycles
    gap: float | None = None  # By what share the peaks together exceed the bound.
    optimal: bool | None = None  # For the order of ops that it emitted. None if that is not known.
    flags: int | None = None
    barriers: int | None = None
    full_barriers_in_loops: int | None = None
    seconds: float | None = None  # For the whole file.
    same_values: bool | None = None  # Whether the replayed runs agree with the source. None if there were none.

    @property
    def bytes(self) -> int:
        return sum(self.peaks.values())

    @staticmethod
    def failure(error: str) -> Score:
        return Score(FAILED, error, {}, {})


class ComparedFunction(NamedTuple):
    kind: str  # "vector", "cube", or "scalar" if it has no tiles.
    lower_bounds: Mapping[str, int]  # On each space's peak, with the ops in source order.
    cycle_bounds: Mapping[str, Cycles]
    scores: Mapping[str, Score]
    trade_off: Sequence[Score] = ()  # Our fastest plans under growing budgets.


class Comparison(NamedTuple):
    file: str
    functions: Mapping[str, ComparedFunction]

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **plain(self)}


class Mean(NamedTuple):
    ratio: float | None  # Geometric, against the baseline.
    kernels: int  # Those for which both have the figure.

    @staticmethod
    def of(pairs: Iterable[tuple[float | None, float | None]]) -> Mean:
        ratios = [figure / base for figure, base in pairs if figure and base]
        return Mean(geometric_mean(ratios) if ratios else None, len(ratios))

    def __str__(self) -> str:
        return "-" if self.ratio is None else f"{self.ratio:.3f} ({self.kernels})"


class Standing(NamedTuple):
    """One planner over the kernels of one kind."""

    kernels: int
    failed: int
    proved: int
    bytes: Mean
    cycles: Mean
    flags: Mean
    barriers: Mean
    median_seconds: float | None


class Summary(NamedTuple):
    baseline: str
    bandwidths: str
    standings: Mapping[str, Mapping[str, Standing]]  # By kind of kernel, then by planner.
    cycle_bounds: Mapping[str, Mapping[str, Mean]]  # By kind of kernel, then by bound.

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **plain(self)}


def summarize(comparisons: Iterable[Comparison], baseline: str | None = None, bandwidths: str = "default") -> Summary:
    """The baseline defaults to ptoas, then to the input's addresses, then to first fit, then to the first planner."""
    by_kind: dict[str, list[ComparedFunction]] = defaultdict(list)
    for comparison in comparisons:
        for function in comparison.functions.values():
            by_kind[function.kind].append(function)
    planners = list({name: None for some in by_kind.values() for function in some for name in function.scores})
    baseline = baseline or next((name for name in ("ptoas", "given", "first-fit", *planners) if name in planners), "")
    standings, bounds = {}, {}
    for kind, functions in sorted(by_kind.items(), reverse=True):
        paired = [(function, function.scores.get(baseline, Score.failure("not run"))) for function in functions]
        standings[kind] = {
            name: _standing(pairs, bandwidths)
            for name in planners
            if (pairs := [(function.scores[name], base) for function, base in paired if name in function.scores])
        }
        bounds[kind] = {
            name: Mean.of((f.cycle_bounds[name][bandwidths], base.cycles.get(bandwidths)) for f, base in paired)
            for name in functions[0].cycle_bounds
        }
    return Summary(baseline, bandwidths, standings, bounds)


def _standing(pairs: Sequence[tuple[Score, Score]], bandwidths: str) -> Standing:
    verdicts = [score.verdict for score, _ in pairs]
    seconds = [score.seconds for score, _ in pairs if score.seconds is not None]
    return Standing(
        len(pairs),
        verdicts.count(FAILED),
        verdicts.count("proved"),
        Mean.of((score.bytes, base.bytes) for score, base in pairs),
        Mean.of((score.cycles.get(bandwidths), base.cycles.get(bandwidths)) for score, base in pairs),
        Mean.of((score.flags, base.flags) for score, base in pairs),
        Mean.of((score.barriers, base.barriers) for score, base in pairs),
        median(seconds) if seconds else None,
    )
