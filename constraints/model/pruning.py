"""Leaves out what sync plainly has nothing to do with: pointers that are only read, or that only scalar code uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from ...frontend.ops.schema import ask
from ...frontend.targets import Pipe
from .expr import Term
from .program import Access, Branch, Loop, Node, Program, Step, Sync, steps


def contest(code: Iterable[Step], may_alias: bool) -> Callable[[Access], bool]:
    """A test of whether an access of this code could conflict with any."""
    by_root: dict[Term, list[Access]] = defaultdict(list)
    for access in (access for step in code for access in step.accesses if not access.is_local):
        by_root[access.region.root].append(access)
    if may_alias or not all(isinstance(root, int) and root for root in by_root):
        return lambda access: True
    contested = {
        root
        for root, accesses in by_root.items()
        if any(access.writes for access in accesses) and any(access.pipe is not Pipe.S for access in accesses)
    }
    return lambda access: access.is_local or access.region.root in contested


def pruned(program: Program, may_alias: bool) -> Program:
    is_contested = contest(steps(program.body), may_alias)

    def prune(nodes: list[Node]) -> list[Node]:
        kept: list[Node] = []
        for node in nodes:
            if isinstance(node, Branch):
                arms = prune(node.arms[0]), prune(node.arms[1])
                kept += [node._replace(arms=arms)] if any(arms) else []
            elif isinstance(node, Loop):
                kept.append(node._replace(head=prune(node.head), body=prune(node.body)))
            elif isinstance(node, Step):
                matters = any(map(is_contested, node.accesses)) or ask(
                    node.op.row.hidden_flags, node.op, program.target
                )
                kept += [node] if matters else []
            elif isinstance(node, Sync):
                kept.append(node)
        return kept

    return program._replace(body=prune(program.body))
