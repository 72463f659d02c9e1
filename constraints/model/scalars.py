"""The meaning of `arith` ops. Integers are signed, except i1. 64-bit arithmetic is taken not to overflow."""

from __future__ import annotations

import zlib
from collections.abc import Callable

from ...frontend.ir import Op
from ...frontend.types import ScalarType
from . import expr
from .expr import Term


def bounds(type: ScalarType) -> tuple[int, int]:
    if type.is_unsigned:
        return 0, (1 << type.bits) - 1
    return -(1 << type.bits - 1), (1 << type.bits - 1) - 1


def _within(term: Term, least: int, bits: int) -> Term:
    if least <= expr.low(term) and (bits == 64 or expr.high(term) < least + (1 << bits)):
        return term
    return expr.modulo(term - least, 1 << bits) + least


def _wrap(term: Term, type: ScalarType) -> Term:
    return term if type.bits == 64 and not isinstance(term, int) else _within(term, bounds(type)[0], type.bits)


def _signed(term: Term, type: ScalarType) -> Term:
    return _within(term, -(1 << type.bits - 1), type.bits) if type.is_unsigned else term


def _floor(left: Term, right: Term) -> Term:
    if isinstance(right, int) and right > 0:
        return expr.floor_div(left, right)
    inexact = 1 - expr.equal(expr.remainder(left, right), 0)
    negative = 1 - expr.equal(expr.less(left, 0), expr.less(right, 0))
    return expr.quotient(left, right) - expr.minimum(inexact, negative)


Binary = Callable[[Term, Term], Term]
_SIGNED: dict[str, Binary] = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "divsi": expr.quotient,
    "remsi": expr.remainder,
    "floordivsi": _floor,
    "ceildivsi": lambda a, b: -_floor(-a, b),
    "minsi": expr.minimum,
    "maxsi": expr.maximum,
    "shli": lambda a, b: a * expr.power_of_two(b),
    "shrsi": lambda a, b: _floor(a, expr.power_of_two(b)),
    "eq": expr.equal,
    "ne": lambda a, b: 1 - expr.equal(a, b),
    "slt": expr.less,
    "sle": expr.at_most,
    "sgt": lambda a, b: 1 - expr.at_most(a, b),
    "sge": lambda a, b: 1 - expr.less(a, b),
}
# Each is its signed twin on operands read as unsigned.
_UNSIGNED = {"divui": "divsi", "remui": "remsi", "ceildivui": "ceildivsi", "minui": "minsi", "maxui": "maxsi"} | {
    "shrui": "shrsi",
    "ult": "slt",
    "ule": "sle",
    "ugt": "sgt",
    "uge": "sge",
}
_BITWISE = {"andi": "bitand", "ori": "bitor", "xori": "bitxor"}


def compute(op: Op, args: list[Term], index: int = 0) -> Term:
    """Result `index` of a pure scalar op, from its operands in the row's order."""
    result = op.results[index].type
    source = next(op.uses()).type if args else result
    name = op.attrs["predicate"] if op.name == "arith.cmpi" else op.name.removeprefix("arith.")
    if isinstance(result, ScalarType) and isinstance(source, ScalarType) and not (result.is_float or source.is_float):
        if name == "constant":
            return _wrap(int(op.attrs["value"]), result)
        if name in _SIGNED:
            return _wrap(_SIGNED[name](*[_signed(arg, source) for arg in args]), result)
        if name in _UNSIGNED:
            unsigned = _SIGNED[_UNSIGNED[name]](*[_within(arg, 0, source.bits) for arg in args])
            if result.bits == 64 and min(map(expr.low, args)) < 0 and expr.high(unsigned) >= expr.LIMIT:
                return expr.modulo(unsigned + expr.LIMIT, 1 << 64) - expr.LIMIT
            return _wrap(unsigned, result)
        if name in _BITWISE:
            return expr.bitwise(_BITWISE[name], *args)
        if name in ("extui", "index_castui"):
            return _wrap(args[0] if source.bits == 64 else _within(args[0], 0, source.bits), result)
        if name == "index_cast" and result.bits >= 32 and not isinstance(args[0], int):
            return _signed(args[0], source)
        if name in ("extsi", "trunci", "index_cast"):
            return _wrap(_signed(args[0], source), result)
        if name == "builtin.unrealized_conversion_cast" and source.bits == result.bits:
            return _wrap(args[0], result)
    unknown = expr.opaque(zlib.crc32(repr((op.name, index, result, sorted(op.attrs.items()))).encode()), *args)
    return _wrap(unknown, result) if isinstance(result, ScalarType) and not result.is_float else unknown
