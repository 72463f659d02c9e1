"""The dependence graph of a block. Its nodes are the ops that have effects; the others follow their users."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ...frontend.ir import Block, Op
from ...frontend.targets import Pipe
from ..model.disjoint import Disjointness
from ..model.program import Access, Branch, Step, steps, walk
from ..model.regions import members
from ..model.state import mutable_operands, rebinds
from .lifetimes import Lifetimes

# Longer blocks are ordered in pieces of this many ops with effects, which keeps the work linear.
_PIECE = 250


class Unit:
    """An op of the block, with all that is inside it."""

    def __init__(self, op: Op, index: int, steps: list[Step]) -> None:
        self.op, self.index, self.steps = op, index, steps
        self.is_fence = any(inner.row.fence for inner in op.walk())
        self.has_effects = self.is_fence or any(step.accesses for step in steps)
        self.after: dict[Unit, None] = {}  # What it directly depends on.
        self.needs: dict[Unit, None] = {}  # The same among units with effects, through those without.

    @property
    def pipes(self) -> set[Pipe]:
        return {access.pipe for step in self.steps for access in step.accesses}


class Dependences:
    def __init__(self, lifetimes: Lifetimes, disjoint: Disjointness) -> None:
        self._cells, self._disjoint = lifetimes.cells, disjoint
        self._steps: dict[Op, list[Step]] = defaultdict(list)
        for node in walk(lifetimes.program.body):
            if isinstance(node, Step) or (isinstance(node, Branch) and node.op.name == "func.call"):
                self._steps[node.op] += steps([node])

    def pieces(self, block: Block) -> list[list[Unit]]:
        """Runs of the block's ops that may each be reordered. A fence is a piece of its own."""
        pieces: list[list[Unit]] = [[]]
        count = 0
        for index, op in enumerate(block.ops[:-1]):
            unit = Unit(op, index, [step for inner in op.walk() for step in self._steps.get(inner, ())])
            if unit.is_fence or (pieces[-1] and pieces[-1][-1].is_fence) or count >= _PIECE:
                pieces.append([])
                count = 0
            pieces[-1].append(unit)
            count += unit.has_effects
        for piece in pieces:
            self._link(piece)
        return pieces

    def _link(self, units: list[Unit]) -> None:
        writer: dict[Hashable, Unit] = {}
        readers: dict[Hashable, list[Unit]] = defaultdict(list)
        in_gm: list[tuple[Unit, Step, Access]] = []
        for unit in units:
            read, written = self._footprint(unit)
            unit.after.update((writer[key], None) for key in (*read, *written) if key in writer)
            for key in written:
                unit.after.update(dict.fromkeys(readers.pop(key, ())))
                writer[key] = unit
            for key in read:
                readers[key].append(unit)
            mine = [(unit, step, access) for step in unit.steps for access in step.accesses if not access.is_local]
            for _, step, access in mine:
                for other, earlier, rival in in_gm:
                    if (access.writes or rival.writes) and other not in unit.after:
                        if not self._disjoint.apart(rival, earlier.context, access, step.context):
                            unit.after[other] = None
            in_gm += mine
            unit.after.pop(unit, None)
            for other in unit.after:
                unit.needs.update({other: None} if other.has_effects else other.needs)

    def _footprint(self, unit: Unit) -> tuple[list[Hashable], list[Hashable]]:
        """The values, handles and cells that a unit reads, and those that it writes."""
        read: list[Hashable] = []
        written: list[Hashable] = list(unit.op.results)
        for op in unit.op.walk():
            read += [*op.uses(), *mutable_operands(op)]
            written += [handle] if (handle := rebinds(op)) else []
        for step in unit.steps:
            # Copies of one source op keep their order, so that the nth run of an op means the same in every version.
            written.append(step.op.origin)
            for use in self._cells.uses[step]:
                (written if use.access.writes else read).extend(members(use.touched))
        return read, written


def arranged(piece: Sequence[Unit], order: Iterable[Unit]) -> list[Op]:
    """All of a piece's ops, with those in `order` in that order and each other one just before it is first needed."""
    constants = [unit for unit in piece if unit.op.name == "arith.constant"]
    return [
        unit.op for unit in on_demand((*constants, *order, *piece), lambda unit: unit.after, lambda unit: unit.index)
    ]


def on_demand(
    goals: Iterable[Unit], before: Callable[[Unit], Iterable[Unit]], rank: Callable[[Unit], int]
) -> list[Unit]:
    """The goals in order, each after whatever must come `before` it and has not yet, which goes by `rank`."""
    done: dict[Unit, None] = {}
    for goal in goals:
        pending = [goal]
        while pending:
            if missing := [unit for unit in before(pending[-1]) if unit not in done]:
                pending += sorted(missing, key=rank, reverse=True)
            else:
                done[pending.pop()] = None
    return list(done)
