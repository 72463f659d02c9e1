"""Types to and from text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod
from typing import Any

from .lexer import shorten
from .limits import MAX_TYPE_CHARACTERS, MAX_TYPE_NESTING
from .targets import Space, Target
from .types import INDEX, Dim, MultiTileType, OpaqueType, PointerType, ScalarType, TileType, Type, ViewType

_FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64, "!pto.hif8x2": 16, "!pto.bf16x2": 32} | dict.fromkeys(
    ("f8E4M3", "f8E4M3FN", "f8E5M2", "!pto.hif8", "!pto.f8E8M0", "!pto.f4E1M2x2", "!pto.f4E2M1x2"), 8
)
SCALARS = (
    {"index": INDEX, "i1": ScalarType("i1", 1)}
    | {f"{sign}i{bits}": ScalarType(f"{sign}i{bits}", bits) for sign in ("", "s", "u") for bits in (8, 16, 32, 64)}
    | {name: ScalarType(name, bits, True) for name, bits in _FLOAT_BITS.items()}
)
_HANDLES = ("pipe", "async_event", "async_session", "prefetch_async_context")
_SPACES = {space.value: space for space in Space} | {"ub": Space.VEC, "l1": Space.MAT}
_TILE_CHOICES: dict[str, tuple[Any, ...]] = {
    "blayout": ("row_major", "col_major"),
    "slayout": ("none_box", "row_major", "col_major"),
    "fractal": (32, 512, 1024),
    "pad": (0, 1, 2, 3),
    "compact": (0, 1, 2),
}
VIEW_LAYOUTS = ("nd", "dn", "nz", "mx_a_zz", "mx_b_nn")
_SLOTS = range(2, 17)
_MICRO_OP_TYPES = ("!pto.vreg", "!pto.mask", "!pto.align", "!pto.vmi")
MICRO_OPS = "belongs to the VPTO/VMI micro-op back end, which ptoplan does not support"


class TypeSyntaxError(ValueError):
    """The caller knows where the type stands."""


def _split(text: str) -> tuple[str, list[str]]:
    """`name<a, b<c, d>>` as its name and top-level parameters, with no white space."""
    name, _, body = re.sub(r'//.*|[\s"]+', "", text).partition("<")
    parameters, depth, start = [], 0, 0
    for mark in re.finditer(r"[<>\[\],]", body):
        depth += (mark[0] in "<[") - (mark[0] in ">]")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            parameters.append(body[start : mark.start()])
            start = mark.end()
    return name, parameters


def _number(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise TypeSyntaxError(f"expected an integer in the type, found '{shorten(text)}'")
    return int(text)


def _dim(text: str) -> Dim:
    return None if text in ("?", "-1") else _number(text)


def _unwrapped(text: str) -> str:
    return text.rpartition("<")[2].rstrip(">")


def _space(text: str) -> Space:
    if _unwrapped(text) not in _SPACES:
        raise TypeSyntaxError(f"unknown memory space '{shorten(text)}'; the spaces are {', '.join(Space)}")
    return _SPACES[_unwrapped(text)]


class TypeReader:
    """Reads the types of one file, each distinct spelling once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.known: dict[str, Type] = dict(SCALARS)  # Also holds the file's aliases.

    def read(self, text: str) -> Type:
        if text not in self.known:
            if len(text) > MAX_TYPE_CHARACTERS:
                raise TypeSyntaxError(f"the type is longer than the limit of {MAX_TYPE_CHARACTERS} characters")
            self.known[text] = self._parse(text)
        return self.known[text]

    def _parse(self, text: str) -> Type:
        name, parameters = _split(text)
        match name.removeprefix("!pto."), parameters:
            case "tile_buf", _ if parameters:
                return self._tile(parameters)
            case "multi_tile_buf", [*slot, count] if slot and count.startswith("count="):
                return self._multi_tile(slot, _number(count.removeprefix("count=")))
            case "ptr" | "", [dtype, *space] if len(space) <= 1:
                return PointerType(self._scalar(dtype), *map(_space, space))
            case "memref", [shaped, *rest]:
                spaces = [_space(part) for part in rest if not part.startswith("strided")]
                return PointerType(self._shaped(shaped)[1], *spaces[:1])
            case "tensor_view" | "partition_tensor_view", [shaped, *layout] if len(layout) <= 1:
                if layout and _unwrapped(layout[0]) not in VIEW_LAYOUTS:
                    raise TypeSyntaxError(f"unknown view layout '{shorten(layout[0])}'")
                return ViewType(*self._shaped(shaped), "partition" in name, *map(_unwrapped, layout))
            case "local_array" | "vector", [shaped]:
                shape, element = self._shaped(shaped)
                return OpaqueType(name, _static(name, shape), (element,))
            case "eventid_array", [size]:
                return OpaqueType(name, _static(name, [_dim(size)]))
            case "struct", _ if parameters:
                return self._struct(parameters)
            case handle, [] if handle in _HANDLES and name != handle:
                return OpaqueType(name)
        if name.startswith(_MICRO_OP_TYPES):
            raise TypeSyntaxError(f"the type {shorten(name)} {MICRO_OPS}")
        raise TypeSyntaxError(f"expected a type, found '{shorten(text)}'")

    def _scalar(self, text: str) -> ScalarType:
        found = self.known.get(text)
        if not isinstance(found, ScalarType):
            raise TypeSyntaxError(f"the element type '{shorten(text)}' is unknown, so its size cannot be worked out")
        return found

    def _shaped(self, text: str) -> tuple[tuple[Dim, ...], ScalarType]:
        element = re.sub(r"^(?:(?:[0-9]+|\?)x)+", "", text)
        return tuple(map(_dim, text.removesuffix(element).split("x")[:-1])), self._scalar(element)

    def _tile(self, parameters: list[str]) -> TileType:
        is_long = parameters[0].startswith("loc=")
        pairs = [parameter.partition("=")[::2] for parameter in parameters[0 if is_long else 2 :]]
        fields = dict(pairs)
        if len(fields) < len(pairs):
            raise TypeSyntaxError("the tile type repeats a field")
        try:
            if is_long:
                space, dtype = _space(fields.pop("loc")), self._scalar(fields.pop("dtype"))
                shape: Sequence[Dim] = [_dim(fields.pop(key)) for key in ("rows", "cols")]
                valid: Sequence[Dim] = [_dim(fields.pop(key)) for key in ("v_row", "v_col")]
            else:
                space, (shape, dtype) = _space(parameters[0]), self._shaped("".join(parameters[1:2]))
                valid = [_dim(dim) for dim in fields.pop("valid").split("x")] if "valid" in fields else shape
        except KeyError as missing:
            raise TypeSyntaxError(f"expected {missing} in the tile type") from None
        layout: dict[str, Any] = {key: _number(v) if v[:1].isdigit() else v for key, v in fields.items()}
        return tile_type(self.target, space, dtype, shape, valid, **layout)

    def _multi_tile(self, parameters: list[str], count: int) -> MultiTileType:
        slot = self.read(parameters[0]) if len(parameters) == 1 else self._tile(parameters)
        if not isinstance(slot, TileType):
            raise TypeSyntaxError("the slots of a multi_tile_buf must be tiles")
        if count not in _SLOTS:
            raise TypeSyntaxError(f"multi_tile_buf count must be from {_SLOTS[0]} to {_SLOTS[-1]}, not {count}")
        return MultiTileType(slot, count)

    def _struct(self, parameters: list[str]) -> OpaqueType:
        struct = OpaqueType("!pto.struct", (), tuple(map(self.read, parameters)))
        for index, member in enumerate(struct.members):
            storable = isinstance(member, ScalarType) and member.name[0] in "isubf" and member.bits >= 8
            if not is_struct(member) and (not storable or type_text(member).startswith(("index", "f8"))):
                raise TypeSyntaxError(
                    f"struct field {index} is {type_text(member)}, but must be an integer of 8 to 64 bits, "
                    "f16, bf16, f32, f64 or a struct"
                )
        # Aliases can nest and repeat a struct beyond what one token can spell.
        if len(type_text(struct)) > MAX_TYPE_CHARACTERS or _depth(struct) > MAX_TYPE_NESTING:
            raise TypeSyntaxError("the struct is larger or more deeply nested than the limit")
        return struct

    def memref_view(self, text: str) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The shape and strides of a memref type, if they are static and it starts at offset 0."""
        shaped, *rest = _split(text)[1]
        shape = tuple(dim or 0 for dim in self._shaped(shaped)[0])
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        for part in rest:
            if part.startswith("strided"):
                given = re.fullmatch(r"strided<\[((?:[0-9]{1,18},)*[0-9]{1,18})\](?:,offset:0)?>", part)
                strides = tuple(map(int, given[1].split(","))) if given else ()
        return (shape, strides) if shape and all(shape) and len(strides) == len(shape) else None


def _depth(type: Type) -> int:
    return 1 + max(map(_depth, type.members), default=0) if isinstance(type, OpaqueType) else 0


def _static(name: str, shape: Sequence[Dim]) -> tuple[int, ...]:
    sizes = tuple(dim for dim in shape if dim is not None and dim > 0)
    if not shape or len(sizes) < len(shape):
        raise TypeSyntaxError(
            f"the size of this {name} cannot be worked out: its dimensions must be static and positive"
        )
    return sizes


def is_struct(type: Type) -> bool:
    return isinstance(type, OpaqueType) and type.name == "!pto.struct"


def tile_type(
    target: Target, space: Space, dtype: ScalarType, shape: Sequence[Dim], valid: Sequence[Dim], /, **layout: Any
) -> TileType:
    """A checked tile type."""
    if space is Space.GM:
        raise TypeSyntaxError("a tile cannot be in gm")
    if len(shape) != 2 or len(valid) != 2:
        raise TypeSyntaxError("a tile's shape and valid shape have two dimensions")
    if dtype.bits < 8:
        raise TypeSyntaxError(f"the size of this tile cannot be worked out: {dtype.name} has no size in bytes")
    rows, cols = _static("tile", shape)
    for axis, extent, size in zip(("rows", "cols"), valid, (rows, cols)):
        if extent is not None and not 0 <= extent <= size:
            raise TypeSyntaxError(f"the tile's valid {axis} ({extent}) must be from 0 to its {axis} ({size})")
    for key, value in layout.items():
        if key not in _TILE_CHOICES:
            raise TypeSyntaxError(f"a tile type has no field '{shorten(key)}'")
        if value not in _TILE_CHOICES[key]:
            choices = ", ".join(map(str, _TILE_CHOICES[key]))
            raise TypeSyntaxError(f"a tile's {key} is one of {choices}, not '{shorten(str(value))}'")
    if space is Space.LEFT:
        # The hardware fixes this layout, and ptoas overrides what the type says in the same way.
        layout["blayout"] = "col_major" if target.name == "a5" else "row_major"
    return TileType(space, dtype, rows, cols, valid[0], valid[1], **layout)


def _dims(shape: Sequence[Dim]) -> list[str]:
    return ["?" if dim is None else str(dim) for dim in shape]


def type_text(type: Type) -> str:
    match type:
        case ScalarType():
            return type.name
        case TileType():
            fields = [type.space.value, f"{type.rows}x{type.cols}x{type.dtype.name}"]
            if (type.valid_rows, type.valid_cols) != (type.rows, type.cols):
                fields.append("valid=" + "x".join(_dims((type.valid_rows, type.valid_cols))))
            for key, default in TileType._field_defaults.items():
                if getattr(type, key) != default:
                    fields.append(f"{key}={getattr(type, key)}")
            return f"!pto.tile_buf<{', '.join(fields)}>"
        case MultiTileType():
            return f"!pto.multi_tile_buf<{type_text(type.slot)}, count={type.slots}>"
        case PointerType():
            space = "" if type.space is Space.GM else ", ub" if type.space is Space.VEC else f", {type.space}"
            return f"!pto.ptr<{type.dtype.name}{space}>"
        case ViewType():
            name = "!pto.partition_tensor_view" if type.is_partition else "!pto.tensor_view"
            layout = f", #pto.layout<{type.layout}>" if type.layout else ""
            return f"{name}<{'x'.join([*_dims(type.shape), type.dtype.name])}{layout}>"
        case OpaqueType():
            parameters = [*_dims(type.shape), *map(type_text, type.members)]
            return f"{type.name}<{('x' if type.shape else ', ').join(parameters)}>" if parameters else type.name
