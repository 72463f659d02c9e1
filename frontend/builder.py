"""Kernels written in Python. Every op of the table is a method of `Kernel`, and `str(kernel)` is PTO IR."""

from __future__ import annotations

import contextlib
import inspect
import keyword
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from operator import mul
from typing import Any, NoReturn

from .attributes import AttributeValueError, decode, decode_constant
from .checks import check_op
from .errors import InputError, Location
from .ir import Block, Function, Module, Op, Value
from .ops import ROWS, make_op
from .ops.binding import bind, fits, signature
from .ops.common import element_type
from .ops.control import REGION_COUNTS
from .ops.schema import Kind, Row
from .printer import module_text
from .targets import TARGETS, Core, Space
from .type_syntax import SCALARS, TypeReader, TypeSyntaxError, tile_type, type_text
from .types import I64, INDEX, PointerType, ScalarType, TileType, Type, ViewType

_F32 = SCALARS["f32"]
# The layouts that a matrix multiplication expects in each space.
_LAYOUTS: dict[Space, dict[str, Any]] = {
    Space.MAT: {"blayout": "col_major", "slayout": "row_major"},
    Space.LEFT: {"slayout": "row_major"},
    Space.RIGHT: {"slayout": "col_major"},
    Space.ACC: {"blayout": "col_major", "slayout": "row_major", "fractal": 1024},
}
# Method names: `tmatmul_acc` and `arith_maxsi`, and also `maxsi` unless a PTO op has that name.
_METHODS = {
    spelling.replace(".", "_"): name
    for name in sorted(ROWS, key=lambda name: name.startswith("pto."))
    for spelling in (name, name.partition(".")[2])
    if name not in REGION_COUNTS and not name.startswith("scf.") and not keyword.iskeyword(spelling)
}


def _here() -> Location:
    """The line of the user's code that is running."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename in (__file__, contextlib.__file__):
        frame = frame.f_back
    assert frame
    info = inspect.getframeinfo(frame)
    column = (info.positions.col_offset or 0) if info.positions else 0
    return Location(info.filename, info.lineno, column + 1, "".join(info.code_context or ()).rstrip())


def _fail(message: str) -> NoReturn:
    raise InputError(_here(), message) from None


def _traced() -> Location:
    """A location that is printed as `loc()`, so that the compiler's errors find the Python line."""
    location = _here()
    return location._replace(original=location)


def _operator(integer: str, real: str = "", reflected: bool = False) -> Callable[[Handle, Any], Handle]:
    """An operator, by the `arith` op or the comparison predicate for integers and for floats."""

    def apply(self: Handle, other: Any) -> Handle:
        is_float = isinstance(self.type, ScalarType) and self.type.is_float
        name, operands = real if is_float else integer, (other, self) if reflected else (self, other)
        if not name or not isinstance(self.type, ScalarType):
            _fail(f"this operator does not apply to {type_text(self.type)}")
        attrs = {} if f"arith.{name}" in ROWS else {"predicate": name}
        op = ("cmpf" if is_float else "cmpi") if attrs else name
        result: Handle = self.kernel.op(f"arith.{op}", *operands, **attrs)
        return result

    return apply


class Handle:
    """A value of a kernel. Integer `//` and `%` round towards zero, as in C."""

    def __init__(self, kernel: Kernel, value: Value) -> None:
        self.kernel = kernel
        self.value = value
        self.type = value.type

    def named(self, name: str) -> Handle:
        """Sets the name under which it appears in the IR, the C++ and messages."""
        self.value.name = name
        return self

    def to(self, dtype: str) -> Handle:
        """The scalar converted to another type; integers count as signed."""
        source, result = self.type, self.kernel.read_type(dtype)
        if not isinstance(source, ScalarType) or not isinstance(result, ScalarType):
            _fail(f"only scalars convert, not {type_text(source)} to {type_text(result)}")
        if source == result:
            return self
        if INDEX in (source, result) and (source.is_float or result.is_float):
            return self.to("i64").to(dtype)
        if source.is_float and result.is_float and source.bits == result.bits:
            return self.to("f32").to(dtype)
        if INDEX in (source, result):
            name = "index_castui" if source.bits == 1 else "index_cast"
        elif source.is_float != result.is_float:
            name = "fptosi" if source.is_float else "uitofp" if source.bits == 1 else "sitofp"
        elif source.bits < result.bits:
            name = "extf" if source.is_float else "extui" if source.bits == 1 else "extsi"
        else:
            name = "truncf" if source.is_float else "trunci"
        converted: Handle = self.kernel.op(f"arith.{name}", self, type=result)
        return converted

    def __bool__(self) -> NoReturn:
        _fail("this value is known only at run time; use `with kernel.when(...)` in place of `if`")

    def __neg__(self) -> Any:
        is_float = isinstance(self.type, ScalarType) and self.type.is_float
        return self.kernel.op("arith.negf", self) if is_float else 0 - self

    __add__ = __radd__ = _operator("addi", "addf")
    __mul__ = __rmul__ = _operator("muli", "mulf")
    __and__ = __rand__ = _operator("andi")
    __or__ = __ror__ = _operator("ori")
    __xor__ = __rxor__ = _operator("xori")
    __sub__, __rsub__ = _operator("subi", "subf"), _operator("subi", "subf", reflected=True)
    __truediv__, __rtruediv__ = _operator("", "divf"), _operator("", "divf", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("divsi"), _operator("divsi", reflected=True)
    __mod__, __rmod__ = _operator("remsi", "remf"), _operator("remsi", "remf", reflected=True)
    __lshift__, __rlshift__ = _operator("shli"), _operator("shli", reflected=True)
    __rshift__, __rrshift__ = _operator("shrsi"), _operator("shrsi", reflected=True)
    __lt__, __le__ = _operator("slt", "olt"), _operator("sle", "ole")
    __gt__, __ge__ = _operator("sgt", "ogt"), _operator("sge", "oge")
    __eq__, __ne__ = _operator("eq", "oeq"), _operator("ne", "une")  # type: ignore[assignment]
    __hash__ = object.__hash__


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if type(given) in (list, tuple) else [given]


class Kernel:
    """One function. `core` is "vector", "cube", or None for a helper or a kernel made of sections."""

    def __init__(self, name: str, core: str | None = "vector", arch: str = "a3") -> None:
        if arch not in TARGETS or core not in (None, *Core):
            _fail(f"arch is one of {', '.join(TARGETS)}, and core is vector, cube or None")
        self.target = TARGETS[arch]
        self._function = Function(name, Block(), [], {"pto.kernel_kind": core} if core else {}, _traced())
        self._block = self._function.body
        self._types = TypeReader(self.target)
        self._constants: dict[tuple[str, Type], Op] = {}
        self._in_scope: dict[Value, None] = {}

    def __str__(self) -> str:
        return module(self)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _METHODS:
            raise AttributeError(f"a Kernel has no method or op '{method}'", name=method, obj=self)
        return partial(self.op, _METHODS[method])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_METHODS]

    def function(self) -> Function:
        """The function as built so far."""
        built = self._function
        ops = [*self._constants.values(), *built.body.ops]
        if not ops or ops[-1].name != "func.return":
            ops.append(make_op("func.return", built.location))
        results = [value.type for value in ops[-1].many("values")]
        return Function(built.name, Block(built.body.args, ops), results, built.attrs, built.location)

    def read_type(self, type: Type | str) -> Type:
        """A type from its IR spelling."""
        try:
            return self._types.read(type) if isinstance(type, str) else type
        except TypeSyntaxError as error:
            _fail(str(error))

    def arg(self, name: str, type: Type | str = "index") -> Handle:
        self._function.body.args.append(Value(name, self.read_type(type)))
        return Handle(self, self._function.body.args[-1])

    def pointer(self, name: str, dtype: str) -> Handle:
        """An argument that points into global memory."""
        return self.arg(name, f"!pto.ptr<{dtype}>")

    def constant(self, number: float, dtype: Type | str | None = None) -> Handle:
        scalar = self.read_type(dtype or (_F32 if isinstance(number, float) else INDEX))
        is_float = isinstance(scalar, ScalarType) and scalar.is_float
        try:
            value = decode_constant(float(number) if is_float else number, scalar)
        except AttributeValueError as error:
            _fail(str(error))
        if (key := (repr(value), scalar)) not in self._constants:
            self._constants[key] = make_op("arith.constant", _here(), {"value": value})
            self._constants[key].add_result(f"c{value}".replace("-", "m").replace(".", "_"), scalar)
        return Handle(self, self._constants[key].results[0])

    def tile(
        self,
        name: str,
        shape: tuple[int, int],
        dtype: str,
        space: str = "vec",
        valid: tuple[Handle | int, Handle | int] | None = None,
        addr: Handle | int | None = None,
        **layout: Any,
    ) -> Handle:
        """A new tile. Its layout defaults to the usual one of its space; a one-column vec tile is col-major."""
        element = self.read_type(dtype)
        if space not in tuple(Space) or not isinstance(element, ScalarType):
            _fail(f"a tile needs a scalar element type, and a space out of {', '.join(Space)}")
        extents = valid or shape
        usual = _LAYOUTS.get(Space(space), {"blayout": "col_major"} if shape[-1] == 1 else {})
        static = [None if isinstance(extent, Handle) else extent for extent in extents]
        try:
            type = tile_type(self.target, Space(space), element, shape, static, **usual | layout)
        except TypeSyntaxError as error:
            _fail(str(error))
        rows, cols = (extent if isinstance(extent, Handle) else None for extent in extents)
        tile: Handle = self.op("pto.alloc_tile", addr=addr, valid_row=rows, valid_col=cols, type=type)
        return tile.named(name)

    def view(self, pointer: Handle, shape: Sequence[Handle | int], strides: Sequence[Handle | int] = ()) -> Handle:
        """A tensor behind `pointer`, contiguous and row-major unless `strides` says otherwise."""
        if not strides:
            strides = [*reversed([*accumulate(reversed(shape[1:]), mul)]), 1]
        view: Handle = self.op("pto.make_tensor_view", pointer=pointer, shape=shape, strides=strides)
        return view.named(f"{pointer.value.name}_view")

    def window(self, source: Handle, at: Sequence[Handle | int], size: Sequence[Handle | int]) -> Handle:
        """The part of a view or tile that starts `at` these offsets. A tile's window has a static size."""
        name = "pto.subview" if isinstance(self._value(source).type, TileType) else "pto.partition_view"
        window: Handle = self.op(name, source=source, offsets=at, sizes=size)
        return window.named(f"{source.value.name.removesuffix('_view')}_window")

    def op(self, op: str, /, *ins: Any, out: Any = None, type: Any = None, **named: Any) -> Any:
        """Appends the op `op`, and gives its result, its results or None.

        `ins` fill the op's inputs in order and `out` its outputs; other keywords name roles and attributes.
        `type` is the result type, where that does not follow from the operands.
        """
        if op not in _METHODS.values() or op == "arith.constant":
            _fail(f"{op} is not an op that can be added by name")
        named = {key: value for key, value in named.items() if value is not None}
        for row in ROWS[op]:
            if made := self._form(row, ins, _listed(out), named):
                break
        else:
            _fail(f"{op} takes " + ", or ".join(map(_usage, ROWS[op])))
        if type is not None:
            return self._append(made, [self.read_type(each) for each in _listed(type)])
        if not row.results and "result" in "".join(row.syntax) and op != "func.call":
            _fail(f"{op} needs its result type, as type=...")
        return self._append(made, row.results(made) if row.results else ())

    def _value(self, given: Any) -> Value:
        """The value of a handle, or for a number a stand-in that can be matched with a role."""
        if isinstance(given, int | float):
            return Value("", _F32 if isinstance(given, float) else INDEX)
        if not isinstance(given, Handle) or given.kernel is not self:
            _fail(f"expected a number or a value of this kernel, not {type(given).__name__}")
        value = given.value
        is_global = value in self._function.body.args or (value.op and value.op.name == "arith.constant")
        if not is_global and value not in self._in_scope:
            _fail(f"{value} was made inside a loop or branch that has ended")
        return value

    def _form(self, row: Row, ins: Sequence[Any], outs: Sequence[Any], named: dict[str, Any]) -> Op | None:
        """The op in this form, if the arguments fit it."""
        givens: dict[Value, Any] = {}

        def values(items: Sequence[Any]) -> tuple[Value, ...]:
            found = tuple(map(self._value, items))
            givens.update(zip(found, items))
            return found

        operands = {operand.name: operand for operand in (*row.ins, *row.outs)}
        roles = {role: values(_listed(given)) for role, given in named.items() if role in operands and _listed(given)}
        for group, items in ((row.ins, ins), (row.outs, outs)):
            bound = bind([operand for operand in group if operand.name not in roles], values(items))
            if bound is None:
                return None
            roles |= bound
        attrs = {key: value for key, value in named.items() if key not in operands}
        if not fits(row, roles, attrs):
            return None
        try:
            attrs = {attr.name: decode(attr, attrs[attr.name]) for attr in row.attrs if attr.name in attrs}
        except AttributeValueError as error:
            _fail(f"{row.name}: {error}")
        peers = [value for role in operands if role != "condition" for value in roles.get(role, ())]
        typed = [value for value in peers if isinstance(givens[value], Handle)]
        for role, items_of_role in roles.items():
            dtype = INDEX if operands[role].kind is Kind.INDEX else I64 if role == "addr" else _scalar_type(typed)
            numbers = [givens[value] for value in items_of_role]
            handles = [each if isinstance(each, Handle) else self.constant(each, dtype) for each in numbers]
            roles[role] = tuple((h.to("index") if operands[role].kind is Kind.INDEX else h).value for h in handles)
        return Op(row, roles, attrs, _here())

    def _append(self, op: Op, types: Sequence[Type]) -> Any:
        results = [Handle(self, op.add_result(op.name.rpartition(".")[2], type)) for type in types]
        check_op(op, self.target)
        op.location = op.location._replace(original=op.location)
        self._block.ops.append(op)
        self._in_scope.update(dict.fromkeys(op.results))
        return results[0] if len(results) == 1 else tuple(results) or None

    def _values(self, items: Any, like: Sequence[Type] = ()) -> list[Value]:
        """Handles and numbers as values; numbers take the types of `like`."""
        items = _listed(items)
        types = [*like, *[None] * len(items)]
        return [self._value(self.constant(x, t) if isinstance(x, int | float) else x) for x, t in zip(items, types)]

    @contextlib.contextmanager
    def _inside(self, block: Block) -> Iterator[list[Handle]]:
        outer, self._block, count = self._block, block, len(self._in_scope)
        self._in_scope.update(dict.fromkeys(block.args))
        try:
            yield [Handle(self, arg) for arg in block.args]
            if not block.ops or block.ops[-1].name not in ("scf.yield", "scf.condition"):
                block.ops.append(make_op("scf.yield", _here()))
        finally:
            self._block = outer
            while len(self._in_scope) > count:
                self._in_scope.popitem()

    def _computed(self, body: Callable[..., Any], args: list[Value], like: Sequence[Type] = ()) -> Block:
        """The block that yields what `body` returns for these arguments."""
        with self._inside(block := Block(args)) as handles:
            values = self._values(body(*handles), like)
            block.ops.append(make_op("scf.yield", _here(), values=values))
        return block

    def _bounds(self, *bounds: Handle | int) -> dict[str, Any]:
        like = [bound.type for bound in bounds if isinstance(bound, Handle)][:1] * 3
        return dict(zip(("lower", "upper", "step"), self._values(bounds, like)))

    @contextlib.contextmanager
    def loop(self, lower: Handle | int, upper: Handle | int, step: Handle | int = 1) -> Iterator[Handle]:
        """`with kernel.loop(0, n) as i:`"""
        bounds = self._bounds(lower, upper, step)
        op = make_op("scf.for", _here(), regions=[Block([Value("i", bounds["step"].type)])], **bounds)
        with self._inside(op.regions[0]) as (counter,):
            yield counter
        self._append(op, ())

    def fold(
        self, lower: Handle | int, upper: Handle | int, step: Handle | int, start: Any, body: Callable[..., Any]
    ) -> Any:
        """A loop that carries values: `body(i, *carried)` returns the next ones. Gives the last."""
        bounds, inits = self._bounds(lower, upper, step), self._values(start)
        types = [init.type for init in inits]
        block = self._computed(body, [Value("i", bounds["step"].type), *_carried(types)], types)
        return self._append(make_op("scf.for", _here(), regions=[block], inits=inits, **bounds), types)

    def repeat(self, start: Any, condition: Callable[..., Handle], body: Callable[..., Any]) -> Any:
        """While `condition(*carried)` holds, replaces the carried values by `body(*carried)`. Gives the last."""
        inits = self._values(start)
        types = [init.type for init in inits]
        with self._inside(before := Block(_carried(types))) as carried:
            test = self._values(condition(*carried))
            before.ops.append(make_op("scf.condition", _here(), condition=test, values=before.args))
            check_op(before.ops[-1], self.target)
        after = self._computed(body, _carried(types), types)
        return self._append(make_op("scf.while", _here(), regions=[before, after], inits=inits), types)

    @contextlib.contextmanager
    def when(self, condition: Handle) -> Iterator[None]:
        arms = [Block(), Block([], [make_op("scf.yield", _here())])]
        op = make_op("scf.if", _here(), regions=arms, condition=self._values(condition))
        with self._inside(arms[0]):
            yield
        self._append(op, ())

    @contextlib.contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other arm of the `when` that has just ended."""
        last = self._block.ops[-1] if self._block.ops else None
        if last is None or last.name != "scf.if" or last.results or len(last.regions[1].ops) > 1:
            _fail("otherwise() must come right after a when()")
        last.regions[1] = Block()
        with self._inside(last.regions[1]):
            yield

    def choose(self, condition: Handle, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """A branch that gives the values that its arm returns."""
        first = self._computed(then, [])
        types = [value.type for value in first.ops[-1].many("values")]
        arms = [first, self._computed(otherwise, [], types)]
        return self._append(make_op("scf.if", _here(), regions=arms, condition=self._values(condition)), types)

    @contextlib.contextmanager
    def section(self, core: str) -> Iterator[None]:
        """Code for the "cube" or the "vector" core only."""
        if core not in tuple(Core):
            _fail("a section is for the cube or the vector core")
        op = make_op(f"pto.section.{core}", _here(), regions=[Block()])
        with self._inside(op.regions[0]):
            yield
        self._append(op, ())


def module(*kernels: Kernel) -> str:
    """The IR of kernels that call each other or share a FIFO."""
    functions = {function.name: function for function in (kernel.function() for kernel in kernels)}
    if len(functions) < len(kernels) or len({kernel.target.name for kernel in kernels}) != 1:
        _fail("the kernels of a module need distinct names and one arch")
    return module_text(Module(functions, kernels[0].target, {}))


def _carried(types: Sequence[Type]) -> list[Value]:
    return [Value("carried", type) for type in types]


def _scalar_type(values: Sequence[Value]) -> Type | None:
    """The type that a Python number takes beside these operands."""
    for value in values:
        if isinstance(value.type, TileType | ViewType | PointerType):
            return element_type(value)
    return next((value.type for value in values if isinstance(value.type, ScalarType)), None)


def _usage(row: Row) -> str:
    attrs = "".join(f", {attr.name}=..." for attr in row.attrs)
    return f"({signature(row.ins)}{f', out=({signature(row.outs)})' if row.outs else ''}{attrs})".replace("(, ", "(")
