"""The IR: functions of ops in nested blocks, with operands held by role."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .errors import Location
from .targets import Core, Target
from .types import TileType, Type

if TYPE_CHECKING:
    from .ops.schema import Row


class Value:
    """An SSA value. Its name is the author's, without the `%`, and need not be unique."""

    __slots__ = ("name", "op", "type")

    def __init__(self, name: str, type: Type, op: Op | None = None) -> None:
        self.name = name
        self.type = type
        self.op = op  # None for a block argument.

    @property
    def tile(self) -> TileType:
        assert isinstance(self.type, TileType)
        return self.type

    @property
    def constant(self) -> int | None:
        if self.op is None or self.op.name != "arith.constant":
            return None
        value = self.op.attrs["value"]
        return int(value) if isinstance(value, int) else None

    def __repr__(self) -> str:
        return f"%{self.name}"


class Block:
    __slots__ = ("args", "ops")

    def __init__(self, args: list[Value] | None = None, ops: list[Op] | None = None) -> None:
        self.args = args or []
        self.ops = ops or []

    def walk(self) -> Iterator[Op]:
        """Every op in the block and below it, in text order."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def clone(self, mapping: dict[Value, Value]) -> Block:
        args = [Value(arg.name, arg.type) for arg in self.args]
        mapping.update(zip(self.args, args))
        return Block(args, [op.clone(mapping) for op in self.ops])


class Op:
    __slots__ = ("attrs", "location", "name", "operands", "origin", "regions", "results", "row")

    def __init__(
        self,
        row: Row,
        operands: dict[str, tuple[Value, ...]],
        attrs: dict[str, Any],
        location: Location,
        regions: list[Block] | None = None,
    ) -> None:
        self.row = row
        self.name = row.name
        self.operands = operands  # An absent optional role has no entry.
        self.attrs = attrs
        self.location = location
        self.regions = regions or []
        self.results: list[Value] = []
        self.origin = self  # The input op that this one is a copy of.

    def add_result(self, name: str, type: Type) -> Value:
        self.results.append(Value(name, type, self))
        return self.results[-1]

    def __getitem__(self, role: str) -> Value:
        return self.operands[role][0]

    def get(self, role: str) -> Value | None:
        values = self.operands.get(role)
        return values[0] if values else None

    def many(self, role: str) -> tuple[Value, ...]:
        return self.operands.get(role, ())

    def uses(self) -> Iterator[Value]:
        for values in self.operands.values():
            yield from values

    def walk(self) -> Iterator[Op]:
        yield self
        for region in self.regions:
            yield from region.walk()

    def clone(self, mapping: dict[Value, Value]) -> Op:
        """A deep copy with operands looked up in `mapping`, which gains the copy's results."""
        operands = {role: tuple([mapping.get(v, v) for v in values]) for role, values in self.operands.items()}
        copy = Op(self.row, operands, dict(self.attrs), self.location, [r.clone(mapping) for r in self.regions])
        copy.origin = self.origin
        for result in self.results:
            mapping[result] = copy.add_result(result.name, result.type)
        return copy

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


class Function:
    def __init__(
        self,
        name: str,
        body: Block,
        result_types: list[Type],
        attrs: dict[str, Any],
        location: Location,
        private: bool = False,
    ) -> None:
        self.name = name
        self.body = body  # A declaration has arguments and no ops.
        self.result_types = result_types
        self.attrs = attrs
        self.location = location
        self.private = private

    @property
    def core(self) -> Core | None:
        kind = self.attrs.get("pto.kernel_kind")
        return Core(kind) if kind else None

    def clone(self) -> Function:
        body = self.body.clone({})
        return Function(self.name, body, self.result_types, dict(self.attrs), self.location, self.private)


class Module:
    def __init__(self, functions: dict[str, Function], target: Target, attrs: dict[str, Any]) -> None:
        self.functions = functions
        self.target = target
        self.attrs = attrs
