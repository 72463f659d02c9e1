"""Which values may fill which roles of a row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ..ir import Value
from ..types import MultiTileType, OpaqueType, PointerType, ScalarType, TileType, Type, ViewType
from .schema import Kind, Operand, Row

Roles = dict[str, tuple[Value, ...]]
_KINDS = {
    TileType: Kind.TILE,
    MultiTileType: Kind.MULTI_TILE,
    ViewType: Kind.VIEW,
    PointerType: Kind.POINTER,
    ScalarType: Kind.SCALAR,
    OpaqueType: Kind.OPAQUE,
}


def is_integer(type: Type) -> bool:
    """Whether it is an integer type or `index`."""
    return isinstance(type, ScalarType) and not type.is_float


def accepts(operand: Operand, value: Value) -> bool:
    return _KINDS[type(value.type)] in operand.kind or (Kind.INDEX in operand.kind and is_integer(value.type))


def is_required(operand: Operand) -> bool:
    return not operand.optional and not operand.variadic


def bind(
    operands: Sequence[Operand], values: Sequence[Value], accepts: Callable[[Operand, Value], bool] = accepts
) -> Roles | None:
    """Gives the values to the roles in order. An optional or variadic role takes as many as leaves the rest a fit."""
    if not operands:
        return None if values else {}
    operand, rest = operands[0], operands[1:]
    most, limit = 0, len(values) if operand.variadic else min(1, len(values))
    while most < limit and accepts(operand, values[most]):
        most += 1
    for count in range(most, is_required(operand) - 1, -1):
        if len(values) - count > len(rest) and not any(later.variadic for later in rest):
            break
        if (roles := bind(rest, values[count:], accepts)) is not None:
            return {operand.name: tuple(values[:count]), **roles} if count else roles
    return None


def fits(row: Row, roles: Roles, attrs: Collection[str]) -> bool:
    operands = {operand.name: operand for operand in (*row.ins, *row.outs)}
    return (
        all(role in operands and accepts(operands[role], values[0]) for role, values in roles.items())
        and all(role in roles for role, operand in operands.items() if is_required(operand))
        and {attr.name for attr in row.attrs if attr.required} <= set(attrs) <= {attr.name for attr in row.attrs}
    )


def kind_text(kind: Kind) -> str:
    return " or ".join(str(member.name).lower().replace("_", "-") for member in kind)


def signature(operands: Sequence[Operand]) -> str:
    marks = ["..." if operand.variadic else "?" if operand.optional else "" for operand in operands]
    return ", ".join(f"{operand.name}{mark}: {kind_text(operand.kind)}" for operand, mark in zip(operands, marks))
