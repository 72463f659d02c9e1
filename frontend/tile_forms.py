"""Rewrites of tile ops that need to see more than the op itself."""

from __future__ import annotations

from .ir import Function, Op, Value
from .ops import make_op
from .ops.arrange import EVEN_CONCAT
from .ops.rules import ceil_div
from .ops.scratch import BLOCK, vec_tile
from .types import INDEX, Dim, ScalarType

_RESIZING = ("pto.set_validshape", "func.call")


def settle_tile_forms(function: Function) -> None:
    ops = list(function.body.walk())
    for block in (function.body, *(region for op in ops for region in op.regions)):
        block.ops = [new for op in block.ops for new in _with_threshold_tile(op)]
    # A tile that passes through an op with regions, a select or a call may be resized under another name.
    exposed = (op for op in ops if op.name in _RESIZING or not op.name.startswith("pto."))
    resized = {value for op in exposed for value in op.uses()}
    for op in ops:
        if op.name == "pto.tconcat":
            left, right, width = (_fixed_valid_cols(op[role], resized) for role in ("src0", "src1", "dst"))
            if left and right and left + right == width and left * op["dst"].tile.dtype.size % BLOCK == 0:
                op.row = EVEN_CONCAT


def _fixed_valid_cols(tile: Value, resized: set[Value]) -> Dim:
    given = tile.op.get("valid_col") if tile.op and tile.op.name == "pto.alloc_tile" and tile not in resized else None
    return given.constant if given else tile.tile.valid_cols


def _with_threshold_tile(op: Op) -> list[Op]:
    """The library's comparing gather takes a threshold for each row, so a scalar one is written into a tile."""
    threshold = op.get("threshold") if op.name == "pto.tgather" else None
    if threshold is None or not isinstance(threshold.type, ScalarType):
        return [op]
    rows, per_block = op["src"].tile.rows, BLOCK // threshold.type.size
    ops = [make_op("pto.alloc_tile", op.location)]
    tile = ops[0].add_result("thresholds", vec_tile(threshold.type, ceil_div(rows, per_block), per_block))
    for row in range(rows):
        index = make_op("arith.constant", op.location, {"value": row})
        offset = index.add_result(f"c{row}", INDEX)
        ops += [index, make_op("pto.tsetval", op.location, offset=offset, value=threshold, dst=tile)]
    op.operands["threshold"] = (tile,)
    return [*ops, op]
