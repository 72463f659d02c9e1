"""One modelled run of a function, with the cause of each stall."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from math import log

from .constraints.check.witness import Refutation
from .constraints.model.flags import Flag
from .constraints.model.program import Program, Step, Sync, walk
from .constraints.plan.samples import tuning_inputs
from .constraints.replay import machine
from .constraints.replay.faults import Iterations
from .constraints.replay.inputs import Inputs
from .constraints.replay.timing import LAPS, sample_inputs
from .constraints.replay.trace import Listener, Run, Stop
from .emit.report.records import Instruction, Timeline
from .frontend.ir import Op
from .frontend.targets import Pipe
from .sync_reasons import HANG, OTHER, Reason, is_closing

_SHOWN = 4000
_BEFORE_WITNESS, _AFTER_WITNESS = 100, 20
_BUDGET = 3_000_000
_SEEDS, _TELLING_LAPS = 32, 3


class _Execution:
    def __init__(self, node: Step | Sync, pipe: Pipe, flag: Flag | None, iterations: Iterations) -> None:
        self.node, self.pipe, self.flag, self.iterations = node, pipe, flag, iterations
        self.span: tuple[float, float] | None = None
        self.setter: _Execution | None = None
        self.hangs = False


class _Recorder(machine.Observer):
    """Keeps the start of a run or, if there is a witness, the part that leads up to it."""

    def __init__(self, refutation: Refutation | None) -> None:
        self.recent: deque[_Execution] = deque(maxlen=_BEFORE_WITNESS + _AFTER_WITNESS if refutation else _SHOWN)
        self.witness: dict[_Execution, None] = {}
        self.issued = 0
        self._wanted = {moment[:3] for moment in refutation.fault.moments} if refutation else set()
        self._limit = _BUDGET if refutation else _SHOWN

    def issue(self, node: Step | Sync, pipe: Pipe, flag: Flag | None, run: Run) -> _Execution:
        if self.issued >= self._limit:
            raise Stop
        self.issued += 1
        self.recent.append(execution := _Execution(node, pipe, flag, tuple(run.iterations)))
        if (moment := (node.op, pipe, execution.iterations)) in self._wanted:
            self.witness[execution] = None
            self._wanted.remove(moment)
            if not self._wanted:
                self._limit = self.issued + _AFTER_WITNESS
        return execution

    def execute(
        self, instruction: machine.Instruction, start: float, end: float, setter: machine.Instruction | None
    ) -> None:
        instruction.note.span, instruction.note.setter = (start, end), setter and setter.note


def telling_inputs(program: Program) -> Inputs:
    """Of the runs that reach most ops, one long enough to show its loops overlap and short enough to read."""

    def distance(inputs: Inputs) -> float:
        work = _BUDGET - Run(program, inputs, Listener(), _BUDGET, laps=LAPS).budget
        return abs(log(max(work, 1) / (_TELLING_LAPS * size)))

    size = sum(1 for _ in walk(program.body)) + 1
    return min([*sample_inputs(program, range(_SEEDS), _SEEDS), tuning_inputs(program)[-1]], key=distance)


def timeline(program: Program, run_on: Inputs | Refutation, reasons: Mapping[Op, Reason]) -> Timeline:
    refutation, inputs = (run_on, run_on.inputs) if isinstance(run_on, Refutation) else (None, run_on)
    recorder = _Recorder(refutation)
    pipes = machine.Machine(program.target, observer=recorder)
    run = Run(program, inputs, pipes, _BUDGET)
    for waiting in pipes.blocked() if refutation and refutation.fault.verdict == "deadlock" else ():
        before = [e.span[1] for e in recorder.recent if e.span and e.pipe is waiting.pipe]
        waiting.note.span, waiting.note.hangs = (max([waiting.issued, *before]), 1.2 * pipes.cycles + 10), True
    spans = {e: e.span for e in (*recorder.witness, *recorder.recent) if e.span and not is_closing(e.node, program)}
    number = {execution: index for index, execution in enumerate(spans)}
    described = [_instruction(execution, reasons) for execution in spans]
    instructions = {instruction: index for index, instruction in enumerate(dict.fromkeys(described))}
    values = refutation.values if refutation else {v.label: inputs.value(v) for v in program.inputs if v.label}
    arguments = ", ".join(f"{label} = {value}" for label, value in values.items())
    is_whole = recorder.issued == len(recorder.recent) and (run.finished or any(execution.hangs for execution in spans))
    part = "A whole run" if is_whole else f"{len(spans)} instructions of a longer run"
    return Timeline(
        f"{part}{f' with {arguments}' if arguments else ''}.",
        [pipe.name for pipe in sorted({execution.pipe for execution in spans}, key=_flow)],
        list(instructions),
        [instructions[instruction] for instruction in described],
        [round(start, 1) for start, _ in spans.values()],
        [round(end, 1) for _, end in spans.values()],
        [", ".join(str(count) for _, count in execution.iterations) for execution in spans],
        [(number[execution.setter], index) for execution, index in number.items() if execution.setter in number],
        [number[execution] for execution in recorder.witness if execution in number],
    )


def _flow(pipe: Pipe) -> int:
    """Lanes are in the order in which data passes through them."""
    return (Pipe.S, Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.V, Pipe.FIX, Pipe.MTE3, Pipe.ALL).index(pipe)


def _instruction(execution: _Execution, reasons: Mapping[Op, Reason]) -> Instruction:
    node, pipe, line = execution.node, execution.pipe.name, execution.node.op.location.line
    if isinstance(node, Step):
        named = [access for access in node.accesses if access.value]
        detail = ", ".join(f"{'writes' if access.writes else 'reads'} {access.value}" for access in named)
        return Instruction(node.op.name.removeprefix("pto."), "work", pipe, line, detail, "")
    kind = {"lock": "wait", "unlock": "set"}.get(node.kind, node.kind)
    cause, text = Reason(HANG, "") if execution.hangs else reasons.get(node.op, Reason(OTHER, ""))
    return Instruction(f"{node.kind} {execution.flag or pipe}", kind, pipe, line, text and f"protects {text}", cause)
