"""Rows of communication between devices."""

from __future__ import annotations

from typing import Any

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..types import I1, OpaqueType
from .common import (
    alike,
    as_inferred,
    check_range,
    enum,
    fault,
    gives,
    handle,
    holds,
    in_range,
    one_element_type,
    one_type,
    scalar,
    typed,
    view_type,
)
from .schema import Attr, Effect, HiddenFlag, Kind, Mode, Operand, PerOp, Row, Rule

SESSION, EVENT, CONTEXT = (OpaqueType(f"!pto.{n}") for n in ("async_session", "async_event", "prefetch_async_context"))
_STAGING = ("acc", "ping", "pong")
_PING_PONG = (Operand("ping"), Operand("pong", optional=True))
_GROUP = Operand("group", Kind.VIEW, variadic=True)
_ROOT = Attr("root", int, required=True, spelling="{} : i32")
_WORKSPACE = Operand("workspace", Kind.POINTER)
_BYTES = holds("workspace", "i8", "ui8", "si8")
_SAME_SHAPE = alike("shape", lambda value: view_type(value).shape, "dst", "src")
_SESSION_SCRATCH_BYTES = 8


def _view(name: str, mode: Mode | None = None) -> Operand:
    return Operand(name, Kind.VIEW, mode)


def _comm(name: str, summary: str, syntax: str, *ins: Operand, **facts: Any) -> Row:
    return Row(f"pto.{name}", ins, summary=summary, syntax=(syntax,), fence=True, **facts)


def _staging(op: Op, target: Target) -> None:
    for role in (*_STAGING, "scratch"):
        if role in op.operands and op[role].tile.space is not Space.VEC:
            raise fault(op, f"needs {role} to be a vec tile, but {op[role]} is in {op[role].tile.space}")


def _root(op: Op, target: Target) -> None:
    check_range(op, "root, an index into the group,", op.attrs["root"], 0, len(op.many("group")) - 1)


def _staged_effects(source: str, destination: str) -> PerOp[tuple[Effect, ...]]:
    def effects(op: Op, target: Target) -> tuple[Effect, ...]:
        pipes = (Pipe.MTE2, Pipe.V, Pipe.MTE3) if "acc" in op.operands else (Pipe.MTE2, Pipe.MTE3)
        return (
            Effect(source, Mode.READ, Pipe.MTE2),
            *(Effect(role, Mode.SCRATCH, pipe) for role in _STAGING if role in op.operands for pipe in pipes),
            Effect(destination, Mode.UPDATE if op.attrs.get("atomicType") == "atomic_add" else Mode.WRITE, Pipe.MTE3),
        )

    return effects


def _staged_flags(op: Op, target: Target) -> tuple[HiddenFlag, ...]:
    pairs = [(Pipe.MTE2, Pipe.MTE3), (Pipe.MTE3, Pipe.MTE2)]
    if "acc" in op.operands:
        pairs += [(Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE2), (Pipe.V, Pipe.MTE3)]
    ids = sum(role in op.operands for role in _STAGING)
    return tuple((source, destination, id) for source, destination in pairs for id in range(ids))


def _staged(name: str, summary: str, source: str, destination: str, *attrs: Attr) -> Row:
    """A transfer from GM to GM through vec tiles."""
    if "group" in (source, destination):
        own = destination if source == "group" else source
        leading = (_view(own), Operand("acc")) if name == "treduce" else (_view(own),)
        ins, attrs = (*leading, *_PING_PONG, _GROUP), (*attrs, _ROOT)
        syntax = "(%ins, recv(%ping(?, %pong?)), group(%group) : types) attrs"
        rules: tuple[Rule, ...] = (_root, one_type("group", *["src"] * (name == "tbroadcast")))
    else:
        ins = (_view("dst"), _view("src"), *_PING_PONG)
        syntax = "(%dst, %src, buf(%ping(?, %pong?)) : types) attrs"
        rules = (_SAME_SHAPE,)
    return _comm(
        f"comm.{name}",
        summary,
        syntax,
        *ins,
        attrs=attrs,
        rules=(_staging, one_type(*_STAGING), one_element_type(source, destination, "ping"), *rules),
        pipe=Pipe.MTE2,
        more_effects=_staged_effects(source, destination),
        aliases=(),
        hidden_flags=_staged_flags,
    )


def _signal(name: str, summary: str, mode: Mode, attr: Attr, result: str = "") -> Row:
    return _comm(
        f"comm.{name}",
        summary,
        f"(%signal, %value : types) attrs{result}",
        _view("signal", mode),
        scalar("value"),
        attrs=(attr,),
        rules=(holds("signal", "i32", "si32", "ui32"), typed("value", "i32"), as_inferred),
        pipe=Pipe.S,
        results=gives(I1) if result else gives(),
    )


def _flat(op: Op, target: Target) -> None:
    for role in ("dst", "src"):
        shape = view_type(op[role]).shape if role in op.operands else ()
        if None in shape or any(dim != 1 for dim in shape[:-1]):
            raise fault(op, f"needs {role} to be a static, flat and contiguous 1D view")


def _session_scratch(op: Op, target: Target) -> None:
    check_range(op, "the bytes of scratch", op["scratch"].tile.size, _SESSION_SCRATCH_BYTES)


def _session_flags(op: Op, target: Target) -> tuple[HiddenFlag, ...]:
    maker = op["session"].op if "session" in op.operands else op
    return ((Pipe.MTE3, Pipe.MTE2, maker.attrs.get("sync_id", 0) if maker else 0),)


def _async(name: str, summary: str, result: OpaqueType | None, *ins: Operand, **facts: Any) -> Row:
    """An op of the copy engine, which works outside every pipe."""
    handles = [typed(role, type.name) for role, type in (("session", SESSION), ("event", EVENT), ("context", CONTEXT))]
    return _comm(
        name,
        summary,
        f"({', '.join(f'%{operand.name}' for operand in ins)} : types) attrs -> result",
        *ins,
        # The library goes on using the tile that built the session; `checks` fills this role in.
        outs=(Operand("session_scratch", mode=Mode.SCRATCH, optional=True),),
        rules=(_flat, as_inferred, *handles, *facts.pop("rules", ())),
        pipe=Pipe.ALL,
        hidden_flags=_session_flags,
        results=gives(result or I1),
        **facts,
    )


_COMPARE = enum("cmp", "#pto<wait_cmp {}>", "eq ne gt ge lt le")
COMM_ROWS = (
    _staged(
        "tput",
        "Writes to a remote view.",
        "src",
        "dst",
        enum("atomicType", "#pto<atomic_type {}>", "atomic_none atomic_add", required=False),
    ),
    _staged("tget", "Reads a remote view.", "src", "dst"),
    _staged("tbroadcast", "Copies a view to every member of a group.", "src", "group"),
    _staged("tscatter", "Splits a view among a group.", "src", "group"),
    _staged("tgather", "Joins the views of a group.", "group", "dst"),
    _staged(
        "treduce", "Reduces across a group.", "group", "dst", enum("reduceOp", "#pto<reduce_op {}>", "sum max min")
    ),
    _signal("tnotify", "Raises a signal.", Mode.UPDATE, enum("notifyOp", "#pto<notify_op {}>", "atomic_add set")),
    _signal("twait", "Waits until a signal meets a condition.", Mode.READ, _COMPARE),
    _signal("ttest", "Whether a signal meets a condition.", Mode.READ, _COMPARE, " -> result"),
    _async(
        "comm.build_async_session",
        "Starts a session of asynchronous copies.",
        SESSION,
        Operand("scratch", mode=Mode.SCRATCH),
        _WORKSPACE,
        attrs=tuple(
            Attr(name, int, spelling=f"{{}} : i{bits}")
            for name, bits in (
                ("sync_id", 32),
                ("block_bytes", 64),
                ("comm_block_offset", 64),
                ("queue_num", 32),
                ("channel_group_idx", 64),
            )
        ),
        rules=(
            _staging,
            _session_scratch,
            _BYTES,
            in_range("sync_id", 0, 7),
            in_range("block_bytes", 1, 1 << 62),
            in_range("comm_block_offset", 0, 1 << 62),
            in_range("queue_num", 1),
            in_range("channel_group_idx", 0, (1 << 32) - 1),
        ),
    ),
    *(
        _async(
            f"comm.{name}_async",
            f"Starts to {verb} a remote view.",
            EVENT,
            _view("dst", Mode.WRITE),
            _view("src", Mode.READ),
            handle("session"),
            rules=(one_element_type("dst", "src"), _SAME_SHAPE),
        )
        for name, verb in (("tput", "write to"), ("tget", "read"))
    ),
    _async("comm.wait_async_event", "Waits for an asynchronous copy.", None, handle("event"), handle("session")),
    _async("comm.test_async_event", "Whether an asynchronous copy is done.", None, handle("event"), handle("session")),
    _async(
        "make_prefetch_async_context", "The state of asynchronous prefetches.", CONTEXT, _WORKSPACE, rules=(_BYTES,)
    ),
    _async("tprefetch_async", "Starts to prefetch a view into the L2 cache.", EVENT, _view("src"), handle("context")),
    Row(
        "pto.get_prefetch_async_session",
        (handle("context"),),
        summary="The session of a prefetch context.",
        syntax=("%context attrs : types -> result",),
        rules=(typed("context", CONTEXT.name), as_inferred),
        results=gives(SESSION),
    ),
)
