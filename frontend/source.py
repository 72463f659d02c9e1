"""What the readers of one file share: its tokens, types, aliases and the values in scope."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .attributes import read_value, unquote
from .errors import Location
from .ir import Op, Value
from .lexer import Tokens, shorten
from .ops import binding, make_op
from .ops.common import fault
from .ops.schema import Kind, Operand
from .targets import Space, Target
from .type_syntax import SCALARS, TypeReader, TypeSyntaxError, type_text
from .types import INDEX, PointerType, ScalarType, TileType, Type, ViewType

Origin = tuple[Location | None, str | None]  # The position and the name that a `loc()` gives.


class Source:
    def __init__(self, tokens: Tokens, target: Target) -> None:
        self.tokens = tokens
        self.types = TypeReader(target)
        self.aliases: dict[str, Any] = {}
        self.origins: dict[str, Origin] = {}
        self.values: dict[str, Value] = {}
        self.memrefs: dict[Value, tuple[tuple[int, ...], tuple[int, ...]]] = {}  # Shape and strides.
        self.ops: list[Op] = []  # The block being read.

    @contextmanager
    def scope(self) -> Iterator[None]:
        count, ops = len(self.values), self.ops
        with self.tokens.nested("regions"):
            yield
        while len(self.values) > count:
            self.values.popitem()
        self.ops = ops

    def define(self, key: str, value: Value, position: int) -> None:
        if self.values.setdefault(key, value) is not value:
            raise self.tokens.error(f"%{shorten(key)} is already defined", position)

    def read_value(self) -> Value:
        key = self.tokens.take_prefixed("%", "a value such as %x")
        value = self.values.get(key) or self.values.get(key.removesuffix("#0"))
        if value is None:
            raise self.tokens.error(f"%{shorten(key)} is not defined here", self.tokens.position - 1)
        return value

    def read_values(self) -> list[Value]:
        """A list of values, which may be empty. A comma that no value follows is left."""
        tokens = self.tokens
        values = [self.read_value()] if tokens.peek().startswith("%") else []
        while values and tokens.peek() == "," and tokens.texts[tokens.position + 1].startswith("%"):
            tokens.position += 1
            values.append(self.read_value())
        return values

    def read_type(self) -> Type:
        try:
            found = self.types.read(self.tokens.peek())
        except TypeSyntaxError as error:
            raise self.tokens.error(str(error)) from None
        self.tokens.position += 1
        return found

    def read_result_types(self) -> list[Type]:
        """One type, or any number in parentheses."""
        if self.tokens.accept("("):
            return [self.read_type() for _ in self.tokens.items(")")]
        return [self.read_type()]

    def expect_types(self, values: Sequence[Value], written: Sequence[Type], position: int) -> None:
        if len(values) != len(written):
            raise self.tokens.error(f"{len(written)} types are given for {len(values)} values", position)
        for value, type in zip(values, written):
            if value.type != type:
                message = f"{value} is {type_text(value.type)}, but is used here as {type_text(type)}"
                raise self.tokens.error(message, position)

    def read_aliases(self) -> dict[int, int]:
        """Reads the definitions of aliases, wherever they stand, and gives the end of each by its start."""
        tokens, spans = self.tokens, {}
        for start in [i - 1 for i, text in enumerate(tokens.texts) if text == "=" and tokens.texts[i - 1][:1] in "#!"]:
            name, tokens.position = tokens.texts[start], start + 2
            if name.startswith("!"):
                self.types.known[name] = self.read_type()
            elif tokens.peek() == "loc":
                self.origins[name] = self.read_origin()
            else:
                self.aliases[name] = read_value(tokens, self.aliases)
                if tokens.accept(":"):
                    tokens.take()
            spans[start] = tokens.position
        tokens.position = 0
        return spans

    def read_origin(self) -> Origin:
        """An optional `loc(...)`. Of a fused, named or call-site location, the first position counts."""
        tokens = self.tokens
        place = name = None
        if not tokens.accept("loc"):
            return None, None
        tokens.expect("(")
        depth = 1
        while depth:
            text = tokens.take()
            depth += (text == "(") - (text == ")")
            inner: Origin = self.origins.get(text, (None, None))
            if text.startswith('"'):
                string = unquote(tokens, text)
                numbers = re.match(
                    r":([0-9]{1,9})(?::([0-9]{1,9}))?", "".join(tokens.texts[tokens.position : tokens.position + 4])
                )
                file = "".join(c if c.isprintable() else "?" for c in string)
                inner = (Location(file, int(numbers[1]), int(numbers[2] or 1)), None) if numbers else (None, string)
            place, name = place or inner[0], name or inner[1]
        return place, name

    def note_memref(self, pointer: Value, text: str) -> None:
        is_gm = isinstance(pointer.type, PointerType) and pointer.type.space is Space.GM
        if is_gm and text.startswith("memref") and (view := self.types.memref_view(text)):
            self.memrefs[pointer] = view

    def accepts(self, operand: Operand, value: Value) -> bool:
        return binding.accepts(operand, value) or (value in self.memrefs and Kind.VIEW in operand.kind)

    def adapt_operands(self, op: Op) -> None:
        """Casts the integers that stand in for `index`, and views the memrefs that stand in for views."""
        indices = [operand.name for operand in op.row.ins if operand.kind is Kind.INDEX]
        if any(value.type != INDEX for role in indices for value in op.many(role)):
            _check_stand_ins(op, [value for role in indices for value in op.many(role)])
            for role in indices:
                if role in op.operands:
                    op.operands[role] = tuple(self._as_index(value, op.location) for value in op.many(role))
        for operand in (*op.row.ins, *op.row.outs) if self.memrefs else ():
            if operand.name in op.operands and Kind.POINTER not in operand.kind:
                op.operands[operand.name] = tuple(self._as_view(v, op.location) for v in op.many(operand.name))

    def _add(self, op: Op, name: str, type: Type) -> Value:
        self.ops.append(op)
        return op.add_result(name, type)

    def _index(self, number: int, location: Location) -> Value:
        return self._add(make_op("arith.constant", location, {"value": number}), f"c{number}", INDEX)

    def _as_index(self, value: Value, location: Location) -> Value:
        assert isinstance(value.type, ScalarType)
        if value.type == INDEX:
            return value
        if value.constant is not None:
            return self._index(value.constant, location)
        cast = "arith.index_castui" if value.type.is_unsigned else "arith.index_cast"
        if value.type != (signless := SCALARS[f"i{value.type.bits}"]):
            value = self._add(
                make_op("builtin.unrealized_conversion_cast", location, source=value), value.name, signless
            )
        return self._add(make_op(cast, location, source=value), value.name, INDEX)

    def _as_view(self, pointer: Value, location: Location) -> Value:
        if pointer not in self.memrefs:
            return pointer
        assert isinstance(pointer.type, PointerType)
        shape, strides = self.memrefs[pointer]
        sizes, steps, zeros = ([self._index(n, location) for n in row] for row in (shape, strides, [0] * len(shape)))
        type = ViewType(shape, pointer.type.dtype, False)
        whole = make_op("pto.make_tensor_view", location, pointer=pointer, shape=sizes, strides=steps)
        view = self._add(whole, f"{pointer.name}_view", type)
        part = make_op("pto.partition_view", location, source=view, offsets=zeros, sizes=sizes)
        return self._add(part, f"{pointer.name}_part", type._replace(is_partition=True))


def _check_stand_ins(op: Op, values: list[Value]) -> None:
    for value in values:
        if value.type != values[0].type:
            found = f"{values[0]} is {type_text(values[0].type)} and {value} is {type_text(value.type)}"
            raise fault(op, f"needs its index operands to have one type, but {found}")
    others = [value.type for value in op.uses()]
    widths: tuple[int, ...] = (32, 64)
    if "alloc" in op.name or any(isinstance(type, TileType) for type in others):
        widths = (32,)
    elif "view" in op.name:
        widths = (64,)
    assert isinstance(values[0].type, ScalarType)
    if values[0].type.bits not in widths:
        wanted = " or ".join(f"i{bits}" for bits in widths)
        raise fault(op, f"takes index or {wanted}, but {values[0]} is {values[0].type.name}")
