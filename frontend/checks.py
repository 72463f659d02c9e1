"""Checks of a whole module: each row's rules, and what no single op can tell."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from .errors import InputError
from .fifos import link_fifos
from .formats import formats_of
from .ir import Block, Function, Module, Op
from .lexer import shorten
from .limits import MAX_NESTING
from .ops.common import as_inferred, fault, same_types
from .ops.control import terminator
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
    for function in module.functions.values():
        _check_function(function, module.target)
    callees: dict[str, list[str]] = {name: [] for name in module.functions}
    buffers = {name: _reserved_buffers(function) for name, function in module.functions.items()}
    for function in module.functions.values():
        for op in function.body.walk():
            if op.name == "func.call":
                _check_call(op, module)
                callees[function.name].append(op.attrs["callee"])
            elif op.name == "pto.import_reserved_buffer":
                _check_import(op, buffers)
            elif (session := op.get("session")) and session.op and "scratch" in session.op.operands:
                op.operands["session_scratch"] = session.op.many("scratch")
            if level is not None:
                _check_level(op, level)
    _check_call_graph(callees, module)
    link_fifos(module)


def _check_function(function: Function, target: Target) -> None:
    if any(map(is_struct, [*(arg.type for arg in function.body.args), *function.result_types])):
        message = "a struct lives on its function's stack, so it cannot be a function's argument or be returned"
        raise InputError(function.location, message)
    if not function.body.ops:
        return
    _check_block(function.body, target, 0)
    if function.body.ops[-1].name not in ("func.return", "scf.yield", "scf.condition"):
        raise InputError(function.location, "the function's body must end in func.return")
    last = terminator(function.body, "func.return")
    same_types(last, "values", last.many("values"), function.result_types)
    names = {op.name: op for op in function.body.walk()}
    signal = names.get("pto.sync.set") or names.get("pto.sync.wait")
    if signal and target.name == "a3" and "pto.set_ffts" not in names:
        raise fault(signal, "on a3 needs a pto.set_ffts in the same function")


def _check_block(block: Block, target: Target, depth: int) -> None:
    for op in block.ops:
        if op.regions and depth + 1 >= MAX_NESTING:
            raise fault(op, f"is nested deeper than the limit of {MAX_NESTING}")
        try:
            check_op(op, target)
        except InputError as error:
            if op.location.original and error.location.line == op.location.line:
                error.location = error.location._replace(original=op.location.original)
            raise
        if op.name not in _STRUCT_USERS and any(is_struct(value.type) for value in op.uses()):
            raise fault(op, "cannot take a struct, which must not escape from the pto.declare_struct that made it")
        for region in op.regions:
            _check_block(region, target, depth + 1)


def _check_call(op: Op, module: Module) -> None:
    callee = module.functions.get(op.attrs["callee"])
    if callee is None:
        raise fault(op, f"names @{shorten(op.attrs['callee'])}, which is not a function of this module")
    same_types(op, "arguments", op.many("args"), [arg.type for arg in callee.body.args])
    same_types(op, "results", op.results, callee.result_types)


def _check_call_graph(callees: dict[str, list[str]], module: Module) -> None:
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(callees).static_order():
            depths[name] = 1 + max((depths[callee] for callee in callees[name]), default=0)
            if depths[name] > MAX_NESTING:
                raise InputError(module.functions[name].location, f"calls nest deeper than the limit of {MAX_NESTING}")
    except CycleError as error:
        function = module.functions[error.args[1][0]]
        raise InputError(function.location, f"@{shorten(function.name)} is recursive, which is not supported") from None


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
