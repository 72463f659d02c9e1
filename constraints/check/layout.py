"""Checks addresses: bounds, alignment, reserved buffers and each op's alias rule."""

from __future__ import annotations

from ...frontend.errors import InputError
from ...frontend.ir import Op
from ...frontend.ops.schema import Overlap
from ...frontend.targets import ALIGNMENT, Space
from ..model import expr
from ..model.aliasing import TOLERATED, Pair, pairs
from ..model.disjoint import Disjointness
from ..model.program import VIRTUAL, Access, Home, Program, Step, steps

RUN_TIME_ADDRESSES = "run-time-addresses-legal"
# The hardware's own figure. Plans keep to the coarser one that ptoas uses.
_INPUT_ALIGNMENT = ALIGNMENT | {Space.ACC: 64}


def check_layout(program: Program, disjoint: Disjointness) -> set[tuple[Op, str]]:
    """Raises on a broken rule. Returns what had to be assumed, by the source op that needs it."""
    assumed = set()
    used = {home for step in steps(program.body) for access in step.accesses for home in access.homes}
    for op, home in program.homes.items():
        capacity = program.target.capacity[home.space]
        if op.results and op not in used and home.size > capacity:  # The planner explains this for tiles in use.
            raise InputError(op.location, f"{op.results[0]} needs {home.size} bytes, and {home.space} has {capacity}")
        if op.results and not _check_home(op, home, program):
            assumed.add((op.origin, RUN_TIME_ADDRESSES))
    _check_reserved(program, used)
    for step in steps(program.body):
        for pair in pairs(step, program.target):
            if name := _check_pair(step, pair, disjoint):
                assumed.add((step.op.origin, name))
    return assumed


def _check_home(op: Op, home: Home, program: Program) -> bool:
    """False if the address is known only at run time."""
    addresses = expr.possible_values(home.address)
    capacity, alignment = program.target.capacity[home.space], _INPUT_ALIGNMENT[home.space]
    for address in addresses or ():
        if address % VIRTUAL == 0 and not op.get("addr"):
            continue
        where = f"{op.results[0]} {'lies' if isinstance(home.address, int) else 'may lie'} at {home.space} bytes"
        where += f" [{address}, {address + home.size})"
        if address < 0 or address + home.size > capacity:
            raise InputError(op.location, f"{where}, but {program.target.name} has {capacity} bytes of {home.space}")
        if address % alignment:
            raise InputError(op.location, f"{where}, but {home.space} addresses must be multiples of {alignment}")
    return addresses is not None


def _check_reserved(program: Program, used: set[Op]) -> None:
    """The other core and the FIFO may write a reserved buffer at any time."""
    static = {op: home for op, home in program.homes.items() if op.results and isinstance(home.address, int)}
    own = set(program.function.body.walk())
    for buffer in (op for op in static if op.name == "pto.reserve_buffer" and op in own):
        space, start, size = static[buffer]
        for op, home in static.items():
            rivals = op is not buffer and op in own and home.space is space and (op in used or op.name == buffer.name)
            if rivals and -home.size < expr.low(home.address - start) < size:
                message = f"{op.results[0]} overlaps the reserved buffer {buffer.results[0]}"
                raise InputError(op.location, message, [(buffer.location, f"it has {size} bytes from {start}")])


def _check_pair(step: Step, pair: Pair, disjoint: Disjointness) -> str | None:
    written, other, op = pair.written, pair.other, step.op
    must_meet = Overlap.SAME in pair.forms
    if not must_meet and disjoint.apart(written, step.context, other, step.context):
        return None
    form = pair.form_at(pair.gap)
    if form is not None:
        return TOLERATED.get(form)
    start, end = written.region.reach()
    if not must_meet and pair.form_at(0) is Overlap.EXACT and other.region.reach() == (start, end) and end > start:
        if expr.modulo(pair.gap, end - start) == 0:  # Slots of one size are identical or disjoint.
            return None
    if expr.possible_values(pair.gap) is None:
        return RUN_TIME_ADDRESSES
    if must_meet and expr.high(written.region.start) >= VIRTUAL:
        return None  # The planner gives them one address.
    if must_meet:
        rule = "must have one address"
    elif Overlap.EXACT in pair.forms:
        rule = "must be disjoint, or identical in address, element size, layout and pitch"
    else:
        rule = "must use distinct storage: the op cannot run in place"
    names = [f"{a.role} ({a.value}{_bytes(a)})" if a.value else f"the {a.role}" for a in (written, other)]
    notes = [
        (h.location, f"{h.results[0]} is allocated here")
        for h in dict.fromkeys(written.homes + other.homes)
        if h.results
    ]
    raise InputError(op.location, f"{op.name}: {names[0]} and {names[1]} {rule}", notes)


def _bytes(access: Access) -> str:
    start, end = access.region.hull()
    base = start // VIRTUAL * VIRTUAL
    return f", {'its tile' + chr(39) + 's' if base else access.region.space} bytes [{start - base}, {end - base})"
