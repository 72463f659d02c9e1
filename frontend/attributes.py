"""Attribute values to and from text. A value is a plain int, float, bool, str or tuple."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from .lexer import Tokens, shorten
from .ops.schema import Attr
from .targets import Pipe
from .types import OpaqueType, ScalarType, Type

_OP_KINDS = {
    Pipe.MTE2: "TLOAD",
    Pipe.MTE3: "TSTORE_VEC",
    Pipe.FIX: "TSTORE_ACC TMOV_M2S TMOV_V2M",
    Pipe.MTE1: "TMOV_M2L TMOV_M2B",
    Pipe.M: "TMATMUL",
    Pipe.V: "TVEC TVECWAIT_EVENT TMOV_M2V",
}
# `record_event` and its relatives name a pipe by a kind of op that runs on it.
_PIPES = {str(pipe): pipe for pipe in Pipe} | {
    kind: pipe for pipe, kinds in _OP_KINDS.items() for kind in kinds.split()
}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_PACKING = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}
_MAX_DIGITS = 1200


class AttributeValueError(ValueError):
    """The caller knows where the value stands."""


class _Bits(int):
    """A hexadecimal literal, which for a float type is a bit pattern."""


def unquote(tokens: Tokens, literal: str) -> str:
    """The text of the string literal that was just taken."""
    if not re.fullmatch(r'"(?:[^"\\]|\\[nt"\\]|\\[0-9a-fA-F]{2})*+"', literal):
        raise tokens.error("the string is not closed, or has an unknown escape", tokens.position - 1)
    raw = literal[1:-1].encode(errors="replace")
    raw = re.sub(rb"\\([0-9a-fA-F]{2}|.)", lambda m: _ESCAPES.get(m[1]) or bytes([int(m[1], 16)]), raw)
    return raw.decode(errors="replace")


def quote(text: str) -> str:
    raw = text.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in raw) + '"'


def read_symbol(tokens: Tokens) -> str:
    name = tokens.take_prefixed("@", "a symbol such as @kernel")
    return unquote(tokens, name) if name[0] == '"' else name


def symbol_text(name: str) -> str:
    return "@" + (name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quote(name))


def read_value(tokens: Tokens, aliases: dict[str, Any]) -> Any:
    """One value, without the `: type` that may follow it. An enum comes back as the name of its case."""
    if tokens.peek().startswith("@"):
        return read_symbol(tokens)
    if not re.match(r'-?[0-9]|[A-Za-z_"\[{]|[#<].', tokens.peek(), re.DOTALL):
        raise tokens.error(tokens.expected("an attribute value"))
    text = tokens.take()
    if text == "{":
        return {name: value for name, (value, _) in read_entries(tokens, aliases).items()}
    if text == "[":
        with tokens.nested("attributes"):
            return tuple(_read_typed(tokens, aliases) for _ in tokens.items("]"))
    if text[0] == '"':
        return unquote(tokens, text)
    if text in ("array", "dense") and tokens.peek().endswith(">"):
        numbers = re.findall(r"-?\w[\w.+-]*", tokens.take().rpartition(":")[2])
        return tuple(_number(tokens, number) for number in numbers)
    if text[0] in "#<" and text[-1] == ">":
        fields = re.findall(r"(\w++)\s*+=\s*+(\w+)|\w+", text)
        return {key: case for key, case in fields if key} or "".join(re.findall(r"\w+", text)[-1:])
    if text[0] == "#":
        if text not in aliases:
            raise tokens.error(f"the alias {shorten(text)} is not defined", tokens.position - 1)
        return aliases[text]
    return _number(tokens, text) if text[0] in "-0123456789" else {"true": True, "false": False}.get(text, text)


def _number(tokens: Tokens, text: str) -> int | float:
    try:
        if len(text) <= _MAX_DIGITS:
            return _Bits(text, 16) if "x" in text else float(text) if "." in text else int(text)
    except ValueError:
        pass
    raise tokens.error(f"'{shorten(text)}' is not a number that can be held", tokens.position - 1)


def _read_typed(tokens: Tokens, aliases: dict[str, Any]) -> Any:
    value = read_value(tokens, aliases)
    if tokens.accept(":"):
        tokens.take()
    return value


def read_entries(tokens: Tokens, aliases: dict[str, Any], **readers: Callable[[], Any]) -> dict[str, tuple[Any, int]]:
    """The rest of a dictionary after its `{`: each value with the position of its name."""
    entries = {}
    with tokens.nested("attributes"):
        for _ in tokens.items("}"):
            position = tokens.position
            if not re.match(r'[A-Za-z_"]', tokens.peek()):
                raise tokens.error(tokens.expected("an attribute name"))
            name = tokens.take()
            name = unquote(tokens, name) if name[0] == '"' else name
            if name in entries:
                raise tokens.error(f"the attribute '{shorten(name)}' is given twice", position)
            if not tokens.accept("="):
                entries[name] = True, position
            else:
                entries[name] = (readers[name]() if name in readers else _read_typed(tokens, aliases)), position
    return entries


def decode(attr: Attr, value: Any) -> Any:
    """`value` in the form that `Op.attrs` holds."""
    if attr.type is Pipe and isinstance(value, str):
        if value not in _PIPES:
            raise AttributeValueError(f"unknown pipe '{shorten(value)}'; the pipes are {', '.join(map(str, Pipe))}")
        return _PIPES[value]
    if attr.type is int and isinstance(value, str) and re.fullmatch(r"EVENT_ID[0-9]{1,3}", value):
        value = int(value.removeprefix("EVENT_ID"))
    elif attr.name == "predicate" and type(value) is int and 0 <= value < len(attr.choices):
        value = attr.choices[value]  # The generic form numbers the cases.
    elif attr.name == "predicate" and type(value) is bool:
        value = str(value).lower()
    elif attr.type is bool and type(value) is int and value in (0, 1):
        value = bool(value)
    elif attr.type is tuple and attr.choices:
        return _decode_fields(attr, value)
    elif attr.type is tuple and isinstance(value, tuple | list) and all(map(_is_integer, value)):
        return tuple(map(int, value))
    if attr.choices and value not in attr.choices:
        raise AttributeValueError(f"{attr.name} is one of {', '.join(map(str, attr.choices))}, not {_shown(value)}")
    if attr.choices:
        return attr.choices[attr.choices.index(value)]
    if attr.type is int and _is_integer(value):
        return int(value)
    if attr.type not in (int, tuple) and isinstance(value, attr.type):
        return value
    wanted = {int: "an integer of at most 64 bits", tuple: "a list of integers", str: "a string", bool: "true or false"}
    raise AttributeValueError(f"{attr.name} must be {wanted.get(attr.type, attr.type.__name__)}, not {_shown(value)}")


def _decode_fields(attr: Attr, value: Any) -> tuple[Any, ...]:
    """A record such as `<layout = nz2nd, relu = no_relu>`, whose `choices` are the attributes of its fields."""
    names = [field.name for field in attr.choices]
    if not isinstance(value, dict) or sorted(value) != sorted(names):
        raise AttributeValueError(f"{attr.name} must have the fields {', '.join(names)}")
    return tuple(decode(field, value[field.name]) for field in attr.choices)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and -(1 << 63) <= value < 1 << 64


def _shown(value: Any) -> str:
    return "a list or record" if isinstance(value, tuple | dict) else f"'{shorten(str(value))}'"


def encode(attr: Attr, value: Any) -> str:
    if attr.spelling == '"{}"':
        return quote(str(value))
    if "pipe_event_type" in attr.spelling:
        value = _OP_KINDS[value].split()[0]
    if attr.spelling == "@{}":
        return symbol_text(value)
    if isinstance(value, tuple):
        return attr.spelling.format(*value) if attr.choices else attr.spelling.format(", ".join(map(str, value)))
    return attr.spelling.format(str(value).lower() if isinstance(value, bool) else str(value))


def decode_constant(value: Any, type: Type) -> Any:
    """The value of an `arith.constant`: a float, an integer in the type's range, or a vector's one element value."""
    if isinstance(type, OpaqueType) and type.name == "vector" and isinstance(value, tuple):
        if len(set(value)) != 1 or not isinstance(value[0], int | float):
            raise AttributeValueError("the elements of a vector constant must be one number")
        return decode_constant(value[0], type.members[0])
    if not isinstance(type, ScalarType) or not isinstance(value, int | float):
        raise AttributeValueError("a constant must be a number of an integer, index or float type")
    if type.is_float:
        return _decode_float(value, type)
    low = 0 if type.name.startswith("ui") else -(1 << type.bits - 1)
    if isinstance(value, float) or not low <= value < 1 << type.bits - type.name.startswith("si"):
        raise AttributeValueError(f"{_shown(value)} is not a value of {type.name}")
    return value % (1 << type.bits) if type.is_unsigned else (value - low) % (1 << type.bits) + low


def _decode_float(value: int | float, type: ScalarType) -> float:
    if type.name not in _PACKING:
        raise AttributeValueError(f"constants of {type.name} are not supported")
    packing = _PACKING[type.name]
    if isinstance(value, _Bits) and 0 <= value < 1 << type.bits:
        stored = value.to_bytes(type.size, "little").rjust(struct.calcsize(packing), b"\0")
        return float(struct.unpack(packing, stored)[0])
    if not isinstance(value, float):
        raise AttributeValueError(f"a constant of {type.name} needs a decimal point, or is {type.bits} bits in hex")
    try:
        struct.pack(packing, value)
    except OverflowError:
        return math.copysign(math.inf, value)
    return value


def constant_text(value: int | float, type: Type) -> str:
    if isinstance(type, OpaqueType):
        return f"dense<{constant_text(value, type.members[0])}>"
    assert isinstance(type, ScalarType)
    if not type.is_float:
        return str(value)
    if not math.isfinite(value):
        return "0x" + struct.pack(_PACKING[type.name], value)[::-1][: type.size].hex().upper()
    digits, e, exponent = repr(float(value)).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"
