"""Rows of the FIFO pipes between a cube core and its vector cores. `fifos` checks what spans several ops."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..ir import Block, Function, Op, Value
from ..targets import Pipe, Space, Target
from ..types import OpaqueType, TileType, ViewType
from .common import as_inferred, check_range, enum, fault, gives, handle, in_range, scalar, typed
from .memory import OPTIONAL_VALID, check_valid_bounds
from .schema import SOME, WHOLE, Attr, Effect, Kind, Mode, Operand, Row
from .views import result_view

PIPE = OpaqueType("!pto.pipe")
TO_VECTOR, TO_CUBE, BOTH_WAYS = 1, 2, 3
ODD_SPLITS = (3, 4)
# The attribute in which `fifos` notes the pipe of a pop or free, since that depends on the FIFO's initialisation.
CONSUMER_PIPE = "consumer pipe"


class End(NamedTuple):
    """One function's end of a FIFO."""

    init: Op
    function: Function
    id: int | None
    gm: Value | None
    buffers: dict[int, Value]  # The consumer's buffer, by direction.
    users: list[tuple[Op, int]]  # With their direction, in text order.
    blocks: dict[Op, Block]  # The block of each user.


class Quantization(NamedTuple):
    source: tuple[str, ...]
    result: tuple[str, ...]
    a5_only: bool = False


_F32, _I32, _BYTE = ("f32",), ("i32", "si32", "ui32"), ("si8", "ui8")
QUANTIZATIONS = {
    "no_convert": Quantization(_F32 + _I32, _F32 + _I32),
    "f32_f16": Quantization(_F32, ("f16",)),
    "f32_bf16": Quantization(_F32, ("bf16",)),
    "req8_scalar": Quantization(_I32, _BYTE),
    "req8_vec": Quantization(_I32, ("si8",)),
    "deqf16_scalar": Quantization(_I32, ("f16",)),
    "deqf16_vec": Quantization(_I32, ("f16",)),
    "qf322b8_pre_scalar": Quantization(_F32, _BYTE),
    "qf322b8_pre_vec": Quantization(_F32, ("si8",)),
    "qf322f16_pre_scalar": Quantization(_F32, ("f16",)),
    "qf322bf16_pre_scalar": Quantization(_F32, ("bf16",)),
    "qs322bf16_pre_scalar": Quantization(_I32, ("bf16",), True),
    "qs322bf16_pre_vec": Quantization(_I32, ("bf16",), True),
    "qf322hif8_pre_scalar": Quantization(_F32, ("!pto.hif8",), True),
    "qf322fp8_pre_scalar": Quantization(_F32, ("f8E4M3FN", "f8E4M3"), True),
}
EPILOGUE_LAYOUTS = {
    "nz2nd": ("row_major", "none_box"),
    "nz2dn": ("col_major", "none_box"),
    "nz2nz": ("col_major", "row_major"),
}
_EPILOGUE = Attr(
    "acc_push_epilogue",
    tuple,
    (
        enum("layout", "{}", " ".join(EPILOGUE_LAYOUTS)),
        enum("quant", "{}", " ".join(QUANTIZATIONS)),
        enum("relu", "{}", "no_relu normal_relu"),
    ),
    spelling="#pto.acc_push_epilogue<layout = {}, quant = {}, relu = {}>",
)
_ID = Attr("id", int, default=0)
_SPLIT = Attr("split", int, (0, 1, 2, *ODD_SPLITS), required=True)
_SHAPE = (
    Attr("dir_mask", int, (TO_VECTOR, TO_CUBE, BOTH_WAYS), required=True),
    Attr("slot_size", int, required=True),
    Attr("slot_num", int),
    Attr("local_slot_num", int),
)
_NOSPLIT = Attr("nosplit", bool)
_ENTRY = Operand("entry", Kind.TILE | Kind.VIEW)
_SUBBLOCK = scalar("aiv_subblockid", optional=True)
# The tile of the `set_quant_vector` in force, which the push reads; `fifos` fills this role in.
_SCALES = Operand("scales", optional=True)
_SPLIT_TAIL = "attrs(id, split)(? aiv_subblockid(%aiv_subblockid)?) attrs"


def entry_of(op: Op) -> Value | None:
    return op.results[0] if op.results else op.get("entry")


def slot_count(init: Op) -> int:
    return int(init.attrs.get("slot_num", 4 if init.attrs["dir_mask"] == BOTH_WAYS else 8))


def _init(op: Op, target: Target) -> None:
    for name in ("slot_size", "slot_num"):
        in_range(name, 1)(op, target)
    check_range(op, "local_slot_num", op.attrs.get("local_slot_num"), 1, slot_count(op))
    for role in ("c2v_consumer_buf", "v2c_consumer_buf", "local_addr", "peer_local_addr"):
        typed(role, "i32")(op, target)
    if "acc_push_epilogue" in op.attrs:
        quant = op.attrs["acc_push_epilogue"][1]
        if op.attrs["dir_mask"] != TO_VECTOR or not op.attrs.get("nosplit"):
            raise fault(op, "with an acc_push_epilogue needs dir_mask = 1 and nosplit = true")
        if QUANTIZATIONS[quant].a5_only and target.name != "a5":
            raise fault(op, f"has the quantization {quant}, which exists only on a5")


def _entry(op: Op, target: Target) -> None:
    entry, split = entry_of(op), op.attrs["split"]
    tile = entry.type if entry and isinstance(entry.type, TileType) else None
    if entry and not tile and (not isinstance(entry.type, ViewType) or entry.type.is_partition):
        raise fault(op, "needs its entry to be a tile or a tensor_view")
    if op.name.startswith("pto.talloc") and tile:
        raise fault(op, "needs its entry to be a tensor_view")
    if entry and not tile and split in ODD_SPLITS:
        raise fault(op, "supports the odd splits 3 and 4 only for tile entries")
    if "aiv_subblockid" in op.operands and not (split and tile and tile.space is Space.VEC):
        raise fault(op, "takes aiv_subblockid only for a vec tile with a split of 1 to 4")
    if "valid_row" in op.operands or "valid_col" in op.operands:
        if not tile or (tile.valid_rows, tile.valid_cols) != (None, None):
            raise fault(op, "takes valid_row and valid_col only for a tile with a dynamic valid shape")
        check_valid_bounds(op, tile)


def _push_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    tile = op["entry"].type
    if not isinstance(tile, TileType):
        return ()
    pipe = Pipe.FIX if tile.space is Space.ACC else Pipe.MTE3
    return tuple(Effect(role, Mode.READ, pipe, WHOLE) for role in ("entry", "scales") if role in op.operands)


def _consumer_effects(op: Op, target: Target) -> tuple[Effect, ...]:
    if CONSUMER_PIPE not in op.attrs:
        return ()
    if op.name.startswith("pto.tfree"):
        return (Effect("slot", Mode.WRITE, op.attrs[CONSUMER_PIPE], SOME),)
    return (Effect("result" if op.results else "entry", Mode.WRITE, op.attrs[CONSUMER_PIPE], WHOLE),)


def _scaling(op: Op, target: Target) -> None:
    if op["scales"].tile.space is not Space.SCALING:
        raise fault(op, f"needs a tile in the scaling space, but {op['scales']} is in {op['scales'].tile.space}")


def _slot_view(op: Op, target: Target) -> None:
    result_view(op)


def _transfer(name: str, syntax: str, *ins: Operand, **facts: Any) -> Row:
    verb = name.partition("_")[0]
    summary = {
        "talloc": "Waits for a free GM slot of a FIFO.",
        "tpush": "Sends an entry through a FIFO.",
        "tpop": "Waits for the next entry of a FIFO.",
        "tfree": "Releases the oldest popped slot of a FIFO.",
    }[verb]
    return Row(
        f"pto.{name}",
        ins,
        attrs=(_SPLIT,) if name == verb else (_ID, _SPLIT),
        summary=summary,
        syntax=(syntax,),
        rules=(_entry, typed("pipe", PIPE.name), typed("aiv_subblockid", "i64")),
        more_effects=_push_effects if verb == "tpush" else _consumer_effects,
        fence=True,
        **facts,
    )


def _lowered_init(name: str, summary: str, syntax: str, *ins: Operand) -> Row:
    return Row(
        f"pto.initialize_{name}_pipe",
        (*ins, scalar("peer_local_addr", optional=True)),
        attrs=(
            *_SHAPE[:2],
            Attr("slot_num", int, required=True),
            *(Attr(name, int, spelling="{} : i32") for name in ("local_slot_num", "flag_base", "__pto.frontend_id")),
            _NOSPLIT,
            _EPILOGUE,
        ),
        summary=summary,
        # ptoas reads an optional attribute in the first dictionary only after all those before it, so they go last.
        syntax=(f"attrs(dir_mask, slot_size, slot_num) ({syntax}(?, %peer_local_addr : types?)) attrs -> result",),
        rules=(_init, in_range("flag_base", 0), as_inferred),
        fence=True,
        results=gives(PIPE),
    )


_OPTIONAL_ENTRY = _ENTRY._replace(optional=True)
_POP = f"(?(%valid_row, %valid_col)?) {_SPLIT_TAIL} -> result"
PIPE_ROWS = (
    *(
        Row(
            f"pto.{side}_initialize_pipe",
            (
                Operand("gm_slot_buffer", Kind.POINTER, optional=True),
                Operand("gm_slot_tensor", Kind.VIEW, optional=True),
                scalar("c2v_consumer_buf", optional=True),
                scalar("v2c_consumer_buf", optional=True),
            ),
            attrs=(_ID, *_SHAPE, _NOSPLIT, _EPILOGUE),
            summary=f"Sets up the {core} core's end of a FIFO.",
            syntax=("attrs (named) attrs()",),
            rules=(_init, in_range("id", 0)),
            fence=True,
        )
        for side, core in (("aic", "cube"), ("aiv", "vector"))
    ),
    _lowered_init(
        "l2g2l",
        "A FIFO whose slots are in GM.",
        "%gm_addr : types(?, %local_addr : types?)",
        Operand("gm_addr", Kind.POINTER | Kind.VIEW),
        scalar("local_addr", optional=True),
    ),
    _lowered_init(
        "l2l", "A FIFO whose slots are in the consumer's memory.", "%local_addr : types", scalar("local_addr")
    ),
    *(_transfer(f"talloc_to_{side}", "attrs(id, split) attrs -> result") for side in ("aic", "aiv")),
    _transfer("tpush_to_aiv", "(%entry : types) attrs(id, split) attrs", _ENTRY, outs=(_SCALES,)),
    _transfer("tpush_to_aic", f"(%entry : types) {_SPLIT_TAIL}", _ENTRY, _SUBBLOCK),
    _transfer("tpop_from_aic", _POP, *OPTIONAL_VALID, _SUBBLOCK),
    _transfer("tpop_from_aiv", "(?(%valid_row, %valid_col)?) attrs(id, split) attrs -> result", *OPTIONAL_VALID),
    *(
        _transfer(f"tfree_from_{side}", "(?(%entry : types)?) attrs(id, split) attrs", _OPTIONAL_ENTRY)
        for side in ("aic", "aiv")
    ),
    _transfer("talloc", "(%entry, %pipe : types) attrs(split) attrs", _ENTRY, handle("pipe")),
    _transfer("tpush", f"(%entry, %pipe : types) {_SPLIT_TAIL}", _ENTRY, handle("pipe"), _SUBBLOCK, outs=(_SCALES,)),
    _transfer("tpop", f"(%entry, %pipe : types) {_SPLIT_TAIL}", _ENTRY, handle("pipe"), _SUBBLOCK),
    _transfer("tfree", "(%ins : types) attrs(split) attrs", _OPTIONAL_ENTRY, handle("pipe")),
    Row(
        "pto.declare_global",
        attrs=(Attr("__pto.globaltensor_strides", tuple, spelling="array<i64: {}>"),),
        summary="A view that has no storage until `talloc` or `tpop` binds it.",
        syntax=("attrs -> result",),
        rules=(_slot_view,),
    ),
    Row(
        "pto.set_quant_scalar",
        (scalar("scale"),),
        attrs=(_ID._replace(required=True),),
        summary="Sets the scale of a FIFO's next pushes.",
        syntax=("(%scale : types) attrs(id) attrs",),
        rules=(typed("scale", "f32"),),
        fence=True,
    ),
    Row(
        "pto.set_quant_vector",
        (Operand("scales"),),
        attrs=(_ID._replace(required=True),),
        summary="Sets the per-column scales of a FIFO's next pushes.",
        syntax=("(%scales : types) attrs(id) attrs",),
        rules=(_scaling,),
        fence=True,
    ),
)
