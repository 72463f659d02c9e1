"""The places where sync can go, and the flags that lead from one to another."""

from __future__ import annotations

from collections.abc import Iterator

from ...frontend.ir import Block
from ...frontend.targets import Core, Pipe
from ..model import expr
from ..model.expr import Expr, Term
from ..model.program import Branch, Loop, Node, Step, Sync, blocks


class Gap:
    """The place between two ops of a block. Its sets come first, then its waits, then its barriers."""

    __slots__ = ("barriers", "index", "position", "rare_barriers", "sets", "stretch", "waits")

    def __init__(self, stretch: Stretch, index: int, position: int) -> None:
        self.stretch, self.index = stretch, index
        self.position = position  # Grows in text order.
        self.sets: list[Edge] = []
        self.waits: list[Edge] = []
        self.barriers: list[Pipe] = []
        self.rare_barriers: list[Pipe] = []  # Only a negative argument needs these: see `clamps`.


class Stretch:
    """A block: its items, with a gap before each and one at the end."""

    __slots__ = ("block", "core", "gaps", "items", "loops", "parent")

    def __init__(self, block: Block | None, parent: Item | None, loops: tuple[Item, ...], core: Core | None) -> None:
        self.block = block  # None inside a call, where nothing can be inserted.
        self.parent, self.loops, self.core = parent, loops, core
        self.items: list[Item] = []
        self.gaps: list[Gap] = []


class Item:
    __slots__ = ("index", "inner", "node", "stretch")

    def __init__(self, node: Node, stretch: Stretch, index: int) -> None:
        self.node, self.stretch, self.index = node, stretch, index
        self.inner: list[Stretch] = []

    @property
    def before(self) -> Gap:
        return self.stretch.gaps[self.index]

    @property
    def after(self) -> Gap:
        return self.stretch.gaps[self.index + 1]

    def ancestry(self) -> list[Item]:
        """From the top of the function down to this item, or to the call that it is in."""
        above = self.stretch.parent.ancestry() if self.stretch.parent else []
        return [*above, self] if self.stretch.block else above


class Edge:
    """A set and its wait, in one block. If the wait comes first, the flag is carried round a loop.

    A carried flag is up whenever control is outside the ops between its wait and its set. So it may be primed
    before any loop around them, and it is balanced whichever branches and trip counts follow.
    """

    __slots__ = ("destination", "drain", "guess", "id", "prime", "rare", "relay", "set", "shared", "source", "wait")

    def __init__(self, source: Pipe, destination: Pipe, set: Gap, wait: Gap) -> None:
        self.source, self.destination = source, destination
        self.set, self.wait = set, wait
        self.prime, self.drain = set, wait  # The id is in use between these.
        self.guess = -1  # The accesses that it does not carry, until a sweep has passed its set.
        self.shared = False  # Moved or merged for lack of ids.
        self.rare = False  # Only a negative argument needs it. Its set and wait are then in one gap.
        self.relay: Edge | None = None  # The first of the carried edges that are one flag with it: see `relays`.
        self.id = 0
        set.sets.append(self)
        wait.waits.append(self)

    @property
    def is_carried(self) -> bool:
        return self.wait.index < self.set.index

    def move(self, set: Gap, wait: Gap) -> None:
        self.remove()
        self.set, self.wait = set, wait
        if not self.is_carried:
            self.prime, self.drain = set, wait
        set.sets.append(self)
        wait.waits.append(self)

    def remove(self) -> None:
        self.set.sets.remove(self)
        self.wait.waits.remove(self)


class Outline:
    """The code that one core runs."""

    def __init__(self, body: list[Node], block: Block, core: Core | None, known: dict[Expr, Term]) -> None:
        self.gaps: list[Gap] = []
        self.items: dict[Step, Item] = {}
        self.syncs: list[Sync] = []
        self.known = known
        self.top = self._stretch(body, Stretch(block, None, (), core))

    def _stretch(self, nodes: list[Node], stretch: Stretch) -> Stretch:
        self._add_gap(stretch)
        for node in (node for node in nodes if isinstance(node, Step | Sync | Branch | Loop)):
            item = Item(node, stretch, len(stretch.items))
            stretch.items.append(item)
            if isinstance(node, Step):
                self.items[node] = item
            elif isinstance(node, Sync):
                self.syncs.append(node)
            for inner, block in self._inner_blocks(node, stretch):
                loops = (*stretch.loops, item) if isinstance(node, Loop) else stretch.loops
                core = Core(node.op.name.rpartition(".")[2]) if node.op.name.startswith("pto.section") else stretch.core
                item.inner.append(self._stretch(inner, Stretch(block, item, loops, core)))
            self._add_gap(stretch)
        return stretch

    def _inner_blocks(self, node: Node, stretch: Stretch) -> Iterator[tuple[list[Node], Block | None]]:
        """Those that may run: for a branch the arms that may be taken, for a `scf.for` just its body."""
        regions: list[Block | None] = [*node.op.regions, None, None] if stretch.block else [None, None]
        if isinstance(node, Branch):
            condition = expr.substitute(node.condition, self.known)
            for arm, block, taken in zip(node.arms, regions, (1, 0)):
                if not isinstance(condition, int) or bool(condition) == taken:
                    yield arm, block
        elif isinstance(node, Loop) and node.trips != 0:
            yield from zip(blocks(node)[node.trips is not None :], regions)

    def _add_gap(self, stretch: Stretch) -> None:
        self.gaps.append(Gap(stretch, len(stretch.gaps), len(self.gaps)))
        stretch.gaps.append(self.gaps[-1])

    def edges(self) -> dict[tuple[Pipe, Pipe], list[Edge]]:
        """By source and destination, in the order of their waits."""
        edges: dict[tuple[Pipe, Pipe], list[Edge]] = {}
        for edge in (edge for gap in self.gaps for edge in gap.waits):
            edges.setdefault((edge.source, edge.destination), []).append(edge)
        return edges
