"""Text to a checked module in canonical form: modules, functions, blocks and the ops that have regions."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .attributes import read_entries, read_symbol
from .branches import Edge, Node, structure, switch_case
from .checks import check_module, with_depths
from .errors import InputError, Location
from .ir import Block, Function, Module, Value
from .lexer import END, Tokens, shorten
from .limits import MAX_NESTING, MAX_OPS
from .op_reader import Entries, OpReader, Parsed
from .ops import ROWS, make_op, rows_written_as
from .ops.common import fault, same_types
from .ops.control import REGION_COUNTS, TERMINATORS, terminator
from .refusals import kept_attributes, unknown_op
from .source import Source
from .targets import A3, A5, TARGETS, Target
from .types import I1, INDEX, Type

_A5_DEVICES = ('"Ascend950', '"Ascend910_95')
Argument = tuple[Value, int]  # With the position of its name.


class _Signature(NamedTuple):
    arguments: list[Type]
    results: list[Type]


def parse(text: str, file: str = "<input>", arch: str | None = None, level: int | None = None) -> Module:
    """Reads and checks PTO IR. `arch` overrides the module's own, and `level` turns on ptoas's level rules."""
    if text.startswith(("PTOBC", "ML\xefR", "ML\ufffdR")) or file.endswith(".ptobc"):
        raise InputError(Location(file, 1, 1), ".ptobc and MLIR bytecode are not supported; give the IR as text")
    tokens = Tokens(text, file)
    if sum(map(ROWS.__contains__, tokens.texts)) > MAX_OPS:
        raise tokens.error(f"the input has more ops than the limit of {MAX_OPS}")
    module = _Parser(tokens, _target(tokens, arch, as_ptoas=level is not None)).read()
    check_module(module, level)
    return module


def _target(tokens: Tokens, arch: str | None, as_ptoas: bool) -> Target:
    """Types depend on the target, so it is found before anything is parsed."""
    position = _attribute_position(tokens, "pto.target_arch") if arch is None else None
    if position is not None:
        arch = tokens.texts[position].strip('"')
    device = _attribute_position(tokens, "pto.device-spec") if arch is None or as_ptoas else None
    if device and tokens.texts[device].startswith(_A5_DEVICES):
        return A5
    if arch is None:
        return A3
    if arch.lower() not in TARGETS:
        raise tokens.error(f"unknown arch '{shorten(arch)}'; the archs are {', '.join(TARGETS)}", position)
    return TARGETS[arch.lower()]


def _attribute_position(tokens: Tokens, name: str) -> int | None:
    keys = (tokens.texts.index(key) for key in (name, f'"{name}"') if key in tokens.texts)
    return next((key + 2 for key in keys if tokens.texts[key + 1] == "="), None)


class _Parser:
    def __init__(self, tokens: Tokens, target: Target) -> None:
        self.tokens = tokens
        self.source = Source(tokens, target)
        self.module = Module({}, target, {})
        self.op_count = 0  # Of the regions whose branches were expanded.

    def read(self) -> Module:
        tokens, alias_ends = self.tokens, self.source.read_aliases()
        items = []
        while tokens.peek() != END:
            if tokens.position in alias_ends:
                tokens.position = alias_ends[tokens.position]
            else:
                items.append(self._item())
        if not items:
            raise tokens.error(tokens.expected("a module or a function"))
        if len(items) == 1:
            self.module.attrs, functions = items[0]
        else:
            functions = [function for item in items for function in _flatten(*item)]
        for function in functions:
            self._add(function)
        return self.module

    def _add(self, function: Function) -> None:
        known = self.module.functions.setdefault(function.name, function)
        if known is function:
            return
        # A nested module declares the functions that it calls in its siblings.
        signatures = [([arg.type for arg in each.body.args], each.result_types) for each in (known, function)]
        if (known.body.ops and function.body.ops) or signatures[0] != signatures[1]:
            message = f"the function @{shorten(function.name)} is already defined"
            raise InputError(function.location, message, [(known.location, "the first one is here")])
        if function.body.ops:
            self.module.functions[function.name] = function

    def _item(self) -> tuple[dict[str, Any], list[Function]]:
        """A module's attributes and functions, or one function."""
        tokens = self.tokens
        word, location = tokens.peek(), tokens.location()
        if word.strip('"') not in ("module", "builtin.module", "func.func"):
            raise tokens.error(tokens.expected("a module or a function"))
        tokens.take()
        if word.strip('"') == "func.func":
            function = self._generic_function(location) if word[0] == '"' else self._function(location)
            function.location = location._replace(original=self.source.read_origin()[0])
            return {}, [function]
        if word[0] == '"':
            tokens.expect("(", ")")
            entries = self._properties()
            tokens.expect("(")
            functions = self._module_body()
            tokens.expect(")")
            entries |= self._entries()
            self._signature()
        else:
            if tokens.peek().startswith("@"):
                read_symbol(tokens)
            entries = self._entries() if tokens.accept("attributes") else {}
            functions = self._module_body()
        self.source.read_origin()
        return kept_attributes(tokens, entries), functions

    def _module_body(self) -> list[Function]:
        functions = []
        self.tokens.expect("{")
        if self.tokens.peek().startswith("^"):
            self.tokens.take()
            self.tokens.expect(":")
        with self.tokens.nested("modules"):
            while not self.tokens.accept("}"):
                functions += _flatten(*self._item())
        return functions

    def _entries(self) -> Entries:
        if not self.tokens.accept("{"):
            return {}
        return read_entries(self.tokens, self.source.aliases, function_type=self._function_type)

    def _properties(self) -> Entries:
        if not self.tokens.accept("<"):
            return {}
        entries = self._entries()
        self.tokens.expect(">")
        return entries

    def _function_type(self) -> _Signature:
        self.tokens.expect("(")
        arguments = [self.source.read_type() for _ in self.tokens.items(")")]
        self.tokens.expect("->")
        return _Signature(arguments, self.source.read_result_types())

    def _signature(self) -> _Signature:
        self.tokens.expect(":")
        return self._function_type()

    def _arguments(self) -> list[Argument]:
        """The rest of a list of typed names after its `(`. A declaration may leave the names out."""
        tokens = self.tokens
        arguments: list[Argument] = []
        for _ in tokens.items(")"):
            position, name = tokens.position, f"arg{len(arguments)}"
            if tokens.peek().startswith("%"):
                name = tokens.take_prefixed("%", "a name")
                tokens.expect(":")
            spelling = tokens.peek()
            arguments.append((Value(name, self.source.read_type()), position))
            self.source.note_memref(arguments[-1][0], spelling)
            self._entries()
            self.source.read_origin()
        return arguments

    def _function(self, location: Location) -> Function:
        tokens = self.tokens
        private = tokens.peek() in ("private", "public", "nested") and tokens.take() == "private"
        name = read_symbol(tokens)
        tokens.expect("(")
        arguments = self._arguments()
        results = self.source.read_result_types() if tokens.accept("->") else []
        attrs = kept_attributes(tokens, self._entries()) if tokens.accept("attributes") else {}
        body = self._region(arguments) if tokens.peek() == "{" else Block([value for value, _ in arguments])
        return Function(name, body, results, attrs, location, private)

    def _generic_function(self, location: Location) -> Function:
        self.tokens.expect("(", ")")
        entries = self._properties()
        self.tokens.expect("(")
        is_declaration = self.tokens.peek() == "{" and self.tokens.texts[self.tokens.position + 1] == "}"
        body = self._region([])
        self.tokens.expect(")")
        entries |= self._entries()
        self._signature()
        name, signature, visibility = (
            entries.pop(key, (None,))[0] for key in ("sym_name", "function_type", "sym_visibility")
        )
        if not isinstance(name, str) or not isinstance(signature, _Signature):
            raise InputError(location, "func.func needs a sym_name and a function_type")
        if is_declaration:
            body = Block([Value(f"arg{index}", type) for index, type in enumerate(signature.arguments)])
        if [arg.type for arg in body.args] != signature.arguments:
            raise InputError(location, "the function's arguments do not match its function_type")
        attrs = kept_attributes(self.tokens, entries)
        return Function(name, body, signature.results, attrs, location, visibility == "private")

    def _region(self, arguments: list[Argument]) -> Block:
        """A region as one block. Branches between its blocks become structured ops."""
        tokens = self.tokens
        nodes: list[Node] = []
        tokens.expect("{")
        with self.source.scope():
            while not nodes or not tokens.accept("}"):
                label, location = "", tokens.location()
                if nodes or tokens.peek().startswith("^"):
                    label = tokens.take_prefixed("^", "'}' after the end of the block")
                    arguments = arguments + self._arguments() if tokens.accept("(") else arguments
                    tokens.expect(":")
                for value, position in arguments:
                    self.source.define(value.name, value, position)
                nodes.append(self._block(label, Block([value for value, _ in arguments]), location))
                arguments = []
        if len(nodes) > 1 or nodes[0].edges:
            return self._bounded(structure(nodes), nodes[0].location)
        block = nodes[0].block
        if not _has_ended(block):
            block.ops.append(make_op("scf.yield", tokens.location(tokens.position - 1)))
        return block

    def _bounded(self, expanded: Block, location: Location) -> Block:
        """Expanded branches can be larger and deeper than their text."""
        self.op_count += sum(1 for _ in with_depths(expanded))
        if self.op_count > MAX_OPS:
            raise InputError(location, f"the branches expand to more ops than the limit of {MAX_OPS}")
        return expanded

    def _block(self, label: str, block: Block, location: Location) -> Node:
        tokens = self.tokens
        self.source.ops = block.ops
        while tokens.peek()[:1] not in ("}", "^") and not _has_ended(block):
            if tokens.peek() in ("cf.br", "cf.cond_br"):
                return self._branch(label, block)
            self._op()
        return Node(label, block, location)

    def _branch(self, label: str, block: Block) -> Node:
        tokens = self.tokens
        location, condition = tokens.location(), None
        if tokens.take() == "cf.cond_br":
            condition = self.source.read_value()
            self.source.expect_types([condition], [I1], tokens.position - 1)
        edges = []
        for _ in range(2 if condition else 1):
            if condition:
                tokens.expect(",")
            successor, values = tokens.take_prefixed("^", "a block such as ^next"), []
            if tokens.accept("("):
                values = self.source.read_values()
                tokens.expect(":")
                self.source.expect_types(
                    values, [self.source.read_type() for _ in tokens.items(")")], tokens.position - 1
                )
            edges.append(Edge(successor, values))
        self.source.read_origin()
        return Node(label, block, location, condition, tuple(edges))

    def _result_names(self) -> list[tuple[str, int, int]]:
        """Each name with its position and the number of results that it stands for."""
        tokens = self.tokens
        names = []
        for _ in tokens.items("=") if tokens.peek().startswith("%") else ():
            position, name, count = tokens.position, tokens.take_prefixed("%", "a name"), 1
            if tokens.accept(":"):
                if not re.fullmatch("[1-9][0-9]{0,5}", tokens.peek()):
                    raise tokens.error(tokens.expected("a number of results"))
                count = int(tokens.take())
            names.append((name, position, count))
        return names

    def _op(self) -> None:
        tokens = self.tokens
        names = self._result_names()
        start, location = tokens.position, tokens.location()
        is_generic = tokens.peek().startswith('"')
        name = tokens.peek().strip('"')
        rows = rows_written_as(name)
        if not rows and name != "scf.execute_region" and tokens.peek() != "scf.index_switch":
            raise tokens.error(unknown_op(name) or tokens.expected("an op or '}'"))
        tokens.take()
        op = None
        if name == "scf.execute_region":
            results = self._execute_region(is_generic)
        elif name == "scf.index_switch":
            results = self._switch(location)
        else:
            reader = OpReader(self.source, name, rows, start)
            read = self._generic if is_generic else self._structured if name in REGION_COUNTS else OpReader.read
            op, types = read(reader, location)
            results = [op.add_result("unused", type) for type in types]
            self.source.ops.append(op)
        original, hint = self.source.read_origin()
        if op and original:
            op.location = location._replace(original=original)
        if names and sum(count for _, _, count in names) != len(results):
            raise tokens.error(f"{name} has {len(results)} results, which the names before it do not match", start)
        values = iter(results)
        for key, position, count in names:
            stem = re.sub(r"\W", "_", hint, flags=re.ASCII) if hint and key.isdigit() else key
            for index, value in zip(range(count), values):
                self.source.define(f"{key}#{index}" if index else key, value, position)
                if op:
                    value.name = f"{stem}_{index}" if count > 1 else stem

    def _execute_region(self, is_generic: bool) -> list[Value]:
        tokens = self.tokens
        if is_generic:
            tokens.expect("(", ")", "(")
            block = self._region([])
            tokens.expect(")")
            types = self._signature().results
        else:
            types = self.source.read_result_types() if tokens.accept("->") else []
            block = self._region([])
        return self._inline(block, types)

    def _switch(self, location: Location) -> list[Value]:
        """An `scf.index_switch`, as a chain of `scf.if`."""
        tokens = self.tokens
        selector = self.source.read_value()
        self.source.expect_types([selector], [INDEX], tokens.position - 1)
        types = self.source.read_result_types() if tokens.accept("->") else []
        cases: list[tuple[int, Block]] = []
        while tokens.accept("case"):
            if not re.fullmatch("-?[0-9]{1,18}", tokens.peek()) or len(cases) == MAX_NESTING:
                raise tokens.error(tokens.expected(f"an integer, in at most {MAX_NESTING} cases"))
            cases.append((int(tokens.take()), self._region([])))
        tokens.expect("default")
        block = self._region([])
        for number, arm in reversed(cases):
            block = switch_case(selector, number, [arm, block], types, location)
        return self._inline(self._bounded(block, location), types)

    def _inline(self, block: Block, types: list[Type]) -> list[Value]:
        last = terminator(block, "scf.yield")
        same_types(last, "no block arguments", block.args, [])
        same_types(last, "values", last.many("values"), types)
        self.source.ops += block.ops[:-1]
        return list(last.many("values"))

    def _generic(self, reader: OpReader, location: Location) -> Parsed:
        tokens = self.tokens
        tokens.expect("(")
        values = [self.source.read_value() for _ in tokens.items(")")]
        reader.entries = self._properties()
        regions = [self._region([]) for _ in tokens.items(")")] if tokens.accept("(") else []
        reader.read_entries()
        position = tokens.position
        written, reader.result_types = self._signature()
        self.source.expect_types(values, written, position)
        parsed = reader.read_generic(values, location)
        if len(regions) != REGION_COUNTS.get(reader.name, 0):
            raise fault(parsed.op, f"needs {REGION_COUNTS.get(reader.name, 0)} regions, not {len(regions)}")
        parsed.op.regions = regions
        return parsed

    def _structured(self, reader: OpReader, location: Location) -> Parsed:
        tokens, source = self.tokens, self.source
        values: list[Value] = []
        reader.result_types = []
        if reader.name == "scf.for":
            values, reader.result_types, regions = self._for()
        elif reader.name == "scf.if":
            values = [source.read_value()]
            reader.result_types = source.read_result_types() if tokens.accept("->") else []
            regions = [self._region([])]
            regions.append(self._region([]) if tokens.accept("else") else Block([], [make_op("scf.yield", location)]))
        elif reader.name == "scf.while":
            arguments, values = self._assignments() if tokens.peek() == "(" else ([], [])
            position = tokens.position
            written, reader.result_types = self._signature()
            source.expect_types(values, written, position)
            regions = [self._region(arguments)]
            tokens.expect("do")
            regions.append(self._region([]))
            tokens.accept("attributes")
        else:
            regions = [self._region([])]
        reader.read_entries()
        parsed = reader.read_generic(values, location)
        parsed.op.regions = regions
        return parsed

    def _assignments(self) -> tuple[list[Argument], list[Value]]:
        """`(%name = %initial, ...)`"""
        arguments, values = [], []
        self.tokens.expect("(")
        for _ in self.tokens.items(")"):
            position, name = self.tokens.position, self.tokens.take_prefixed("%", "a name")
            self.tokens.expect("=")
            values.append(self.source.read_value())
            arguments.append((Value(name, values[-1].type), position))
        return arguments, values

    def _for(self) -> tuple[list[Value], list[Type], list[Block]]:
        tokens, source = self.tokens, self.source
        position, name = tokens.position, tokens.take_prefixed("%", "the name of the loop's counter")
        bounds = []
        for word in ("=", "to", "step"):
            tokens.expect(word)
            bounds.append(source.read_value())
        arguments: list[Argument] = []
        inits: list[Value] = []
        types: list[Type] = []
        if tokens.accept("iter_args"):
            arguments, inits = self._assignments()
            tokens.expect("->")
            types = source.read_result_types()
        counter = Value(name, source.read_type() if tokens.accept(":") else INDEX)
        source.expect_types(bounds, [counter.type] * 3, position)
        return [*bounds, *inits], types, [self._region([(counter, position), *arguments])]


def _has_ended(block: Block) -> bool:
    return bool(block.ops) and block.ops[-1].name in TERMINATORS


def _flatten(attrs: dict[str, Any], functions: list[Function]) -> list[Function]:
    """The functions of a nested module, which take its kind of core with them."""
    for function in functions:
        if "pto.kernel_kind" in attrs:
            function.attrs.setdefault("pto.kernel_kind", attrs["pto.kernel_kind"])
    return functions
