"""Small edits of IR that several passes need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...frontend.errors import Location
from ...frontend.ir import Block, Function, Op, Value
from ...frontend.ops import make_op
from ...frontend.types import I1, I64, ScalarType, Type

ALLOCATIONS = ("pto.alloc_tile", "pto.alloc_multi_tile")


def all_blocks(block: Block) -> Iterator[Block]:
    """Inner blocks first."""
    for op in block.ops:
        for region in op.regions:
            yield from all_blocks(region)
    yield block


def replace_uses(block: Block, mapping: Mapping[Value, Value]) -> None:
    def final(value: Value) -> Value:
        while value in mapping:
            value = mapping[value]
        return value

    for op in block.walk() if mapping else ():
        if any(value in mapping for value in op.uses()):
            op.operands = {role: tuple(map(final, values)) for role, values in op.operands.items()}


def arithmetic(ops: list[Op], name: str, lhs: Value, rhs: Value, location: Location, result: str) -> Value:
    """Appends `arith.<name>`, or `arith.cmpi` if the name is a predicate."""
    compares = name == "slt"
    ops.append(
        make_op(
            "arith.cmpi" if compares else f"arith.{name}",
            location,
            {"predicate": name} if compares else {},
            lhs=lhs,
            rhs=rhs,
        )
    )
    return ops[-1].add_result(result, I1 if compares else lhs.type)


class Constants:
    """One constant op for each value, put at the top of the function on leaving the `with`."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._ops: dict[tuple[int, Type], Op] = {}

    def __enter__(self) -> Constants:
        return self

    def __exit__(self, *exception: object) -> None:
        self._function.body.ops[:0] = self._ops.values()

    def get(self, value: int, type: Type) -> Value:
        if (value, type) not in self._ops:
            assert isinstance(type, ScalarType)
            op = self._ops[value, type] = make_op("arith.constant", self._function.location, {"value": value})
            op.add_result(f"c{value}{'' if type.name == 'index' else '_' + type.name}".replace("-", "m"), type)
        return self._ops[value, type].results[0]


def remove_dead(function: Function) -> None:
    """Drops pure ops and allocations whose results nothing needs. Setting a valid shape is no need."""
    needed: set[Value] = set()
    rebinding: list[tuple[Block, Op]] = []

    def sweep(block: Block, drop: bool) -> None:
        kept = []
        for op in reversed(block.ops):
            for region in reversed(op.regions):
                sweep(region, drop)
            if op.name == "pto.set_validshape":
                rebinding.append((block, op))
                wanted = op["tile"] in needed or op["tile"].op is None
            else:
                optional = op.results and (op.row.pure or op.name in ALLOCATIONS)
                wanted = not optional or any(result in needed for result in op.results)
            if wanted:
                needed.update(op.uses())
            if wanted or not drop:
                kept.append(op)
        block.ops = kept[::-1]

    # A valid shape set late in a loop matters to uses above it, so what is needed must settle before anything goes.
    known = -1
    while known != len(needed):
        known = len(needed)
        sweep(function.body, drop=False)
        if not rebinding:
            break
    sweep(function.body, drop=True)


def write_addresses(function: Function, addresses: Mapping[Op, int]) -> None:
    with Constants(function) as constants:
        for op, address in addresses.items():
            if op.name in ALLOCATIONS:
                op.operands = {**op.operands, "addr": (constants.get(address, I64),)}
            elif op.name == "pto.reserve_buffer":
                op.attrs.update(auto=False, base=address)
