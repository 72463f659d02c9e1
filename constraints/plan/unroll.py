"""Unrolls loops. Each copy of a body can then have its own buffers, static slots and its own flags."""

from __future__ import annotations

from collections.abc import Mapping
from math import lcm
from typing import NamedTuple

from ...frontend.ir import Block, Function, Module, Op, Value
from ...frontend.ops import make_op
from ...frontend.types import ScalarType
from ..model import expr
from ..model.expr import Apply, Term
from ..model.lower import lower
from ..model.program import Branch, Loop, Node, Program, Step, blocks, steps, walk
from .rewrite import Constants, all_blocks, arithmetic, remove_dead, replace_uses

_LONGEST_PERIOD = 16
_MOST_SLOT_STEPS = 2000


class Factor(NamedTuple):
    copies: int
    trips: int | None  # If it is a constant, and the new loop relies on that.
    # A loop of whole rounds, whose copies can interleave, and then the iterations left over. Otherwise each copy in
    # the loop tests whether it runs, which takes less code and fewer buffers.
    split: bool = False


def factors(
    program: Program, copies: int = 1, outer_copies: int = 1, split: bool = False
) -> tuple[dict[Op, Factor], int]:
    """How to unroll each loop, and how many steps the function then has.

    The innermost loops together get `copies`, and the next loop out `outer_copies`. Each loop also gets enough
    copies to make its slot addresses static.
    """
    chosen: dict[Op, Factor] = {}

    def visit(nodes: list[Node]) -> tuple[int, int, int]:
        """Steps after unrolling, copies made by full unrolling, and how deep the loops that remain are nested."""
        size, made, depth = 0, 1, 0
        for node in nodes:
            inner = [] if node.op.name == "func.call" else [visit(block) for block in blocks(node)]
            counts, copies_within, depths = zip((0, 1, 0), *inner)
            count, within, below = sum(counts), max(copies_within), max(depths)
            if isinstance(node, Loop) and count:
                wanted = max(copies // within, 1) if below == 0 else outer_copies if below == 1 else 1
                factor = _factor(node, wanted, count, split and below == 0)
                if factor.copies > 1:
                    chosen[node.op] = factor
                whole = factor.trips is not None and factor.trips <= factor.copies
                left_over = (factor.trips or factor.copies - 1) % factor.copies if factor.split else 0
                count *= factor.copies + left_over
                within, below = (within * factor.copies, below) if whole else (within, below + 1)
            size, made, depth = size + count + isinstance(node, Step), max(made, within), max(depth, below)
        return size, made, depth

    return chosen, visit(program.body)[0]


def _factor(loop: Loop, wanted: int, size: int, split: bool) -> Factor:
    trips = loop.trips if isinstance(loop.trips, int) else None
    index = loop.op.regions[0].args[0].type if loop.trips is not None else None
    # The bounds of the unrolled loop are computed in the index's type, which must not wrap.
    if not isinstance(index, ScalarType) or index.bits < (64 if trips is None else 32) or trips == 0:
        return Factor(1, None)
    period = _period(loop)
    period = period if period * size <= _MOST_SLOT_STEPS else 1
    copies = max(wanted // period, 1) * period
    if trips is not None and trips <= copies:
        return Factor(trips, trips)
    if trips is not None:
        copies = next((n for n in range(copies, copies // 2, -period) if trips % n == 0), copies)
    if trips is not None and trips % copies == 0:
        return Factor(copies, trips)
    # A toggle that the loop carries is constant only if every round is whole.
    if split or index.bits < 64 or (period > 1 and loop.op.results):
        return Factor(copies, trips, split=True)
    return Factor(copies, None)


def _period(loop: Loop) -> int:
    """After how many iterations the loop's computed slots and alternating branches repeat."""
    terms: list[Term] = []
    for node in walk(loop.body):
        if isinstance(node, Step):
            fifo = ("pto.reserve_buffer", "pto.aic_", "pto.aiv_", "pto.initialize_")
            terms += [a.region.start for a in node.accesses if a.homes and not a.homes[0].name.startswith(fifo)]
        elif isinstance(node, Branch) and any(a.is_local for step in steps([node]) for a in step.accesses):
            terms.append(node.condition)
    period = 1
    for term in dict.fromkeys(part for whole in terms for part in expr.subterms(whole)):
        if isinstance(term, Apply) and term.function == "mod" and loop.counter in term.variables:
            repeats = (
                n
                for n in range(2, _LONGEST_PERIOD + 1)
                if expr.substitute(term, {loop.counter: loop.counter + n}) == term
            )
            longer = lcm(period, next(repeats, 1))
            period = longer if longer <= _LONGEST_PERIOD else period
    return period


def unrolled(function: Function, module: Module, chosen: Mapping[Op, Factor]) -> Function:
    """A copy of the function with the chosen loops unrolled, and with what then is constant folded."""
    copy = function.clone()
    if not chosen:
        return copy
    chosen = {twin: chosen[op] for op, twin in zip(function.body.walk(), copy.body.walk()) if op in chosen}
    with Constants(copy) as constants:
        for block in list(all_blocks(copy.body)):
            results: dict[Value, Value] = {}
            block.ops = [
                new
                for op in block.ops
                for new in (_unroll(op, chosen[op], constants, results) if op in chosen else [op])
            ]
            replace_uses(block, results)
    _fold(copy, lower(copy, module))
    return copy


def _unroll(loop: Op, factor: Factor, constants: Constants, results: dict[Value, Value]) -> list[Op]:
    body, where = loop.regions[0], loop.location
    first, bound, step, index = loop["lower"], loop["upper"], loop["step"], body.args[0]
    ops: list[Op] = []

    def number(value: int) -> Value:
        return constants.get(value, index.type)

    def compute(into: list[Op], name: str, lhs: Value, rhs: Value, suffix: str) -> Value:
        return arithmetic(into, name, lhs, rhs, where, f"{index.name}_{suffix}")

    def advanced(into: list[Op], start: Value, count: int) -> Value:
        return (
            compute(into, "addi", start, compute(into, "muli", step, number(count), "by"), str(count))
            if count
            else start
        )

    def copy(into: list[Op], at: Value, carried: list[Value]) -> list[Value]:
        mapping = dict(zip(body.args, (at, *carried)))
        into += [op.clone(mapping) for op in body.ops[:-1]]
        return [mapping.get(value, value) for value in body.ops[-1].many("values")]

    def finish(op: Op, into: list[Op]) -> list[Value]:
        into.append(op)
        return [op.add_result(result.name, result.type) for result in loop.results]

    def guarded(into: list[Op], start: Value, counts: range, carried: list[Value]) -> list[Value]:
        """Iterations that may not run, each inside the test of the one before."""
        if not counts:
            return carried
        at, then = advanced(into, start, counts[0]), Block()
        test = compute(into, "slt", at, bound, "runs")
        values = guarded(then.ops, start, counts[1:], copy(then.ops, at, carried))
        then.ops.append(make_op("scf.yield", where, values=values))
        otherwise = Block(ops=[make_op("scf.yield", where, values=carried)])
        return finish(make_op("scf.if", where, regions=[then, otherwise], condition=test), into)

    def rounds(upper: Value, certain: int) -> list[Value]:
        """The new loop, in which the first `certain` copies need no test."""
        main = Block([Value(arg.name, arg.type) for arg in body.args])
        values = main.args[1:]
        for count in range(certain):
            values = copy(main.ops, advanced(main.ops, main.args[0], count), values)
        values = guarded(main.ops, main.args[0], range(certain, factor.copies), values)
        main.ops.append(make_op("scf.yield", where, values=values))
        return finish(
            make_op("scf.for", where, loop.attrs, [main], lower=first, upper=upper, step=stride, inits=carried), ops
        )

    def after(count: Value) -> Value:
        return compute(ops, "addi", first, compute(ops, "muli", count, stride, "span"), "end")

    carried, end = list(loop.many("inits")), first
    stride = compute(ops, "muli", step, number(factor.copies), "stride")
    if factor.trips is not None:
        whole = factor.trips // factor.copies if factor.trips >= 2 * factor.copies else 0
        if whole:
            carried = rounds(end := after(number(whole)), factor.copies)
        for count in range(factor.trips - whole * factor.copies):
            carried = copy(ops, advanced(ops, end, count), carried)
    elif factor.split:
        length = compute(ops, "maxsi", compute(ops, "subi", bound, first, "length"), number(0), "length")
        padded = compute(ops, "addi", length, compute(ops, "subi", step, number(1), "pad"), "padded")
        end = after(compute(ops, "divsi", padded, stride, "rounds"))
        carried = guarded(ops, end, range(factor.copies - 1), rounds(end, factor.copies))
    else:
        carried = rounds(bound, 1)
    results.update(zip(loop.results, carried))
    return ops


def _fold(function: Function, program: Program) -> None:
    """Replaces integers that are constant by constants, and branches on a constant by the arm that they take."""
    known: dict[Value, Value] = {}
    with Constants(function) as constants:
        for value, term in program.terms.items():
            if isinstance(term, int) and isinstance(value.type, ScalarType) and not value.type.is_float:
                if value.op is None or value.op.name.startswith(("arith.", "scf.")):
                    known[value] = constants.get(term, value.type)
        for block in list(all_blocks(function.body)):
            ops = []
            for op in block.ops:
                condition = program.terms.get(op["condition"]) if op.name == "scf.if" else None
                if isinstance(condition, int):
                    *inner, end = op.regions[not condition].ops
                    ops += inner
                    known.update(zip(op.results, end.many("values")))
                else:
                    ops.append(op)
            block.ops = ops
    replace_uses(function.body, known)
    remove_dead(function)
