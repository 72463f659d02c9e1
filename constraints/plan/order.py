"""Reorders independent ops: for speed by list scheduling, for memory by beam search."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...frontend.ops.schema import Overlap
from ...frontend.targets import Pipe, Space
from ..model.aliasing import pairs
from ..model.disjoint import Disjointness
from ..model.regions import members
from ..replay.cost import Cost
from .clock import Clock, Task, step_costs
from .dependences import Dependences, Unit, arranged, on_demand
from .draft import Order
from .lifetimes import Lifetimes
from .rewrite import all_blocks

_LOOKAHEAD = 24
_TYPICAL_TRIPS = 4
_FEEDERS = {Pipe.MTE2, Pipe.MTE1}
_BEAM_WORK = 60_000


class _Usage(NamedTuple):
    """The buffers of a piece. Those that come in live are in `entering`; those in `leaving` never die."""

    of: dict[Unit, set[int]]
    users: Counter[int]
    entering: set[int]
    leaving: set[int]


class Reorderer:
    def __init__(self, lifetimes: Lifetimes, disjoint: Disjointness) -> None:
        self._lifetimes, self._items = lifetimes, lifetimes.items
        dependences = Dependences(lifetimes, disjoint)
        self._pieces = {block: dependences.pieces(block) for block in all_blocks(lifetimes.program.function.body)}
        self._ends = {block: block.ops[-1] for block in self._pieces}

    def _reorder(self, choose: Callable[[list[Unit]], list[Unit]]) -> Order:
        order: Order = {}
        for block, pieces in self._pieces.items():
            order[block] = []
            for piece in pieces:
                units = [unit for unit in piece if unit.has_effects]
                chosen = choose(units) if len(units) > 2 else units
                order[block] += [unit.op for unit in piece] if chosen == units else arranged(piece, chosen)
            order[block].append(self._ends[block])
        return order

    def _usage(self, units: list[Unit]) -> _Usage:
        presence, always = self._lifetimes.presence, self._lifetimes.always
        of = {unit: {i for step in unit.steps for i in presence[step].read | presence[step].written} for unit in units}
        simple = [presence[unit.steps[0]] for unit in units if not unit.op.regions and unit.steps]
        first, last = ([presence[step] for step in unit.steps] or simple for unit in (units[0], units[-1]))
        entering, leaving = first[0].before | always if first else always, last[-1].after | always if last else always
        users = Counter(item for items in of.values() for item in items)
        for unit in (unit for unit in units if unit.op.regions):  # What lives only inside is counted by `_inner_peak`.
            of[unit] = {item for item in of[unit] if users[item] > 1 or item in entering}
        return _Usage(of, users, entering, leaving)

    def for_speed(self, room: Mapping[Space, float], critical_first: bool) -> Order:
        """An op goes ahead of earlier ones if it can start sooner and the buffers then in use stay within `room`."""
        return self._reorder(lambda units: self._schedule(units, room, critical_first))

    def _task(self, unit: Unit) -> Task:
        costs = [
            (pipe, price, step)
            for step in unit.steps
            for pipe, price in step_costs(step, self._lifetimes.program.target)
        ]
        if not unit.op.regions:
            return Task([(pipe, price) for pipe, price, _ in costs])
        busy: dict[Pipe, float] = defaultdict(float)
        depth = min(len(step.context.loops) for step in unit.steps) - (unit.op.name != "scf.if")
        for pipe, price, step in costs:
            busy[pipe] += sum(price) * _TYPICAL_TRIPS ** (len(step.context.loops) - depth)
        return Task([(pipe, Cost(0, cycles, 0)) for pipe, cycles in busy.items()])

    def _schedule(self, units: list[Unit], room: Mapping[Space, float], critical_first: bool) -> list[Unit]:
        usage, items, clock = self._usage(units), self._items, Clock(self._lifetimes.program.target)
        tasks = {unit: self._task(unit) for unit in units}
        followers = defaultdict(list)
        path: dict[Unit, float] = defaultdict(float)
        for unit in reversed(units):
            tasks[unit].needs = [tasks[need] for need in unit.needs]
            path[unit] += max([sum(price) for _, price in tasks[unit].costs], default=0)
            for need in unit.needs:
                followers[need].append(unit)
                path[need] = max(path[need], path[unit])
        waiting, users, live = {unit: len(unit.needs) for unit in units}, usage.users, set(usage.entering)
        used: Counter[Space] = Counter()
        for item in live:
            used[items[item].space] += items[item].size

        def fits(unit: Unit) -> bool:
            new = [items[item] for item in usage.of[unit] - live]
            freed = sum(items[item].size for item in usage.of[unit] & live if users[item] == 1)
            size = sum(item.size for item in new)
            return all(used[item.space] + size - freed <= room[item.space] for item in new)

        ready, timed = [unit for unit in units if not unit.needs], []
        while ready:
            options = [ready[0], *filter(fits, ready[1:_LOOKAHEAD])]
            unit = min(options, key=lambda u: (clock.earliest(tasks[u]), -path[u] if critical_first else 0))
            clock.run(tasks[unit])
            timed.append(unit)
            for item in usage.of[unit]:
                users[item] -= 1
                stays = bool(users[item]) or item in usage.leaving
                used[items[item].space] += (stays - (item in live)) * items[item].size
                (live.add if stays else live.discard)(item)
            for follower in followers[unit]:
                waiting[follower] -= 1
            ready = sorted(
                [u for u in (*ready, *followers[unit]) if u is not unit and not waiting[u]], key=lambda u: u.index
            )
        return _loads_late(timed)

    def for_memory(self, effort: float) -> Order:
        return self._reorder(lambda units: self._search(units, effort))

    def _inner_peak(self, unit: Unit, usage: _Usage) -> int:
        presence = [self._lifetimes.presence[step] for step in unit.steps]
        inner = {item for here in presence for item in here.written} - usage.of[unit]
        return max(
            self._bytes(crowd & inner) for here in presence for crowd in (here.before, here.after | here.written)
        )

    def _bytes(self, items: set[int]) -> int:
        return sum(self._items[item].size for item in items)

    def _in_place(self, unit: Unit) -> set[int]:
        """The buffers onto which the unit's op could write its result, if they die there."""
        lifetimes, found = self._lifetimes, set()
        for step in unit.steps if not unit.op.regions else ():
            owners = {id(use.access): lifetimes.owners(use.touched) for use in lifetimes.cells.uses[step]}
            for pair in pairs(step, lifetimes.program.target):
                if (
                    pair.form_at(0) is Overlap.EXACT
                    or (step.op, pair.written.role, pair.other.role) in lifetimes.buffers.kept_overlaps
                ):
                    found |= owners[id(pair.other)]
        return found

    def _search(self, units: list[Unit], effort: float) -> list[Unit]:
        """Beam search over sets of finished ops, for the order with the lowest peak of live bytes."""
        usage, bit = self._usage(units), {unit: 1 << index for index, unit in enumerate(units)}
        users: dict[int, int] = defaultdict(int)
        followers = [0] * len(units)
        for unit in units:
            for item in usage.of[unit]:
                users[item] |= bit[unit]
            for need in unit.needs:
                followers[bit[need].bit_length() - 1] |= bit[unit]
        needs = [sum(bit[need] for need in unit.needs) for unit in units]
        extra = [self._inner_peak(unit, usage) if unit.op.regions else 0 for unit in units]
        buffers = [
            [
                (self._items[i].size, users[i], i in usage.entering, i in usage.leaving, i in reusable)
                for i in usage.of[unit]
            ]
            for unit, reusable in zip(units, map(self._in_place, units))
        ]

        def advance(done: int, live: int, index: int) -> tuple[int, int]:
            """Bytes while the op runs, and after it."""
            born = freed = reused = 0
            for size, mask, enters, leaves, in_place in buffers[index]:
                born += 0 if enters or mask & done else size
                if not leaves and mask & ~done == 1 << index:
                    freed, reused = freed + size, max(reused, size * in_place)
            return live + born - min(born, reused) + extra[index], live + born - freed

        start = ceiling = live = self._bytes(usage.entering)
        for index in range(len(units)):
            during, live = advance((1 << index) - 1, live, index)
            ceiling = max(ceiling, during)
        width = max(2, min(64, int(effort * _BEAM_WORK / len(units) ** 1.7)))
        first = sum(1 << index for index, mask in enumerate(needs) if not mask)
        beam: dict[int, tuple[int, int, int, tuple[int, ...]]] = {0: (start, start, first, ())}
        for _ in units:
            grown: dict[int, tuple[int, int, int, tuple[int, ...]]] = {}
            for done, (peak, live, ready, path) in beam.items():
                moves = [(index, *advance(done, live, index)) for index in list(members(ready))[::-1][:_LOOKAHEAD]]
                harmless = [move for move in moves if move[1] <= peak and move[2] <= live]
                for index, during, after in harmless[:1] or moves:
                    now, highest = done | 1 << index, max(peak, during)
                    if highest < ceiling and (now not in grown or highest < grown[now][0]):
                        opened = sum(1 << i for i in members(followers[index]) if not needs[i] & ~now)
                        grown[now] = highest, after, ready ^ 1 << index | opened, (*path, index)
            # Half the beam is kept for a low peak so far, and half for few live bytes.
            ranked = [sorted(grown.items(), key=lambda entry: entry[1][:2][::sign])[:width] for sign in (1, -1)]
            beam = dict(ranked[0] + ranked[1])
        return [units[index] for index in next(iter(beam.values()))[3]] if beam else units


def _loads_late(timed: list[Unit]) -> list[Unit]:
    """The same order on each pipe, with each load just before its first user.

    The scalar pipe runs ahead, so a load starts no later, while its buffer and its flag are taken for less of the text.
    """
    last: dict[Pipe, Unit] = {}
    before = {}
    for unit in timed:
        # A wait on the scalar pipe holds up whatever follows it in the text.
        pipes = set(Pipe) if Pipe.S in unit.pipes and unit.needs else unit.pipes
        before[unit] = [*unit.needs, *(last[pipe] for pipe in sorted(pipes) if pipe in last)]
        last.update(dict.fromkeys(pipes, unit))
    goals = sorted(timed, key=lambda unit: unit.pipes <= _FEEDERS | {Pipe.S})
    return on_demand(goals, before.__getitem__, {unit: index for index, unit in enumerate(timed)}.__getitem__)
