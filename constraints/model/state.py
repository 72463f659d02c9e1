"""What an op does apart from memory: the handles and scalar arrays that it changes, and whether it pins the order."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.ir import Function, Op, Value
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


def loosely_tracked(function: Function) -> set[Value]:
    """Tiles whose valid shape may change under another name.

    In C++, a tile that a branch or loop hands on is sometimes a copy of the handle and sometimes the handle itself.
    """
    merged: set[Value] = set()
    rebound: list[Op] = []
    for op in function.body.walk():
        if op.name.startswith(("scf.", "arith.select")):
            values = (*op.uses(), *op.results, *(arg for region in op.regions for arg in region.args))
            merged.update(handle_of(value) for value in values if isinstance(value.type, TileType))
        elif op.name in _REBOUND_ROLE:
            rebound.append(op)
    rebound = [op for op in rebound if rebinds(op) in merged]
    for op in rebound:
        if op.name != "pto.set_validshape":
            raise InputError(op.location, f"{op.name} on a tile that passes through a branch or loop is not supported")
    return merged if rebound else set()
