"""The parts from which the rows of tile ops are built."""

from __future__ import annotations

from typing import Any

from ..ir import Op
from ..targets import A3, Pipe, Target
from . import common
from .rules import Condition
from .schema import SOME, VALID, Alias, Attr, Call, Effect, Extent, HiddenFlag, Kind, Mode, Operand, Overlap, PerOp, Row

OVER_DST = Extent("valid", "dst")


def is_a3(target: Target) -> bool:
    return target.name == A3.name


def read(name: str, extent: PerOp[Extent] = VALID, kind: Kind = Kind.TILE, optional: bool = False) -> Operand:
    return Operand(name, kind, Mode.READ, extent, optional)


def write(name: str = "dst", extent: PerOp[Extent] = VALID, optional: bool = False) -> Operand:
    return Operand(name, Kind.TILE, Mode.WRITE, extent, optional)


def valid_if(condition: Condition) -> PerOp[Extent]:
    """The extent of a write that covers the valid region only for some shapes."""
    return lambda op, target: VALID if condition(op) else SOME


FIRST_ROW = valid_if(lambda op: 1 in (op["dst"].tile.rows, op["dst"].tile.valid_rows))


def exact(*roles: str) -> tuple[Alias, ...]:
    return tuple(Alias("dst", role, Overlap.EXACT) for role in roles)


def flags(pairs: str) -> tuple[HiddenFlag, ...]:
    """Flags with id 0, written as in "V>S S>V"."""
    return tuple((Pipe[source], Pipe[sink], 0) for source, sink in (pair.split(">") for pair in pairs.split()))


SCALAR_ROUND_TRIP = flags("V>S S>V")


def round_trip_on_a3(condition: Condition = lambda op: True) -> PerOp[tuple[HiddenFlag, ...]]:
    """An op that brackets its scalar part with these flags behaves as a plain vector op."""
    return lambda op, target: SCALAR_ROUND_TRIP if is_a3(target) and condition(op) else ()


def scalar_part(reads: str = "", writes: str = "") -> tuple[Effect, ...]:
    """Accesses that the library makes with the scalar unit."""
    modes = ((reads, Mode.READ), (writes, Mode.WRITE))
    # Reads name the valid region, so that they add no dependence on padding to the operand's own effect.
    return tuple(
        Effect(role, mode, Pipe.S, VALID if mode is Mode.READ else SOME)
        for roles, mode in modes
        for role in roles.split()
    )


def enum(name: str, spelling: str, cases: str, required: bool = False, has_default: bool = True) -> Attr:
    """An attribute whose first case is the default. A bare mnemonic stands for `#pto<mnemonic case>`."""
    attr = common.enum(name, spelling if "{}" in spelling else f"#pto<{spelling} {{}}>", cases, required)
    return attr if has_default else attr._replace(default=None)


def integer(name: str, default: int, *choices: int) -> Attr:
    return Attr(name, int, choices, default, spelling="{} : i32")


def switch(name: str) -> Attr:
    return Attr(name, bool, default=False)


def setting(op: Op, attr: Attr) -> Any:
    return op.attrs.get(attr.name, attr.default)


def is_set(op: Op, attr: Attr) -> bool:
    """Whether the attribute differs from its default."""
    return bool(setting(op, attr) != attr.default)


MX_GROUP = 32  # Elements that share an MX scale.
GROUP_AXIS = enum("grpAxis", "mx_group_axis", "axis1 axis0")


def groups_rows(op: Op) -> bool:
    return is_set(op, GROUP_AXIS)


def enumerator(op: Op, attr: Attr, cpp_enum: str) -> str:
    """The C++ name of a case: `normal_relu` is `NormalRelu`."""
    return f"{cpp_enum}::{setting(op, attr).title().replace('_', '')}"


def enumerator_if_set(op: Op, attr: Attr, cpp_enum: str) -> tuple[str, ...]:
    return (enumerator(op, attr, cpp_enum),) if is_set(op, attr) else ()


def types_of(op: Op, roles: str) -> tuple[str, ...]:
    """Template arguments for the types of those roles that the op has."""
    return tuple(f"{{{role}}}" for role in roles.split() if role in op.operands)


def precision(algorithm: str) -> Attr:
    cases = "default high_precision"
    if algorithm == "div":
        ulps = (f"precision_{ulp}ulp_ftz_{flush}" for ulp in (0, 1) for flush in ("true", "false"))
        cases = f"intrinsic diff_compensation {' '.join(ulps)}"
    return enum("precisionType", f"{algorithm}_precision", cases)


def is_precise(op: Op) -> bool:
    return op.attrs.get("precisionType", "default") not in ("default", "intrinsic")


def with_attrs_inside(*attrs: Attr) -> dict[str, Any]:
    """The facts of a row whose attributes stand before the colon in `ins(...)`."""
    names = ", ".join(attr.name for attr in attrs)
    return {"attrs": attrs, "syntax": (f"ins(%ins attrs({names}) : types) outs(%outs : types) attrs",)}


def calls(function: str, roles: str, *template: str) -> tuple[Call, ...]:
    return (Call(function, tuple(roles.split()), template),)


def tile_op(name: str, summary: str, *ins: Operand, algorithm: str = "", **facts: Any) -> Row:
    """A row with the usual defaults: it runs on V, writes dst, and is the call `NAME(dst, ins...)`.

    `algorithm` names the library's choice of precisions, if it has one for this op.
    """
    plain = facts.get("cpp") or calls(name.upper(), " ".join(["dst", *(operand.name for operand in ins)]))
    defaults: dict[str, Any] = {"outs": (write(),), "pipe": Pipe.V, "cpp": plain}
    if algorithm:
        precise = (plain[0]._replace(template=(f"pto::{algorithm.title()}Algorithm::HIGH_PRECISION",)),)
        facts |= {"attrs": (precision(algorithm),), "cpp": lambda op, target: precise if is_precise(op) else plain}
    row = Row(f"pto.{name}", ins, summary=summary, **defaults | facts)
    touched = [operand for operand in (*row.ins, *row.outs) if operand.mode and Kind.TILE in operand.kind]
    if row.aliases is None and len(touched) > 1 and any(operand.mode is not Mode.READ for operand in touched):
        raise ValueError(f"{row.name} writes a tile and touches another, so its row must state `aliases`")
    return row
