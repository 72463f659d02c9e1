"""Rows of scalar arithmetic, and of the queries that give a scalar."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..ir import Op
from ..targets import Target
from ..type_syntax import type_text
from ..types import I1, I64, INDEX, PointerType, ScalarType, Type
from .common import enum, fault, gives, like, one_type, scalar, typed
from .schema import Attr, Kind, Operand, Row, Rule

_SIGNLESS = ("i1", "i8", "i16", "i32", "i64")
_INTEGERS = ("index", *_SIGNLESS)
_FLOATS = ("f16", "bf16", "f32", "f64")
_PAIR = (scalar("lhs"), scalar("rhs"))
# Promises to the optimiser. Dropping them is always sound, so they are read and not kept.
_FLAGS = "(? overflow $overflowFlags?)(? fastmath $fastmath?) attrs"
_BINARY = f"%lhs, %rhs{_FLAGS} : type(lhs)"
_INTEGER_OPS = (
    "addi subi muli divsi divui remsi remui ceildivsi ceildivui floordivsi "
    "andi ori xori shli shrsi shrui maxsi maxui minsi minui"
)
_FLOAT_OPS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
_PREDICATES = {
    "cmpi": (_INTEGERS, "eq ne slt sle sgt sge ult ule ugt uge"),
    "cmpf": (_FLOATS, "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"),
}
# The PTO dialect's own names for pairs of these ops, which a word after the operands tells apart.
SIGNED_PAIRS = {
    f"pto.{name}": (f"arith.{signed}", f"arith.{unsigned}")
    for name, signed, unsigned in (
        *((f"{stem}i", f"{stem}si", f"{stem}ui") for stem in ("div", "rem", "max", "min", "ext")),
        *((stem, f"{stem}si", f"{stem}ui") for stem in ("shr", "ceildiv")),
        ("floordiv", "floordivsi", "divui"),
        ("index_cast", "index_cast", "index_castui"),
        ("itof", "sitofp", "uitofp"),
        ("ftoi", "fptosi", "fptoui"),
    )
}
_SIGN_WORDS = {name: word for pair in SIGNED_PAIRS.values() for name, word in zip(pair, ("signed", "unsigned"))}
Relation = Callable[[ScalarType, ScalarType], bool]
_CASTS: dict[str, tuple[tuple[str, ...], tuple[str, ...], Relation]] = {
    "index_cast index_castui": (_INTEGERS, _INTEGERS, lambda a, b: (a == INDEX) != (b == INDEX)),
    "extsi extui": (_SIGNLESS, _SIGNLESS, lambda a, b: a.bits < b.bits),
    "trunci": (_SIGNLESS, _SIGNLESS, lambda a, b: a.bits > b.bits),
    "extf": (_FLOATS, _FLOATS, lambda a, b: a.bits < b.bits),
    "truncf": (_FLOATS, _FLOATS, lambda a, b: a.bits > b.bits),
    "sitofp uitofp": (_SIGNLESS, _FLOATS, lambda a, b: True),
    "fptosi fptoui": (_FLOATS, _SIGNLESS, lambda a, b: True),
    "bitcast": (_SIGNLESS + _FLOATS, _SIGNLESS + _FLOATS, lambda a, b: a.bits == b.bits),
}


def _converts(allowed: Callable[[Any, Any], bool]) -> Rule:
    def rule(op: Op, target: Target) -> None:
        source, result = op["source"].type, op.results[0].type
        if not allowed(source, result):
            raise fault(op, f"cannot convert {type_text(source)} to {type_text(result)}")

    return rule


def _relabels(source: Type, result: Type) -> bool:
    if isinstance(source, ScalarType) and isinstance(result, ScalarType):
        return source == result or (source.bits == result.bits and not source.is_float and not result.is_float)
    return isinstance(source, PointerType) and source == result


def _binary(name: str, types: tuple[str, ...], results: Callable[[Op], tuple[Type, ...]] | None = None) -> Row:
    rules = (typed("lhs", *types), one_type("lhs", "rhs"))
    syntax = (_BINARY, f"%lhs, %rhs {_SIGN_WORDS.get(f'arith.{name}', '')} : type(lhs)")
    return Row(f"arith.{name}", _PAIR, syntax=syntax, rules=rules, pure=True, results=results or like("lhs"))


def _cast(name: str, source: Operand, *rules: Rule) -> Row:
    syntax = (f"%source{_FLAGS} : types to result", f"%source {_SIGN_WORDS.get(name, '')} : types -> result")
    return Row(name, (source,), syntax=syntax, rules=rules, pure=True)


SCALAR_ROWS = (
    Row(
        "arith.constant",
        attrs=(Attr("value", object, required=True),),
        syntax=("attrs $value(? : result?)",),
        pure=True,
        results=gives(I1),  # Only `true` and `false` come without a type.
    ),
    *(_binary(name, _INTEGERS) for name in _INTEGER_OPS.split()),
    *(_binary(name, _FLOATS) for name in _FLOAT_OPS.split()),
    *(_binary(f"mul{sign}i_extended", _SIGNLESS, lambda op: (op["lhs"].type,) * 2) for sign in "su"),
    _binary("addui_extended", _SIGNLESS, lambda op: (op["lhs"].type, I1))._replace(syntax=(_BINARY + ", i1",)),
    *(
        _binary(name, types, gives(I1))._replace(
            attrs=(enum("predicate", "{}", predicates),), syntax=("$predicate, " + _BINARY,)
        )
        for name, (types, predicates) in _PREDICATES.items()
    ),
    Row(
        "arith.negf",
        (scalar("source"),),
        syntax=(f"%source{_FLAGS} : types",),
        rules=(typed("source", *_FLOATS),),
        pure=True,
        results=like("source"),
    ),
    Row(
        "arith.select",
        (scalar("condition"), Operand("true_value", Kind.ANY), Operand("false_value", Kind.ANY)),
        syntax=("%condition, %true_value, %false_value attrs : type(true_value)",),
        rules=(typed("condition", "i1"), one_type("true_value", "false_value")),
        pure=True,
        results=like("true_value"),
    ),
    *(
        _cast(f"arith.{name}", scalar("source"), typed("source", *sources), typed("result", *results), _converts(fits))
        for names, (sources, results, fits) in _CASTS.items()
        for name in names.split()
    ),
    _cast("builtin.unrealized_conversion_cast", Operand("source", Kind.SCALAR | Kind.POINTER), _converts(_relabels)),
    *(
        Row(f"pto.get_{name}", summary=f"The {meaning}.", syntax=("attrs",), pure=True, results=gives(I64))
        for name, meaning in (
            ("block_idx", "index of this block"),
            ("block_num", "number of blocks"),
            ("subblock_idx", "index of this vector core in its block"),
            ("subblock_num", "number of vector cores in a block"),
        )
    ),
)
