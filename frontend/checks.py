"""Checks of a whole module: each row's rules, and what no single op can tell."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from .errors import InputError
from .fifos import link_fifos
from .formats import formats_of
from .ir import Block, Function, Module, Op
from .lexer import shorten
from .limits import MAX_NESTING, MAX_OPS
from .ops.common import as_inferred, fault, same_types
from .targets import Target
from .type_syntax import is_struct

_ALLOCS = ("pto.alloc_tile", "pto.alloc_multi_tile")
_STRUCT_USERS = ("pto.struct_get", "pto.struct_set")


def check_op(op: Op, target: Target) -> None:
    """Runs the rules of the op's row."""
    is_written = "result" in formats_of(op.row)[0]
    if op.row.results and not is_written:
        as_inferred(op, target)
    elif not op.regions and op.name != "func.call" and len(op.results) != is_written:
        raise fault(op, f"has {int(is_written)} results, not {len(op.results)}")
    for rule in op.row.rules:
        rule(op, target)


def check_module(module: Module, level: int | None = None) -> None:
    placed = {name: list(with_depths(function.body)) for name, function in module.functions.items()}
    for function in module.functions.values():
        _check_function(function, [op for op, _ in placed[function.name]], module.target)
    buffers = {name: _reserved_buffers(function) for name, function in module.functions.items()}
    for op, _ in chain.from_iterable(placed.values()):
        if op.name == "func.call":
            _check_call(op, module)
        elif op.name == "pto.import_reserved_buffer":
            _check_import(op, buffers)
        elif (session := op.get("session")) and session.op and "scratch" in session.op.operands:
            op.operands["session_scratch"] = session.op.many("scratch")
        if level is not None:
            _check_level(op, level)
    _check_call_graph(placed, module)
    link_fifos(module)


def with_depths(block: Block, depth: int = 1) -> Iterator[tuple[Op, int]]:
    """Walks the block, and refuses to go deeper than the limit."""
    for op in block.ops:
        if depth > MAX_NESTING:
            raise fault(op, f"is nested deeper than the limit of {MAX_NESTING}")
        yield op, depth
        for region in op.regions:
            yield from with_depths(region, depth + 1)


def _check_function(function: Function, ops: list[Op], target: Target) -> None:
    if any(map(is_struct, [*(arg.type for arg in function.body.args), *function.result_types])):
        message = "a struct lives on its function's stack, so it cannot be a function's argument or be returned"
        raise InputError(function.location, message)
    if not ops:
        return
    for op in ops:
        check_op(op, target)
    if ops[-1].name != "func.return":
        raise InputError(ops[-1].location, "the function's body must end in func.return")
    same_types(ops[-1], "values", ops[-1].many("values"), function.result_types)
    names = {op.name: op for op in ops}
    signal = names.get("pto.sync.set") or names.get("pto.sync.wait")
    if signal and target.name == "a3" and "pto.set_ffts" not in names:
        raise fault(signal, "on a3 needs a pto.set_ffts in the same function")
    for op in ops if "pto.declare_struct" in names else ():
        if op.name not in _STRUCT_USERS and any(is_struct(value.type) for value in op.uses()):
            raise fault(op, "cannot take a struct, which must not escape from the pto.declare_struct that made it")


def _check_call(op: Op, module: Module) -> None:
    callee = module.functions.get(op.attrs["callee"])
    if callee is None:
        raise fault(op, f"names @{shorten(op.attrs['callee'])}, which is not a function of this module")
    same_types(op, "arguments", op.many("args"), [arg.type for arg in callee.body.args])
    same_types(op, "results", op.results, callee.result_types)


def _check_call_graph(placed: dict[str, list[tuple[Op, int]]], module: Module) -> None:
    """Later passes follow calls, so the limits hold for each function with its callees written out."""
    calls = {
        name: [(op.attrs["callee"], depth) for op, depth in ops if op.name == "func.call"]
        for name, ops in placed.items()
    }
    try:
        order = list(TopologicalSorter({name: dict(callees) for name, callees in calls.items()}).static_order())
    except CycleError as error:
        function = module.functions[error.args[1][0]]
        raise InputError(function.location, f"@{shorten(function.name)} is recursive, which is not supported") from None
    depths: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for name in order:
        own_depth = max((depth for _, depth in placed[name]), default=0)
        depths[name] = max([own_depth, *(depth + depths[callee] for callee, depth in calls[name])])
        sizes[name] = len(placed[name]) + sum(sizes[callee] for callee, _ in calls[name])
        if depths[name] > MAX_NESTING or sizes[name] > MAX_OPS:
            message = f"with its calls, this function exceeds the limit of {MAX_NESTING} levels or of {MAX_OPS} ops"
            raise InputError(module.functions[name].location, message)


def _reserved_buffers(function: Function) -> set[str]:
    names = set()
    for op in function.body.walk():
        if op.name == "pto.reserve_buffer":
            if op.attrs["name"] in names:
                raise fault(op, f"needs a name that is unique in its function, not '{shorten(op.attrs['name'])}'")
            names.add(op.attrs["name"])
    return names


def _check_import(op: Op, buffers: dict[str, set[str]]) -> None:
    name, peer = op.attrs["name"], op.attrs["peer_func"]
    if peer not in buffers:
        raise fault(op, f"names @{shorten(peer)}, which is not a function of this module")
    if name not in buffers[peer]:
        raise fault(op, f"finds no pto.reserve_buffer named '{shorten(name)}' in @{shorten(peer)}")


def _check_level(op: Op, level: int) -> None:
    is_placed = level == 3
    if op.name in _ALLOCS and ("addr" in op.operands) != is_placed:
        raise fault(op, "needs an addr operand at level3" if is_placed else "takes an addr operand only at level3")
    if op.name == "pto.tassign" and not is_placed:
        raise fault(op, "is allowed only at level3")
    if op.name == "pto.reserve_buffer" and (op.attrs["auto"], "base" in op.attrs) != (not is_placed, is_placed):
        raise fault(op, "needs auto = false and a base at level3, and auto = true with no base at other levels")
