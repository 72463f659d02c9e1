"""IR to text, in the spelling that ptoas 0.80 reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .attributes import constant_text, encode, quote, symbol_text
from .errors import Location
from .formats import Element, compile_format, formats_of
from .ir import Block, Function, Module, Op, Value
from .ops import SYNONYMS
from .ops.common import list_text
from .ops.schema import Attr
from .type_syntax import type_text
from .types import INDEX, Type

_INDENT = "  "


def module_text(module: Module) -> str:
    attrs = module.attrs | {"pto.target_arch": module.target.name}
    lines = [f"module{_attributes(attrs)} {{"]
    for function in module.functions.values():
        lines += _FunctionPrinter().function(function)
    return "\n".join([*lines, "}\n"])


def _attributes(attrs: dict[str, Any]) -> str:
    entries = []
    for name, value in attrs.items():
        key = quote(name) if "-" in name else name
        text = f"#pto.kernel_kind<{value}>" if name == "pto.kernel_kind" else quote(str(value))
        entries.append(key if value is True else f"{key} = {text}")
    return f" attributes {{{', '.join(entries)}}}" if entries else ""


def _origin(location: Location) -> str:
    original = location.original
    return f" loc({quote(original.file)}:{original.line}:{original.column})" if original else ""


def _types(values: Iterable[Value]) -> str:
    return ", ".join(type_text(value.type) for value in values)


def _result_types(types: Sequence[Type]) -> str:
    return type_text(types[0]) if len(types) == 1 else list_text(types)


class _FunctionPrinter:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.uses_of_name: dict[str, int] = {}
        self.lines: list[str] = []

    def function(self, function: Function) -> list[str]:
        head = f"{_INDENT}func.func {'private ' * function.private}{symbol_text(function.name)}"
        head += f"({self._typed(function.body.args)})"
        if function.result_types:
            head += f" -> {_result_types(function.result_types)}"
        self.lines.append(head + _attributes(function.attrs))
        if function.body.ops:
            self._region(function.body, _INDENT)
        self.lines[-1] += _origin(function.location)
        return self.lines

    def _name(self, value: Value) -> str:
        if value not in self.names:
            stem = re.sub(r"[^\w$.-]", "_", value.name, flags=re.ASCII)
            name = stem = stem if re.match(r"[^0-9]", stem) else f"v{stem}"
            while name in self.uses_of_name:
                self.uses_of_name[stem] += 1
                name = f"{stem}_{self.uses_of_name[stem]}"
            self.uses_of_name[name] = 0
            self.names[value] = f"%{name}"
        return self.names[value]

    def _list(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _typed(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._name(value)}: {type_text(value.type)}" for value in values)

    def _assignments(self, arguments: Iterable[Value], op: Op) -> str:
        return ", ".join(f"{self._name(arg)} = {self._name(init)}" for arg, init in zip(arguments, op.many("inits")))

    def _region(self, block: Block, indent: str, is_while_body: bool = False) -> None:
        self.lines[-1] += " {"
        if is_while_body and block.args:
            self.lines.append(f"{indent}^bb0({self._typed(block.args)}):")
        for op in block.ops:
            if op.name != "scf.yield" or op.operands or is_while_body:
                self._op(op, indent + _INDENT)
        self.lines.append(indent + "}")

    def _op(self, op: Op, indent: str) -> None:
        name = f"{op.name}_dyn" if "id" in op.operands and f"{op.name}_dyn" in SYNONYMS else op.name
        self.lines.append(f"{indent}{self._list(op.results)}{' = ' * bool(op.results)}{name}")
        if op.regions:
            self._structured(op, indent)
        else:
            format = compile_format(formats_of(op.row)[0])
            pieces = [] if format.elements[0].text in ("(", "[") else [" "]
            self._elements(op, format.elements, format.named, pieces, [])
            self.lines[-1] += "".join(pieces).rstrip()
        self.lines[-1] += _origin(op.location)

    def _structured(self, op: Op, indent: str) -> None:
        first, results = op.regions[0], f"({_types(op.results)})"
        if op.name == "scf.for":
            counter, lower, upper, step = map(self._name, (first.args[0], op["lower"], op["upper"], op["step"]))
            self.lines[-1] += f" {counter} = {lower} to {upper} step {step}"
            if op.results:
                self.lines[-1] += f" iter_args({self._assignments(first.args[1:], op)}) -> {results}"
            if first.args[0].type != INDEX:
                self.lines[-1] += f" : {_types(first.args[:1])}"
        elif op.name == "scf.if":
            self.lines[-1] += f" {self._name(op['condition'])}" + f" -> {results}" * bool(op.results)
        elif op.name == "scf.while":
            self.lines[-1] += f" ({self._assignments(first.args, op)}) : ({_types(first.args)}) -> {results}"
        self._region(first, indent)
        if op.name == "scf.while":
            self.lines[-1] += " do"
            self._region(op.regions[1], indent, is_while_body=True)
        elif op.name == "scf.if" and (op.results or len(op.regions[1].ops) > 1):
            self.lines[-1] += " else"
            self._region(op.regions[1], indent)

    def _elements(
        self, op: Op, elements: tuple[Element, ...], named: frozenset[str], pieces: list[str], untyped: list[Value]
    ) -> None:
        for element in elements:
            if element.kind == "optional":
                if _is_present(op, element):
                    self._elements(op, element.body, named, pieces, untyped)
            elif (text := self._element(op, element, named, untyped)) and [*pieces[-1:], text] != [" ", " "]:
                pieces.append(text)

    def _element(self, op: Op, element: Element, named: frozenset[str], untyped: list[Value]) -> str:
        match element.kind:
            case "operand" | "operands":
                others = [o.name for o in getattr(op.row, element.text)] if element.kind == "operands" else []
                roles = element.names or [role for role in others if role not in named]
                values = [value for role in roles for value in op.many(role)]
                untyped += values
                return self._list(values)
            case "types":
                text = _types(untyped)
                untyped.clear()
                return text
            case "type":
                return _types(op.many(element.text))
            case "result":
                return _result_types([result.type for result in op.results])
            case "named":
                given = [operand.name for operand in op.row.ins if operand.name in op.operands]
                return ", ".join(f"{role} = {self._name(op[role])} : {_types(op.many(role))}" for role in given)
            case "attr":
                return _attr_text(op, next(attr for attr in op.row.attrs if attr.name == element.text))
            case "attrs":
                names = element.names or [attr.name for attr in op.row.attrs if attr.name not in named]
                attrs = [attr for attr in op.row.attrs if attr.name in names and attr.name in op.attrs]
                return f"{{{', '.join(f'{attr.name} = {_attr_text(op, attr)}' for attr in attrs)}}}" if attrs else ""
        return element.text


def _is_present(op: Op, group: Element) -> bool:
    kinds = [element.kind for element in group.body]
    if "result" in kinds or ("operands" in kinds and op.operands):
        return True
    return any(op.many(name) or name in op.attrs for name in group.names)


def _attr_text(op: Op, attr: Attr) -> str:
    if op.name == "arith.constant":
        return constant_text(op.attrs["value"], op.results[0].type)
    return encode(attr, op.attrs.get(attr.name, attr.default))
