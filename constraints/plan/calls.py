"""Inlines calls that share tiles, pipes or flags with their caller, since those must be planned together."""

from __future__ import annotations

from collections.abc import Iterable

from ...frontend.ir import Function, Module, Op, Value
from ...frontend.targets import Pipe
from ..model.lower import lower
from ..model.program import Branch, Step, Sync, walk
from .rewrite import all_blocks, replace_uses


def callees_first(module: Module, roots: Iterable[str]) -> list[str]:
    """The roots and all that they call."""
    found: dict[str, None] = {}

    def visit(name: str, callers: tuple[str, ...]) -> None:
        if name not in found and name not in callers:
            for callee in calls_of(module.functions[name]):
                visit(callee, (*callers, name))
            found[name] = None

    for root in roots:
        visit(root, ())
    return list(found)


def calls_of(function: Function) -> list[str]:
    return [op.attrs["callee"] for op in function.body.walk() if op.name == "func.call"]


def entry_points(module: Module) -> list[str]:
    """The functions that must be right on their own: all but the private ones that another calls."""
    called = {callee for name, function in module.functions.items() for callee in calls_of(function) if callee != name}
    return [name for name, function in module.functions.items() if not (function.private and name in called)]


def inline_calls(module: Module) -> None:
    """Calls that only do scalar work stay, and so do calls into the code of another kind of core."""
    roots = entry_points(module)
    for name in roots:
        _inline_into(module.functions[name], module)
    for name in reversed(callees_first(module, roots)):
        _inline_into(module.functions[name], module)
    used = callees_first(module, roots)
    module.functions = {name: function for name, function in module.functions.items() if name in used}


def _inline_into(function: Function, module: Module) -> None:
    while entangled := _entangled_calls(function, module):
        results: dict[Value, Value] = {}
        for block in list(all_blocks(function.body)):
            block.ops = [new for op in block.ops for new in (_body(op, module, results) if op in entangled else [op])]
        replace_uses(function.body, results)


def _entangled_calls(function: Function, module: Module) -> set[Op]:
    calls = {op for op in function.body.walk() if op.name == "func.call"}
    return {
        node.op
        for node in (walk(lower(function, module).body) if calls else ())
        if isinstance(node, Branch)
        and node.op in calls
        and module.functions[node.op.attrs["callee"]].core in (None, function.core)
        and any(
            isinstance(inner, Sync)
            or (isinstance(inner, Step) and any(a.is_local or a.pipe is not Pipe.S for a in inner.accesses))
            for inner in walk(node.arms[0])
        )
    }


def _body(call: Op, module: Module, results: dict[Value, Value]) -> list[Op]:
    callee = module.functions[call.attrs["callee"]].body
    mapping = dict(zip(callee.args, call.many("args")))
    *ops, end = [op.clone(mapping) for op in callee.ops]
    results.update(zip(call.results, end.many("values")))
    return ops
