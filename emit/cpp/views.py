"""Views of GM as rank-5 `GlobalTensor`s."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...frontend.ir import Op, Value
from ...frontend.ops.common import element_type, view_type
from ...frontend.targets import Space
from ...frontend.types import Dim, ViewType
from . import spelling
from .writer import Binding, File, Handler, Index, View, Writer, call, plus, times

RANK = 5
# MX scales lie in blocks of 16 lines, and each line in pairs. For each layout, the axis that counts lines.
_MX_LINE_AXIS = {"mx_a_zz": 0, "mx_b_nn": 1}
_MX_LINES, _MX_PAIR = 16, 2


def _template(name: str, extents: Sequence[Dim], before: Sequence[str] = (), after: Sequence[str] = ()) -> str:
    return f"{name}<{', '.join([*before, *('-1' if extent is None else str(extent) for extent in extents), *after])}>"


def _layout(layout: str) -> str:
    return f"pto::Layout::{layout.upper()}"


def _padded(view: View) -> View:
    shape, strides = view.shape, view.strides
    while len(shape) < RANK:
        shape, strides = (1, *shape), (times(shape[0], strides[0]), *strides)
    return View(view.pointer, shape, strides)


def _padded_dims(dims: Sequence[Dim]) -> tuple[Dim, ...]:
    return (1,) * (RANK - len(dims)) + tuple(dims)


def _known(extents: Sequence[Index]) -> tuple[Dim, ...]:
    return tuple(extent if isinstance(extent, int) else None for extent in extents)


def _mx_axis(file: File, value: Value) -> int | None:
    type = view_type(value)
    return _MX_LINE_AXIS.get(file.layouts[value]) if len(type.shape) == 2 and spelling.is_mx_scale(type.dtype) else None


def _by_lines(axis: int, pair: Sequence[Index]) -> tuple[Index, ...]:
    """A pair for rows and columns as one for the lines and the place in a line, or back."""
    return tuple(pair[::-1] if axis else pair)


def _opaque(file: File, value: Value, name: str) -> View:
    """A view that is known only through its variable."""
    if (axis := _mx_axis(file, value)) is None:
        axes = range(RANK - len(view_type(value).shape), RANK)
        shape, strides = (tuple(f"{name}.{getter}({axis})" for axis in axes) for getter in ("GetShape", "GetStride"))
        return View(f"{name}.data()", shape, strides)
    part = f"{name}.GetShape(1) * {_MX_LINES}", f"{name}.GetShape(2) * {_MX_PAIR}"
    length = f"({name}.GetStride(1) / {_MX_LINES})"
    return View(f"{name}.data()", _by_lines(axis, part), _by_lines(axis, (f"({name}.GetStride(0) / {length})", length)))


class _Part(NamedTuple):
    """The shape or the strides of a `GlobalTensor`."""

    label: str
    type: str
    extents: Sequence[Index]


def _parts(file: File, value: Value, view: View, dims: Sequence[Dim], is_static: bool) -> list[_Part]:
    if _mx_axis(file, value) is None:
        padded = _padded(view)
        strides = _known(padded.strides) if is_static else (None,) * RANK
        return [
            _Part(spelling.label("Shape", None, dims), _template("pto::Shape", _padded_dims(dims)), padded.shape),
            _Part(
                spelling.label("Stride", None, strides[-len(dims) :]), _template("pto::Stride", strides), padded.strides
            ),
        ]
    parts = []
    for name, extents in (("TileShape2D", view.shape), ("BaseShape2D", view.strides)):
        known = _known(extents) if is_static else (None, None)
        type = _template(name, known, [spelling.scalar(view_type(value).dtype)], [_layout(file.layouts[value])])
        parts.append(_Part(spelling.label(name, None, known), type, extents))
    return parts


def _tensor(file: File, value: Value, parts: Sequence[str]) -> str:
    return _template(
        "GlobalTensor", (), [spelling.scalar(view_type(value).dtype), *parts, _layout(file.layouts[value])]
    )


def general_type(file: File, value: Value) -> str:
    """The type with run-time strides that a view has where it crosses a call, a loop or a branch."""
    parts = _parts(file, value, _opaque(file, value, ""), view_type(value).shape, is_static=False)
    return _tensor(file, value, [part.type for part in parts])


def _construction(
    file: File, value: Value, view: View, is_static: bool = False, dims: Sequence[Dim] = ()
) -> tuple[str, list[str]]:
    """The alias of the type, and the arguments of its constructor."""
    type, layout = view_type(value), file.layouts[value]
    dims = dims or type.shape
    parts = _parts(file, value, view, dims, is_static)
    aliases = [file.alias(part.label, part.type) for part in parts]
    args = [call(alias, part.extents if "-1" in part.type else ()) for alias, part in zip(aliases, parts)]
    pitch = spelling.label("by", None, _known(view.strides)) if is_static else ""
    label = spelling.label("Gm", type.dtype, dims, pitch, "" if layout == "nd" else layout)
    return file.alias(label, _tensor(file, value, aliases)), [view.pointer, *args]


def bind_variable(w: Writer, value: Value, name: str) -> None:
    view = _opaque(w.file, value, name)
    w.bound[value] = Binding(name, _construction(w.file, value, view)[0], view=view)


def as_general(w: Writer, value: Value, destination: Value) -> str:
    """C++ for the view, with the type that `destination` has."""
    type, args = _construction(w.file, destination, view_of(w, value))
    return w[value] if type == w.bound[value].type else call(type, args)


def _declare(w: Writer, value: Value, view: View, is_static: bool, dims: Sequence[Dim] = ()) -> Binding:
    type, args = _construction(w.file, value, view, is_static, dims)
    name = w.names.variable(value.name)
    w.line(f"{type} {call(name, args)};", name)
    return Binding(name, type, view=view._replace(pointer=f"{name}.data()"))


def declare_entry(w: Writer, value: Value, strides: Sequence[Index] = ()) -> None:
    """A view that points nowhere until a FIFO gives it a slot."""
    name, shape = w.names.variable(value.name), view_type(value).shape
    view = _opaque(w.file, value, name)
    is_static = len(strides) == len(shape) and None not in shape + _known(strides)
    if is_static:
        view = View(view.pointer, tuple(size or 0 for size in shape), tuple(strides))
    w.bound[value] = Binding(name, _construction(w.file, value, view, is_static)[0], view=view)
    w.line(f"{w.bound[value].type} {name}(nullptr);", name)


def view_of(w: Writer, value: Value) -> View:
    view = w.bound[value].view
    assert view
    return view


def data(w: Writer, value: Value) -> str:
    """A pointer, or the pointer of a view."""
    view = w.bound[value].view
    return view.pointer if view else w[value]


def flat(w: Writer, pointer: Value, size: int) -> str:
    """Declares a view of the first elements behind a pointer."""
    view = Value(pointer.name + "_view", ViewType((size,), element_type(pointer), is_partition=False))
    return _declare(w, view, View(w[pointer], (size,), (1,)), is_static=True).text


def _whole_blocks(axis: int, shape: Sequence[Index]) -> tuple[Index, ...]:
    lines, length = _by_lines(axis, shape)
    blocks = -(-lines // _MX_LINES) if isinstance(lines, int) else f"({lines} + {_MX_LINES - 1}) / {_MX_LINES}"
    return _by_lines(axis, (times(blocks, _MX_LINES), length))


def _make_view(w: Writer, op: Op) -> None:
    result = op.results[0]
    shape, strides = (tuple(map(w.index, op.many(role))) for role in ("shape", "strides"))
    if (axis := _mx_axis(w.file, result)) is not None:
        shape = strides = _whole_blocks(axis, shape)
    view = View(w[op["pointer"]], shape, strides)
    # Partitions start from the pointer, so most whole views are never needed.
    w.bound[result] = _declare(w, result, view, is_static=False)._replace(view=view)


def _partition(w: Writer, op: Op) -> None:
    result, source = op.results[0], view_of(w, op["source"])
    offsets, shape = (tuple(map(w.index, op.many(role))) for role in ("offsets", "sizes"))
    if (axis := _mx_axis(w.file, result)) is None:
        offset = plus(*map(times, offsets, source.strides))
    else:
        (line, along), (_, length) = _by_lines(axis, offsets), _by_lines(axis, source.strides)
        block = line // _MX_LINES if isinstance(line, int) else f"{line} / {_MX_LINES}"
        offset = plus(times(block, length, _MX_LINES), times(along, _MX_LINES))
        shape = _whole_blocks(axis, shape)
    pointer = f"{source.pointer} + ({offset})" if "+" in str(offset) else f"{source.pointer} + {offset}"
    dims = view_type(result).shape if len(view_type(result).shape) == len(shape) else _known(shape)
    view = View(pointer if offset else source.pointer, shape, source.strides)
    w.bound[result] = _declare(w, result, view, None not in dims + _known(shape + source.strides), dims)


def in_fp4_elements(w: Writer, value: Value, space: Space) -> Binding:
    """The view of pairs as TLOAD and TSTORE want it: counted in single elements."""
    view, layout, dims = view_of(w, value), w.file.layouts[value], list(view_type(value).shape)
    shape, strides = list(view.shape), [times(stride, 2) for stride in view.strides]
    if layout != "dn":
        strides[-1] = view.strides[-1]
    if space is Space.VEC or layout == "nz":
        axis = -2 if layout == "dn" and len(shape) > 1 else -1
        size = dims[axis]
        shape[axis], dims[axis] = times(shape[axis], 2), size and size * 2
    is_static = None not in (*dims, *_known(shape + strides))
    return _declare(w, value, View(view.pointer, tuple(shape), tuple(strides)), is_static, dims)


def _extent(getter: str) -> Handler:
    def write(w: Writer, op: Op) -> None:
        axis = plus(w.index(op["dim"]), RANK - len(view_type(op["source"]).shape))
        w.define(op, f"{w[op['source']]}.{getter}({axis})")

    return write


HANDLERS: dict[str, Handler] = {
    "pto.make_tensor_view": _make_view,
    "pto.partition_view": _partition,
    "pto.get_tensor_view_dim": _extent("GetShape"),
    "pto.get_tensor_view_stride": _extent("GetStride"),
    "pto.declare_global": lambda w, op: declare_entry(w, op.results[0], op.attrs.get("__pto.globaltensor_strides", ())),
}
