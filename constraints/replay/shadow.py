"""Shadow memory: which execution of which op wrote each byte. It compares a compiled kernel with its source."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from random import Random
from typing import Any, NamedTuple

from ...frontend.ir import Op
from ...frontend.targets import Pipe, Space
from ..model.expr import evaluate, low
from ..model.flags import Flag
from ..model.program import Access, Program, Step, Sync, Undefine
from ..model.regions import Region
from .faults import bytes_of, concrete
from .inputs import Inputs
from .machine import Instruction, Machine, Observer
from .trace import Listener, Run

# An op of the source, how often it had run before, and one of its accesses.
Event = tuple[Op, int, int]
# Bytes from and to, counted from the start of a read; the write that filled them; where that write started.
Piece = tuple[int, int, Event, int]


class StaleRead(NamedTuple):
    op: Op
    message: str


class _Touch(NamedTuple):
    event: Event
    access: Access
    region: Region
    scalars: list[Any]


class _Bytes:
    def __init__(self) -> None:
        self.ends: list[int] = []
        self.pieces: list[Piece] = []

    def write(self, start: int, end: int, writer: tuple[Event, int] | None) -> None:
        first, last = bisect_right(self.ends, start), bisect_left(self.ends, end)
        last += last < len(self.pieces) and self.pieces[last][0] < end
        hit = self.pieces[first:last]
        new = [(old[0], start, *old[2:]) for old in hit[:1] if old[0] < start]
        new += [(start, end, *writer)] if writer else []
        new += [(end, *old[1:]) for old in hit[-1:] if old[1] > end]
        self.pieces[first:last], self.ends[first:last] = new, [piece[1] for piece in new]

    def read(self, start: int, end: int, origin: int) -> list[Piece]:
        found = self.pieces[bisect_right(self.ends, start) : bisect_left(self.ends, end) + 1]
        return [
            (max(a, start) - origin, min(b, end) - origin, event, at - origin) for a, b, event, at in found if a < end
        ]


class _Shadow(Listener, Observer):
    """As a listener it runs ops in program order. As an observer it notes when a machine ran them."""

    def __init__(self) -> None:
        self.memory: dict[tuple[Space, object], _Bytes] = defaultdict(_Bytes)
        self.seen: dict[Event, tuple[_Touch, list[Piece]]] = {}
        self.timed: list[tuple[float, int, bool, list[_Touch]]] = []
        self._visits: Counter[tuple[Op, Pipe]] = Counter()

    def issue(self, node: Step | Sync, pipe: Pipe, flag: Flag | None, run: Run) -> list[_Touch]:
        if isinstance(node, Sync):
            return []
        self._visits[node.op.origin, pipe] += 1
        scalars = [evaluate(term, run.values) for term in (*node.scalars, *(d for a in node.accesses for d in a.shape))]
        # An op that works on two pipes lists an operand on both, but moves its data once.
        return [
            _Touch(
                (node.op.origin, self._visits[node.op.origin, pipe], index),
                a,
                concrete(a.part or a.region, run),
                scalars,
            )
            for index, a in enumerate(node.accesses)
            if a.pipe is pipe is next(same.pipe for same in node.accesses if same[:3] == a[:3])
        ]

    def execute(self, instruction: Instruction, start: float, end: float, setter: Instruction | None) -> None:
        self.timed += [
            (start, len(self.timed), False, instruction.note),
            (end, len(self.timed), True, instruction.note),
        ]

    def step(self, step: Step, run: Run) -> None:
        run.require_in_bounds(step)
        touches = [
            t for pipe in dict.fromkeys(a.pipe for a in step.accesses) for t in self.issue(step, pipe, None, run)
        ]
        self.perform(touches, writing=False)
        self.perform(touches, writing=True)

    def undefine(self, node: Undefine) -> None:
        self.memory[node.space, 0].write(*node.span, None)

    def perform(self, touches: list[_Touch], writing: bool) -> None:
        for touch in touches:
            memory, origin = self.memory[touch.region[:2]], low(touch.region.start)
            if not writing:
                spans = bytes_of(touch.region) if touch.access.reads else []
                self.seen[touch.event] = touch, [piece for span in spans for piece in memory.read(*span, origin)]
            elif touch.access.writes:
                for span in bytes_of(touch.region):
                    memory.write(*span, (touch.event, origin))


def stale_reads(
    source: Program, compiled: Program, inputs: Inputs, seed: int, budget: int = 60_000
) -> list[StaleRead] | None:
    """Where `compiled`, with random pipe timing, departs from `source`. None if the source does not finish."""
    expected, actual, random = _Shadow(), _Shadow(), Random(seed)
    if not Run(source, inputs, expected, budget).finished:
        return None
    Run(
        compiled,
        inputs,
        Machine(compiled.target, observer=actual, stretch=lambda: 8 ** random.uniform(-2, 2)),
        20 * budget,
    )
    for _, _, writing, touches in sorted(actual.timed, key=lambda moment: moment[:3]):
        actual.perform(touches, writing)
    found = [
        StaleRead(event[0], "runs more often than in the source") for event in actual.seen if event not in expected.seen
    ]
    for event, (touch, pieces) in expected.seen.items():
        other, got = actual.seen.get(event, (None, []))
        if other is None:
            found.append(StaleRead(event[0], "runs less often than in the source"))
        elif other.scalars != touch.scalars or (not touch.access.is_local and other.region != touch.region):
            found.append(StaleRead(event[0], "has other scalar operands or another GM window than in the source"))
        elif not (_includes(got, pieces) if touch.access.is_local else got == pieces):
            found.append(StaleRead(event[0], f"reads another value of {touch.access.value} than in the source"))
    for key, memory in expected.memory.items():
        lost = set(memory.pieces) - set(actual.memory[key].pieces) if key[0] is Space.GM else set()
        found += [
            StaleRead(piece[2][0], "leaves other bytes in GM than in the source")
            for piece in sorted(lost, key=lambda p: p[0])
        ]
    return found


def _includes(got: list[Piece], wanted: list[Piece]) -> bool:
    """Bytes that the source leaves undefined may hold anything."""
    if got == wanted:
        return True
    memory = _Bytes()
    memory.pieces, memory.ends = got, [piece[1] for piece in got]
    return all(
        sum(b - a for a, b, *writer in memory.read(start, end, 0) if writer == meant) == end - start
        for start, end, *meant in wanted
    )
