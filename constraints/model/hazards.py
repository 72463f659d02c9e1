"""Gives every access a bit, so that a set of earlier accesses is one integer, and says which ones matter to a step.

An access whose address changes from one iteration to the next has a further bit for each enclosing loop:
"as it ran in an earlier iteration of that loop".
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...frontend.targets import Pipe, Space, Target
from .disjoint import Disjointness
from .expr import Term
from .orderings import UNDISPUTED, clashes, ordered_by
from .program import Access, Step
from .pruning import contest
from .regions import Span, SpanIndex, members


class Token(NamedTuple):
    step: Step
    access: Access
    loop: int | None  # The outermost loop that has gone round since the access ran.


class Demand(NamedTuple):
    access: Access
    rivals: int  # The tokens that it may conflict with.


class Hazards:
    def __init__(self, steps: Iterable[Step], target: Target, disjoint: Disjointness, trusted: frozenset[str]) -> None:
        self.tokens: list[Token] = []
        self.of_pipe = [0] * len(Pipe)
        self.issued: dict[Step, int] = {}  # The tokens that running a step creates.
        self.demands: dict[Step, list[Demand]] = {}
        self.assumed: set[str] = set()
        self.trusted = trusted
        self._target, self._disjoint = target, disjoint
        self._ageing: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._cleared: dict[tuple[Step, int], int] = defaultdict(int)
        self.earlier_laps: dict[int, int] = defaultdict(int)  # By loop: the tokens of its earlier iterations.
        self._supposed: tuple[Term, ...] = ()
        self.needed_supposition = False
        self._number(steps)
        self._find_rivals()

    def _number(self, steps: Iterable[Step]) -> None:
        self.issued = dict.fromkeys(steps, 0)
        self._masks: list[tuple[Step, Access, int]] = []
        is_contested = contest(self.issued, self._disjoint.may_alias)
        pairs = [(step, access) for step in self.issued for access in filter(is_contested, step.accesses)]
        # Numbered pipe by pipe, the sets that arise are a few intervals.
        for step, access in sorted(pairs, key=lambda pair: pair[1].pipe):
            first = len(self.tokens)
            loops = () if access.region.is_static else step.context.loops
            self.tokens += [Token(step, access, loop) for loop in (None, *loops)]
            for depth, loop in enumerate(loops, 1):
                self.earlier_laps[loop] |= 1 << first + depth
                for age in (0, *range(depth + 1, len(loops) + 1)):
                    self._ageing[loop][depth - age] |= 1 << first + age
            mask = (1 << len(self.tokens)) - (1 << first)
            self.issued[step] |= 1 << first
            self.of_pipe[access.pipe] |= mask
            self._masks.append((step, access, mask))

    def _spans(self, access: Access) -> tuple[Span, ...]:
        """In GM, each pointer argument stands for one unit of a line."""
        if access.is_local:
            return access.spans
        root = access.region.root
        return (
            ((root, root + 1),) if isinstance(root, int) and root and not self._disjoint.may_alias else ((0, 1 << 62),)
        )

    def _find_rivals(self) -> None:
        entries: dict[Space, list[tuple[Span, int]]] = defaultdict(list)
        writers = 0
        for _, access, mask in self._masks:
            entries[access.region.space] += [(span, mask) for span in self._spans(access)]
            writers |= mask if access.writes else 0
        indexes = {space: SpanIndex(spans) for space, spans in entries.items()}
        self.demands = {step: [] for step in self.issued}
        for step, access, _ in self._masks:
            rivals = indexes[access.region.space].overlapping(self._spans(access))
            if not access.writes and access.region.space is not Space.ACC:
                rivals &= writers
            if access.pipe in self._target.ordered_pipes:
                rivals &= ~self.of_pipe[access.pipe]
            if rivals:
                self.demands[step].append(Demand(access, rivals))

    def suppose(self, *facts: Term) -> None:
        """From now on, conflicts are judged as if these held."""
        self._supposed, self.needed_supposition = facts, False
        self._cleared.clear()

    def ageing(self, loop: int) -> dict[int, int]:
        """The tokens that move when `loop` goes round, by how many bits they move up."""
        return self._ageing.get(loop, {})

    def aged(self, tokens: int, loop: int) -> int:
        moved = 0
        for shift, mask in self.ageing(loop).items():
            moved |= (tokens & mask) << shift if shift > 0 else (tokens & mask) >> -shift
            tokens &= ~mask
        return tokens | moved

    def conflicts(self, step: Step, index: int, unordered: int) -> Iterator[int]:
        """The tokens among `unordered` that a demand of the step really must wait for, latest first on each pipe."""
        access, rivals = self.demands[step][index]
        if not rivals & unordered:
            return
        for bit in members(rivals & unordered & ~self._cleared[step, index]):
            if self._is_harmless(self.tokens[bit], step, access):
                self._cleared[step, index] |= 1 << bit
            else:
                yield bit

    def remaining_rivals(self, step: Step, index: int) -> int:
        return self.demands[step][index].rivals & ~self._cleared[step, index]

    def _is_harmless(self, token: Token, step: Step, access: Access) -> bool:
        earlier = token.step
        if not clashes(token.access, access):
            return True
        reason = ordered_by(earlier, token.access, step, access, self._target)
        if reason == UNDISPUTED:
            return True
        context = None if token.access.region.is_static else earlier.context
        # Once its loop has ended, an access of any iteration is just one with an unknown counter.
        loop = token.loop if token.loop in step.context.loops else None
        here = step.context._replace(guards=(*step.context.guards, *self._supposed)) if self._supposed else step.context
        if self._disjoint.apart(token.access, context, access, here, loop):
            is_static = access.region.is_static and token.access.region.is_static
            self.needed_supposition |= bool(self._supposed) and not is_static
            return True
        if reason is None or reason not in self.trusted:
            return False
        self.assumed.add(reason)
        return True
