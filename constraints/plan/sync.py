"""Inserts sync into a function."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, partial

from ...frontend.errors import Location
from ...frontend.ir import Block, Op
from ...frontend.ops import make_op
from ...frontend.ops.schema import ask
from ...frontend.targets import EVENT_IDS, Core, Pipe, Space
from ..model import expr
from ..model.disjoint import Disjointness
from ..model.expr import Expr, Term
from ..model.hazards import Hazards
from ..model.lower import ON_CUBE
from ..model.program import Program, steps
from ..model.pruning import pruned
from .clamps import clamped_arguments, negative_test, none_negative
from .edges import Edge, Gap, Outline
from .event_ids import assign_ids
from .rewrite import all_blocks
from .synthesis import Synthesis

# ptoas leaves the top id between these pipes to the framework.
_TOP_ID_WITHHELD = ({Pipe.V, Pipe.S}, {Pipe.M, Pipe.FIX})


class Style(Enum):
    FLAGS = auto()
    ACKNOWLEDGED = auto()  # Each wait answers its set with a flag back, so no set can overrun.
    BARRIERS = auto()  # PIPE_ALL before each op.


class Insertions:
    """Sync ops that are planned but not yet in the IR."""

    def __init__(self, rare_test: Sequence[Op] = ()) -> None:
        self._rare_test, self._has_rare = rare_test, False
        self.shared: set[Op] = set()  # Waits that are earlier than their ops need, for lack of ids.
        self.added: list[Op] = []
        self._before: dict[Op, list[Op]] = defaultdict(list)
        self._after: dict[Op, list[Op]] = defaultdict(list)

    def add(self, gap: Gap, op: Op, early: bool, core: Core | None) -> None:
        """An early op goes right after the op before the gap, any other right before the op after it."""
        self.added.append(op)
        stretch = gap.stretch
        assert stretch.block is not None
        if core and stretch.core is None:
            section = Block(ops=[op, make_op("scf.yield", op.location)])
            op = make_op(f"pto.section.{core}", op.location, regions=[section])
        previous = stretch.items[gap.index - 1].node.op if gap.index else None
        following = stretch.items[gap.index].node.op if gap.index < len(stretch.items) else stretch.block.ops[-1]
        if early and previous and previous is not following:
            self._after[previous].append(op)
        else:
            self._before[following].append(op)

    def rarely(self, ops: list[Op]) -> Op:
        """The ops, under the test for a negative argument."""
        self.added += ops
        self._has_rare, where = True, ops[0].location
        arms = [Block(ops=[*arm, make_op("scf.yield", where)]) for arm in (ops, [])]
        return make_op("scf.if", where, regions=arms, condition=self._rare_test[-1].results[0])

    def close(self, body: Block) -> None:
        """Nothing may be in flight when a kernel returns."""
        *ops, end = body.ops
        tail = [*(new for op in ops[-1:] for new in (op, *self._after[op])), *self._before[end]]
        if not (tail and tail[-1].name == "pto.barrier" and tail[-1].attrs["pipe"] is Pipe.ALL):
            self._before[end].append(_barrier(Pipe.ALL, end.location))

    def apply(self, body: Block) -> frozenset[Op]:
        """Returns the ops that are new to their blocks."""
        for block in list(all_blocks(body)):
            block.ops = [new for op in block.ops for new in (*self._before.get(op, ()), op, *self._after.get(op, ()))]
        if self._has_rare:
            body.ops = [*self._rare_test, *body.ops]
        return frozenset(op for ops in (*self._before.values(), *self._after.values()) for op in ops)


def plan_sync(
    program: Program,
    disjoint: Disjointness,
    trusted: frozenset[str],
    style: Style = Style.FLAGS,
    with_rare: bool = True,
) -> Insertions:
    """What the program lacks beside its own sync. For timing, what only rare arguments need may be left out."""
    clamped = clamped_arguments(program)
    insertions = Insertions(negative_test(clamped, program.function.location))
    body = program.body if style is Style.BARRIERS else pruned(program, disjoint.may_alias).body
    split = ON_CUBE in program.inputs
    for core in Core if split else (program.core or _evident_core(program),):
        known: dict[Expr, Term] = {ON_CUBE: int(core is Core.CUBE)} if split else {}
        outline = Outline(body, program.function.body, None, known)
        free_ids = cache(partial(_free_ids, program, outline, style))
        if style is Style.BARRIERS:
            for step, item in outline.items.items():
                item.ancestry()[-1].before.barriers[:] = [Pipe.ALL] if step.accesses else []
        else:
            hazards = Hazards(outline.items, program.target, disjoint, trusted)
            hazards.suppose(*[none_negative(program, clamped)] if clamped else [])
            synthesis = Synthesis(outline, hazards, core, free_ids)
            synthesis.complete()
            if hazards.needed_supposition and with_rare:
                hazards.suppose()
                synthesis.complete(rare=True)
        kept = [e for pair, some in outline.edges().items() for e in assign_ids(outline, some, free_ids(pair))]
        _emit(outline, kept, insertions, core if split else None, style)
    return insertions


def _evident_core(program: Program) -> Core | None:
    spaces = {access.region.space for step in steps(program.body) for access in step.accesses} - {Space.GM}
    return None if Space.VEC in spaces and len(spaces) > 1 else Core.CUBE if spaces - {Space.VEC} else Core.VECTOR


def _free_ids(program: Program, outline: Outline, style: Style, pair: tuple[Pipe, Pipe]) -> list[int]:
    taken = {0} if Pipe.S in pair else set()  # The library's own.
    taken |= {EVENT_IDS - 1} if set(pair) in _TOP_ID_WITHHELD else set()
    pairs = (pair, pair[::-1]) if style is Style.ACKNOWLEDGED else (pair,)
    for step in outline.items:
        taken |= {flag[2] for flag in ask(step.op.row.hidden_flags, step.op, program.target) if flag[:2] in pairs}
    for sync in outline.syncs:
        if sync.kind in ("set", "wait") and sync[2:4] in pairs:
            taken.update(expr.possible_values(sync.id) or range(EVENT_IDS))
    free = [id for id in range(EVENT_IDS) if id not in taken]
    return free[pair[0] > pair[1] :: 2] if style is Style.ACKNOWLEDGED else free


def _barrier(pipe: Pipe, location: Location) -> Op:
    return make_op("pto.barrier", location, {"pipe": pipe})


def _signals(verb: str, edge: Edge, style: Style, location: Location) -> list[Op]:
    flags = [(verb, edge.source, edge.destination)]
    if style is Style.ACKNOWLEDGED:
        flags.insert(verb == "wait", ("wait" if verb == "set" else "set", edge.destination, edge.source))
    return [make_op(f"pto.{name}_flag", location, {"src": src, "dst": dst, "id": edge.id}) for name, src, dst in flags]


def _emit(outline: Outline, edges: list[Edge], insertions: Insertions, core: Core | None, style: Style) -> None:
    primes, drains = defaultdict(list), defaultdict(list)
    for edge in (edge for edge in edges if edge.is_carried and edge.relay in (None, edge)):
        primes[edge.prime].append(edge)
        drains[edge.drain].append(edge)
    # An answer is up whenever its flag is down, so it is primed and drained too.
    answered = {(e.source, e.destination, e.id): e for e in edges if style is Style.ACKNOWLEDGED}.values()
    for gap in outline.gaps if outline.top.items else ():
        if not (
            gap.sets
            or gap.waits
            or gap.barriers
            or gap.rare_barriers
            or primes[gap]
            or drains[gap]
            or gap.stretch is outline.top
        ):
            continue
        above, below = _location(gap, True), _location(gap, False)
        early = [_signals("wait", edge, style, above)[1] for edge in answered] if gap is outline.top.gaps[0] else []
        # A load that has to wait pays the longest start-up, so its flag goes first.
        for edge in sorted(gap.sets, key=lambda edge: edge.destination is not Pipe.MTE2):
            early += [] if edge.rare else _signals("set", edge, style, above)
        late = [op for edge in primes[gap] for op in _signals("set", edge, style, below)]
        rare = []
        for edge in (*drains[gap], *gap.waits):
            waits = _signals("wait", edge, style, below)
            insertions.shared.update(waits if edge.shared else ())
            if edge.rare:
                rare += _signals("set", edge, style, below) + waits
            else:
                late += waits
        late += [_barrier(pipe, below) for pipe in ([Pipe.ALL] if Pipe.ALL in gap.barriers else gap.barriers)]
        rare += [_barrier(pipe, below) for pipe in gap.rare_barriers]
        late += [insertions.rarely(rare)] if rare else []
        late += [_signals("set", edge, style, below)[0] for edge in answered] if gap is outline.top.gaps[-1] else []
        for op in early:
            insertions.add(gap, op, True, core)
        for op in late:
            insertions.add(gap, op, False, core)


def _location(gap: Gap, early: bool) -> Location:
    """That of the op which the sync follows or guards."""
    items = gap.stretch.items
    return items[max(0, min(gap.index - early, len(items) - 1))].node.op.location
