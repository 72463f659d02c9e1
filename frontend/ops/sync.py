"""Rows of synchronisation, cache maintenance and debugging ops. Nothing moves across any of them."""

from __future__ import annotations

from math import prod
from typing import Any

from ..ir import Op
from ..targets import Pipe, Space, Target
from ..types import PointerType, ViewType
from .common import check_range, enum, fault, holds, in_range, index, scalar, typed
from .schema import Attr, Kind, Mode, Operand, Row, Rule

_SRC, _DST, _PIPE = (Attr(name, Pipe, required=True, spelling="<{}>") for name in ("src", "dst", "pipe"))
_ID = Attr("id", int, required=True)
_FFTS_MODE = Attr("ffts_mode", int, (0, 1, 2), spelling="{} : i32")
_GM = Kind.POINTER | Kind.VIEW
_SIGNALLING_PIPES = (Pipe.FIX, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.V)
_SYNCALL_ELEMENTS = 16


def _fence(name: str, summary: str, *syntax: str, **facts: Any) -> Row:
    return Row(f"pto.{name}", summary=summary, syntax=syntax, fence=True, **facts)


def _by_id(name: str, summary: str, syntax: tuple[str, ...], attrs: tuple[Attr, ...], *rules: Rule) -> tuple[Row, Row]:
    """The forms of an op whose id is an attribute or an operand."""
    dynamic = [text.replace("$id", "%id") for text in syntax]
    return (
        _fence(name, summary, *syntax, attrs=(*attrs, _ID), rules=rules),
        _fence(name, summary, *dynamic, ins=(index("id"),), attrs=attrs, rules=rules),
    )


def in_gm(role: str) -> Rule:
    def rule(op: Op, target: Target) -> None:
        for value in op.many(role):
            if isinstance(value.type, PointerType) and value.type.space is not Space.GM:
                raise fault(op, f"needs {role} to be a GM pointer or view, but {value} is in {value.type.space}")

    return rule


def _one_pipe(op: Op, target: Target) -> None:
    if op.attrs["pipe"] in (Pipe.ALL, Pipe.S):
        raise fault(op, f"needs one pipe that runs tile ops, not {op.attrs['pipe']!s}")


def _cross_core(op: Op, target: Target) -> None:
    is_a5 = target.name == "a5"
    if (is_a5 or "block" in op.name) and op.attrs["pipe"] not in _SIGNALLING_PIPES:
        raise fault(op, f"needs its pipe to be one of {', '.join(map(str, _SIGNALLING_PIPES))}")
    in_range("id", 0, 31 if is_a5 and "intra" in op.name else 15)(op, target)


def _syncall(op: Op, target: Target) -> None:
    workspace = op.get("gm_workspace")
    if op.attrs["mode"] == "hard" and op.operands:
        raise fault(op, "in hard mode takes no gm_workspace or used_cores")
    if op.attrs["mode"] == "soft" and workspace is None:
        raise fault(op, "in soft mode needs a gm_workspace")
    if workspace and isinstance(workspace.type, ViewType) and None not in workspace.type.shape:
        elements = prod(dim or 0 for dim in workspace.type.shape)
        check_range(op, "the number of elements in gm_workspace", elements, _SYNCALL_ELEMENTS)


def _flags(verb: str, summary: str) -> tuple[Row, Row]:
    attrs = (_SRC, _DST, _ID._replace(spelling="<EVENT_ID{}>"))
    return (
        _fence(f"{verb}_flag", f"{summary}.", "[$src, $dst, $id] attrs", attrs=attrs),
        _fence(
            f"{verb}_flag_dyn",
            f"{summary}, with a computed id.",
            "[$src, $dst, %id] attrs",
            ins=(index("id"),),
            attrs=(_SRC, _DST),
        ),
    )


def _mutex(name: str, summary: str) -> tuple[Row, Row]:
    syntax = ("[$pipe, $id(?, $mode?)] attrs", "$pipe, $id(?, $mode?) attrs")
    attrs = (_PIPE._replace(spelling="#pto.pipe_event_type<{}>"), Attr("mode", int, default=0))
    return _by_id(name, summary, syntax, attrs, _one_pipe, in_range("id", 0, 31), in_range("mode", 0))


def _signal(name: str, summary: str, *attrs: Attr) -> tuple[Row, Row]:
    return _by_id(name, summary, ("$pipe, $id attrs",), (_PIPE, *attrs), _cross_core)


SYNC_ROWS = (
    *_flags("set", "Raises a flag once earlier work on the source pipe is done"),
    *_flags("wait", "Holds the destination pipe until a flag is up, and lowers it"),
    _fence("barrier", "Finishes earlier work on a pipe, or on all.", "$pipe attrs", "[$pipe] attrs", attrs=(_PIPE,)),
    *_mutex("get_buf", "Takes a buffer mutex on a pipe."),
    *_mutex("rls_buf", "Releases a buffer mutex on a pipe."),
    *_signal("sync.set", "Signals other cores.", _FFTS_MODE),
    *_signal("sync.wait", "Waits for a signal from other cores.", _FFTS_MODE),
    *_signal("set_cross_block", "Signals the other blocks.", _FFTS_MODE._replace(choices=(0,))),
    *_signal("wait_cross_block", "Waits for the other blocks."),
    *_signal("set_intra_block", "Signals the other cores of this block."),
    *_signal("wait_intra_block", "Waits for the other cores of this block."),
    _fence(
        "set_ffts",
        "Sets the base address that cross-core signals use.",
        "%pointer attrs : types",
        ins=(Operand("pointer", Kind.POINTER),),
        rules=(holds("pointer", "i64", "ui64", "si64", "i8", "ui8", "si8"),),
    ),
    _fence(
        "syncall",
        "A barrier across cores.",
        "((?%ins : types?)) mode = $mode, core_type = $core_type attrs",
        ins=(Operand("gm_workspace", _GM, Mode.UPDATE, optional=True), scalar("used_cores", optional=True)),
        attrs=(
            enum("mode", "#pto.sync_all_mode<{}>", "hard soft"),
            enum("core_type", "#pto.sync_core_type<{}>", "aiv_only aic_only mix"),
        ),
        rules=(_syncall, in_gm("gm_workspace"), holds("gm_workspace", "i32"), typed("used_cores", "i32")),
        pipe=Pipe.S,
        barriers=(Pipe.ALL,),
    ),
    _fence(
        "tsync",
        "Waits for the events of its operands.",
        "ins(%events : types) attrs",
        ins=(Operand("events", Kind.TILE | Kind.VIEW, variadic=True),),
    ),
    _fence(
        "fence.barrier_all",
        "Drains the pipes and orders memory accesses.",
        "$scope attrs",
        attrs=(enum("scope", "#pto.fence_scope<{}>", "gm all"),),
        barriers=(Pipe.ALL,),
    ),
    _fence(
        "cmo.cacheinvalid",
        "Writes back and invalidates the scalar data cache.",
        "all $space attrs",
        attrs=(enum("space", "#pto.address_space<{}>", "gm"),),
    ),
    _fence(
        "cmo.cacheinvalid",
        "Writes back and invalidates one line of the scalar data cache.",
        "%addr single_cache_line : types attrs",
        ins=(Operand("addr", _GM),),
        attrs=(enum("space", "#pto.address_space<{}>", "gm", required=False),),
        rules=(in_gm("addr"),),
    ),
    _fence(
        "print",
        "Prints a scalar.",
        "ins($format, %value : types) attrs",
        ins=(scalar("value"),),
        attrs=(Attr("format", required=True, spelling='"{}"'),),
    ),
    _fence("trap", "Stops the kernel.", "attrs"),
)
