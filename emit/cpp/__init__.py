"""Placed and synchronised IR as pto-isa C++, with the meaning that ptoas gives it."""

from __future__ import annotations

from graphlib import TopologicalSorter

from ...frontend.ir import Function, Module
from ...frontend.ops import ROWS
from . import calls, comm, control, fifos, memory, scalars, sync, tiles, views
from .writer import File, Handler, Statement, Writer, without_unused

HANDLERS: dict[str, Handler] = dict.fromkeys(ROWS, calls.write_calls)
for _part in (calls, comm, control, fifos, memory, scalars, sync, tiles, views):
    HANDLERS |= _part.HANDLERS
_PREAMBLE = '#include "pto/pto-inst.hpp"\nusing namespace pto;'


def print_cpp(module: Module) -> str:
    file = File(module)
    functions = [control.write_function(Writer(file, function, HANDLERS)) for function in _callees_first(module)]
    *definitions, code = without_unused([*file.definitions, Statement("\n\n".join(functions))])
    return "\n\n".join(filter(None, (_PREAMBLE, "\n".join(definitions), code))) + "\n"


def _callees_first(module: Module) -> list[Function]:
    callees = {
        name: [op.attrs["callee"] for op in function.body.walk() if op.name == "func.call"]
        for name, function in module.functions.items()
    }
    return [module.functions[name] for name in TopologicalSorter(callees).static_order()]
