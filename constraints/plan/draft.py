"""A plan in the making, with what the checks need in order to compare each stage with the one before."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ...frontend.ir import Block, Function, Op
from ...frontend.targets import Space
from ..model import expr
from ..model.program import VIRTUAL, Program
from .rewrite import all_blocks

Order = dict[Block, list[Op]]


class Stages(NamedTuple):
    """One function after each pass. They share its IR, whose blocks are put in the wanted order on demand."""

    unrolled: Program
    split: Program  # Each buffer at a virtual address of its own.
    source_order: Order
    ordered: Program
    order: Order


class Draft(NamedTuple):
    stages: Stages
    addresses: dict[Op, int]
    placed: Program
    bounds: dict[Space, int]  # On the peak of any placement of this op order.
    stuck: tuple[Op, ...] = ()  # Allocations that could not be moved.

    @staticmethod
    def as_given(program: Program) -> Draft:
        order = current_order(program.function)
        return Draft(Stages(program, program, order, program, order), {}, program, peaks(program))


def current_order(function: Function) -> Order:
    return {block: block.ops for block in all_blocks(function.body)}


@contextmanager
def in_order(order: Mapping[Block, list[Op]]) -> Iterator[None]:
    """Puts blocks in an order, and afterwards undoes this and whatever else was done to their lists of ops."""
    before = {block: block.ops for block in order}
    for block, ops in order.items():
        block.ops = list(ops)
    try:
        yield
    finally:
        for block, ops in before.items():
            block.ops = ops


def peaks(program: Program) -> dict[Space, int]:
    found: dict[Space, int] = {}
    for space, address, size in program.homes.values():
        if expr.low(address) < VIRTUAL:
            end = min(expr.high(address) + size, program.target.capacity[space])
            found[space] = max(found.get(space, 0), end)
    return found
