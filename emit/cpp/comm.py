"""Communication between devices, and asynchronous copies."""

from __future__ import annotations

from ...frontend.ir import Op
from . import views
from .writer import Binding, Handler, Writer, call

_ENGINE = "pto::comm::DmaEngine::SDMA"
_BLOCK_BYTES = 32 * 1024


def _function(op: Op) -> str:
    return "pto::comm::" + op.name.rpartition(".")[2].upper()


def _operands(w: Writer, op: Op, *roles: str) -> list[str]:
    return [w[value] for role in roles for value in op.many(role)]


def _enumerator(enum: str, word: str) -> str:
    return f"pto::comm::{enum}::{word.title().replace('_', '')}"


def _copy(w: Writer, op: Op) -> None:
    template = ["pto::AtomicType::AtomicAdd"] * (op.attrs.get("atomicType") == "atomic_add")
    w.call(_function(op), *_operands(w, op, "dst", "src", "ping", "pong"), template=template)


def _collective(w: Writer, op: Op) -> None:
    group = op.many("group")
    type, members = w.bound[group[0]].type, _operands(w, op, "group")
    if any(w.bound[member].type != type for member in group):
        type, members = (
            views.general_type(w.file, group[0]),
            [views.as_general(w, member, group[0]) for member in group],
        )
    array, name = w.names.variable("members"), w.names.variable("group")
    w.line(f"{type} {array}[] = {{{', '.join(members)}}};")
    w.line(f"auto {name} = pto::comm::ParallelGroup<{type}>::Create({array}, {len(group)}, {op.attrs['root']});")
    reduction = [_enumerator("ReduceOp", op.attrs["reduceOp"])] if "reduceOp" in op.attrs else []
    w.call(_function(op), name, *_operands(w, op, "dst", "src", "acc", "ping", "pong"), *reduction)


def _signal(w: Writer, op: Op) -> None:
    attrs = op.attrs
    mode = (
        f"pto::comm::WaitCmp::{attrs['cmp'].upper()}" if "cmp" in attrs else _enumerator("NotifyOp", attrs["notifyOp"])
    )
    text = call(_function(op), [*_operands(w, op, "signal", "value"), mode])
    if op.results:
        w.define(op, text, has_effect=True)
    else:
        w.line(text + ";")


def _workspace(w: Writer, op: Op) -> str:
    return f"reinterpret_cast<__gm__ uint8_t*>({w[op['workspace']]})"


def _session(w: Writer, op: Op) -> None:
    session, attrs = op.results[0], op.attrs
    name, config = w.names.variable(session.name), w.names.variable(session.name + "_config")
    w.bound[session] = Binding(name, w.type_name(op, session.type))
    w.line(f"{w.bound[session].type} {name};")
    fields = attrs.get("block_bytes", _BLOCK_BYTES), attrs.get("comm_block_offset", 0), attrs.get("queue_num", 1)
    w.line("pto::comm::sdma::SdmaBaseConfig {} = {{{}ULL, {}ULL, {}u}};".format(config, *fields))
    group = f"{attrs['channel_group_idx']}u" if "channel_group_idx" in attrs else "UINT32_MAX"
    args = w[op["scratch"]], _workspace(w, op), name, f"{attrs.get('sync_id', 0)}u", config, group
    w.call("pto::comm::BuildAsyncSession", *args, template=[_ENGINE])


def _start_copy(w: Writer, op: Op) -> None:
    w.define(op, call(_function(op), _operands(w, op, "dst", "src", "session"), [_ENGINE]), has_effect=True)


def _ask_event(method: str) -> Handler:
    return lambda w, op: w.define(op, f"{w[op['event']]}.{method}({w[op['session']]})", has_effect=True)


HANDLERS: dict[str, Handler] = {
    **{f"pto.comm.{name}": _copy for name in ("tput", "tget")},
    **{f"pto.comm.{name}": _collective for name in ("tbroadcast", "tscatter", "tgather", "treduce")},
    **{f"pto.comm.{name}": _signal for name in ("tnotify", "twait", "ttest")},
    **{f"pto.comm.{name}_async": _start_copy for name in ("tput", "tget")},
    "pto.comm.build_async_session": _session,
    "pto.comm.wait_async_event": _ask_event("Wait"),
    "pto.comm.test_async_event": _ask_event("Test"),
    "pto.make_prefetch_async_context": lambda w, op: w.define(op, f"pto::PrefetchAsyncContext({_workspace(w, op)})"),
    "pto.get_prefetch_async_session": lambda w, op: w.define(op, f"{w[op['context']]}.session"),
    "pto.tprefetch_async": lambda w, op: w.define(
        op, call("TPREFETCH_ASYNC", _operands(w, op, "src", "context")), has_effect=True
    ),
}
