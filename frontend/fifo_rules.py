"""What the ops of one FIFO must agree on."""

from __future__ import annotations

from math import prod

from .ir import Block, Op
from .ops.common import check_range, element_type, fault, holds
from .ops.pipes import (
    BOTH_WAYS,
    EPILOGUE_LAYOUTS,
    ODD_SPLITS,
    QUANTIZATIONS,
    TO_CUBE,
    TO_VECTOR,
    End,
    entry_of,
    slot_count,
)
from .targets import Space, Target
from .type_syntax import type_text
from .types import TileType, ViewType

_SPACES = {
    ("pto.tpush", TO_VECTOR): (Space.ACC,),
    ("pto.tpush", TO_CUBE): (Space.VEC,),
    ("pto.tpop", TO_VECTOR): (Space.VEC,),
    ("pto.tpop", TO_CUBE): (Space.MAT,),
}


def check_end(end: End, target: Target) -> None:
    _check_init(end, target)
    for op, direction in end.users:
        if "split" in op.attrs:
            _check_transfer(op, direction, end, target)
    _check_quantization(end, target)


def _check_init(end: End, target: Target) -> None:
    init, mask = end.init, end.init.attrs["dir_mask"]
    slot = end.gm.type if end.gm else None
    if "gm_slot_tensor" in init.operands and "gm_slot_buffer" in init.operands:
        raise fault(init, "takes a gm_slot_tensor or a gm_slot_buffer, not both")
    if not end.gm and not init.results and target.name == "a3":
        raise fault(init, "needs a gm_slot_buffer on a3")
    if "peer_local_addr" in init.operands and mask != BOTH_WAYS:
        raise fault(init, "takes a peer_local_addr only with dir_mask = 3")
    if sum(end.buffers) != mask and (end.buffers or not (init.results or isinstance(slot, ViewType))):
        raise fault(init, f"needs a consumer buffer for each direction of dir_mask = {mask}")
    if "local_slot_num" in init.attrs and not (end.gm and end.buffers):
        raise fault(init, "takes local_slot_num only for a FIFO in GM with local slots, as on a2/a3")
    if isinstance(slot, ViewType) and not init.results and None not in slot.shape:
        size = prod(dim or 0 for dim in slot.shape) * slot.dtype.size
        if init.attrs["slot_size"] not in (size, 2 * size):
            raise fault(init, f"needs slot_size to be the {size} bytes of gm_slot_tensor, or twice that")


def _check_transfer(op: Op, direction: int, end: End, target: Target) -> None:
    entry, split = entry_of(op), op.attrs["split"]
    if split and "acc_push_epilogue" in end.init.attrs:
        raise fault(op, "needs split = 0 on a pipe with an acc_push_epilogue")
    if split in ODD_SPLITS and direction == TO_CUBE and target.name != "a3":
        raise fault(op, "supports the odd splits 3 and 4 towards the cube core only on a2/a3")
    if split in ODD_SPLITS and not (end.gm and direction in end.buffers):
        raise fault(op, "supports the odd splits 3 and 4 only for a GM-backed pipe with a consumer buffer")
    if split in ODD_SPLITS and op.name == "pto.tpop_from_aic" and "valid_row" not in op.operands:
        raise fault(op, "with an odd split needs each sub-core's valid_row and valid_col")
    if entry and isinstance(entry.type, ViewType):
        _check_view_entry(op, entry.type, end)
    elif entry:
        _check_tile_entry(op, entry.tile, direction, end)


def _check_view_entry(op: Op, view: ViewType, end: End) -> None:
    slot = end.gm.type if end.gm else None
    if not isinstance(slot, ViewType):
        raise fault(op, "has a tensor_view entry, so its pipe needs a gm_slot_tensor")
    differs = any(None not in pair and pair[0] != pair[1] for pair in zip(view.shape, slot.shape))
    if differs or view.dtype != slot.dtype or len(view.shape) != len(slot.shape):
        raise fault(op, f"needs its entry to match the pipe's slot, {type_text(slot)}, in element type and dimensions")


def _check_tile_entry(op: Op, tile: TileType, direction: int, end: End) -> None:
    verb, split = op.name.partition("_")[0], op.attrs["split"]
    if verb == "pto.tpop" and direction not in end.buffers:
        raise fault(op, "pops a tile, so its pipe needs a consumer buffer")
    if tile.space not in _SPACES.get((verb, direction), tuple(Space)):
        raise fault(op, f"needs its tile to be in {_SPACES[verb, direction][0]}, not in {tile.space}")
    if verb == "pto.tpush" and direction == TO_VECTOR and split:
        axis, count = ("row", tile.valid_rows) if split % 2 else ("column", tile.valid_cols)
        if count is not None and count % 2 != (split in ODD_SPLITS):
            parity = "odd" if split in ODD_SPLITS else "even"
            raise fault(op, f"needs an {parity} valid {axis} count for split = {split}, not {count}")


def _check_quantization(end: End, target: Target) -> None:
    """Each push needs the kind of scale that the pipe's quantization takes, set earlier in its block."""
    quant = end.init.attrs.get("acc_push_epilogue", ("", "none"))[1]
    setter = {"scalar": "pto.set_quant_scalar", "vec": "pto.set_quant_vector"}.get(quant.rpartition("_")[2])
    in_force: dict[Block, Op] = {}
    for op, _ in end.users:
        if op.name.startswith("pto.set_quant"):
            if op.name != setter or end.init.name == "pto.aiv_initialize_pipe":
                raise fault(op, f"does not fit the producer of this pipe, whose quantization mode is {quant}")
            holds("scales", "i64", "ui64", "si64")(op, target)
            in_force[end.blocks[op]] = op
        elif op.name.startswith("pto.tpush") and quant in QUANTIZATIONS:
            if element_type(op["entry"]).name not in QUANTIZATIONS[quant].source:
                raise fault(op, f"needs a source element type of {QUANTIZATIONS[quant].source[0]} for quant {quant}")
            if setter and end.blocks[op] not in in_force:
                raise fault(op, f"needs a preceding {setter} with id = {end.id} in the same block")
            if setter == "pto.set_quant_vector":
                op.operands["scales"] = in_force[end.blocks[op]].many("scales")


def check_peers(ends: list[End]) -> None:
    first = ends[0].init
    for init in (end.init for end in ends[1:]):
        if init.attrs.get("acc_push_epilogue") != first.attrs.get("acc_push_epilogue"):
            raise fault(first, "needs its peer to have the same acc_push_epilogue")
    if "acc_push_epilogue" in first.attrs:
        _check_epilogue(ends)
    for init in (end.init for end in ends[1:]):
        if _shape(init) != _shape(first):
            raise fault(first, "needs its peer to agree on dir_mask, slot_size, slot_num and local_slot_num")


def _shape(init: Op) -> tuple[int, ...]:
    slots = slot_count(init)
    return init.attrs["dir_mask"], init.attrs["slot_size"], slots, init.attrs.get("local_slot_num", slots)


def _check_epilogue(ends: list[End]) -> None:
    layout, quant, _ = ends[0].init.attrs["acc_push_epilogue"]
    pushes, pops = (
        [op for end in ends for op, _ in end.users if op.name.startswith(v)] for v in ("pto.tpush", "pto.tpop")
    )
    types = [entry.type for op in pops if (entry := entry_of(op))]
    if not pops and len(ends) == 1:
        return
    if not pops:
        raise fault(ends[-1].init, "with an acc_push_epilogue needs at least one tpop, which gives the entry's type")
    tile = types[0]
    if not isinstance(tile, TileType) or any(other != tile for other in types):
        raise fault(pops[-1], "needs every tpop of a pipe with an acc_push_epilogue to give the same tile type")
    if tile.dtype.name not in QUANTIZATIONS[quant].result:
        wanted = " or ".join(QUANTIZATIONS[quant].result)
        raise fault(pops[0], f"needs the element type {wanted} for quant {quant}, not {tile.dtype.name}")
    if (tile.blayout, tile.slayout) != EPILOGUE_LAYOUTS[layout]:
        raise fault(pops[0], "needs blayout={} and slayout={} for layout {}".format(*EPILOGUE_LAYOUTS[layout], layout))
    for end in ends:
        check_range(end.init, "slot_size", end.init.attrs["slot_size"], tile.size)
    for push in pushes:
        if quant == "no_convert" and element_type(push["entry"]) != tile.dtype:
            raise fault(push, f"needs the consumer's element type, {tile.dtype.name}, for quant no_convert")
