"""Finds the flags and barriers that a program lacks.

A sweep follows, for each pipe, the earlier accesses that it is not yet ordered after. Where an op conflicts with one
of them, a flag is added from just after the latest such op to just before this one, in the innermost block that
holds both. Later ops see its effect, so what one flag implies gets no other. Flags within an iteration come first,
then those carried round loops, then barriers, which order nothing across pipes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import accumulate
from operator import or_

from ...frontend.targets import Core, Pipe, has_flags
from ..model import expr
from ..model.flags import Flag
from ..model.hazards import Hazards, Token
from ..model.program import Branch, Loop, Step, Sync
from .edges import Edge, Gap, Item, Outline, Stretch
from .relays import find_relays

# For each pipe the accesses that may be unordered, and for each raised flag those that it may not carry.
State = dict[Hashable, int]
Wanted = Callable[[Pipe, Pipe], bool]
# A relay holds its id for the whole function, so some are left for the other flags.
_IDS_BESIDE_RELAYS = 2


class _Again(Exception):
    """Sync was added before an item that the sweep is inside."""

    def __init__(self, gap: Gap) -> None:
        self.gap = gap


class Synthesis:
    def __init__(
        self, outline: Outline, hazards: Hazards, core: Core | None, free_ids: Callable[[tuple[Pipe, Pipe]], list[int]]
    ) -> None:
        self._outline, self._hazards, self._free_ids = outline, hazards, free_ids
        self._pipes = [pipe for pipe in Pipe if hazards.of_pipe[pipe] or any(pipe in s[2:4] for s in outline.syncs)]
        own = [0] * len(outline.gaps)
        for bit, token in enumerate(hazards.tokens):
            own[outline.items[token.step].after.position] |= 1 << bit
        self._above: list[int] = list(accumulate(own, or_))  # By gap: the tokens of the ops above it.
        self._known: dict[Gap, State] = {}
        self._laps: dict[Item, State] = {}
        self._carried: dict[Item, list[Edge]] = {}
        self._relays: list[Edge] = []
        self._wanted: Wanted | None = None
        self._changed = False
        self._around_loops = False
        self._core, self._rare = core, False

    def complete(self, rare: bool = False) -> None:
        """Adds what is missing. What is `rare` goes in one piece just before the op that needs it."""
        self._rare = rare
        if any(self._needs_full_barrier(source, destination) for source in self._pipes for destination in self._pipes):
            self._repair(self._needs_full_barrier)
        self._repair(self._flagged)
        if not rare and self._join_relays():
            self._repair(self._flagged)
        self._repair(lambda source, destination: source is destination)

    def _join_relays(self) -> bool:
        """Also takes out the other flags between the same pipes, since fewer of them are then needed."""
        for pair, edges in self._outline.edges().items():
            relays = find_relays(self._outline, edges, self._hazards, self._between)
            if not relays or len(relays) > len(self._free_ids(pair)) - _IDS_BESIDE_RELAYS:
                continue
            self._relays += [relay[0] for relay in relays]
            for relay in relays:
                for edge in relay:
                    edge.relay = relay[0]
            for edge in edges:
                if edge.is_carried:
                    self._carried[edge.wait.stretch.loops[0]].remove(edge)
                if not edge.relay:
                    edge.remove()
        return bool(self._relays)

    def _flagged(self, source: Pipe, destination: Pipe) -> bool:
        return has_flags(self._core, source, destination)

    def _needs_full_barrier(self, source: Pipe, destination: Pipe) -> bool:
        return not self._flagged(source, destination) and (source is not destination or source is Pipe.ALL)

    def _repair(self, wanted: Wanted) -> None:
        self._laps = {}
        self._sweep(wanted, around_loops=False)
        while any(gap.stretch.loops for gap in self._outline.gaps):
            self._laps = {}
            while self._sweep(None):
                pass
            if not self._sweep(wanted):
                return

    def _sweep(self, wanted: Wanted | None, around_loops: bool = True) -> bool:
        """Whether it added sync or, if none is `wanted`, learnt more about what loops carry."""
        self._wanted, self._around_loops, self._changed = wanted, around_loops, False
        self._run(self._outline.top, dict.fromkeys((*self._pipes, *self._relays), 0))
        return self._changed

    def _between(self, first: Gap, last: Gap) -> int:
        return self._above[last.position] & ~self._above[first.position]

    def _run(self, stretch: Stretch, state: State) -> State:
        for gap, item in zip(stretch.gaps, (*stretch.items, None)):
            if self._wanted:
                self._known[gap] = {pipe: state[pipe] for pipe in self._pipes}
            for edge in gap.sets:
                state[edge.relay or edge] = state[edge.source] & ~self._hazards.of_pipe[edge.source]
            while True:
                arrived = dict(state) if self._wanted else state
                for edge in gap.waits:
                    self._wait(arrived, edge.destination, arrived.pop(edge.relay or edge, edge.guess))
                for pipe in (*gap.barriers, *gap.rare_barriers):
                    self._barrier(arrived, pipe)
                try:
                    state = self._visit(item, arrived) if item else arrived
                    break
                except _Again as again:
                    if again.gap is not gap:
                        raise
        return state

    def _wait(self, state: State, pipe: Pipe, missed: int) -> None:
        for key in list(state) if pipe is Pipe.S else (pipe,):
            state[key] &= missed

    def _barrier(self, state: State, pipe: Pipe) -> None:
        if pipe is Pipe.ALL:
            state.update(dict.fromkeys(state, 0))
        elif pipe in state:
            state[pipe] &= ~self._hazards.of_pipe[pipe]

    def _visit(self, item: Item, state: State) -> State:
        node = item.node
        if isinstance(node, Step):
            if self._wanted:
                self._protect(node, item, state, self._wanted)
            if issued := self._hazards.issued[node]:
                for key in state:
                    state[key] |= issued
        elif isinstance(node, Branch):
            outcomes = [self._run(arm, dict(state)) for arm in item.inner]
            state = _join(outcomes[0], outcomes[-1])
        elif isinstance(node, Loop):
            state = self._loop(node, item, state) if item.inner else state
        elif isinstance(node, Sync) and isinstance(node.id, int):
            flag = Flag.of(node, node.id)
            if node.kind == "barrier":
                self._barrier(state, node.source)
            elif node.kind == "set":
                state[flag] = state[node.source] & ~self._hazards.of_pipe[node.source]
            elif node.kind == "wait":
                self._wait(state, node.destination, state.pop(flag, -1))
        elif isinstance(node, Sync):  # Any of the pair's flags may be the one, so none is relied on.
            state.update({key: -1 for key in state if isinstance(key, Flag) and key[:2] == node[2:4]})
        return state

    def _loop(self, loop: Loop, item: Item, state: State) -> State:
        inside, primed = self._between(item.before, item.after), self._carried.get(item, [])
        entry = state | {edge: ~inside for edge in primed if edge not in state}
        state = _join(entry, self._laps.get(item, {}))
        exits = [entry] if loop.trips is not None and expr.low(loop.trips) == 0 else []
        for stretch in item.inner:
            state = self._run(stretch, dict(state))
            exits += [state] if stretch is item.inner[0] else []
        if self._around_loops and not self._wanted and (loop.trips is None or expr.high(loop.trips) > 1):
            # Later iterations know more than the first about accesses from outside the loop.
            lap = {key: self._hazards.aged(mask & inside, loop.number) for key, mask in state.items()}
            lap = _join(lap, self._laps.get(item, {}))
            self._changed |= lap != self._laps.get(item)
            self._laps[item] = lap
        state = _join(exits[0], exits[-1])
        for edge in self._carried.get(item, ()):
            state.pop(edge, None)
        return state

    def _protect(self, step: Step, item: Item, state: State, wanted: Wanted) -> None:
        """Adds sync for the latest conflict of the step, if it has any, and goes back to where that took effect."""
        hazards, latest, theirs = self._hazards, None, 0
        if item.stretch.block is None:  # A callee has its own sync.
            theirs = self._between(item.ancestry()[-1].before, item.ancestry()[-1].after)
        for index, (access, rivals) in enumerate(hazards.demands[step]):
            if pending := state[access.pipe] & rivals & ~theirs:
                for source in (pipe for pipe in self._pipes if wanted(pipe, access.pipe)):
                    bit = next(hazards.conflicts(step, index, pending & hazards.of_pipe[source]), None)
                    if bit is not None and (
                        latest is None or hazards.tokens[bit].step.position > latest[0].step.position
                    ):
                        latest = hazards.tokens[bit], access.pipe, bit
        if latest:
            self._changed = True
            raise _Again(self._order(*latest, item))

    def _on_the_way(self, start: Gap, wait: Gap, inner: Gap) -> int:
        """The tokens of what may run from `start` to `wait`, and from there down into branches as far as `inner`."""
        if wait.index < start.index:
            loop = wait.stretch.loops[-1]
            tokens = self._between(start, loop.after) | self._between(loop.before, wait)
        else:
            tokens = self._between(start, wait)
        while inner.stretch is not wait.stretch and inner.stretch.parent:
            tokens |= self._between(inner.stretch.gaps[0], inner)
            inner = inner.stretch.parent.before
        return tokens

    def _order(self, token: Token, destination: Pipe, bit: int, item: Item) -> Gap:
        source, earlier, later = token.access.pipe, self._outline.items[token.step].ancestry(), item.ancestry()
        first, second = [(a, b) for a, b in zip(earlier, later) if a.stretch is b.stretch][-1]
        carrier = next((a for a in later if isinstance(a.node, Loop) and a.node.number == token.loop), None)
        # A barrier goes as late as it can, but not into a loop that does not carry the conflict.
        late = next((a for a in later[later.index(second) :] if isinstance(a.node, Loop)), later[-1]).before
        if not self._flagged(source, destination):
            (late.rare_barriers if self._rare else late.barriers).append(source if source is destination else Pipe.ALL)
            return late
        start = first.after
        if first.index < second.index and carrier and carrier is not second and carrier.node.op.name == "scf.for":
            # Only earlier iterations conflict, so the set need not wait for this one's op.
            start, second = carrier.inner[0].gaps[0], later[later.index(carrier) + 1]
        wait = second.before
        # A conflict in GM is often one arm's alone, and then only that arm need wait.
        sinks = late is not wait and not token.access.is_local
        if self._rare or (sinks and not self._hazards.of_pipe[source] & self._on_the_way(start, wait, late)):
            start = wait = late
        is_carried = wait.index < start.index
        twins = (e for e in wait.waits if (e.source, e.destination, e.is_carried) == (source, destination, is_carried))
        edge = None if self._rare else next((twin for twin in twins if not twin.relay), None)
        if edge and not is_carried and edge.set.index < start.index:
            edge.remove()
            edge = None
        if edge and is_carried and edge.set.index >= start.index:  # It was not enough, so order all that came before.
            edge, start, is_carried = None, wait, False
        elif edge and is_carried:
            edge.remove()
            self._carried[wait.stretch.loops[0]].remove(edge)
        edge = Edge(source, destination, start, wait)
        edge.rare = self._rare
        known = self._known[start][source] & ~self._hazards.of_pipe[source] if start in self._known else -1
        if is_carried:
            outermost, innermost = wait.stretch.loops[0], wait.stretch.loops[-1]
            self._carried.setdefault(outermost, []).append(edge)
            assert isinstance(innermost.node, Loop)
            section = self._between(wait, start)
            known = self._hazards.aged(known, innermost.node.number) & (section | self._between(innermost.before, wait))
            edge.guess = (
                known | self._between(start, outermost.after) | self._between(outermost.before, innermost.before)
            )
        else:
            lapped = sum(
                self._hazards.earlier_laps[a.node.number] for a in wait.stretch.loops if isinstance(a.node, Loop)
            )
            edge.guess = known | self._between(start, wait) & ~lapped
        edge.guess &= ~(1 << bit)
        return wait


def _join(left: State, right: State) -> State:
    return left if left is right else left | {key: mask | left.get(key, 0) for key, mask in right.items()}
