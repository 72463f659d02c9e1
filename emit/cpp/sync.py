"""Flags, barriers, cross-core signals, cache maintenance and debugging."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.ir import Op
from ...frontend.targets import A5, Core, Pipe
from . import spelling, views
from .scalars import typed
from .writer import Handler, Index, Writer, call

_QUERIES = {
    "block_idx": "get_block_idx",
    "block_num": "get_block_num",
    "subblock_idx": "get_subblockid",
    "subblock_num": "get_subblockdim",
}
_CORE_TYPES = {"aiv_only": "AIVOnly", "aic_only": "AICOnly", "mix": "Mix"}
_SYNCALL_ELEMENTS = 16


def _id(w: Writer, op: Op) -> Index:
    return w.index(op["id"]) if "id" in op.operands else int(op.attrs["id"])


def _flag(w: Writer, op: Op) -> None:
    event = f"(event_t){_id(w, op)}" if op.operands else f"EVENT_ID{op.attrs['id']}"
    w.call(op.name.removeprefix("pto.").removesuffix("_dyn"), str(op.attrs["src"]), str(op.attrs["dst"]), event)


def _mutex(w: Writer, op: Op) -> None:
    w.call(op.name.removeprefix("pto."), str(op.attrs["pipe"]), _id(w, op), op.attrs.get("mode", 0))


def _signal(w: Writer, op: Op) -> None:
    pipe, id, is_a5 = str(op.attrs["pipe"]), _id(w, op), w.target is A5
    if "intra" in op.name and is_a5:
        w.call(op.name.removeprefix("pto."), pipe, id)
    elif "wait" in op.name:
        w.call("wait_flag_dev", *[pipe] * is_a5, id)
    else:
        mode = op.attrs.get("ffts_mode", 0 if "cross" in op.name else 2)
        w.call(
            "ffts_cross_core_sync", pipe, call("getFFTSMsg", ["FFTS_MODE_VAL" if mode == 2 and not is_a5 else mode, id])
        )


def _syncall(w: Writer, op: Op) -> None:
    cores = f"SyncCoreType::{_CORE_TYPES[op.attrs['core_type']]}"
    if op.attrs["mode"] == "hard":
        return w.call("SYNCALL", template=[cores])
    workspace = op["gm_workspace"]
    view = w[workspace] if w.bound[workspace].view else views.flat(w, workspace, _SYNCALL_ELEMENTS)
    w.call(
        "SYNCALL",
        view,
        w[op["used_cores"]] if "used_cores" in op.operands else 0,
        template=["SyncAllMode::Soft", cores],
    )


def _fence(w: Writer, op: Op) -> None:
    if op.attrs["scope"] == "local_memory":
        raise InputError(op.location, "a fence of scope local_memory has no C++ form; use gm or all")
    # The vector core has no FIX pipe.
    for pipe in [Pipe.ALL] if w.core == Core.VECTOR else [Pipe.MTE2, Pipe.MTE3, Pipe.FIX]:
        w.call("pipe_barrier", str(pipe))
    w.call("dsb", "DSB_DDR")


def _invalidate(w: Writer, op: Op) -> None:
    start, extent = (views.data(w, op["addr"]), "SINGLE_CACHE_LINE") if op.operands else (0, "ENTIRE_DATA_CACHE")
    w.call("dcci", f"(__gm__ void*){start}", f"cache_line_t::{extent}")


def _query(function: str) -> Handler:
    return lambda w, op: w.define(op, call(function))


HANDLERS: dict[str, Handler] = {
    **{f"pto.{verb}_flag{form}": _flag for verb in ("set", "wait") for form in ("", "_dyn")},
    **{f"pto.{verb}_{scope}_block": _signal for verb in ("set", "wait") for scope in ("cross", "intra")},
    **{f"pto.get_{name}": _query(function) for name, function in _QUERIES.items()},
    "pto.barrier": lambda w, op: w.call("pipe_barrier", str(op.attrs["pipe"])),
    "pto.get_buf": _mutex,
    "pto.rls_buf": _mutex,
    "pto.sync.set": _signal,
    "pto.sync.wait": _signal,
    "pto.set_ffts": lambda w, op: w.call("set_ffts_base_addr", f"reinterpret_cast<uint64_t>({w[op['pointer']]})"),
    "pto.syncall": _syncall,
    "pto.tsync": lambda w, op: w.call("TSYNC", *(w[event] for event in op.uses())),
    "pto.fence.barrier_all": _fence,
    "pto.cmo.cacheinvalid": _invalidate,
    "pto.print": lambda w, op: w.call(
        "cce::printf", spelling.string(op.attrs["format"] or "%f"), typed(w, op["value"])
    ),
    "pto.trap": lambda w, op: w.call("trap"),
}
