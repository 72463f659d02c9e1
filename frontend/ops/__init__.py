"""The op table: one row per op, or per form of an op that has several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import Location
from ..ir import Block, Op, Value
from .binding import fits
from .comm import COMM_ROWS
from .control import CONTROL_ROWS
from .memory import MEMORY_ROWS
from .pipes import PIPE_ROWS
from .scalar import SCALAR_ROWS, SIGNED_PAIRS
from .schema import Row
from .sync import SYNC_ROWS
from .tiles import TILE_ROWS
from .views import VIEW_ROWS

ROWS: dict[str, tuple[Row, ...]] = {}
for _row in (*CONTROL_ROWS, *SCALAR_ROWS, *MEMORY_ROWS, *VIEW_ROWS, *SYNC_ROWS, *PIPE_ROWS, *COMM_ROWS, *TILE_ROWS):
    ROWS[_row.name] = (*ROWS.get(_row.name, ()), _row)

# Other names under which the input may have an op.
SYNONYMS = {
    "return": "func.return",
    "call": "func.call",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "pto.load_scalar": "pto.load",
    "pto.store_scalar": "pto.store",
    "pto.inttoptr": "pto.castptr",
    "pto.ptrtoint": "pto.castptr",
    "pto.pointer_cast": "pto.alloc_tile",
    "pto.subset": "pto.subview",
    "pto.record_event": "pto.set_flag",
    "pto.wait_event": "pto.wait_flag",
    "pto.barrier_sync": "pto.barrier",
    "pto.get_buf_dyn": "pto.get_buf",
    "pto.rls_buf_dyn": "pto.rls_buf",
    **{f"pto.{name}": f"arith.{name}i" for name in ("and", "or", "xor", "shl")},
    **{f"pto.{name}": f"arith.{name}" for name in ("constant", "select", "addi", "subi", "muli", "trunci")},
    **{f"pto.{name}f": f"arith.{name}f" for name in ("add", "sub", "mul", "div", "rem", "neg")},
}


def rows_written_as(name: str) -> tuple[Row, ...]:
    """The rows that an op of this name in the input may be."""
    if name in SIGNED_PAIRS:
        return tuple(row for each in SIGNED_PAIRS[name] for row in ROWS[each])
    return ROWS.get(SYNONYMS.get(name, name), ())


def make_op(
    name: str,
    location: Location,
    attrs: dict[str, Any] | None = None,
    regions: list[Block] | None = None,
    **operands: Value | Sequence[Value] | None,
) -> Op:
    """An op of the first form that has these operands and attributes. No rule is run, and it has no results yet."""
    given = {role: (value,) if isinstance(value, Value) else tuple(value) for role, value in operands.items() if value}
    attrs = dict(attrs or {})
    forms = ROWS[name]
    return Op(next((row for row in forms if fits(row, given, attrs)), forms[0]), given, attrs, location, regions)
