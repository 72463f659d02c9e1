"""Rows of pointers, scalar memory access and tensor views."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..type_syntax import VIEW_LAYOUTS, type_text
from ..types import INDEX, PointerType, ScalarType, Type, ViewType
from .binding import is_integer
from .common import (
    as_inferred,
    check_range,
    element_type,
    enum,
    fault,
    gives,
    index,
    like,
    one_element_type,
    same_types,
    scalar,
    view_type,
)
from .schema import Extent, Kind, Mode, Operand, Row

_POINTER = Operand("pointer", Kind.POINTER)
_SOURCE = Operand("source", Kind.VIEW)
_ELEMENT = Extent("element", at=("offset",))


def _rank(op: Op, view: ViewType, *roles: str) -> None:
    for role in roles:
        if len(op.many(role)) != len(view.shape):
            raise fault(op, f"has {len(op.many(role))} values in {role}, but the view has rank {len(view.shape)}")


def result_view(op: Op, is_partition: bool = False) -> ViewType:
    view = op.results[0].type
    if not isinstance(view, ViewType) or view.is_partition != is_partition or not view.shape:
        raise fault(op, f"gives a !pto.{'partition_' * is_partition}tensor_view, not {type_text(view)}")
    return view


def _tensor_view(op: Op, target: Target) -> None:
    _rank(op, result_view(op), "shape", "strides")


def _partition_type(op: Op) -> tuple[Type, ...]:
    shape = tuple(size.constant if (size.constant or 0) > 0 else None for size in op.many("sizes"))
    return (view_type(op["source"])._replace(shape=shape, is_partition=True),)


def _partition(op: Op, target: Target) -> None:
    source, result = view_type(op["source"]), result_view(op, is_partition=True)
    _rank(op, source, "offsets", "sizes")
    for axis, (offset, size, extent) in enumerate(zip(op.many("offsets"), op.many("sizes"), source.shape)):
        check_range(op, f"the offset at dim {axis}", offset.constant, 0)
        check_range(op, f"the size at dim {axis}", size.constant, 1)
        if size.constant is None:
            continue
        if len(result.shape) == len(source.shape) and result.shape[axis] not in (None, size.constant):
            raise fault(op, f"has size {size.constant} at dim {axis}, but its result type has {result.shape[axis]}")
        end = (offset.constant or 0) + size.constant
        if extent is not None and end > extent:
            raise fault(op, f"has offset + size {end} at dim {axis}, which exceeds the source's {extent}")


def _dimension(op: Op, target: Target) -> None:
    check_range(op, "the dimension", op["dim"].constant, 0, len(view_type(op["source"]).shape) - 1)


def _castptr(op: Op, target: Target) -> None:
    types = (op["source"].type, op.results[0].type)
    spaces = {type.space for type in types if isinstance(type, PointerType)}
    if not spaces or not all(isinstance(type, PointerType) or is_integer(type) for type in types):
        raise fault(op, "converts between pointers, or between a pointer and an integer")
    if len(spaces) > 1:
        raise fault(op, "cannot move a pointer to another memory space")


def _scalar_access(op: Op, target: Target) -> None:
    pointer = op["pointer"].type
    assert isinstance(pointer, PointerType)
    if pointer.space not in (Space.GM, Space.VEC):
        raise fault(op, f"reaches only gm and vec, not {pointer.space}")
    same_types(op, "a value", op.results or op.many("value"), [pointer.dtype])


def _pointee(op: Op) -> tuple[ScalarType]:
    return (element_type(op["pointer"]),)


VIEW_ROWS = (
    Row(
        "pto.make_tensor_view",
        (_POINTER, index("shape", variadic=True), index("strides", variadic=True)),
        attrs=(enum("layout", "#pto.layout<{}>", " ".join(VIEW_LAYOUTS), required=False),),
        summary="A strided view of the memory behind a pointer.",
        syntax=("%pointer, shape = [%shape], strides = [%strides] attrs : result(?, index_type?)",),
        rules=(_tensor_view, one_element_type("pointer", "result")),
        pure=True,
        results=lambda op: (ViewType((None,) * len(op.many("shape")), element_type(op["pointer"]), False),),
    ),
    Row(
        "pto.partition_view",
        (_SOURCE, index("offsets", variadic=True), index("sizes", variadic=True)),
        summary="A window of a view.",
        syntax=("%source, offsets = [%offsets], sizes = [%sizes] attrs : type(source)(?, index_type?)(? -> result?)",),
        rules=(_partition, one_element_type("source", "result")),
        pure=True,
        results=_partition_type,
    ),
    *(
        Row(
            f"pto.get_tensor_view_{name}",
            (_SOURCE, index("dim")),
            summary=f"A view's {meaning} in one dimension.",
            syntax=("%source, %dim : type(source)(?, index_type?) -> result attrs",),
            rules=(_dimension, as_inferred),
            pure=True,
            results=gives(INDEX),
        )
        for name, meaning in (("dim", "size"), ("stride", "stride"))
    ),
    Row(
        "pto.addptr",
        (_POINTER, index("offset")),
        summary="A pointer moved by a number of elements.",
        syntax=("%pointer, %offset attrs : type(pointer)(?, type(offset)?) -> result",),
        rules=(as_inferred,),
        pure=True,
        results=like("pointer"),
    ),
    Row(
        "pto.castptr",
        (Operand("source", Kind.POINTER | Kind.SCALAR),),
        summary="A pointer as a pointer to another type or as an integer, or an integer as a pointer.",
        syntax=("%source attrs : types -> result",),
        rules=(_castptr,),
        pure=True,
    ),
    Row(
        "pto.load",
        (Operand("pointer", Kind.POINTER, Mode.READ, _ELEMENT), index("offset")),
        summary="Reads one element.",
        syntax=("%pointer[%offset] attrs : type(pointer)(?, type(offset)?) -> result",),
        rules=(_scalar_access,),
        pipe=Pipe.S,
        results=_pointee,
    ),
    Row(
        "pto.store",
        (scalar("value"), Operand("pointer", Kind.POINTER, Mode.WRITE, _ELEMENT), index("offset")),
        summary="Writes one element.",
        syntax=(
            "%value, %pointer[%offset] attrs : type(pointer), type(offset), type(value)",
            "%value, %pointer[%offset] attrs : type(pointer), type(value)",
        ),
        rules=(_scalar_access,),
        pipe=Pipe.S,
    ),
)
