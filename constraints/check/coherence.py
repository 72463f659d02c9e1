"""Finds GM bytes that pass between the scalar cache and tile transfers. Flags order the two, but flush nothing."""

from __future__ import annotations

from ...frontend.ir import Op
from ...frontend.targets import Pipe
from ..model.disjoint import Disjointness
from ..model.program import Access, Program, Step, steps


def uncovered_handover(program: Program, disjoint: Disjointness) -> tuple[Op, Op] | None:
    """A write, and a later access from the other side of the cache that may meet it with no cache op between."""
    code = steps(program.body)
    scalar_roots = {a.region.root for step in code for a in step.accesses if a.pipe is Pipe.S and not a.is_local}
    writes: list[tuple[Step, Access]] = []
    for step in code if scalar_roots else ():
        if step.op.name.startswith("pto.cmo."):
            writes.clear()
        for access in step.accesses if not step.op.row.fence else ():
            if not access.is_local and access.region.root in scalar_roots:
                for earlier, write in writes:
                    crosses = (write.pipe is Pipe.S) != (access.pipe is Pipe.S)
                    if crosses and not disjoint.apart(write, earlier.context, access, step.context):
                        return earlier.op, step.op
                writes = [*writes[-64:], (step, access)] if access.writes else writes
    return None
