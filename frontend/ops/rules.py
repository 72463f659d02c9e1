"""Checks that the tile ops share.

`roles` is a list of role names with spaces between. A check passes over a role that the op lacks and over a
dimension that is known only at run time.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from ..errors import InputError
from ..ir import Op, Value
from ..targets import A3, A5, Target
from ..types import Dim, ScalarType, TileType
from . import common
from .schema import Rule

# In a list of element types, iN stands for every signedness, and these names for their members.
_DTYPE_GROUPS = {
    "f8E4M3": "f8",
    "f8E4M3FN": "f8",
    "f8E5M2": "f8",
    "!pto.f4E1M2x2": "f4",
    "!pto.f4E2M1x2": "f4",
}
INTEGERS = "i8 i16 i32"
FLOATS = "f16 f32"
NUMBERS = "i16 i32 f16 f32"
WIDE_NUMBERS = "i16 i32 f16 bf16 f32"
ALL_NUMBERS = "i8 i16 i32 f16 bf16 f32"
LOW_PRECISION = "f8 hif8 f4"

_LAYOUTS = {
    ("row_major", "none_box"): "ND",
    ("col_major", "none_box"): "DN",
    ("col_major", "row_major"): "NZ",
    ("row_major", "col_major"): "ZN",
    ("row_major", "row_major"): "ZZ",
    ("col_major", "col_major"): "NN",
}
ROW_MAJOR = "ND ZZ ZN"
COL_MAJOR = "DN NZ NN"

# A number, a role (its field of the same name), "role.field", or a function of the op.
Bound = int | str | Callable[[Op], Dim]
Condition = Callable[[Op], object]


def fault(op: Op, value: Value, found: str, needed: str) -> InputError:
    """An error of the form "%x is f16, but pto.texp needs ...", pointing at the operand."""
    location = op.location
    mention = re.compile(re.escape(repr(value)) + r"(?![\w$.#-])").search(location.source_line, location.column - 1)
    if mention:
        location = location._replace(column=mention.start() + 1, width=len(mention[0]))
    notes = [(value.op.location, f"{value!r} is defined here")] if value.op else []
    return InputError(location, f"{value!r} {found}, but {op.name} needs {needed}", notes)


def either(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"


def given(op: Op, roles: str) -> Iterator[tuple[str, Value]]:
    for role in roles.split():
        for value in op.many(role):
            yield role, value


def dtype_of(value: Value) -> ScalarType:
    return value.type if isinstance(value.type, ScalarType) else common.element_type(value)


@cache
def is_among(dtype: ScalarType, names: str) -> bool:
    signless = f"i{dtype.bits}" if dtype.name.startswith(("ui", "si")) else None
    return not {dtype.name.removeprefix("!pto."), signless, _DTYPE_GROUPS.get(dtype.name)}.isdisjoint(names.split())


def layout_of(tile: TileType) -> str:
    return _LAYOUTS[tile.blayout, tile.slayout]


def valid_shape(tile: TileType) -> tuple[Dim, Dim]:
    return tile.valid_rows, tile.valid_cols


def largest_valid_shape(tile: TileType) -> tuple[int, int]:
    rows, cols = valid_shape(tile)
    return tile.rows if rows is None else rows, tile.cols if cols is None else cols


def agree(first: tuple[Dim, ...], second: tuple[Dim, ...]) -> bool:
    return all(a == b or a is None or b is None for a, b in zip(first, second))


def shape_text(shape: tuple[Dim, ...]) -> str:
    return "x".join("?" if dim is None else str(dim) for dim in shape)


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def round_up(number: int, step: int) -> int:
    return ceil_div(number, step) * step


def every(*rules: Rule) -> Rule:
    def check(op: Op, target: Target) -> None:
        for rule in rules:
            rule(op, target)

    return check


def when(condition: Condition, *rules: Rule, otherwise: tuple[Rule, ...] = ()) -> Rule:
    def check(op: Op, target: Target) -> None:
        for rule in rules if condition(op) else otherwise:
            rule(op, target)

    return check


def _on(name: str, rules: tuple[Rule, ...]) -> Rule:
    def check(op: Op, target: Target) -> None:
        for rule in rules if target.name == name else ():
            rule(op, target)

    return check


def on_a3(*rules: Rule) -> Rule:
    return _on(A3.name, rules)


def on_a5(*rules: Rule) -> Rule:
    return _on(A5.name, rules)


def refuse(condition: Condition, reason: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        if condition(op):
            raise common.fault(op, reason)

    return check


def has(*names: str) -> Condition:
    """Whether the op has one of these operands or attributes."""
    return lambda op: any(name in op.operands or name in op.attrs for name in names)


def a5_only(op: Op, target: Target) -> None:
    """a5 only"""
    if target.name != A5.name:
        raise common.fault(op, f"is supported only on a5, and the target is {target.name}")


def dtypes(roles: str, a3: str, a5: str | None = None, case: str = "") -> Rule:
    """The legal element types; on a5 they are those of a3 unless given."""

    def check(op: Op, target: Target) -> None:
        names = a5 if a5 and target.name == A5.name else a3
        for role, value in given(op, roles):
            if not is_among(dtype_of(value), names):
                scope = f"{case and ' '}{case}{f' on {target.name}' if a5 else ''}"
                needed = f"the element type of {role} to be {either(names.split())}{scope}"
                raise fault(op, value, f"is {dtype_of(value).name}", needed)

    check.__doc__ = f"{', '.join(roles.split())}: {a3}{f' (a5: {a5})' if a5 else ''}"
    return check


def conversions(pairs: dict[str, str], case: str = "") -> Rule:
    """The legal element types of dst for each legal type of src."""
    legal_source = dtypes("src", " ".join(pairs), case=case)

    def check(op: Op, target: Target) -> None:
        legal_source(op, target)
        source = dtype_of(op["src"])
        results = " ".join(names for key, names in pairs.items() if is_among(source, key))
        dtypes("dst", results, case=f"when src is {source.name} {case}".strip())(op, target)

    return check


def _alike(roles: str, what: str, key: Callable[[Value], Any], shown: Callable[[Any], str]) -> Rule:
    def check(op: Op, target: Target) -> None:
        seen: list[tuple[str, Value, Any]] = []
        for role, value in given(op, roles):
            mine = key(value)
            for other_role, other, theirs in seen:
                if mine != theirs and not (type(mine) is tuple and agree(mine, theirs)):
                    needed = f"{role} to have the same {what} as {other_role} ({other!r}, {shown(theirs)})"
                    raise fault(op, value, f"has {what} {shown(mine)}", needed)
            seen.append((role, value, mine))

    return check


def same_dtype(roles: str) -> Rule:
    return _alike(roles, "element type", lambda value: dtype_of(value).name, str)


def same_dtype_size(roles: str) -> Rule:
    return _alike(roles, "element size", lambda value: dtype_of(value).size, "{} B".format)


def _unpacked(tile: TileType, rows: Dim, cols: Dim) -> tuple[Dim, Dim]:
    """A shape in numbers, of which an fp4 element holds two."""
    if not is_among(tile.dtype, "f4"):
        return rows, cols
    return (rows, cols and 2 * cols) if tile.is_row_major else (rows and 2 * rows, cols)


def same_shape(roles: str) -> Rule:
    return _alike(roles, "shape", lambda value: _unpacked(value.tile, value.tile.rows, value.tile.cols), shape_text)


def same_valid(roles: str) -> Rule:
    return _alike(roles, "valid shape", lambda value: _unpacked(value.tile, *valid_shape(value.tile)), shape_text)


def spaces(roles: str, names: str = "vec", case: str = "") -> Rule:
    legal = names.split()

    def check(op: Op, target: Target) -> None:
        for role, value in given(op, roles):
            if value.tile.space not in legal:
                needed = f"{role} to be in {either(legal)} memory {case}".strip()
                raise fault(op, value, f"is in {value.tile.space}", needed)

    return check


def layouts(roles: str, names: str) -> Rule:
    legal = names.split()

    def spelled(name: str) -> str:
        return next(f"{name} (blayout={b}, slayout={s})" for (b, s), known in _LAYOUTS.items() if known == name)

    def check(op: Op, target: Target) -> None:
        for role, value in given(op, roles):
            if (layout := layout_of(value.tile)) not in legal:
                broad = {ROW_MAJOR: "row_major", COL_MAJOR: "col_major"}.get(names)
                needed = f"the layout of {role} to be {broad or either([spelled(name) for name in legal])}"
                raise fault(op, value, f"has layout {spelled(layout)}", needed)

    return check


def _amount(number: int, field: str) -> str:
    if field == "fractal":
        return f"fractal={number}"
    unit = "bytes" if field == "size" else field.replace("_", " ")
    return f"{number} {unit.removesuffix('s') if number == 1 else unit}"


def _bounded(holds: Callable[[int, int], bool], wording: str) -> Callable[..., Rule]:
    def rule(roles: str, fields: str, bound: Bound, why: str = "") -> Rule:
        """Bounds fields of `TileType`, such as `valid_rows` or `size`."""

        def limit_of(op: Op, field: str) -> tuple[Dim, str]:
            if not isinstance(bound, str):
                return bound(op) if callable(bound) else bound, why
            role, _, other_field = bound.partition(".")
            other_field = other_field or field
            return getattr(op[role].tile, other_field), f"the {other_field.replace('_', ' ')} of {role} {op[role]!r}"

        def check(op: Op, target: Target) -> None:
            for role, value in given(op, roles):
                for field in fields.split():
                    actual, (limit, reason) = getattr(value.tile, field), limit_of(op, field)
                    if actual is not None and limit is not None and not holds(actual, limit):
                        needed = f"{role} to have {wording}{_amount(limit, field)}{reason and f' ({reason})'}"
                        raise fault(op, value, f"has {_amount(actual, field)}", needed)

        return check

    return rule


equal = _bounded(operator.eq, "")
at_least = _bounded(operator.ge, "at least ")
at_most = _bounded(operator.le, "at most ")
multiple_of = _bounded(lambda number, step: number % step == 0, "a multiple of ")


def derived(source: str, formula: Callable[[int], int]) -> Bound:
    """A bound that follows from "role.field", if that is known."""
    role, field = source.split(".")
    return lambda op: None if (number := getattr(op[role].tile, field)) is None else formula(number)


def static_valid(roles: str) -> Rule:
    def check(op: Op, target: Target) -> None:
        for role, value in given(op, roles):
            if None in (shape := valid_shape(value.tile)):
                raise fault(op, value, f"has valid shape {shape_text(shape)}", f"a static valid shape for {role}")

    return check


def unless_empty(*rules: Rule) -> Rule:
    """A dst with a valid shape of 0x0 marks an op that does nothing, whatever its other shapes."""
    return when(lambda op: valid_shape(op["dst"].tile) != (0, 0), *rules)


def nonempty(roles: str) -> Rule:
    return at_least(roles, "valid_rows valid_cols", 1)
