"""Reads one op by the formats of its rows, or in MLIR's generic form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .attributes import AttributeValueError, decode, decode_constant, read_entries, read_value
from .errors import InputError, Location
from .formats import Element, compile_format, formats_of
from .ir import Op, Value
from .lexer import shorten
from .ops.binding import Roles, bind, is_required, kind_text, signature
from .ops.common import list_text
from .ops.scalar import SIGNED_PAIRS
from .ops.schema import Kind, Operand, Row
from .source import Source
from .type_syntax import type_text
from .types import Type

# Notes to ptoas's own passes and promises to optimisers, none of which changes what an op does.
_HINTS = frozenset(
    (
        "pto.auto_sync_tail_barrier",
        "pto.auto_sync_tail_hint",
        "pto.inferred_layout",
        "pto.last_use",
        "pto.unroll",
        "pto.unroll_factor",
        "__pto.peer_owner_func",
        "__pto.peer_reserve_name",
        "__pto.peer_dir_mask",
        "operandSegmentSizes",
        "overflowFlags",
        "fastmath",
        "candidates",
    )
)
# What the generic form calls the attributes that other forms write by position.
_GENERIC_NAMES = {"autoAlloc": "auto", "sat_mode": "satmode", "op_type": "pipe", "event_id": "id", "buf_id": "id"} | {
    f"{end}_{noun}": end for end in ("src", "dst") for noun in ("pipe", "op")
}
Entries = dict[str, tuple[Any, int]]


class Parsed(NamedTuple):
    op: Op
    result_types: Sequence[Type]


class Mismatch(Exception):
    """The text is not this form of the op. The form that read the furthest explains the error."""

    def __init__(self, reach: int, position: int, message: str) -> None:
        self.reach, self.position, self.message = reach, position, message


class OpReader:
    """Holds what has been read of one op."""

    def __init__(self, source: Source, name: str, rows: tuple[Row, ...], start: int) -> None:
        self.source = source
        self.tokens = source.tokens
        self.name = name  # As written.
        self.rows = rows
        self.start = start
        self.furthest = Mismatch(-1, start, "")
        self.roles: Roles = {}
        self.entries: Entries = {}
        self.untyped: tuple[Value, ...] = ()
        self.result_types: Sequence[Type] | None = None

    def read(self, location: Location) -> Parsed:
        for row in self.rows:
            for text in formats_of(row):
                self.tokens.position = self.start + 1
                self.roles, self.entries, self.untyped, self.result_types = {}, {}, (), None
                format = compile_format(text)
                try:
                    self._match(format.elements, row, format.named)
                    self.read_entries()
                    return self.finish(row, location)
                except Mismatch as mismatch:
                    self._note(mismatch)
        raise self.error()

    def read_generic(self, values: list[Value], location: Location) -> Parsed:
        """Binds the operands of a generic op whose entries and result types are already in place."""
        entries = self.entries
        for row in self.rows:
            own = {attr.name for attr in row.attrs}
            self.entries = {key if key in own else _GENERIC_NAMES.get(key, key): v for key, v in entries.items()}
            try:
                self.roles = self._bind_generic(row, values)
                return self.finish(row, location)
            except Mismatch as mismatch:
                self._note(mismatch)
        raise self.error()

    def error(self) -> InputError:
        return self.tokens.error(self.furthest.message, self.furthest.position)

    def finish(self, row: Row, location: Location) -> Parsed:
        op = Op(row, self.roles, {}, location)
        for operand in (*row.ins, *row.outs):
            if is_required(operand) and operand.name not in self.roles:
                raise self._unfit(f"needs the operand {operand.name}")
        op.attrs = self._attrs(row)
        if self.name in SIGNED_PAIRS:
            if {"signed", "unsigned"}.isdisjoint(self.tokens.texts[self.start : self.tokens.position]):
                raise self._unfit("needs the word signed or unsigned after its operands")
        self.source.adapt_operands(op)
        types = self.result_types if self.result_types is not None else row.results(op) if row.results else ()
        if op.name == "arith.constant" and types:
            try:
                op.attrs["value"] = decode_constant(op.attrs["value"], types[0])
            except AttributeValueError as error:
                raise self.tokens.error(str(error), self.entries["value"][1]) from None
        return Parsed(op, types)

    def _attrs(self, row: Row) -> dict[str, Any]:
        declared = {attr.name: attr for attr in row.attrs}
        attrs = {}
        for name, (value, position) in self.entries.items():
            if name in declared:
                try:
                    attrs[name] = decode(declared[name], value)
                except AttributeValueError as error:
                    raise Mismatch(self.tokens.position + 2, position, f"{self.name}: {error}") from None
            elif name not in _HINTS:
                known = f"its attributes are {', '.join(declared)}" if declared else "it takes none"
                raise self._unfit(f"has no attribute '{shorten(name)}'; {known}", position)
        for attr in row.attrs:
            if attr.required and attr.name not in attrs:
                raise self._unfit(f"needs the attribute {attr.name}")
        return attrs

    def _note(self, mismatch: Mismatch) -> None:
        if mismatch.reach > self.furthest.reach:
            self.furthest = mismatch

    def _unfit(self, message: str, position: int | None = None) -> Mismatch:
        return Mismatch(self.tokens.position + 1, position or self.start, f"{self.name} {message}")

    def _expected(self, what: str) -> Mismatch:
        return Mismatch(self.tokens.position, self.tokens.position, self.tokens.expected(f"{what} in {self.name}"))

    def _match(self, elements: tuple[Element, ...], row: Row, named: frozenset[str]) -> None:
        tokens = self.tokens
        for kind, text, _, body in elements:
            if kind == "space":
                continue
            if kind == "text":
                if not tokens.accept(text):
                    raise self._expected(f"'{text}'")
            elif kind == "operand":
                self._operand(row, text)
            elif kind == "operands":
                self._operands([operand for operand in getattr(row, text) if operand.name not in named], text)
            elif kind == "attrs":
                self.read_entries()
            elif kind == "types":
                self._types(self.untyped)
            elif kind == "type":
                self._types(self.roles.get(text, ()))
            elif kind == "optional":
                self._optional(body, row, named)
            elif kind == "result":
                self.result_types = self.source.read_result_types()
            elif kind == "attr":
                self._attr(text)
            elif kind == "index_type":
                self._index_type(row)
            elif kind == "named":
                self._named(row)

    def _optional(self, body: tuple[Element, ...], row: Row, named: frozenset[str]) -> None:
        first = body[body[0].kind == "space"]
        if first.kind == "text" and self.tokens.peek() != first.text:
            return
        saved = self.tokens.position, dict(self.roles), dict(self.entries), self.untyped
        try:
            self._match(body, row, named)
        except Mismatch as mismatch:
            self._note(mismatch)
            self.tokens.position, self.roles, self.entries, self.untyped = saved

    def read_entries(self) -> None:
        if self.tokens.accept("{"):
            for name, entry in read_entries(self.tokens, self.source.aliases).items():
                if self.entries.setdefault(name, entry) is not entry:
                    raise self.tokens.error(f"the attribute '{shorten(name)}' is given twice", entry[1])

    def _attr(self, name: str) -> None:
        position = self.tokens.position
        # In `[<PIPE_V>]` the bracket belongs to another format; only a list of numbers is a value.
        first, second = (*self.tokens.texts[position : position + 2], "")[:2]
        if first[:1] in ("%", "") or (first == "[" and second[:1] not in "-0123456789]"):
            raise self._expected(f"a value for {name}")
        self.entries[name] = read_value(self.tokens, self.source.aliases), position

    def _operand(self, row: Row, role: str) -> None:
        operand = next((operand for operand in (*row.ins, *row.outs) if operand.name == role), None)
        position = self.tokens.position
        if operand is None or not (operand.variadic or self.tokens.peek().startswith("%")):
            raise self._expected(f"the operand {role}")
        values = self.source.read_values() if operand.variadic else [self.source.read_value()]
        for value in values:
            if not self.source.accepts(operand, value):
                wanted = f"needs {role} to be a {kind_text(operand.kind)}"
                raise self._unfit(f"{wanted}, but {value} is {type_text(value.type)}", position)
        if values:
            self.roles[role] = tuple(values)
            self.untyped += self.roles[role]

    def _operands(self, operands: list[Operand], keyword: str) -> None:
        values = self.source.read_values()
        if not values and (not operands or self.tokens.peek() == ")"):
            raise self._expected("an operand")
        self.roles |= self._bind(operands, values, keyword)
        self.untyped += tuple(values)
        self.read_entries()

    def _bind(self, operands: Sequence[Operand], values: list[Value], keyword: str = "") -> Roles:
        roles = bind(operands, values, self.source.accepts)
        if roles is None:
            found = list_text(value.type for value in values[: len(operands) + 1])
            raise self._unfit(f"takes {keyword}({signature(operands)}), not {found}")
        return roles

    def _bind_generic(self, row: Row, values: list[Value]) -> Roles:
        operands = {operand.name: operand for operand in (*row.ins, *row.outs)}
        order = [operands.get(role) for role in row.generic_order or operands]
        sizes = self.entries.get("operandSegmentSizes", (None,))[0]
        if sizes is None:
            return self._bind([operand for operand in order if operand], values)
        if (
            not isinstance(sizes, tuple)
            or not all(type(n) is int and n >= 0 for n in sizes)
            or sum(sizes) != len(values)
        ):
            raise self._unfit("has operandSegmentSizes that do not add up to its operands")
        roles: Roles = {}
        for segment, size in enumerate(sizes):
            operand = order[segment] if segment < len(order) else None
            if size:
                roles |= self._bind([operand] if operand else [], values[:size])
            values = values[size:]
        return roles

    def _types(self, values: tuple[Value, ...]) -> None:
        for count, value in enumerate(values):
            if count and not self.tokens.accept(","):
                raise self._expected(f"',' and the type of {value}")
            position = self.tokens.position
            if (written := self.source.read_type()) != value.type:
                message = f"{value} is {type_text(value.type)}, but is used here as {type_text(written)}"
                raise Mismatch(position + 1, position, message)
        self.untyped = ()

    def _index_type(self, row: Row) -> None:
        position, written = self.tokens.position, self.source.read_type()
        for operand in row.ins:
            for value in self.roles.get(operand.name, ()) if operand.kind is Kind.INDEX else ():
                if value.type != written:
                    found = f"{value} is {type_text(value.type)}"
                    raise self.tokens.error(
                        f"the operands of {self.name} are to be {type_text(written)}, but {found}", position
                    )

    def _named(self, row: Row) -> None:
        while self.tokens.peek() != ")":
            if self.roles:
                self.tokens.expect(",")
            role = self.tokens.take()
            if role in self.roles or role not in [operand.name for operand in row.ins]:
                raise self._unfit(f"has an unknown or repeated operand '{shorten(role)}'", self.tokens.position - 1)
            self.tokens.expect("=")
            self._operand(row, role)
            self.tokens.expect(":")
            self._types(self.untyped)
