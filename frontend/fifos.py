"""Matches the ops of cross-core FIFOs with their initialisation, and the two ends of each FIFO with each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .fifo_rules import check_end, check_peers
from .ir import Block, Function, Module, Op, Value
from .ops.common import fault
from .ops.pipes import BOTH_WAYS, CONSUMER_PIPE, TO_CUBE, TO_VECTOR, End, entry_of, slot_count
from .targets import Core, Pipe, Space
from .types import TileType

_FLAG_IDS = 16
_TRANSFERS = ("talloc", "tpush", "tpop", "tfree")


class Fifo(NamedTuple):
    """A FIFO as one op sees it."""

    init: Op
    buffer: Value | None  # The local address of the consumer's slots in this op's direction.
    slot_size: int
    local_slots: int
    gm: Value | None  # None if the slots are only in the consumer's memory.
    slots: int
    dir_mask: int
    c2v_buffer: Value | None
    v2c_buffer: Value | None
    flag_base: int
    nosplit: bool
    epilogue: tuple[str, str, str] | None  # The layout, quantization and relu of a push from acc.


def resolve_fifos(function: Function, module: Module) -> dict[Op, Fifo]:
    """The FIFO of each push, pop, free and talloc in `function`, which may be a rewritten copy of the module's."""
    return {op: fifo for op, fifo in resolve_all(function, module).items() if _verb(op) in _TRANSFERS}


def resolve_all(function: Function, module: Module) -> dict[Op, Fifo]:
    """As `resolve_fifos`, with the initialising and `set_quant_*` ops too."""
    if not any(_is_init(op) for op in function.body.walk()):
        return {}
    functions = module.functions | {function.name: function}
    groups = _pair([end for each in functions.values() for end in _ends(each, module)])
    fifos = {}
    for group, flag_base in zip(groups, _flag_bases(groups)):
        nosplit = _is_unsplit(group)
        for end in (end for end in group if end.function is function):
            init, slots = end.init, slot_count(end.init)
            for op, direction in [(init, init.attrs["dir_mask"]), *end.users]:
                fifos[op] = Fifo(
                    init,
                    end.buffers.get(direction),
                    init.attrs["slot_size"],
                    init.attrs.get("local_slot_num", slots),
                    end.gm,
                    slots,
                    init.attrs["dir_mask"],
                    end.buffers.get(TO_VECTOR),
                    end.buffers.get(TO_CUBE),
                    flag_base,
                    nosplit,
                    init.attrs.get("acc_push_epilogue"),
                )
    return fifos


def link_fifos(module: Module) -> None:
    """Checks every FIFO, and notes on each op what its effects need to know of the others."""
    ends = [end for function in module.functions.values() for end in _ends(function, module)]
    for end in ends:
        check_end(end, module.target)
        for op, direction in end.users:
            if pipe := _consumer_pipe(op, end, direction):
                op.attrs[CONSUMER_PIPE] = pipe
    groups = _pair(ends)
    for group in groups:
        check_peers(group)
        _is_unsplit(group)
    _flag_bases(groups)


def _verb(op: Op) -> str:
    return op.name.removeprefix("pto.").partition("_")[0]


def _is_init(op: Op) -> bool:
    return op.name.endswith("_pipe")


def _consumer_pipe(op: Op, end: End, direction: int) -> Pipe | None:
    entry = entry_of(op)
    if _verb(op) not in ("tpop", "tfree") or (entry and not isinstance(entry.type, TileType)):
        return None
    if end.gm:
        return Pipe.MTE2 if _verb(op) == "tpop" else None
    return Pipe.V if direction == TO_VECTOR else Pipe.MTE1


def _with_cores(block: Block, core: Core | None) -> Iterator[tuple[Op, Core | None, Block]]:
    for op in block.ops:
        yield op, core, block
        inner = Core(op.name.rpartition(".")[2]) if op.name.startswith("pto.section.") else core
        for region in op.regions:
            yield from _with_cores(region, inner)


def _required_core(op: Op) -> Core | None:
    """`aic` is the cube core, and names the op's own side in an initialisation and the other side elsewhere."""
    if _is_init(op):
        return {"aic": Core.CUBE, "aiv": Core.VECTOR}.get(_verb(op))
    return {"aic": Core.VECTOR, "aiv": Core.CUBE}.get(op.name[-3:])


def _ends(function: Function, module: Module) -> list[End]:
    ends: dict[Op, End] = {}
    by_id: dict[int, End] = {}
    kind = function.core or module.attrs.get("pto.kernel_kind")
    for op, core, block in _with_cores(function.body, Core(kind) if kind else None):
        is_quant = op.name.startswith("pto.set_quant")
        if not (_is_init(op) or _verb(op) in _TRANSFERS or is_quant):
            continue
        if (required := _required_core(op)) and core != required:
            raise fault(op, f"must be inside a {required} kernel function or section")
        if _is_init(op):
            ends[op] = end = _end(op, function, module)
            if end.id is not None and by_id.setdefault(end.id, end) is not end:
                raise fault(op, f"needs an id that is unique in its function, not {end.id}")
            continue
        if "pipe" in op.operands:
            maker = op["pipe"].op
            if maker not in ends:
                raise fault(op, "needs a pipe that comes directly from an initialize_l2l_pipe or initialize_l2g2l_pipe")
            end = ends[maker]
        elif (id := op.attrs.get("id", 0)) in by_id:
            end = by_id[id]
        else:
            raise fault(op, f"needs id = {id} to match an earlier initialize_pipe in the same function")
        end.users.append((op, TO_VECTOR if is_quant else _direction(op, end, core)))
        end.blocks[op] = block
    return list(ends.values())


def _direction(op: Op, end: End, core: Core | None) -> int:
    mask, entry = end.init.attrs["dir_mask"], entry_of(op)
    if core is None and entry and isinstance(entry.type, TileType):
        core = Core.VECTOR if entry.type.space is Space.VEC else Core.CUBE
    if core is None and mask == BOTH_WAYS:
        raise fault(op, "must be inside a cube or vector kernel function or section")
    is_producer = _verb(op) in ("talloc", "tpush")
    if "pipe" in op.operands and mask != BOTH_WAYS:
        return int(mask)
    direction = TO_VECTOR if (core is Core.CUBE) == is_producer else TO_CUBE
    if not mask & direction:
        raise fault(op, f"needs a pipe with dir_mask = {direction} or {BOTH_WAYS}, not {mask}")
    return direction


def _end(init: Op, function: Function, module: Module) -> End:
    mask = init.attrs["dir_mask"]
    if init.results:
        id, gm = init.attrs.get("__pto.frontend_id"), init.get("gm_addr")
        first = TO_CUBE if mask == TO_CUBE else TO_VECTOR
        buffers = {TO_CUBE: init.get("peer_local_addr")} | {first: init.get("local_addr")}
    else:
        id, gm = init.attrs.get("id", 0), init.get("gm_slot_tensor")
        gm = gm or (init.get("gm_slot_buffer") if module.target.name == "a3" else None)
        buffers = {TO_VECTOR: init.get("c2v_consumer_buf"), TO_CUBE: init.get("v2c_consumer_buf")}
    used = {direction: buffer for direction, buffer in buffers.items() if buffer and mask & direction}
    return End(init, function, id, gm, used, [], {})


def _keys(end: End) -> list[tuple[object, ...]]:
    """What an end has in common with its peer: a reserved buffer, or for a FIFO wholly in GM, its id."""
    if not end.buffers:
        return [(end.init if end.id is None else end.id, end.init.attrs["dir_mask"])]
    return [
        (op.attrs.get("peer_func", end.function.name), op.attrs["name"], direction)
        for direction, buffer in end.buffers.items()
        if (op := buffer.op) and op.name in ("pto.reserve_buffer", "pto.import_reserved_buffer")
    ]


def _pair(ends: list[End]) -> list[list[End]]:
    """The ends of each FIFO, in the order in which ptoas gives out flags."""
    groups: list[list[End]] = []
    by_key: dict[tuple[object, ...], list[End]] = {}
    for end in sorted(ends, key=lambda end: end.gm is not None):
        keys = _keys(end)
        if not keys and "flag_base" not in end.init.attrs:
            raise fault(end.init, "needs its consumer buffer to come from reserve_buffer or import_reserved_buffer")
        group = next((by_key[key] for key in keys if key in by_key), None)
        if group is None:
            groups.append(group := [])
        group.append(end)
        by_key |= dict.fromkeys(keys, group)
    for group in groups:
        if group[0].buffers and _keys(group[0]) and (len(group) != 2 or group[0].function is group[1].function):
            raise fault(group[0].init, "needs exactly one matching peer initialisation, in another function")

    def order(group: list[End]) -> tuple[int, ...]:
        ids = [end.id for end in group if end.id is not None]
        return (0, min(ids), group[0].init.attrs["dir_mask"]) if ids else (1,)

    return sorted(groups, key=order)


def _flag_bases(groups: list[list[End]]) -> list[int]:
    taken: dict[str, set[int]] = {end.function.name: set() for group in groups for end in group}
    bases = []
    for group in groups:
        init = group[0].init
        width = 4 if init.attrs["dir_mask"] == BOTH_WAYS else 2
        given = {end.init.attrs["flag_base"] for end in group if "flag_base" in end.init.attrs}
        if len(given) > 1:
            raise fault(init, "and its peer give different values of flag_base")
        busy = {id for end in group for id in taken[end.function.name]}
        free = (base for base in given or range(0, _FLAG_IDS, 2) if busy.isdisjoint(range(base, base + width)))
        base = next(free, _FLAG_IDS)
        if base + width > _FLAG_IDS:
            raise fault(init, f"needs all the pipes of a function to fit in {_FLAG_IDS} hardware flag ids, unshared")
        for end in group:
            taken[end.function.name].update(range(base, base + width))
        bases.append(base)
    return bases


def _is_unsplit(group: list[End]) -> bool:
    claims = [(end.init, end.init.attrs["nosplit"]) for end in group if "nosplit" in end.init.attrs]
    claims += [(op, op.attrs["split"] == 0) for end in group for op, _ in end.users if "split" in op.attrs]
    for op, claim in claims:
        if claim != claims[0][1]:
            other = claims[0][0]
            raise fault(
                op, f"conflicts with the {other.name} at line {other.location.line} on whether the pipe is split"
            )
    return bool(claims and claims[0][1])
