"""The ops that the op table describes as pto-isa calls."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from ...frontend.errors import InputError
from ...frontend.ir import Op, Value
from ...frontend.ops.schema import Call, ask
from ...frontend.types import INDEX, ScalarType, TileType
from . import spelling, views
from .scalars import typed
from .writer import Binding, Handler, Writer, call


class _TypeText(str):
    """An operand's C++ type in a template argument."""

    dtype = ""


def _type_text(w: Writer, values: Sequence[Value], first: Binding) -> _TypeText:
    text = _TypeText(", ".join([first.type, *(w.bound[value].type for value in values[1:])]))
    element = getattr(values[0].type, "dtype", values[0].type)
    text.dtype = spelling.scalar(element) if isinstance(element, ScalarType) else ""
    return text


def write_calls(w: Writer, op: Op, **replaced: Binding) -> None:
    calls: tuple[Call, ...] = ask(op.row.cpp, op, w.target)
    if not calls:
        raise InputError(op.location, f"ptoplan cannot write {op.name} as C++")
    bindings = {role: w.bound[op[role]] for role in op.operands} | replaced
    texts = {role: binding.text for role, binding in bindings.items()}
    types = {role: _type_text(w, op.many(role), binding) for role, binding in bindings.items()}
    variables: tuple[str, ...] = ask(op.row.cpp_locals, op, w.target)
    with w.braces() if variables else nullcontext():
        for declaration in variables:
            w.line(declaration.format_map(texts) + ";")
        for function, parameters, template in calls:
            args = [arg for parameter in parameters for arg in _arguments(w, op, parameter, texts)]
            text = call(function.format_map(texts), args, [part.format_map(types) for part in template])
            if op.results:
                w.define(op, text)
            else:
                w.line(text + ";")


def _arguments(w: Writer, op: Op, parameter: str, texts: dict[str, str]) -> list[str]:
    if all(operand.name != parameter for operand in (*op.row.ins, *op.row.outs)):
        return [parameter.format_map(texts)]
    values = op.many(parameter)
    if len(values) == 1 and not isinstance(values[0].type, ScalarType):
        return [texts[parameter]]
    return [w[value] if value.type == INDEX else typed(w, value) for value in values]


def _transfer(w: Writer, op: Op) -> None:
    view, tile = ("src", "dst") if op.name == "pto.tload" else ("dst", "src")
    type = op[tile].tile
    write_calls(
        w, op, **({view: views.in_fp4_elements(w, op[view], type.space)} if spelling.is_fp4(type.dtype) else {})
    )


def _move(w: Writer, op: Op) -> None:
    """As ptoas does, drops a plain copy onto its own handle, and one onto its own bytes that nothing goes on to use."""
    source, destination, type = w.bound[op["src"]], w.bound[op["dst"]], op["src"].tile
    has_options = len(op.operands) > 2 or any(op.attrs.get(a.name, a.default) != a.default for a in op.row.attrs)
    is_plain = not has_options and op["dst"].type == type and not (type.dtype.is_float and type.dtype.bits == 8)
    is_in_place = isinstance(source.address, int) and source.address == destination.address
    if not is_plain or not (source.text == destination.text or (is_in_place and not _is_copy_used(w, op))):
        write_calls(w, op)


def _is_copy_used(w: Writer, move: Op) -> bool:
    ops = list(w.function.body.walk())
    later = {value for op in ops[ops.index(move) + 1 :] for value in op.uses()} - {move["src"]}
    storage = _storage(move["dst"].tile, w.bound[move["dst"]].address)
    return any(move["dst"] in op.uses() for op in ops if op is not move) or any(
        op.results[0] in later and _storage(op.results[0].tile, op["addr"].constant) == storage
        for op in ops
        if op.name == "pto.alloc_tile"
    )


def _storage(tile: TileType, address: object) -> tuple[object, ...]:
    return tile.space, address, tile.size


HANDLERS: dict[str, Handler] = {"pto.tload": _transfer, "pto.tstore": _transfer, "pto.tmov": _move}
