"""IR to `Program`: runs a function on symbolic values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from itertools import count

from ...frontend.errors import InputError
from ...frontend.fifos import Fifo, resolve_fifos
from ...frontend.ir import Block, Function, Module, Op, Value
from ...frontend.ops.schema import Effect, Mode, ask
from ...frontend.targets import Core, Pipe, Space
from ...frontend.types import OpaqueType, ScalarType, TileType, ViewType
from . import expr, scalars
from .expr import Term, Var
from .handles import Handle, Tile, as_view, dense_view, whole_tile
from .induction import closed_forms
from .memory import Environment, Memory, handle_of
from .program import VIRTUAL, Access, Assign, Branch, Carried, Context, Loop, Node, Program, Step, Sync, Undefine
from .regions import Region
from .state import REBINDING_OPS, loosely_tracked, rebinds

# 1 on a cube core, 0 on a vector core. A function with sections runs on both.
ON_CUBE = Var("on_cube", 0, 1, label="is_cube_core")
_LONGEST_TERM = 600  # Characters. A longer term gets a name, so no term grows exponentially.
_DEEPEST_RETRY = 5
_MOST_OPS = 4_000_000
_DEEPEST_CALL = 16
_LAUNCH_QUERIES = {"get_block_idx": 0, "get_block_num": 1, "get_subblock_idx": 0, "get_subblock_num": 1}
_SYNC_KINDS = {"set_flag": "set", "set_flag_dyn": "set", "wait_flag": "wait", "wait_flag_dyn": "wait"} | {
    "barrier": "barrier",
    "get_buf": "lock",
    "rls_buf": "unlock",
}


def lower(function: Function, module: Module, addresses: Mapping[Op, int] | None = None) -> Program:
    """`addresses` overrides those of allocations. Calls are followed."""
    return _Lowering(function, module, addresses or {}).program


def on_core(core: Core) -> Term:
    return ON_CUBE if core is Core.CUBE else 1 - ON_CUBE


def core_of(function: Function, module: Module) -> Core | None:
    kind = module.attrs.get("pto.kernel_kind")
    return function.core or (Core(kind) if kind else None)


class _Lowering:
    def __init__(self, function: Function, module: Module, addresses: Mapping[Op, int]) -> None:
        self.module = module
        self.values: Environment = {}
        self.memory = Memory(module.target, self.values, addresses)
        self.memory.loosely_tracked = loosely_tracked(function)
        self.context = Context(core=core_of(function, module))
        self.nodes: list[Node] = []
        self.inputs: dict[str, Var] = {}
        self.fifos: dict[Op, Fifo] = resolve_fifos(function, module)
        self.callers = [function.name]
        self.serial = count(1)
        self.work = 0
        self.mutations: dict[Op, list[Hashable]] = {}
        for index, arg in enumerate(function.body.args):
            self.values[arg] = self._argument(f"arg{index}", arg)
        body = self._block(function.body)[0] if function.body.ops else []
        terms = {v: h[0] for v, h in self.values.items() if isinstance(v, Value) and isinstance(v.type, ScalarType)}
        self.program = Program(
            function, module.target, self.context.core, body, list(self.inputs.values()), self.memory.homes, terms
        )

    def _input(self, name: str, label: str, low: int, high: int) -> Var:
        return self.inputs.setdefault(name, Var(name, low, high, label=label))

    def _argument(self, name: str, arg: Value) -> Handle:
        type = arg.type
        if isinstance(type, ScalarType):
            return (self._input(name, f"%{arg.name}", *scalars.bounds(type)),)
        if isinstance(type, OpaqueType):
            return (self._input(name, f"%{arg.name}", -expr.LIMIT, expr.LIMIT),)
        shape = type.shape if isinstance(type, ViewType) else ()
        sizes = [
            dim or self._input(f"{name}_{i}", f"%{arg.name}.shape[{i}]", 0, VIRTUAL) for i, dim in enumerate(shape)
        ]
        return self.memory.foreign(arg, list(sizes))

    def _variable(self, value: Value | None = None, definition: expr.Expr | None = None) -> Var:
        bounds = (
            scalars.bounds(value.type) if value and isinstance(value.type, ScalarType) else (-expr.LIMIT, expr.LIMIT)
        )
        low, high = bounds if definition is None else (definition.low, definition.high)
        label = f"%{value.name}" if value else ""
        return Var(f"v{next(self.serial)}", low, high, self.context.loops, label, definition)

    def _short(self, op: Op, term: Term) -> Term:
        if isinstance(term, int) or len(term.text) <= _LONGEST_TERM:
            return term
        variable = self._variable(definition=term)
        self.nodes.append(Assign(op, variable))
        return variable

    def _bind(self, op: Op, key: Hashable, handle: Handle) -> None:
        self.values[key] = tuple([self._short(op, term) for term in handle])

    def _block(self, block: Block, context: Context | None = None) -> tuple[list[Node], list[Handle]]:
        """The nodes of a block and the operands of its terminator."""
        outer, self.nodes = (self.nodes, self.context), []
        self.context = context or self.context
        self.work += len(block.ops)
        if self.work > _MOST_OPS:
            raise InputError(block.ops[0].location, f"calls and loops expand to more than {_MOST_OPS} ops")
        for op in block.ops[:-1]:
            _HANDLERS.get(op.name, _Lowering._other)(self, op)
        nodes, (self.nodes, self.context) = self.nodes, outer
        return nodes, [self.values[handle_of(value)] for value in block.ops[-1].many("values")]

    def _other(self, op: Op) -> None:
        if op in self.fifos:
            return self._fifo(op)
        if op.results and not op.name.startswith("arith.") and (handle := self.memory.derive(op)):
            self._bind(op, op.results[0], handle)
            # A tile that a loop carries is still wanted when its allocation runs again.
            if op in self.memory.homes and not op.get("addr") and handle[0] not in self.memory.wandering:
                space, address, size = self.memory.homes[op]
                self.nodes.append(Undefine(op, space, (expr.low(address), expr.low(address) + size)))
        elif op.row.pure and all(isinstance(result.type, ScalarType) for result in op.results):
            roles = [operand.name for operand in op.row.ins]
            args = [self.values[value][0] for role in roles for value in op.many(role)]
            for index, result in enumerate(op.results):
                self._bind(op, result, (scalars.compute(op, args, index),))
        else:
            self._step(op, self._accesses(op))

    def _accesses(self, op: Op) -> list[Access]:
        return [a for effect in op.row.effects(op, self.module.target) for a in self.memory.accesses(op, effect)]

    def _step(self, op: Op, accesses: list[Access]) -> None:
        for pipe in ask(op.row.barriers, op, self.module.target):
            self.nodes.append(Sync(op, "barrier", pipe, pipe, 0, self.context.core))
        operands = [self.values[value][0] for value in op.uses() if isinstance(value.type, ScalarType)]
        step = Step(op, accesses, operands, self.context, next(self.serial))
        self.nodes.append(step)
        for result in op.results:
            if op in self.fifos or not isinstance(result.type, ScalarType | OpaqueType):
                continue
            variable = self._variable(result)
            self.values[result] = (variable,)
            if step.result is None:
                step.result = variable
            else:
                self.nodes.append(Assign(op, variable))
        for result in op.results:
            if result not in self.values:
                shape = result.type.shape if isinstance(result.type, ViewType) else ()
                self.values[result] = self.memory.foreign(result, [dim or 1 for dim in shape])

    def _sync(self, op: Op) -> None:
        source = op.attrs["src"] if "src" in op.attrs else op.attrs["pipe"]
        id = self.memory.scalar(op["id"]) if op.get("id") else op.attrs.get("id", 0)
        kind = _SYNC_KINDS[op.name.removeprefix("pto.")]
        self.nodes.append(Sync(op, kind, source, op.attrs.get("dst", source), id, self.context.core))

    def _query(self, op: Op) -> None:
        name = op.name.removeprefix("pto.")
        if name in _LAUNCH_QUERIES:
            answers: Handle = (self._input(name, f"{name}()", _LAUNCH_QUERIES[name], (1 << 31) - 1),)
        elif name.startswith("get_tensor_view"):
            view = as_view(self.values[op["source"]])
            wanted, options = self.memory.scalar(op["dim"]), view.sizes if name.endswith("dim") else view.strides
            answers = (sum(expr.equal(wanted, index) * option for index, option in enumerate(options)),)
        else:
            tile = self.memory.tile(op["tile"])
            answers = (tile.valid_cols,) if name.endswith("cols") else (tile.valid_rows, tile.valid_cols)
        for result, answer in zip(op.results, answers):
            self._bind(op, result, (answer,))

    def _select(self, op: Op) -> None:
        arms = [self.values[handle_of(op[role])] for role in ("true_value", "false_value")]
        self._merge(op, op.results[0], self.memory.scalar(op["condition"]), *arms)

    def _merge(self, op: Op, key: Hashable, condition: Term, then: Handle, otherwise: Handle) -> None:
        self._bind(op, key, tuple([expr.choose(condition, a, b) for a, b in zip(then, otherwise)]))

    def _rebind(self, op: Op) -> None:
        key, memory = self._mutated(op)[0], self.memory
        if op.name == "pto.set_validshape":
            rows, cols = memory.scalar(op["valid_row"]), memory.scalar(op["valid_col"])
            handle: Handle = memory.tile(op["tile"])._replace(valid_rows=rows, valid_cols=cols)
        elif op.name == "pto.tassign":
            type = op["tile"].tile
            handle = (
                *memory.allocate(op, type.space, memory.scalar(op["addr"]), type.size),
                *memory.tile(op["tile"])[2:],
            )
        elif op.name == "pto.tget_scale_addr":
            handle = memory.bind_scale(op)
        else:
            handle = (expr.store(self.values[key][0], self._element(op), memory.scalar(op["value"])),)
        self._bind(op, key, handle)

    def _element(self, op: Op) -> Term:
        index: Term = 0
        for part in op.attrs.get("path") or map(self.memory.scalar, op.many("indices")):
            index = index * VIRTUAL + part
        return index

    def _declare_array(self, op: Op) -> None:
        self.values[op.results[0]] = (0,)

    def _read_array(self, op: Op) -> None:
        self._bind(op, op.results[0], (expr.load(self.memory.scalar(op["array"]), self._element(op)),))

    def _reserve(self, op: Op) -> None:
        if op.name == "pto.reserve_buffer":
            self.memory.allocate(op, Space(op.attrs["location"]), op.attrs.get("base"), op.attrs["size"])
        self.values[op.results[0]] = (expr.opaque(0),)  # A plan may move it.

    def _fifo(self, op: Op) -> None:
        fifo, memory = self.fifos[op], self.memory
        counter, *rebound = self._mutated(op)
        done = self.values.get(counter, (0,))[0]
        self._bind(op, counter, (done + 1,))
        entry = op.results[0] if op.results else op.get("entry")
        if entry is not None and (rebound or op.results):
            if isinstance(entry.type, ViewType):
                # The protocol orders two uses of one GM slot, so each entry counts as fresh memory.
                shape = as_view(self.values[fifo.gm]).sizes if fifo.gm else ()
                dims = entry.type.shape
                sizes = [dim or (shape[i] if len(shape) == len(dims) else 1) for i, dim in enumerate(dims)]
                self._bind(op, entry, dense_view(memory.gm_root(counter), done * VIRTUAL, sizes))
            else:
                before = memory.tile(entry)[2:4] if rebound else ()
                valid = before or (memory.optional(op, "valid_row"), memory.optional(op, "valid_col"))
                slot = memory.slot(fifo, entry.tile.space, done, entry.tile.size)
                self._bind(op, handle_of(entry), whole_tile(*slot, entry.tile, *valid))
        accesses = self._accesses(op)
        for effect in op.row.effects(op, self.module.target):
            if effect.role == "slot":
                space = Space.MAT if effect.pipe is Pipe.MTE1 else Space.VEC
                slot = memory.slot(fifo, space, done, fifo.slot_size)
                accesses.append(memory.local(effect, None, slot.root, Region(space, 0, slot.offset, fifo.slot_size)))
        self._step(op, accesses)

    def _mutated(self, op: Op) -> list[Hashable]:
        """The keys of `values` that an op, or any op within it, changes."""
        if op not in self.mutations:
            keys: list[Hashable] = [key for r in op.regions for inner in r.ops for key in self._mutated(inner)]
            if op in self.fifos:
                verb = op.name.partition("_")[0]
                keys.append((verb, self.fifos[op].init, self.fifos[op].buffer))
                if verb in ("pto.tpop", "pto.talloc") and op.get("entry"):
                    keys.append(handle_of(op["entry"]))
            elif handle := rebinds(op):
                keys.append(handle)
            self.mutations[op] = list(dict.fromkeys(keys))
        return self.mutations[op]

    def _outer_state(self, op: Op) -> dict[Hashable, Handle]:
        """What the regions of `op` change among the things that exist before it."""
        keys = self._mutated(op)
        if not keys:
            return {}
        inside = {value for inner in op.walk() for r in inner.regions for value in r.args}
        inside.update(result for inner in op.walk() for result in inner.results)
        return {key: self.values.get(key, (0,)) for key in keys if key not in inside}

    def _branch(self, op: Op) -> None:
        context = self.context
        if op.name == "scf.if":
            condition = self.memory.scalar(op["condition"])
        else:
            condition, context = self._on_core(Core(op.name.removeprefix("pto.section.")))
        before = self._outer_state(op)
        arms: list[list[Node]] = [[], []]
        outcomes = [list(before.values())] * 2
        for index, (region, guard) in enumerate(zip(op.regions, (condition, 1 - condition))):
            self.values.update(before)
            arms[index], yielded = self._block(region, context._replace(guards=(*context.guards, guard)))
            outcomes[index] = [*(self.values[key] for key in before), *yielded]
        self.nodes.append(Branch(op, condition, (arms[0], arms[1])))
        for key, then, otherwise in zip((*before, *op.results), *outcomes):
            self._merge(op, key, condition, then, otherwise)

    def _on_core(self, core: Core) -> tuple[Term, Context]:
        if self.context.core is not None:
            return int(self.context.core is core), self.context._replace(core=core)
        self.inputs[ON_CUBE.text] = ON_CUBE
        return on_core(core), self.context._replace(core=core)

    def _call(self, op: Op) -> None:
        callee = self.module.functions[op.attrs["callee"]]
        if callee.name in self.callers or len(self.callers) > _DEEPEST_CALL:
            cause = "is recursive" if callee.name in self.callers else f"is more than {_DEEPEST_CALL} calls deep"
            raise InputError(op.location, f"the call to @{callee.name} {cause}, which is not supported")
        if not callee.body.ops:
            anything = Effect("args", Mode.UPDATE, Pipe.ALL)
            return self._step(op, self.memory.accesses(op, anything))
        condition, context = self._on_core(callee.core) if callee.core else (1, self.context)
        self.values.update(zip(callee.body.args, [self.values[handle_of(value)] for value in op.many("args")]))
        self.fifos.update(resolve_fifos(callee, self.module))
        self.memory.loosely_tracked |= loosely_tracked(callee)
        self.callers.append(callee.name)
        body, results = self._block(callee.body, context)
        self.callers.pop()
        self.nodes.append(Branch(op, condition, (body, [])))
        self.values.update(zip(op.results, results))

    def _trips(self, op: Op) -> Term:
        first, bound, step = (self.memory.scalar(op[role]) for role in ("lower", "upper", "step"))
        if not isinstance(step, int):
            trips = expr.maximum(expr.quotient(bound - first + step - 1, step), 1)
            return self._short(op, expr.choose(expr.less(first, bound), trips, 0))
        if step <= 0:
            raise InputError(op.location, f"the step of scf.for must be positive, but it is {step}")
        return self._short(op, expr.maximum(expr.ceil_div(bound - first, step), 0))

    def _loop(self, op: Op) -> None:
        outer, number = self.context, next(self.serial)
        trips = self._trips(op) if op.name == "scf.for" else None
        args = op.regions[0].args[trips is not None :]
        state = self._outer_state(op)
        initial = state | dict(zip(args, [self.values[handle_of(value)] for value in op.many("inits")]))
        self.context = outer._replace(loops=(*outer.loops, number))
        last = expr.LIMIT if trips is None else max(expr.high(trips) - 1, 0)
        counter = Var(f"t{number}", 0, last, self.context.loops, f"iteration of the loop at line {op.location.line}")
        if trips is not None:
            self.context = self.context._replace(guards=(*outer.guards, expr.less(counter, trips)))
        variables = {
            key: [self._variable(key if isinstance(key, Value) else None) for _ in handle]
            for key, handle in initial.items()
        }
        loop = Loop(op, number, len(outer.loops) + 1, counter, [], [], trips, [], 1, [])
        loop, exits = self._iterate(loop, initial, variables, {}, list(state))
        forms = closed_forms(loop) if len(outer.loops) < _DEEPEST_RETRY else {}
        if forms or any(isinstance(arg.type, TileType) for arg in args):
            loop, exits = self._iterate(
                loop, initial, variables, {v: f(counter) for v, f in forms.items()}, list(state)
            )
        self.context = outer
        if trips is not None:
            exits = [tuple(forms[v](trips) if v in forms else v for v in handle) for handle in variables.values()]
        self.nodes.append(loop)
        for key, handle in zip((*state, *op.results), exits):
            self._bind(op, key, tuple([self._leaving(loop, key, term) for term in handle]))

    def _leaving(self, loop: Loop, key: Hashable, term: Term) -> Term:
        if not any(loop.number in variable.loops for variable in expr.variables(term)):
            return term
        result = self._variable(key if isinstance(key, Value) else None)
        loop.results.append((result, term))
        return result

    def _iterate(
        self,
        loop: Loop,
        initial: dict[Hashable, Handle],
        variables: dict[Hashable, list[Var]],
        known: dict[Var, Term],
        state: list[Hashable],
    ) -> tuple[Loop, list[Handle]]:
        """Lowers one iteration. Also returns what a `scf.while` leaves behind if it stops there."""
        op, exits = loop.op, []
        self.values.update({key: tuple(known.get(v, v) for v in handle) for key, handle in variables.items()})
        if loop.trips is None:
            head, passed = self._block(op.regions[0])
            loop = loop._replace(head=head, condition=self.memory.scalar(op.regions[0].ops[-1]["condition"]))
            exits = [*(self.values[key] for key in state), *passed]
            self.values.update(zip(op.regions[1].args, passed))
        else:
            done = loop.counter if loop.counter.high else 0
            index = self.memory.scalar(op["lower"]) + self.memory.scalar(op["step"]) * done
            self.values[op.regions[0].args[0]] = (index,)
        body, yielded = self._block(op.regions[-1])
        carried = []
        for (key, handle), following in zip(initial.items(), [*(self.values[key] for key in state), *yielded]):
            carried += [c for c in map(Carried, variables[key], handle, following) if c.variable not in known]
            if isinstance(key, Value) and isinstance(key.type, TileType):
                for home in (Tile(*handle).home, Tile(*following).home):
                    self.memory.wandering.update(expr.possible_values(home) or ())
        return loop._replace(body=body, carried=carried), exits


_HANDLERS: dict[str, Callable[[_Lowering, Op], None]] = {
    "scf.for": _Lowering._loop,
    "scf.while": _Lowering._loop,
    "scf.if": _Lowering._branch,
    "func.call": _Lowering._call,
    "arith.select": _Lowering._select,
    **dict.fromkeys(REBINDING_OPS, _Lowering._rebind),
} | {
    f"pto.{name}": handler
    for handler, names in (
        (_Lowering._branch, "section.cube section.vector"),
        (_Lowering._sync, " ".join(_SYNC_KINDS)),
        (_Lowering._query, " ".join(_LAUNCH_QUERIES)),
        (_Lowering._query, "get_validshape tile_valid_rows tile_valid_cols get_tensor_view_dim get_tensor_view_stride"),
        (_Lowering._declare_array, "declare_local_array declare_eventid_array declare_struct"),
        (_Lowering._read_array, "local_array_get eventid_array_get struct_get"),
        (_Lowering._reserve, "reserve_buffer import_reserved_buffer"),
    )
    for name in names.split()
}
