"""The FIFOs between a cube core and its vector cores."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.fifos import Fifo, resolve_fifos
from ...frontend.ir import Op
from ...frontend.ops.pipes import BOTH_WAYS, PIPE_ROWS, TO_CUBE, TO_VECTOR, entry_of
from ...frontend.targets import A5
from ...frontend.types import TileType
from . import spelling, tiles, views
from .writer import Binding, Handler, Writer, call

_DIRECTIONS = {TO_VECTOR: "C2V", TO_CUBE: "V2C", BOTH_WAYS: "BOTH"}
_SPLITS = ("NO_SPLIT", "UP_DOWN", "LEFT_RIGHT", "UP_DOWN_ODD", "LEFT_RIGHT_ODD")
_UNUSED_LOCAL_SLOTS = 2  # The library's default; only a FIFO in GM has local slots.
_CONVERSIONS = {"no_convert": "NoQuant", "f32_f16": "F322F16", "f32_bf16": "F322BF16"}


def _initialize(w: Writer, op: Op) -> None:
    fifo = w.fifos[op]
    direction = _DIRECTIONS[fifo.dir_mask] + "_GM" * bool(fifo.gm and w.target is A5 and fifo.dir_mask != BOTH_WAYS)
    local_slots = fifo.local_slots if fifo.gm else _UNUSED_LOCAL_SLOTS
    shape = f"{fifo.slot_size}, {fifo.slots}, {local_slots}, {str(fifo.nosplit).lower()}"
    type = w.file.alias(f"Fifo_{direction}", f"TPipe<{fifo.flag_base}, Direction::DIR_{direction}, {shape}>")
    gm = views.data(w, fifo.gm) if fifo.gm else "(__gm__ void*)nullptr"
    name = w.names.variable(op.results[0].name if op.results else "fifo")
    w.pipes[op] = Binding(name, type)
    w.line(f"{type} {call(name, [gm, *(w[at] if at else 0 for at in (fifo.c2v_buffer, fifo.v2c_buffer))])};")


def _declare_entry(w: Writer, op: Op, fifo: Fifo) -> None:
    entry = op.results[0]
    if isinstance(entry.type, TileType):
        tiles.declare(w, op, entry, tiles.valid_shape(w, op, entry.type))
    else:
        views.declare_entry(w, entry, views.view_of(w, fifo.gm).strides if fifo.gm and w.bound[fifo.gm].view else ())


def _transfer(w: Writer, op: Op) -> None:
    fifo, entry = w.fifos[op], entry_of(op)
    verb = op.name.removeprefix("pto.").partition("_")[0].upper()
    if op.results:
        _declare_entry(w, op, fifo)
    elif entry and verb == "TPOP":
        tiles.rebound(w, entry)
    operands = [w.pipes[fifo.init], *([w.bound[entry]] if entry else [])]
    mode = f"TileSplitAxis::TILE_{_SPLITS[op.attrs['split']]}"
    if verb == "TPUSH" and fifo.epilogue:
        mode = _prepare_epilogue(w, op, fifo, *fifo.epilogue)
    subblock = [f"(int32_t){w[value]}" for value in op.many("aiv_subblockid")]
    w.call(verb, *(part.text for part in operands), *subblock, template=[*(part.type for part in operands), mode])


def _prepare_epilogue(w: Writer, op: Op, fifo: Fifo, layout: str, quant: str, relu: str) -> str:
    """Sets the scale again, since all FIFOs share one register for it. Returns the type that selects the epilogue."""
    stem, _, granularity = quant.rpartition("_")
    if granularity == "scalar":
        w.call("SET_QUANT_SCALAR", w[w.scales[fifo.init]], template=[_received_type(w, op, fifo)])
    elif granularity == "vec":
        w.call("SET_QUANT_VECTOR", w[w.scales[fifo.init]])
    mode = _CONVERSIONS.get(quant) or "V" * (granularity == "vec") + stem.upper()
    activation = relu.title().replace("_", "")
    type = f"FixpipeParams<LayoutMode_t::{layout.upper()}, QuantMode_t::{mode}, ReluPreMode::{activation}>"
    return w.file.alias(f"Fixpipe_{mode}", type)


def _received_type(w: Writer, op: Op, fifo: Fifo) -> str:
    module, imported = w.file.module, fifo.buffer and fifo.buffer.op
    if imported and "peer_func" in imported.attrs:
        for pop, other in resolve_fifos(module.functions[imported.attrs["peer_func"]], module).items():
            if pop.name.startswith("pto.tpop") and other.flag_base == fifo.flag_base and (entry := entry_of(pop)):
                return spelling.scalar(entry.tile.dtype)
    raise InputError(op.location, "the peer pops nothing from this FIFO, so the type to quantize to is unknown")


def _set_scale(w: Writer, op: Op) -> None:
    w.scales[w.fifos[op].init] = next(op.uses())


HANDLERS: dict[str, Handler] = {
    **{row.name: _initialize for row in PIPE_ROWS if row.name.endswith("_pipe")},
    **{row.name: _transfer for row in PIPE_ROWS if row.name.startswith("pto.t")},
    "pto.set_quant_scalar": _set_scale,
    "pto.set_quant_vector": _set_scale,
}
