"""The latency model. Its cycles rank plans; they do not predict time on a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...frontend.ops.schema import Mode, Work
from ...frontend.targets import Pipe, Space, Target
from ...frontend.types import TileType
from ..model.expr import evaluate, high
from ..model.program import Access, Step

SYNC_CYCLES = 1
_REPEAT = 256
_PARTIAL_REPEAT = 16


class Cost(NamedTuple):
    startup: float  # Paid if the pipe was idle.
    busy: float
    tail: float  # Paid by a barrier or flag that waits for the result.


# Start-up and bytes per cycle, by source and destination.
Bandwidths = Mapping[tuple[Space, Space], tuple[float, float]]
DEFAULT_BANDWIDTHS: Bandwidths = {
    (Space.GM, Space.VEC): (200, 59),
    (Space.GM, Space.MAT): (200, 78),
    (Space.VEC, Space.GM): (200, 109),
    (Space.ACC, Space.GM): (200, 41),
    (Space.MAT, Space.GM): (200, 19),
    (Space.ACC, Space.MAT): (20, 74),
    (Space.MAT, Space.LEFT): (20, 256),
    (Space.MAT, Space.RIGHT): (20, 128),
    (Space.VEC, Space.VEC): (20, 594),
    # No figures are published for these two. They get those of the other moves out of their spaces.
    (Space.ACC, Space.VEC): (20, 74),
    (Space.VEC, Space.MAT): (20, 109),
}
DEVICE_FITTED_BANDWIDTHS: Bandwidths = {
    **DEFAULT_BANDWIDTHS,
    (Space.GM, Space.VEC): (214, 143),
    (Space.GM, Space.MAT): (67, 17),
    (Space.VEC, Space.GM): (107, 16),
    (Space.ACC, Space.GM): (1216, 24),
}
_OTHER_TRANSFER = (20, 19)
# Start-up, cycles per repeat and tail.
_A3_VECTOR = {
    Work.BINARY: (10, 2, 14),
    Work.MINMAX: (10, 2, 14),
    Work.WITH_SCALAR: (12, 1, 15),
    Work.DIV_SCALAR: (11, 4, 19),
    Work.SIMPLE: (12, 1, 15),
    Work.EXP: (13, 2, 22),
    Work.LOG: (13, 2, 22),
    Work.DIV: (11, 4, 19),
    Work.SELECT: (14, 2, 14),
    Work.CONVERT: (14, 2, 18),
    Work.ROW_SUM: (14, 7, 32),
    Work.MERGE_SORT: (20, 78, 0),
}
# Cycles per op and per repeat.
_A5_VECTOR = {
    Work.BINARY: (55, 1.2),
    Work.WITH_SCALAR: (53, 1.1),
    Work.EXP: (63, 2),
    Work.DIV: (65, 1.9),
    Work.DIV_SCALAR: (65, 1.9),
    Work.SELECT: (59, 1.9),
}
_PEER_SPACE = {Pipe.FIX: Space.VEC, Pipe.MTE3: Space.MAT}


def cost(
    step: Step,
    pipe: Pipe,
    values: Mapping[str, Any] | None,
    target: Target,
    bandwidths: Bandwidths = DEFAULT_BANDWIDTHS,
) -> Cost:
    """What the step costs on one of its pipes, with `values` for the variables in its valid shapes, or else at most."""
    accesses = [a for a in step.accesses if a.pipe is pipe]
    tiles = {a.role: a for a in accesses if a.value and isinstance(a.value.type, TileType)}
    sizes = {role: _shape(access, values) for role, access in tiles.items()}
    work, is_fifo = step.op.row.work, step.op.name.startswith(("pto.tpush", "pto.tpop"))
    if pipe in (Pipe.S, Pipe.ALL) or not tiles or (is_fifo and pipe in (Pipe.V, Pipe.MTE1)):
        return Cost(0, 1, 0)
    if work is Work.MATMUL:
        (m, k, size), n = sizes["lhs"], sizes["rhs"][1]
        return Cost(0, 6 + (2 if size == 4 else 1) * -(-m // 16) * -(-n // 16) * -(-k * size // 32), 0)
    lengths = {role: rows * cols * size for role, (rows, cols, size) in sizes.items()}
    if pipe is not Pipe.V or work is Work.COPY:
        outside = _PEER_SPACE.get(pipe, Space.GM) if is_fifo and target.name == "a5" else Space.GM
        source = next((a.region.space for a in accesses if a.reads), outside if is_fifo else None)
        destination = next((a.region.space for a in accesses if a.writes), outside)
        startup, rate = bandwidths.get((source, destination), _OTHER_TRANSFER) if source else _OTHER_TRANSFER
        return Cost(startup, min(lengths.get(role, max(lengths.values())) for role in ("src", "dst")) / rate, 0)
    length = max((n for role, n in lengths.items() if tiles[role].mode is not Mode.SCRATCH), default=0)
    repeats = -(-length // _REPEAT)
    if target.name == "a5":
        fixed, per_repeat = _A5_VECTOR.get(work, (60, 2))
        return Cost(0, fixed + per_repeat * repeats, 0)
    startup, per_repeat, tail = _A3_VECTOR.get(work, (6, 2, 0))
    partial = _PARTIAL_REPEAT if work in (Work.BINARY, Work.MINMAX, Work.DIV) and length % _REPEAT else 0
    return Cost(startup, per_repeat * repeats + partial, tail)


def _shape(access: Access, values: Mapping[str, Any] | None) -> tuple[int, int, int]:
    assert access.value is not None
    type = access.value.tile
    shape = [high(dim) if values is None else evaluate(dim, values) for dim in access.shape]
    rows, cols = (max(0, min(dim, most)) for dim, most in zip(shape, (type.rows, type.cols)))
    return rows, cols, type.dtype.size
