"""The state of a C++ file, and of one function in it, while they are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ...frontend.errors import InputError
from ...frontend.fifos import resolve_all
from ...frontend.ir import Block, Function, Module, Op, Value
from ...frontend.types import OpaqueType, PointerType, ScalarType, TileType, Type
from . import spelling
from .layouts import Layouts
from .names import Names, is_usable

Index = int | str  # A known number, or C++ that can stand as a factor.
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_HANDLES = {
    "!pto.async_event": "pto::comm::AsyncEvent",
    "!pto.async_session": "pto::comm::AsyncSession",
    "!pto.prefetch_async_context": "pto::PrefetchAsyncContext",
    "vector": "pto::MrgSortExecutedNumList",
}


def times(*factors: Index) -> Index:
    known = 1
    for factor in factors:
        known *= factor if isinstance(factor, int) else 1
    unknown = [factor for factor in factors if isinstance(factor, str)]
    return " * ".join(unknown + [str(known)] * (known != 1)) if unknown and known else known


def plus(*terms: Index) -> Index:
    """A sum, which as text needs brackets before it can be a factor."""
    known = sum(term for term in terms if isinstance(term, int))
    unknown = [term for term in terms if isinstance(term, str)]
    return " + ".join(unknown + [str(known)] * (known != 0)) if unknown else known


def call(function: str, args: Iterable[Index] = (), template: Iterable[Index] = ()) -> str:
    parameters = ", ".join(map(str, template))
    return f"{function}{f'<{parameters}>' if parameters else ''}({', '.join(map(str, args))})"


class Statement(NamedTuple):
    text: str
    serves: str | None = None  # It is dropped unless something needs this name.


def without_unused(statements: list[Statement]) -> list[str]:
    serving: dict[str, list[str]] = {}
    for text, name in statements:
        if name:
            serving.setdefault(name, []).append(text)
    pending = ["\n".join(text for text, name in statements if not name)]
    while pending:
        for name in _IDENTIFIER.findall(pending.pop()):
            pending += serving.pop(name, ())
    return [text for text, name in statements if name not in serving]


class View(NamedTuple):
    pointer: str
    shape: tuple[Index, ...]
    strides: tuple[Index, ...]  # For MX scales, the shape of the whole tensor.


class Binding(NamedTuple):
    """What stands for a value in C++."""

    text: str
    type: str
    number: int | None = None  # An integer's value, where it is a constant.
    address: Index | None = None  # A tile's, where it is known without asking the handle.
    tile: TileType | None = None  # A subview's C++ type has the shape of its parent.
    view: View | None = None


class File:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.layouts = Layouts(module)
        # Callers know functions by name, so only a name that C++ cannot have is changed.
        self.names = Names(set(filter(is_usable, module.functions)))
        self.functions = {name: name if is_usable(name) else self.names.unique(name) for name in module.functions}
        self.definitions: list[Statement] = []
        self.defined: dict[str, str] = {}

    def define(self, wanted: str, template: str) -> str:
        """The name of a type or helper at the top of the file. `@` in the template stands for that name."""
        if template not in self.defined:
            name = self.defined[template] = self.names.unique(wanted)
            self.definitions.append(Statement(template.replace("@", name), name))
        return self.defined[template]

    def alias(self, wanted: str, type: str) -> str:
        return self.define(wanted, f"using @ = {type};")

    def spell(self, type: Type) -> str:
        """The full C++ name of any type but a view's."""
        match type:
            case ScalarType():
                return spelling.scalar(type)
            case PointerType():
                return spelling.pointer(type)
            case TileType():
                return spelling.tile(type)
            case OpaqueType("!pto.struct"):
                return self.struct(type) + "*"
            case OpaqueType(name) if name in _HANDLES:
                return _HANDLES[name]
        return ""

    def struct(self, type: OpaqueType) -> str:
        members = [self.struct(m) if isinstance(m, OpaqueType) else self.spell(m) for m in type.members]
        fields = "".join(f"  {member} f{index};\n" for index, member in enumerate(members))
        return self.define("PtoStruct", f"struct @ {{\n{fields}}};")


class Writer:
    """Writes one function. Handlers add statements and bind the results of their op."""

    def __init__(self, file: File, function: Function, handlers: Mapping[str, Handler]) -> None:
        self.file = file
        self.function = function
        self.handlers = handlers
        self.target = file.module.target
        self.names = Names(set(file.functions.values()))
        self.bound: dict[Value, Binding] = {}
        self.statements: list[Statement] = []
        self.indent = "  "
        self.core = function.core or file.module.attrs.get("pto.kernel_kind")
        self.fifos = resolve_all(function, file.module)
        # By the op that initialises a FIFO: its variable, and the scale in force for its pushes.
        self.pipes: dict[Op, Binding] = {}
        self.scales: dict[Op, Value] = {}
        self.stores_scalars = any(op.name == "pto.store" for op in function.body.walk())

    def __getitem__(self, value: Value) -> str:
        return self.bound[value].text

    def index(self, value: Value) -> Index:
        binding = self.bound[value]
        return binding.text if binding.number is None else binding.number

    def line(self, text: str, serves: str | None = None) -> None:
        self.statements.append(Statement(self.indent + text, serves))

    def call(self, function: str, *args: Index, template: Iterable[Index] = ()) -> None:
        self.line(call(function, args, template) + ";")

    def type_name(self, op: Op, type: Type) -> str:
        if isinstance(type, TileType):
            return self.file.alias(spelling.tile_label(type), spelling.tile(type))
        if name := self.file.spell(type):
            return name
        raise InputError(op.location, f"{op.name} cannot pass on a value of this type: C++ has no way to copy it")

    def define(self, op: Op, expression: str, result: int = 0, has_effect: bool = False) -> str:
        """Declares a variable for a result of the op."""
        value = op.results[result]
        name, type = self.names.variable(value.name), self.type_name(op, value.type)
        self.bound[value] = Binding(name, type, tile=value.type if isinstance(value.type, TileType) else None)
        self.line(f"{type} {name} = {expression};", None if has_effect else name)
        return name

    def body(self, block: Block) -> Op:
        """Writes all of a block but its terminator, which it returns."""
        for op in block.ops[:-1]:
            self.handlers[op.name](self, op)
        return block.ops[-1]

    @contextmanager
    def braces(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.indent += "  "
        yield
        self.indent = self.indent[:-2]
        self.line("}")


Handler = Callable[[Writer, Op], object]
