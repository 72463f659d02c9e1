"""What an op does apart from memory: the handles and scalar arrays that it changes, and whether it pins the order."""

from __future__ import annotations

from ...frontend.ir import Op, Value
from ...frontend.types import MultiTileType, OpaqueType, TileType
from .memory import handle_of

_REBOUND_ROLE = {
    "pto.set_validshape": "tile",
    "pto.tassign": "tile",
    "pto.tget_scale_addr": "dst",
    "pto.local_array_set": "array",
    "pto.eventid_array_set": "array",
    "pto.struct_set": "array",
}
REBINDING_OPS = tuple(_REBOUND_ROLE)


def rebinds(op: Op) -> Value | None:
    return handle_of(op[_REBOUND_ROLE[op.name]]) if op.name in _REBOUND_ROLE else None


def mutable_operands(op: Op) -> list[Value]:
    return [handle_of(value) for value in op.uses() if isinstance(value.type, TileType | MultiTileType | OpaqueType)]
