"""Operands, attributes and rules that the rows of structural ops share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise

from ..errors import InputError
from ..ir import Op, Value
from ..targets import Target
from ..type_syntax import type_text
from ..types import MultiTileType, OpaqueType, PointerType, ScalarType, TileType, Type, ViewType
from .schema import Attr, Kind, Operand, Rule

I32_MAX = (1 << 31) - 1


def fault(op: Op, message: str) -> InputError:
    return InputError(op.location, f"{op.name} {message}")


def index(name: str, optional: bool = False, variadic: bool = False) -> Operand:
    return Operand(name, Kind.INDEX, optional=optional, variadic=variadic)


def scalar(name: str, optional: bool = False) -> Operand:
    return Operand(name, Kind.SCALAR, optional=optional)


def handle(name: str) -> Operand:
    return Operand(name, Kind.OPAQUE)


def enum(name: str, spelling: str, choices: str, required: bool = True) -> Attr:
    cases = tuple(choices.split())
    return Attr(name, str, cases, None if required else cases[0], required, spelling)


def gives(*types: Type) -> Callable[[Op], tuple[Type, ...]]:
    return lambda op: types


def like(role: str) -> Callable[[Op], tuple[Type, ...]]:
    return lambda op: (op[role].type,)


def element_type(value: Value) -> ScalarType:
    assert isinstance(value.type, TileType | ViewType | PointerType)
    return value.type.dtype


def view_type(value: Value) -> ViewType:
    assert isinstance(value.type, ViewType)
    return value.type


def slot_type(type: Type) -> Type:
    return type.slot if isinstance(type, MultiTileType) else type


def type_name(type: Type) -> str:
    """The name of a scalar type or handle, or the full text of another type."""
    return type.name if isinstance(type, ScalarType | OpaqueType) else type_text(type)


def list_text(types: Iterable[Type]) -> str:
    return f"({', '.join(map(type_text, types))})"


def values_of(op: Op, role: str) -> tuple[Value, ...]:
    return tuple(op.results) if role == "result" else op.many(role)


def same_types(op: Op, what: str, found: Iterable[Value], wanted: Iterable[Type]) -> None:
    types, wanted = [value.type for value in found], list(wanted)
    if types != wanted:
        raise fault(op, f"needs {what} of type {list_text(wanted)}, not {list_text(types)}")


def as_inferred(op: Op, target: Target) -> None:
    assert op.row.results
    same_types(op, "a result", op.results, op.row.results(op))


def typed(role: str, *names: str) -> Rule:
    """The role, or "result", has one of these scalar or handle types."""

    def rule(op: Op, target: Target) -> None:
        for value in values_of(op, role):
            if type_name(value.type) not in names:
                raise fault(op, f"needs its {role} to be {' or '.join(names)}, not {type_text(value.type)}")

    return rule


def holds(role: str, *names: str) -> Rule:
    def rule(op: Op, target: Target) -> None:
        for value in op.many(role):
            if (found := element_type(value).name) not in names:
                raise fault(op, f"needs the element type of {role} to be {' or '.join(names)}, not {found}")

    return rule


def alike(what: str, key: Callable[[Value], object], *roles: str) -> Rule:
    """The operands in these roles, and "result", agree in `key`."""

    def rule(op: Op, target: Target) -> None:
        values = [(role, value) for role in roles for value in values_of(op, role)]
        for (role, value), (next_role, other) in pairwise(values):
            if key(value) != key(other):
                found = f"{value} is {type_text(value.type)} and {other} is {type_text(other.type)}"
                raise fault(op, f"needs {role} and {next_role} to have the same {what}, but {found}")

    return rule


def one_type(*roles: str) -> Rule:
    return alike("type", lambda value: value.type, *roles)


def one_element_type(*roles: str) -> Rule:
    return alike("element type", element_type, *roles)


def check_range(op: Op, what: str, number: int | None, low: int, high: int | None = None) -> None:
    """`number` is None if it is absent or known only at run time."""
    if number is not None and (number < low or (high is not None and number > high)):
        bounds = f"at least {low}" if high is None else f"in the range {low} to {high}"
        raise fault(op, f"needs {what} to be {bounds}, not {number}")


def in_range(name: str, low: int, high: int = I32_MAX) -> Rule:
    """An attribute, or the constant operand that may stand in its place, lies within bounds."""
    return lambda op, target: check_range(
        op, name, op[name].constant if name in op.operands else op.attrs.get(name), low, high
    )
