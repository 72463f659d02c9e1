"""Front ends clamp GM offsets at zero, so stores that differ for every real block index collide for a negative one.

Sync that only a negative argument needs goes under a test of that argument. The kernel stays right for every value.
"""

from __future__ import annotations

from functools import reduce

from ...frontend.errors import Location
from ...frontend.ir import Op, Value
from ...frontend.ops import make_op
from ..model import expr
from ..model.expr import Apply, Term
from ..model.program import Program, steps
from .rewrite import arithmetic


def clamped_arguments(program: Program) -> list[Value]:
    """The signed arguments that reach the offset of a GM write, or of a read of the same pointer, through a clamp."""
    in_gm = [access for step in steps(program.body) for access in step.accesses if not access.is_local]
    written = {access.region.root for access in in_gm if access.writes}
    parts = {part for a in in_gm if a.region.root in written for part in expr.subterms(a.region.start)}
    clamped = expr.variables(*(p for p in parts if isinstance(p, Apply) and p.function == "most" and 0 in p.args))
    return [
        arg
        for arg in program.function.body.args
        if program.terms.get(arg) in clamped and expr.low(program.terms[arg]) < 0
    ]


def none_negative(program: Program, arguments: list[Value]) -> Term:
    return reduce(expr.minimum, [expr.at_most(0, program.terms[argument]) for argument in arguments])


def negative_test(arguments: list[Value], location: Location) -> list[Op]:
    """Ops of which the last tells whether any of the arguments is negative."""
    ops: list[Op] = []
    for argument in arguments:
        earlier = ops[-1].results[0] if ops else None
        ops.append(make_op("arith.constant", location, {"value": 0}))
        zero = ops[-1].add_result("zero", argument.type)
        test = arithmetic(ops, "slt", argument, zero, location, f"{argument.name}_is_negative")
        if earlier:
            arithmetic(ops, "ori", earlier, test, location, "any_is_negative")
    return ops
