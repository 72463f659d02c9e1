"""Rows of calls, loops, branches and sections. Ops with regions have their syntax in the parser and the printer."""

from __future__ import annotations

from ..ir import Block, Op
from ..targets import Target
from .binding import is_integer
from .common import check_range, fault, one_type, same_types, scalar, typed
from .schema import Attr, Kind, Operand, Row

REGION_COUNTS = {"scf.for": 1, "scf.if": 2, "scf.while": 2, "pto.section.cube": 1, "pto.section.vector": 1}
TERMINATORS = ("scf.yield", "scf.condition", "func.return")
_VALUES = Operand("values", Kind.ANY, variadic=True)
_INITS = Operand("inits", Kind.ANY, variadic=True)
_CONDITION = typed("condition", "i1")
_LIST = "attrs(? %values : types?)"


def terminator(block: Block, name: str) -> Op:
    last = block.ops[-1]
    if last.name != name:
        raise fault(last, f"cannot end this block, which needs {name}")
    return last


def _yields_results(op: Op, target: Target) -> None:
    for region in op.regions:
        last = terminator(region, "scf.yield")
        same_types(last, "values", last.many("values"), [result.type for result in op.results])
        if op.name != "scf.for":
            same_types(op, "block arguments", region.args, [])


def _for(op: Op, target: Target) -> None:
    if not is_integer(op["step"].type):
        raise fault(op, "needs integer bounds")
    check_range(op, "a constant step", op["step"].constant, 1)
    carried = [result.type for result in op.results]
    same_types(op, "initial values", op.many("inits"), carried)
    same_types(op, "block arguments", op.regions[0].args, [op["step"].type, *carried])


def _while(op: Op, target: Target) -> None:
    before, after = op.regions
    carried, forwarded = [arg.type for arg in before.args], [result.type for result in op.results]
    same_types(op, "initial values", op.many("inits"), carried)
    same_types(op, "block arguments", after.args, forwarded)
    for last, types in ((terminator(before, "scf.condition"), forwarded), (terminator(after, "scf.yield"), carried)):
        same_types(last, "values", last.many("values"), types)


def _section(op: Op, target: Target) -> None:
    same_types(op, "results", op.results, [])
    for inner in op.regions[0].walk():
        if inner.name.startswith("pto.section."):
            raise fault(inner, "cannot be nested in another section")


CONTROL_ROWS = (
    Row("func.return", (_VALUES,), summary="Returns from the function.", syntax=(_LIST,)),
    Row(
        "func.call",
        (Operand("args", Kind.ANY, variadic=True),),
        attrs=(Attr("callee", required=True, spelling="@{}"),),
        summary="Calls a function of the module.",
        syntax=("$callee(%args) attrs : (types) -> result",),
        fence=True,
    ),
    Row(
        "scf.for",
        (scalar("lower"), scalar("upper"), scalar("step"), _INITS),
        summary="A counted loop.",
        rules=(one_type("lower", "upper", "step"), _for, _yields_results),
    ),
    Row("scf.if", (scalar("condition"),), summary="A two-way branch.", rules=(_CONDITION, _yields_results)),
    Row("scf.while", (_INITS,), summary="A loop with a computed condition.", rules=(_while,)),
    Row("scf.yield", (_VALUES,), summary="Ends a region.", syntax=(_LIST,)),
    Row(
        "scf.condition",
        (scalar("condition"), _VALUES),
        summary="Continues or leaves an `scf.while`.",
        syntax=("(%condition) attrs(? %values : type(values)?)",),
        rules=(_CONDITION,),
    ),
    *(
        Row(f"pto.section.{core}", summary=f"Code for the {core} core only.", rules=(_section, _yields_results))
        for core in ("cube", "vector")
    ),
)
