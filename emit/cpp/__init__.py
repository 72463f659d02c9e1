"""Placed and synchronised IR as pto-isa C++, with the meaning that ptoas gives it."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.ir import Function, Module
from ...frontend.ops import ROWS
from . import comm, control, fifos, memory, scalars, sync, tiles, views
from .writer import File, Handler, Statement, Writer, without_unused

HANDLERS: dict[str, Handler] = dict.fromkeys(ROWS, tiles.write_calls)
for _part in (comm, control, fifos, memory, scalars, sync, tiles, views):
    HANDLERS |= _part.HANDLERS
_PREAMBLE = '#include "pto/pto-inst.hpp"\nusing namespace pto;'


def print_cpp(module: Module) -> str:
    file = File(module)
    functions = [control.write_function(Writer(file, function, HANDLERS)) for function in _callees_first(module)]
    *definitions, code = without_unused([*file.definitions, Statement("\n\n".join(functions))])
    return "\n\n".join(filter(None, (_PREAMBLE, "\n".join(definitions), code))) + "\n"


def _callees_first(module: Module) -> list[Function]:
    done: dict[str, Function] = {}
    for function in module.functions.values():
        calling = {function.name: function.body.walk()}
        while calling:
            caller = next(reversed(calling))
            op = next((op for op in calling[caller] if op.name == "func.call" and op.attrs["callee"] not in done), None)
            if op is None:
                done[caller] = module.functions[calling.popitem()[0]]
            elif (callee := op.attrs["callee"]) in calling:
                raise InputError(op.location, f"this call makes @{callee} recursive, which the device does not support")
            else:
                calling[callee] = module.functions[callee].body.walk()
    return list(done.values())
