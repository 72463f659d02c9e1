"""Applies a change of order, addresses or sync to a lowered program, which is far quicker than lowering it again.

The search ranks candidates on these. What is emitted is always lowered afresh and checked.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import count

from ...frontend.ir import Block, Op
from ...frontend.targets import Core
from ..model.lower import on_core
from ..model.program import Access, Branch, Loop, Node, Program, Step, Sync, blocks


def retraced(program: Program, addresses: Mapping[Op, int], added: frozenset[Op] = frozenset()) -> Program:
    """The program with its blocks' ops as they now stand, and with allocations moved to `addresses`.

    `added` are sync ops, and sections around them, that were not there when it was lowered.
    """
    shifts = {op: shift for op, at in addresses.items() if isinstance(shift := at - program.homes[op].address, int)}
    positions = count()

    def rebuild(nodes: list[Node], block: Block | None) -> list[Node]:
        if block is not None:
            by_op = defaultdict(list)
            for node in nodes:
                by_op[node.op].append(node)
            nodes = [node for op in block.ops for node in ([_sync_node(op)] if op in added else by_op.get(op, ()))]
        return [node if node.op in added else visit(node, block is not None) for node in nodes]

    def visit(node: Node, is_own: bool) -> Node:
        if isinstance(node, Step):
            accesses = [_shifted(a, shifts.get(a.homes[0], 0)) if a.homes else a for a in node.accesses]
            step = Step(node.op, accesses, node.scalars, node.context, next(positions))
            step.result = node.result
            return step
        if not isinstance(node, Branch | Loop):
            return node
        regions: list[Block | None] = list(node.op.regions) if is_own else []
        regions = [None, *regions] if node.op.name == "scf.for" else regions
        first, second = (rebuild(inner, region) for inner, region in zip(blocks(node), (*regions, None, None)))
        return (
            node._replace(arms=(first, second)) if isinstance(node, Branch) else node._replace(head=first, body=second)
        )

    homes = program.homes | {op: program.homes[op]._replace(address=address) for op, address in addresses.items()}
    return program._replace(body=rebuild(program.body, program.function.body), homes=homes)


def _shifted(access: Access, shift: int) -> Access:
    if not shift:
        return access
    region, spans, part = access.region, access.spans, access.part
    return access._replace(
        region=region._replace(start=region.start + shift),
        spans=tuple([(start + shift, end + shift) for start, end in spans]),
        part=part and part._replace(start=part.start + shift),
    )


def _sync_node(op: Op) -> Node:
    if op.regions:
        return Branch(op, on_core(Core(op.name.rpartition(".")[2])), ([_sync_node(op.regions[0].ops[0])], []))
    if op.name == "pto.barrier":
        return Sync(op, "barrier", op.attrs["pipe"], op.attrs["pipe"], 0, None)
    return Sync(
        op, "set" if op.name == "pto.set_flag" else "wait", op.attrs["src"], op.attrs["dst"], op.attrs["id"], None
    )
