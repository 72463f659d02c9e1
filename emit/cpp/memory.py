"""Pointers, scalar memory, arrays and structs."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.ir import Op
from ...frontend.types import INDEX, OpaqueType, PointerType, ScalarType
from . import scalars
from .writer import Binding, Handler, Writer


def _castptr(w: Writer, op: Op) -> None:
    source, result = op["source"], op.results[0]
    text, type = scalars.typed(w, source), w.type_name(op, result.type)
    if source.type == result.type:
        w.bound[result] = w.bound[source]
    elif isinstance(result.type, ScalarType) and result.type.bits < 64:
        w.define(op, f"({type})reinterpret_cast<uint64_t>({text})")
    else:
        w.define(op, f"reinterpret_cast<{type}>({text})")


def _relabel(w: Writer, op: Op) -> None:
    (_castptr if isinstance(op["source"].type, PointerType) else scalars.cast)(w, op)


def _reserved_buffer(w: Writer, op: Op) -> None:
    owner = w.file.module.functions[op.attrs.get("peer_func", w.function.name)]
    for other in owner.body.walk():
        if other.name == "pto.reserve_buffer" and other.attrs["name"] == op.attrs["name"]:
            return scalars.bind_number(w, op.results[0], other.attrs["base"])
    raise InputError(op.location, f"@{owner.name} reserves no buffer of this name")


def _declare_array(w: Writer, op: Op) -> None:
    array = op.results[0]
    assert isinstance(array.type, OpaqueType)
    name, element = w.names.variable(array.name), w.type_name(op, (*array.type.members, INDEX)[0])
    zeros = "" if array.type.members else " = {}"  # Event ids start at zero.
    w.bound[array] = Binding(name, "")
    w.line(f"{element} {name}{''.join(f'[{size}]' for size in array.type.shape)}{zeros};", name)


def _declare_struct(w: Writer, op: Op) -> None:
    struct = op.results[0]
    assert isinstance(struct.type, OpaqueType)
    storage = w.names.variable(struct.name + "_storage")
    w.line(f"{w.file.struct(struct.type)} {storage};", storage)
    w.define(op, f"&{storage}")


def _place(w: Writer, op: Op) -> str:
    if "path" in op.attrs:
        return f"{w[op['array']]}->{'.'.join(f'f{step}' for step in op.attrs['path'])}"
    return w[op.get("array") or op["pointer"]] + "".join(f"[{w[at]}]" for at in op.many("indices") + op.many("offset"))


def _read(w: Writer, op: Op) -> None:
    w.define(op, _place(w, op))


def _write(w: Writer, op: Op) -> None:
    w.line(f"{_place(w, op)} = {w[op['value']]};")


_AGGREGATES = ("local_array", "eventid_array", "struct")
HANDLERS: dict[str, Handler] = {
    "pto.addptr": lambda w, op: w.define(op, f"{w[op['pointer']]} + {w[op['offset']]}"),
    "pto.castptr": _castptr,
    "builtin.unrealized_conversion_cast": _relabel,
    "pto.load": _read,
    "pto.store": _write,
    "pto.reserve_buffer": _reserved_buffer,
    "pto.import_reserved_buffer": _reserved_buffer,
    "pto.declare_local_array": _declare_array,
    "pto.declare_eventid_array": _declare_array,
    "pto.declare_struct": _declare_struct,
    **{f"pto.{name}_get": _read for name in _AGGREGATES},
    **{f"pto.{name}_set": _write for name in _AGGREGATES},
}
