"""`arith` ops. Integers wrap, and those known at compile time are folded."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from ...frontend.ir import Op, Value
from ...frontend.types import ScalarType
from . import spelling
from .writer import Binding, Handler, Writer

SIGNED, UNSIGNED, EITHER, WRAPPING = range(4)


class Integer(NamedTuple):
    reads: int  # How the operands are read.
    text: str
    fold: Callable[[int, int], int]
    neutral: int | None = None  # The right operand that leaves the left one as it is.


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_INTEGER = {
    "addi": Integer(WRAPPING, "{a} + {b}", operator.add, 0),
    "subi": Integer(WRAPPING, "{a} - {b}", operator.sub, 0),
    "muli": Integer(WRAPPING, "{a} * {b}", operator.mul, 1),
    "shli": Integer(WRAPPING, "{a} << {b}", lambda a, b: a << b % 64, 0),
    "shrsi": Integer(SIGNED, "{a} >> {b}", lambda a, b: a >> b % 64, 0),
    "shrui": Integer(UNSIGNED, "{a} >> {b}", operator.rshift, 0),
    "andi": Integer(EITHER, "{a} & {b}", operator.and_),
    "ori": Integer(EITHER, "{a} | {b}", operator.or_, 0),
    "xori": Integer(EITHER, "{a} ^ {b}", operator.xor, 0),
    "divsi": Integer(SIGNED, "{a} / {b}", _quotient, 1),
    "divui": Integer(UNSIGNED, "{a} / {b}", _quotient, 1),
    "remsi": Integer(SIGNED, "{a} % {b}", lambda a, b: a - b * _quotient(a, b)),
    "remui": Integer(UNSIGNED, "{a} % {b}", operator.mod),
    "ceildivsi": Integer(SIGNED, "{a} / {b} + ({a} % {b} != 0 && ({a} < 0) == ({b} < 0))", lambda a, b: -(-a // b), 1),
    "ceildivui": Integer(UNSIGNED, "{a} / {b} + ({a} % {b} != 0)", lambda a, b: -(-a // b), 1),
    "floordivsi": Integer(SIGNED, "{a} / {b} - ({a} % {b} != 0 && ({a} < 0) != ({b} < 0))", operator.floordiv, 1),
    "minsi": Integer(SIGNED, "{a} < {b} ? {a} : {b}", min),
    "minui": Integer(UNSIGNED, "{a} < {b} ? {a} : {b}", min),
    "maxsi": Integer(SIGNED, "{a} < {b} ? {b} : {a}", max),
    "maxui": Integer(UNSIGNED, "{a} < {b} ? {b} : {a}", max),
}
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FLOAT = {
    "addf": "{a} + {b}",
    "subf": "{a} - {b}",
    "mulf": "{a} * {b}",
    "divf": "{a} / {b}",
    "remf": "__builtin_fmod{suffix}({a}, {b})",
    "negf": "-({a})",
    "maxnumf": "{a} != {a} || {a} < {b} ? {b} : {a}",
    "minnumf": "{a} != {a} || {b} < {a} ? {b} : {a}",
    # These pass on a NaN, and put -0 below +0.
    "maximumf": "{a} == 0 && {b} == 0 ? {a} + {b} : {b} != {b} || {a} < {b} ? {b} : {a}",
    "minimumf": "{a} == 0 && {b} == 0 ? -(-({a}) - {b}) : {b} != {b} || {b} < {a} ? {b} : {a}",
}
_CASTS = (
    dict.fromkeys(("index_cast", "extsi", "sitofp"), SIGNED)
    | dict.fromkeys(("index_castui", "extui", "uitofp"), UNSIGNED)
    | dict.fromkeys(("trunci", "extf", "truncf", "fptosi", "fptoui"), EITHER)
)


def _type(value: Value) -> ScalarType:
    assert isinstance(value.type, ScalarType)
    return value.type


def _wrap(number: int, bits: int, unsigned: bool) -> int:
    least = 0 if unsigned else -(1 << bits - 1)
    return (number - least) % (1 << bits) + least


def _number(w: Writer, value: Value, reads: int) -> int | None:
    number = w.bound[value].number
    return number if number is None or reads == EITHER else _wrap(number, _type(value).bits, reads == UNSIGNED)


def _read(w: Writer, value: Value, reads: int) -> str:
    type = _type(value)
    if reads == WRAPPING:
        return f"(uint{max(type.bits, 32)}_t){w[value]}"  # Anything narrower would become a signed int.
    if reads == EITHER or type.is_unsigned == (reads == UNSIGNED):
        return w[value]
    return f"(-(int32_t){w[value]})" if type.bits == 1 else f"({'u' * (reads == UNSIGNED)}int{type.bits}_t){w[value]}"


def bind_number(w: Writer, value: Value, number: int) -> None:
    type = _type(value)
    number = _wrap(number, type.bits, type.is_unsigned)
    text = str(bool(number)).lower() if type.bits == 1 else spelling.integer(number)
    w.bound[value] = Binding(text, spelling.scalar(type), number)


def _converted(expression: str, type: ScalarType) -> str:
    return f"({expression}) & 1" if type.bits == 1 else f"({spelling.scalar(type)})({expression})"


def _constant(w: Writer, op: Op) -> None:
    value, result = op.attrs["value"], op.results[0]
    if not isinstance(result.type, ScalarType):
        w.define(op, "{" + ", ".join(str(count % 65536) for count in value) + "}")
    elif result.type.is_float:
        w.bound[result] = Binding(spelling.real(value, result.type), spelling.scalar(result.type))
    else:
        bind_number(w, result, value)


def _integer(w: Writer, op: Op) -> None:
    _binary(w, op, _INTEGER[op.name.removeprefix("arith.")])


def _compare_integers(w: Writer, op: Op) -> None:
    predicate = op.attrs["predicate"]
    reads = {"s": SIGNED, "u": UNSIGNED}.get(predicate[0], EITHER)
    _binary(w, op, Integer(reads, f"{{a}} {_SYMBOLS[predicate[-2:]]} {{b}}", getattr(operator, predicate[-2:])))


def _binary(w: Writer, op: Op, rule: Integer) -> None:
    lhs, rhs, result = op["lhs"], op["rhs"], op.results[0]
    a, b = _number(w, lhs, rule.reads), _number(w, rhs, rule.reads)
    if a is not None and b is not None and (b or not any(sign in rule.text for sign in "/%")):
        bind_number(w, result, rule.fold(a, b))
    elif b is not None and b == rule.neutral:
        w.bound[result] = w.bound[lhs]
    else:
        text = rule.text.format(
            a=_read(w, lhs, rule.reads), b=_read(w, rhs, EITHER if rule.reads == WRAPPING else rule.reads)
        )
        is_exact = op.name == "arith.cmpi" or rule.reads == EITHER or (rule.reads == SIGNED and _type(lhs).bits > 1)
        w.define(op, text if is_exact else _converted(text, _type(result)))


def _float(w: Writer, op: Op) -> None:
    type = _type(op.results[0])
    operands = [w[value] if type.bits >= 32 else f"(float){w[value]}" for value in op.uses()]
    text = _FLOAT[op.name.removeprefix("arith.")].format(a=operands[0], b=operands[-1], suffix="f" * (type.bits < 64))
    w.define(op, text if type.bits >= 32 else _converted(text, type))


def _compare_floats(w: Writer, op: Op) -> None:
    predicate, a, b = op.attrs["predicate"], w[op["lhs"]], w[op["rhs"]]
    unordered = f"{a} != {a} || {b} != {b}"
    special = {
        "true": "true",
        "false": "false",
        "uno": unordered,
        "ord": f"!({unordered})",
        "one": f"{a} < {b} || {a} > {b}",
    }
    text = special.get(predicate) or f"{a} {_SYMBOLS[predicate[1:]]} {b}"
    w.define(op, f"{unordered} || {text}" if predicate[0] == "u" and predicate not in ("uno", "une") else text)


def cast(w: Writer, op: Op) -> None:
    source, result = op["source"], op.results[0]
    reads, type = _CASTS.get(op.name.removeprefix("arith."), EITHER), _type(result)
    number = _number(w, source, reads)
    if number is not None and not type.is_float:
        bind_number(w, result, number)
    elif w.bound[source].type == spelling.scalar(type):
        w.bound[result] = w.bound[source]
    elif type.bits == 1 and not _type(source).is_float:
        w.define(op, _converted(w[source], type))
    else:
        through = f"(uint{type.bits}_t)" if op.name == "arith.fptoui" and type.bits > 1 else ""
        w.define(op, f"({spelling.scalar(type)}){through}{_read(w, source, reads)}")


def typed(w: Writer, value: Value) -> str:
    """The value as an argument from which a template may deduce its type."""
    binding = w.bound[value]
    is_plain = binding.number is None or binding.type == "bool"
    return (
        binding.text
        if is_plain or (binding.type == "int32_t" and binding.number != -(1 << 31))
        else f"({binding.type}){binding.text}"
    )


def _bitcast(w: Writer, op: Op) -> None:
    w.define(op, f"__builtin_bit_cast({spelling.scalar(_type(op.results[0]))}, {typed(w, op['source'])})")


def _extended(w: Writer, op: Op) -> None:
    """The low half of a sum or product, then its carry or high half."""
    type, is_sum = _type(op["lhs"]), "add" in op.name
    reads, wide = (SIGNED, "__int128") if "mulsi" in op.name else (UNSIGNED, "unsigned __int128")
    wide = wide if type.bits == 64 else f"{'u' * (reads == UNSIGNED)}int64_t"
    exact = f"({wide}){_read(w, op['lhs'], reads)} {'+' if is_sum else '*'} {_read(w, op['rhs'], reads)}"
    w.define(op, _converted(exact, type))
    w.define(op, _converted(f"({exact}) >> {type.bits}", _type(op.results[1])), result=1)


HANDLERS: dict[str, Handler] = {
    **{f"arith.{name}_extended": _extended for name in ("addui", "mulsi", "mului")},
    "arith.constant": _constant,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.bitcast": _bitcast,
    **{f"arith.{name}": _integer for name in _INTEGER},
    **{f"arith.{name}": _float for name in _FLOAT},
    **{f"arith.{name}": cast for name in _CASTS},
}
