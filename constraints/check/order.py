"""Checks that reordering kept every dependence: of two ops that changed places, neither affects the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping

from ...frontend.ir import Block, Op
from ...frontend.targets import Space
from ..model.disjoint import Disjointness
from ..model.program import Access, Branch, Program, Step, steps, walk
from ..model.regions import Span, SpanIndex, members
from ..model.state import mutable_operands, rebinds
from .errors import PlanRejected


def check_order(source: Program, original: Mapping[Block, list[Op]], disjoint: Disjointness) -> None:
    """`source` was lowered while each block's ops were `original`; the blocks now hold their new order."""
    by_op: dict[Op, list[Step]] = defaultdict(list)
    for node in walk(source.body):
        if isinstance(node, Step) or (isinstance(node, Branch) and node.op.name == "func.call"):
            by_op[node.op] += steps([node])
    for block, ops in original.items():
        if block.ops != ops:
            if sorted(map(id, block.ops)) != sorted(map(id, ops)) or block.ops[-1] is not ops[-1]:
                raise PlanRejected(ops[0].location, "reordering lost or repeated an op")
            _check_block(ops, block.ops, by_op, disjoint)


def _check_block(old: list[Op], new: list[Op], by_op: Mapping[Op, list[Step]], disjoint: Disjointness) -> None:
    touches = {op: [(s, a) for inner in op.walk() for s in by_op.get(inner, ()) for a in s.accesses] for op in old}
    spans: dict[Space, list[tuple[Span, int]]] = defaultdict(list)
    users: dict[Hashable, int] = defaultdict(int)
    changers: dict[Hashable, int] = defaultdict(int)
    fences = effects = 0
    for index, op in enumerate(old):
        for _, access in touches[op]:
            spans[access.region.space] += [(span, 1 << index) for span in _bounds(access)]
        for inner in op.walk():
            for value in (*inner.uses(), *mutable_operands(inner)):
                users[value] |= 1 << index
            for changed in filter(None, (rebinds(inner), *inner.results)):
                changers[changed] |= 1 << index
            fences |= inner.row.fence << index
        effects |= bool(touches[op]) << index
    indexes = {space: SpanIndex(entries) for space, entries in spans.items()}
    ranks, placed = {op: index for index, op in enumerate(old)}, 0
    for op in new:
        rank = ranks[op]
        jumped = placed >> rank << rank  # Ops that came after this one and now come before it.
        placed |= 1 << rank
        if not jumped:
            continue
        bound = (fences | effects) if fences >> rank & 1 else fences if touches[op] else 0
        for inner in op.walk():
            for handle in mutable_operands(inner):
                bound |= changers[handle]
            for changed in filter(None, (rebinds(inner), *inner.results)):
                bound |= users[changed]
        for step, access in touches[op]:
            for index in members(jumped & indexes[access.region.space].overlapping(_bounds(access))):
                for later, other in touches[old[index]]:
                    if other.region.space is access.region.space and (access.writes or other.writes):
                        bound |= (not disjoint.apart(access, step.context, other, later.context)) << index
        for index in members(jumped & bound):
            raise PlanRejected(
                op.location, f"{old[index].name} at line {old[index].location.line} was moved above this op"
            )


def _bounds(access: Access) -> tuple[Span, ...]:
    return access.spans if access.is_local else ((0, 1),)
