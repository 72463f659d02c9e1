"""Which pairs of accesses need sync, and the disputed orderings that may stand in for it."""

from __future__ import annotations

from ...frontend.ops.schema import LIBRARY, Work, ask
from ...frontend.targets import Pipe, Space, Target
from . import expr
from .program import Access, Step
from .regions import Span, first_overlap, merge

A5_MATMUL = "a5-matmul"
OVERRUN = "overrun"
LONG_VECTOR_CHAIN = "long-vector-chain"
LOAD_AFTER_LOAD = "load-after-load"
FIXED_SCRATCH = "fixed-scratch"
SCALAR_TAIL = "scalar-tail"
FIFO_SIGNAL = "fifo-signal"
EMPTY_TILE = "empty-tile"
FRACTAL_WINDOW = "fractal-window"
RELIED_ON_BY_OUR_SYNC = frozenset({A5_MATMUL, OVERRUN})
DISPUTED = RELIED_ON_BY_OUR_SYNC | {
    LONG_VECTOR_CHAIN,
    LOAD_AFTER_LOAD,
    FIXED_SCRATCH,
    SCALAR_TAIL,
    FIFO_SIGNAL,
    EMPTY_TILE,
    FRACTAL_WINDOW,
}
UNDISPUTED = ""
_LONG_CHAIN_BYTES = 16 * 256
_LONG_MATMUL_FRACTALS = 10


def clashes(first: Access, second: Access) -> bool:
    """Whether order matters if they overlap. Devices have failed on two pipes reading one accumulator."""
    return first.writes or second.writes or (first.region.space is Space.ACC and first.pipe is not second.pipe)


def ordered_by(first: Step, a: Access, second: Step, b: Access, target: Target) -> str | None:
    """Why access `a` ends before the later `b` without any sync: UNDISPUTED, a disputed ordering, or None."""
    if (reason := _ordered_by_pipe(first, a, second, b, target)) is not None:
        return reason
    if (a.fractals or b.fractals) and not first_overlap(_narrowest_bytes(a), _narrowest_bytes(b)):
        return FRACTAL_WINDOW
    return EMPTY_TILE if 0 in (*a.shape, *b.shape) else None


def _narrowest_bytes(access: Access) -> list[Span]:
    return (access.fractals and access.fractals.runs()) or merge(access.spans)


def _ordered_by_pipe(first: Step, a: Access, second: Step, b: Access, target: Target) -> str | None:
    if a.pipe is not b.pipe:
        if _is_scalar_tail(second, b, target):
            return UNDISPUTED
        return SCALAR_TAIL if _is_scalar_tail(first, a, target) else None
    if a.pipe in target.ordered_pipes:
        return UNDISPUTED
    if a.pipe is Pipe.M:
        if _accumulates_late(first, a, second, b):
            return UNDISPUTED
        return A5_MATMUL if target.name == "a5" else None
    names = first.op.name, second.op.name
    if a.pipe is Pipe.MTE2 and all(name.startswith(("pto.tload", "pto.tpop")) for name in names):
        return LOAD_AFTER_LOAD
    if a.pipe is Pipe.MTE1 and any(name.startswith(("pto.tpop", "pto.tfree")) for name in names):
        return FIFO_SIGNAL
    if a.role == b.role == LIBRARY:
        return FIXED_SCRATCH
    if a.pipe is Pipe.V and first.position < second.position and _is_long_chain(first, a, second, b):
        return LONG_VECTOR_CHAIN
    return None


def _is_scalar_tail(step: Step, access: Access, target: Target) -> bool:
    """The access is a vector op's closing scalar loop, which the library starts by waiting for the vector pipe."""
    return (
        access.pipe is Pipe.S
        and any(twin.pipe is Pipe.V and twin.role == access.role for twin in step.accesses)
        and (Pipe.V, Pipe.S, 0) in ask(step.op.row.hidden_flags, step.op, target)
    )


def _accumulates_late(first: Step, a: Access, second: Step, b: Access) -> bool:
    if first.op.row.work is not Work.MATMUL or not second.op.get("acc_in") or a.region != b.region:
        return False
    return all(
        (expr.low(rows) // 16) * (expr.low(cols) // 16) >= _LONG_MATMUL_FRACTALS for rows, cols in (a.shape, b.shape)
    )


def _is_long_chain(first: Step, a: Access, second: Step, b: Access) -> bool:
    """The second op reads exactly the long contiguous range that the first wrote, or works in place on it."""
    parts = [access.part and access.part.runs() for access in (a, b)]
    if not parts[0] or parts[0] != parts[1] or len(parts[0]) > 1:
        return False
    wrote_it = any(other.writes and other.part == a.part for other in first.accesses)
    reads_it = any(other.reads and other.part == b.part for other in second.accesses)
    return wrote_it and reads_it and parts[0][0][1] - parts[0][0][0] >= _LONG_CHAIN_BYTES
