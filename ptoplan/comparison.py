"""`compare`: runs planners on one input and measures each result in the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean

from .constraints.model.lower import lower
from .constraints.model.program import Loop, Program, Step, Sync, steps, walk
from .constraints.plan.calls import entry_points, inline_calls
from .constraints.plan.draft import peaks
from .constraints.plan.rewrite import ALLOCATIONS
from .constraints.replay.cost import DEFAULT_BANDWIDTHS, DEVICE_FITTED_BANDWIDTHS, Bandwidths
from .constraints.replay.inputs import Inputs
from .constraints.replay.shadow import stale_reads
from .constraints.replay.timing import sample_inputs, timed
from .cycle_bounds import busiest_pipe, unlimited_buffers
from .frontend.errors import PtoplanError
from .frontend.ir import Module
from .frontend.normalize import normalize
from .frontend.parser import parse
from .frontend.targets import Pipe, Space
from .planners import IN_ORDER, Choice, Ours, Planner, PlannerFailed, Source, choose_planners
from .results import CheckedFunction, PlannedFunction
from .scores import ComparedFunction, Comparison, Cycles, Score

_BANDWIDTHS = {"default": DEFAULT_BANDWIDTHS, "device-fitted": DEVICE_FITTED_BANDWIDTHS}
_CYCLE_BOUNDS = {"unlimited-buffers": unlimited_buffers, "busiest-pipe": busiest_pipe}
# The planner tunes on seeds below 100, so it has not seen these runs.
_SEEDS, _RUNS = range(1000, 1024), 3
_BUDGET_STEPS = 5


def compare(
    source: object,
    *,
    file: str = "<input>",
    arch: str | None = None,
    planners: Iterable[Choice] = ("all",),
    trade_off: bool = False,
    replay: bool = False,
) -> Comparison:
    """Scores each planner on each kernel of the IR. A planner's failure is a score; only bad input raises.

    docs/compare.md describes the options.
    """
    chosen = choose_planners(planners)
    module = parse(text := str(source), file, arch)
    contest = _Contest(Source(text, file, module.target.name, is_placed(module)), module, replay)
    scores = {planner.name: contest.scores(planner) for planner in chosen if planner.applies_to(contest.source)}
    curve = contest.trade_off() if trade_off else []
    functions = {
        name: ComparedFunction(
            kernel.kind,
            kernel.lower_bounds,
            {bound: kernel.cycles(kernel.program, measure) for bound, measure in _CYCLE_BOUNDS.items()},
            {planner: by_kernel[name] for planner, by_kernel in scores.items()},
            [by_kernel[name] for by_kernel in curve if by_kernel[name].peaks],
        )
        for name, kernel in contest.kernels.items()
    }
    return Comparison(file, functions)


def is_placed(module: Module) -> bool:
    """Whether the module has tiles or reserved buffers, and an address for each."""
    placed = [
        "addr" in op.operands if op.name in ALLOCATIONS else not op.attrs["auto"]
        for function in module.functions.values()
        for op in function.body.walk()
        if op.name in (*ALLOCATIONS, "pto.reserve_buffer")
    ]
    return bool(placed) and all(placed)


class _Kernel:
    """A function of the input, and the runs on which every plan for it is timed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.runs = sample_inputs(program, _SEEDS, _RUNS)
        spaces = {home.space for home in program.homes.values()}
        self.kind = "vector" if Space.VEC in spaces else "cube" if spaces else "scalar"
        self.lower_bounds: dict[str, int] = {}

    def cycles(self, program: Program, measure: Callable[[Program, Inputs, Bandwidths], float]) -> Cycles:
        return {
            name: round(geometric_mean(max(1, measure(program, inputs, table)) for inputs in self.runs), 1)
            for name, table in _BANDWIDTHS.items()
        }

    def score(self, function: CheckedFunction, seconds: float, replay: bool) -> Score:
        program, sync = function.program, function.sync
        used = {space.value: peak for space, peak in sorted(peaks(program).items())}
        bound = sum(self.lower_bounds.values())
        score = Score(
            sync.verdict,
            None if sync.verdict == "proved" else sync.message(),
            used,
            {},
            gap=sum(used.values()) / bound - 1 if bound else None,
            flags=sync.flags,
            barriers=sync.barriers,
            full_barriers_in_loops=_full_barriers_in_loops(program),
            seconds=seconds,
        )
        if isinstance(function, PlannedFunction):
            score = score._replace(optimal=all(use.optimal for use in function.memory.values()))
            replays = [stale_reads(function.plan.source, program, inputs, 0) for inputs in self.runs if replay]
            if any(stale is not None for stale in replays):
                score = score._replace(same_values=not any(replays))
        else:
            self._share_loaded_values(program)
        if sync.verdict == "deadlock":  # A run that hangs would look quick.
            return score
        return score._replace(cycles=self.cycles(program, lambda *run: timed(*run).cycles))

    def _share_loaded_values(self, reprinted: Program) -> None:
        """A scalar read from a tile gets its sampled value by its position, which printing has changed."""
        for ours, theirs in zip(_scalar_reads(self.program), _scalar_reads(reprinted)):
            theirs.op.location = ours.op.location


def _scalar_reads(program: Program) -> list[Step]:
    return [step for step in steps(program.body) if step.result and any(a.is_local for a in step.accesses)]


def _full_barriers_in_loops(program: Program) -> int:
    looped = (node for loop in walk(program.body) if isinstance(loop, Loop) for node in walk([loop]))
    return len({node.op for node in looped if isinstance(node, Sync) and node.source is Pipe.ALL})


class _Contest:
    def __init__(self, source: Source, module: Module, replay: bool) -> None:
        self.source, self._replay = source, replay
        normalize(module)
        inline_calls(module)
        functions = [module.functions[name] for name in entry_points(module)]
        self.kernels = {f.name: _Kernel(lower(f, module)) for f in functions if f.body.ops}
        self._known: dict[str, Mapping[str, Score]] = {}
        self.scores(IN_ORDER)

    def scores(self, planner: Planner) -> Mapping[str, Score]:
        """By kernel."""
        if planner.name not in self._known:
            try:
                self._known[planner.name] = self._run(planner)
            except Exception as error:  # Not even a fault of ours may cost the other planners their rows.
                self._known[planner.name] = dict.fromkeys(self.kernels, Score.failure(_reason(error)))
        return self._known[planner.name]

    def _run(self, planner: Planner) -> dict[str, Score]:
        result, seconds = planner.run(self.source)
        if missing := self.kernels.keys() - result.functions.keys():
            raise PlannerFailed(f"its output lacks @{min(missing)}")
        for name, kernel in self.kernels.items():
            if planner is IN_ORDER and isinstance(function := result.functions[name], PlannedFunction):
                kernel.lower_bounds = {space: use.lower_bound for space, use in sorted(function.memory.items())}
        return {
            name: kernel.score(result.functions[name], seconds, self._replay) for name, kernel in self.kernels.items()
        }

    def trade_off(self) -> list[Mapping[str, Score]]:
        """Our plans from the smallest to the fastest, under budgets that grow by a constant factor."""
        smallest, fastest = map(self.scores, choose_planners(["memory", "speed"]))
        low, high = _highest_peaks(smallest), _highest_peaks(fastest)
        budgets = [
            {
                space: round(least * max(1, high.get(space, 0) / least) ** (step / _BUDGET_STEPS))
                for space, least in low.items()
            }
            for step in range(_BUDGET_STEPS)
        ]
        return [smallest, *(self.scores(Ours(str(budget), {"budget": budget})) for budget in budgets), fastest]


def _reason(error: Exception) -> str:
    if isinstance(error, PtoplanError):
        return error.message
    return str(error) if isinstance(error, PlannerFailed) else f"internal error, please report it: {error!r}"


def _highest_peaks(scores: Mapping[str, Score]) -> dict[str, int]:
    """A budget holds for every function of a file."""
    return dict(sorted(pair for score in scores.values() for pair in score.peaks.items()))
