"""Prices reuse: the cycles lost if two buffers overlap are the time for which an ideal run holds both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from ...frontend.targets import Pipe
from ..model import expr
from ..model.program import Branch, Loop, Node, Step
from .buffers import CHEAPER_IN_PLACE
from .clock import Clock, Task, step_costs
from .lifetimes import Lifetimes

_TYPICAL_TRIPS = 8
_DOWNSTREAM = (Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.V)
_LONGEST_TRACE = 3000
_MOST_RIVALS = 48  # The ideal run has no end of memory, but no real one holds many more buffers at once.


def _trace(nodes: list[Node], weight: float, laps: int) -> Iterator[tuple[Step, float]]:
    """A stand-in for every run: both arms of each branch, and a few iterations that each stand for many."""
    for node in nodes:
        if isinstance(node, Step) and any(access.is_local for access in node.accesses):
            yield node, weight
        elif isinstance(node, Branch):
            for arm in node.arms:
                yield from _trace(arm, weight, laps)
        elif isinstance(node, Loop):
            trips = (
                node.trips if isinstance(node.trips, int) else min(expr.high(node.trips or expr.LIMIT), _TYPICAL_TRIPS)
            )
            count = min(trips, laps if node.depth <= 4 else 1)
            for _ in range(count):
                yield from _trace(node.head + node.body, weight * min(trips, 1000) / count, laps)


class _Stay:
    """One value's time in a buffer."""

    def __init__(self, item: int, first: Task, weight: float) -> None:
        self.item, self.weight = item, weight
        self.tasks = [first]


def stall_penalties(lifetimes: Lifetimes) -> dict[int, dict[int, float]]:
    program = lifetimes.program
    trace = list(_trace(program.body, 1, 3))
    trace = trace if len(trace) <= _LONGEST_TRACE else list(_trace(program.body, 1, 2))
    costs = {step: step_costs(step, program.target) for step in dict.fromkeys(step for step, _ in trace)}
    clock, tasks, stays = Clock(program.target), [], []
    current: dict[int, _Stay] = {}
    writer: dict[int, list[Task]] = defaultdict(list)
    readers: dict[int, list[Task]] = defaultdict(list)
    busy = [0.0] * len(Pipe)
    for step, weight in trace:
        before, read, written, _ = lifetimes.presence[step]
        needs = [need for item in read | written for need in writer[item]] + [
            n for item in written for n in readers[item]
        ]
        tasks.append(task := Task(costs[step], needs))
        clock.run(task)
        for pipe, price in task.costs:
            busy[pipe] += price.busy * weight
        for item in sorted(read | written):
            if item in current and (item in before or item not in written):
                current[item].tasks.append(task)
            else:
                stays.append(_Stay(item, task, weight))
                current[item] = stays[-1]
            writer[item], readers[item] = (
                ([task], []) if item in written else (writer[item], [*readers[item][-3:], task])
            )
    bottleneck = max(Pipe, key=lambda pipe: busy[pipe])
    _postpone(tasks, _DOWNSTREAM[: max(1, _DOWNSTREAM.index(bottleneck)) if bottleneck in _DOWNSTREAM else None])
    penalties = _overlaps(lifetimes, stays)
    for step, (_, read, written, _) in lifetimes.presence.items():
        for a, b in product(read - written, written) if step.op.name in CHEAPER_IN_PLACE else ():
            penalties[a][b] = penalties[b][a] = penalties[a][b] + 1
    return penalties


def _postpone(tasks: list[Task], pipes: tuple[Pipe, ...]) -> None:
    """Pipes that feed the busiest one would run far ahead. Their work is moved to just before it is needed."""
    due: dict[Task, float] = {}
    following = [float("inf")] * len(Pipe)
    for task in reversed(tasks):
        pipe, price = task.costs[0]
        if pipe in pipes and task in due:
            delay = min(due[task] - task.ready - price.startup, following[pipe] - task.end)
            if delay > 0:
                task.start, task.end, task.ready = task.start + delay, task.end + delay, task.ready + delay
        following[pipe] = task.start
        for need in task.needs:
            due[need] = min(due.get(need, task.start), task.start)


def _overlaps(lifetimes: Lifetimes, stays: list[_Stay]) -> dict[int, dict[int, float]]:
    penalties: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    ordered = lifetimes.program.target.ordered_pipes
    held = defaultdict(list)
    for stay in stays:
        held[lifetimes.items[stay.item].space].append(
            (stay.tasks[0].start, max(stay.tasks, key=lambda t: t.ready), stay)
        )
    for spans in held.values():
        present: list[tuple[Task, _Stay]] = []
        for start, last, stay in sorted(spans, key=lambda span: span[0]):
            pipe, price = stay.tasks[0].costs[0]
            present = [entry for entry in present if entry[0].ready > start][-_MOST_RIVALS:]
            for other_last, other in present:
                is_follower = other_last.costs[0][0] is pipe and other_last.end <= start
                if other_last is stay.tasks[0] or other.item == stay.item or (is_follower and pipe in ordered):
                    continue
                if is_follower and other_last.ready - start <= 2:  # A barrier lies between them anyway.
                    continue
                both = min(other_last.ready - start, last.ready - other.tasks[0].start) + price.startup
                for a, b in ((stay.item, other.item), (other.item, stay.item)):
                    penalties[a][b] += both * min(stay.weight, other.weight)
            present.append((last, stay))
    return penalties
