"""Which kind of core runs code that does not say so, decided as ptoas decides it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from .errors import InputError
from .ir import Block, Function, Module, Op, Value
from .ops import make_op
from .targets import Core, Pipe, Space
from .types import TileType

KIND = "pto.kernel_kind"
_PIPE_CORES = {Pipe.V: Core.VECTOR, Pipe.M: Core.CUBE, Pipe.MTE1: Core.CUBE, Pipe.FIX: Core.CUBE}


def assign_cores(module: Module) -> None:
    """Gives the module a kind if all its functions agree, and otherwise each function, or each run of its ops."""
    if KIND in module.attrs:
        return
    functions = [function for function in module.functions.values() if function.body.ops]
    kinds = {function.name: _kind(function, module) for function in functions}
    common = {*kinds.values(), *(function.core for function in functions if function.core)}
    # Communication alone gives no guard, but the flags around its vec tiles must be known to be a vector core's.
    ops = [op for function in functions for op in function.body.walk()]
    if common == {None} and not any(_is_section(op) or _core(op, module) for op in ops):
        is_staged = any(op.name.startswith("pto.comm.") and op.get("ping") for op in ops)
        common = {Core.VECTOR if is_staged else None}
    if len(common) == 1 and (kind := common.pop()):
        module.attrs[KIND] = kind.value
        return
    for function in functions:
        if function.core is None and (kind := kinds[function.name]):
            function.attrs[KIND] = kind.value
        elif function.core is None:
            _wrap_in_sections(function, module)


def _is_section(op: Op) -> bool:
    return op.name.startswith("pto.section.")


def _outside_sections(op: Op) -> Iterator[Op]:
    if not _is_section(op):
        yield op
        for region in op.regions:
            for inner in region.ops:
                yield from _outside_sections(inner)


def _cores(ops: list[Op], module: Module) -> set[Core]:
    return {core for op in ops for inner in _outside_sections(op) if (core := _core(inner, module))}


def _core(op: Op, module: Module) -> Core | None:
    if op.name.endswith(("_aic", "_aiv")):
        return Core.VECTOR if op.name.endswith("_aic") else Core.CUBE
    if op.name in ("pto.set_flag", "pto.wait_flag"):
        return _PIPE_CORES.get(op.attrs["src"]) or _PIPE_CORES.get(op.attrs["dst"])
    if "pipe" in op.attrs and op.name != "pto.barrier":
        return Core.VECTOR if op.attrs["pipe"] is Pipe.MTE3 else _PIPE_CORES.get(op.attrs["pipe"])
    if op.name.startswith("pto.comm.") or not (op.row.outs or op.row.effects(op, module.target)):
        return None
    spaces = {value.type.space for value in op.uses() if isinstance(value.type, TileType)}
    if spaces - {Space.VEC, Space.MAT}:
        return Core.CUBE
    return Core.VECTOR if Space.VEC in spaces else Core.CUBE if spaces else None


def _kind(function: Function, module: Module) -> Core | None:
    # A function that only forwards to another is of that one's kind.
    for _ in module.functions:
        ops = function.body.ops
        if len(ops) != 2 or ops[0].name != "func.call":
            break
        function = module.functions[ops[0].attrs["callee"]]
    cores = _cores(function.body.ops, module)
    return cores.pop() if len(cores) == 1 and not any(map(_is_section, function.body.walk())) else None


def _wrap_in_sections(function: Function, module: Module) -> None:
    def only_core(op: Op) -> Core | None:
        cores = _cores([op], module)
        if len(cores) > 1 or (cores and any(map(_is_section, op.walk()))):
            raise InputError(
                op.location,
                f"the section kind of this {op.name} cannot be inferred: it has work for both kinds of core; "
                "wrap that work in pto.section.cube and pto.section.vector",
            )
        return cores.pop() if cores else None

    ops: list[Op] = []
    hidden: set[Value] = set()
    for core, group in groupby(function.body.ops, only_core):
        run = list(group)
        for user in (inner for op in run for inner in op.walk()):
            if value := next((value for value in user.uses() if value in hidden), None):
                raise InputError(
                    user.location,
                    f"%{value.name} is made on only one kind of core; put it and its uses in one pto.section",
                )
        if core:
            hidden.update(result for op in run for result in op.results)
            body = Block([], [*run, make_op("scf.yield", run[-1].location)])
            run = [make_op(f"pto.section.{core}", run[0].location, regions=[body])]
        ops += run
    function.body.ops = ops
