"""Functions, calls, loops, branches and the guards that pick a core."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ...frontend.errors import InputError
from ...frontend.ir import Block, Op, Value
from ...frontend.targets import A5, Core
from ...frontend.types import TileType, ViewType
from . import views
from .scalars import typed
from .writer import Binding, Handler, Statement, Writer, call, without_unused

_MACROS = {Core.VECTOR: "__DAV_VEC__", Core.CUBE: "__DAV_CUBE__"}
_ENTRY_ATTRS = ("pto.entry", "pto.kernel", "pto.aicore", "hacc.entry")
_FIFO_OPS = ("pto.tpush", "pto.tpop", "pto.tfree", "pto.talloc")


def _bind(w: Writer, op: Op, value: Value, name: str, source: Value | None = None) -> Binding:
    if isinstance(value.type, ViewType):
        views.bind_variable(w, value, name)
    elif source and isinstance(value.type, TileType):
        w.bound[value] = Binding(name, w.bound[source].type, tile=w.bound[source].tile)
    else:
        tile = value.type if isinstance(value.type, TileType) else None
        w.bound[value] = Binding(name, w.type_name(op, value.type), tile=tile)
    return w.bound[value]


def _passed(w: Writer, op: Op, value: Value, destination: Value) -> str:
    """C++ for a value that becomes another."""
    if isinstance(value.type, ViewType):
        return views.as_general(w, value, destination)
    expected = w.bound[destination].tile if destination in w.bound else destination.type
    if isinstance(value.type, TileType) and w.bound[value].tile != expected:
        raise InputError(
            op.location, f"%{value.name} keeps the pitch of its parent, so it cannot stand for %{destination.name}"
        )
    return w[value]


def _variable(w: Writer, op: Op, value: Value, first: Value | None = None) -> None:
    binding = _bind(w, op, value, w.names.variable(value.name), first)
    start = f" = {_passed(w, op, first, value)}" if first else "(nullptr)" if binding.view else ""
    w.line(f"{binding.type} {binding.text}{start};", binding.text)


def _assign(w: Writer, terminator: Op, variables: Sequence[Value]) -> None:
    """Sets all variables at once: none sees the new value of another."""
    moves = [
        (w.bound[to], _passed(w, terminator, value, to)) for to, value in zip(variables, terminator.many("values"))
    ]
    moves = [(to, text) for to, text in moves if text != to.text]
    overwritten: set[str] = set()
    for index, (to, text) in enumerate(moves):
        if overwritten.intersection(re.findall(r"\w+", text)):
            copy = w.names.variable(to.text + "_next")
            w.line(f"{to.type} {copy} = {text};", copy)
            moves[index] = to, copy
        overwritten.add(to.text)
    for to, text in moves:
        w.line(f"{to.text} = {text};", to.text)


def _share(w: Writer, values: Sequence[Value], sources: Sequence[Value]) -> None:
    w.bound.update((value, w.bound[source]) for value, source in zip(values, sources))


def _for(w: Writer, op: Op) -> None:
    body = op.regions[0]
    counter, *carried = body.args
    for value, first, last in zip(carried, op.many("inits"), body.ops[-1].many("values")):
        if isinstance(value.type, TileType) and last is value:
            w.bound[value] = w.bound[first]  # As in ptoas, it is then the same handle and not a copy.
        else:
            _variable(w, op, value, first)
    name, type, *_ = _bind(w, op, counter, w.names.variable(counter.name))
    with w.braces(f"for ({type} {name} = {w[op['lower']]}; {name} < {w[op['upper']]}; {name} += {w[op['step']]})"):
        _assign(w, w.body(body), carried)
    _share(w, op.results, carried)


def _while(w: Writer, op: Op) -> None:
    test, body = op.regions
    for value, first in zip(test.args, op.many("inits")):
        _variable(w, op, value, first)
    for result in op.results:
        _variable(w, op, result)
    with w.braces("while (true)"):
        decision = w.body(test)
        _assign(w, decision, op.results)
        w.line(f"if (!{w[decision['condition']]}) break;")
        _share(w, body.args, op.results)
        _assign(w, w.body(body), test.args)


def _if(w: Writer, op: Op) -> None:
    condition = w.index(op["condition"])
    if isinstance(condition, int):
        _share(w, op.results, w.body(op.regions[not condition]).many("values"))
        return
    for result in op.results:
        _variable(w, op, result)
    with w.braces(f"if ({condition})"):
        _assign(w, w.body(op.regions[0]), op.results)
        if op.results or len(op.regions[1].ops) > 1:
            w.statements.append(Statement(w.indent[:-2] + "} else {"))
            _assign(w, w.body(op.regions[1]), op.results)


def _select(w: Writer, op: Op) -> None:
    condition, result, arms = w.index(op["condition"]), op.results[0], (op["true_value"], op["false_value"])
    if isinstance(condition, int):
        w.bound[result] = w.bound[arms[not condition]]
        return
    name, type, *_ = _bind(w, op, result, w.names.variable(result.name), arms[0])
    w.line(f"{type} {name} = {condition} ? {' : '.join(_passed(w, op, arm, result) for arm in arms)};", name)


def _flush_scalar_stores(w: Writer) -> None:
    """Scalar stores stay in a cache that nothing else writes back."""
    if w.stores_scalars:
        w.call("pipe_barrier", "PIPE_ALL")
        w.call("dcci", "(__gm__ void*)0", "cache_line_t::ENTIRE_DATA_CACHE")
        w.call("dsb", "(mem_dsb_t)0")


def _runs_on_one_subblock(w: Writer, block: Block) -> bool:
    """Both vector cores of an a5 run the kernel, and only one of them may use a FIFO that is not split."""
    ops = list(block.walk())
    is_unsplit = any(op.name.startswith(_FIFO_OPS) and not op.attrs.get("split") for op in ops)
    return w.target is A5 and is_unsplit and not any(op.name.startswith("pto.get_subblock_") for op in ops)


@contextmanager
def _on_core(w: Writer, core: Core, block: Block) -> Iterator[None]:
    outer, w.core = w.core, core
    w.line(f"#if defined({_MACROS[core]})")
    if core is Core.VECTOR:
        w.call("set_mask_norm")
        w.call("set_vector_mask", -1, -1)
    is_guarded = core is Core.VECTOR and _runs_on_one_subblock(w, block)
    with w.braces("if (get_subblockid() == 0)") if is_guarded else nullcontext():
        yield
    _flush_scalar_stores(w)
    w.line(f"#endif // {_MACROS[core]}")
    w.core = outer


def _section(w: Writer, op: Op) -> None:
    with _on_core(w, Core(op.name.rpartition(".")[2]), op.regions[0]):
        w.body(op.regions[0])


def _call(w: Writer, op: Op) -> None:
    name = op.attrs["callee"]
    pairs = zip(op.many("args"), w.file.module.functions[name].body.args)
    args = [typed(w, arg) if w.bound[arg].number is not None else _passed(w, op, arg, to) for arg, to in pairs]
    text = call(w.file.functions[name], args)
    for result in op.results:
        variable, type, *_ = _bind(w, op, result, w.names.variable(result.name))
        text = f"{type} {variable} = {text}"
    w.line(text + ";")


def _full_type(w: Writer, value: Value) -> str:
    """Signatures use no aliases, since wrappers read them."""
    text = views.general_type(w.file, value) if isinstance(value.type, ViewType) else w.file.spell(value.type)
    if not text:
        raise InputError(w.function.location, f"%{value.name} has a type that cannot be passed to or from a function")
    return text


def _specifiers(w: Writer, result: str) -> str:
    function = w.function
    if not function.body.ops:
        return 'extern "C" AICORE'
    if any(attr in function.attrs for attr in _ENTRY_ATTRS):
        return 'extern "C" __global__ AICORE'
    if function.private:
        # PyPTO puts a `static` of its own before `AICORE void`.
        return "static AICORE inline" if result == "void" else "static AICORE"
    return 'extern "C" AICORE' if function.attrs.get("pto.visibility") == "external" else "AICORE"


def _body(w: Writer, result_type: str) -> list[str]:
    body, core = w.function.body, w.function.core
    end = body.ops[-1]
    returned = end.get("values")
    answer = ""
    if returned and core:
        # The other kind of core skips the body, and still has to return something.
        answer = w.names.variable("result")
        w.line(f"{result_type} {answer}{'(nullptr)' if isinstance(returned.type, ViewType) else '{}'};")
    with _on_core(w, core, body) if core else nullcontext():
        w.body(body)
        if returned:
            as_declared = returned if w.bound[returned].view else Value("result", returned.type)
            value = _passed(w, end, returned, as_declared)
            if answer:
                w.line(f"{answer} = {value};")
    if not w.statements or not w.statements[-1].text.lstrip().startswith("#endif"):
        _flush_scalar_stores(w)
    w.line(f"return {answer or value};" if returned else "return;")
    return without_unused(w.statements)


def write_function(w: Writer) -> str:
    function, body = w.function, w.function.body
    if len(function.result_types) > 1:
        raise InputError(function.location, f"@{function.name} has several results, and C++ can return only one")
    returned = body.ops[-1].many("values") if body.ops else [Value("result", type) for type in function.result_types]
    result = _full_type(w, returned[0]) if returned else "void"
    head = f"{_specifiers(w, result)} {result} {w.file.functions[function.name]}"
    types = [_full_type(w, arg) for arg in body.args]
    if not body.ops:
        return call(head, types) + ";"
    names = [_bind(w, body.ops[-1], arg, w.names.variable(arg.name)).text for arg in body.args]
    return "\n".join([call(head, map("{} {}".format, types, names)) + " {", *_body(w, result), "}"])


HANDLERS: dict[str, Handler] = {
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "arith.select": _select,
    "func.call": _call,
    "pto.section.cube": _section,
    "pto.section.vector": _section,
}
