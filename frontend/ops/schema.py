"""What a row of the op table can say. Every pass asks the row."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, Flag, auto
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ..ir import Op
from ..targets import Pipe, Target
from ..types import TileType, Type

T = TypeVar("T")
# A fact that is the same for every op of a row, or a function of the op and the target.
PerOp: TypeAlias = T | Callable[[Op, Target], T]


def ask(fact: PerOp[T], op: Op, target: Target) -> T:
    return fact(op, target) if callable(fact) else fact


class Kind(Flag):
    """The types that an operand may have."""

    TILE = auto()
    MULTI_TILE = auto()
    VIEW = auto()
    POINTER = auto()
    SCALAR = auto()
    INDEX = auto()  # `index`, or an integer that stands in for it.
    OPAQUE = auto()
    ANY = TILE | MULTI_TILE | VIEW | POINTER | SCALAR | INDEX | OPAQUE


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    UPDATE = auto()  # Reads the old contents and writes new ones.
    SCRATCH = auto()  # Leaves garbage, and does not depend on the old contents.


class Extent(NamedTuple):
    """The part of an operand whose contents a read depends on, or that a write is sure to replace.

    For ordering, an op counts as touching all of its operand, unless the extent has a window (`at`).
    """

    # "valid": the valid region of `shape_of`, or of the operand itself; "whole"; "element": the one at `at`;
    # "some": any part may be read or written, and none is sure to be; "onward": as "some", from the start of a
    # view to the end of its buffer.
    part: str
    shape_of: str | None = None
    at: tuple[str, ...] = ()  # Roles of the row and column where the part starts, or of the element's index.
    within: str | None = None  # The part is cut to the valid shape of this role.


VALID = Extent("valid")
WHOLE = Extent("whole")
SOME = Extent("some")
ONWARD = Extent("onward")
LIBRARY = "library scratch"  # The role of an effect on `targets.LIBRARY_SCRATCH`.


class Effect(NamedTuple):
    role: str  # Every value of a variadic role is affected.
    mode: Mode
    pipe: Pipe
    extent: Extent = SOME


class Operand(NamedTuple):
    name: str
    kind: Kind = Kind.TILE
    mode: PerOp[Mode | None] = None  # None: the operand's memory is not touched.
    extent: PerOp[Extent] = SOME
    optional: bool = False
    variadic: bool = False


class Attr(NamedTuple):
    """An attribute. Its value in `Op.attrs` is a plain int, float, bool, str or tuple; absent ones have no entry."""

    name: str
    type: type = str
    choices: tuple[Any, ...] = ()
    default: Any = None
    required: bool = False
    spelling: str = "{}"  # How IR writes the value: "#pto<round_mode {}>", "{} : i32".


class Overlap(Enum):
    """How a written tile may overlap another tile operand. Pairs that a row does not name must be disjoint."""

    EXACT = auto()  # Disjoint, or identical in address, element size, layout and pitch.
    SAME = auto()  # One address.
    # As EXACT, but in place it computes something else, so a plan neither creates nor undoes it.
    AS_GIVEN = auto()
    # Accepted in the input and never created:
    IDENTICAL = auto()  # A move onto itself.
    SAME_START = auto()  # A narrowing conversion, or a column reduction onto its first row.
    OWN_WINDOW = auto()  # An extract onto the bytes that it reads.
    BEHIND_READS = auto()  # Row by row, with writes that never overtake unread rows.


class Alias(NamedTuple):
    written: str
    other: str
    overlap: Overlap


class Work(Enum):
    """The row of the latency table. Transfers are priced by their memory spaces instead."""

    BINARY = auto()  # add, sub, mul
    MINMAX = auto()
    WITH_SCALAR = auto()
    SIMPLE = auto()  # abs, relu, fill
    EXP = auto()  # exp, sqrt
    LOG = auto()
    DIV = auto()
    DIV_SCALAR = auto()
    SELECT = auto()
    CONVERT = auto()
    ROW_SUM = auto()
    MERGE_SORT = auto()
    MATMUL = auto()
    COPY = auto()
    OTHER = auto()


class Scratch(NamedTuple):
    """A scratch operand to create because the input left it out."""

    role: str
    type: TileType
    demanded: bool = True  # False: ptoas does without it at level3, so a placed kernel does not get one.


class Call(NamedTuple):
    """One pto-isa call."""

    function: str
    # A role (absent ones are dropped, variadic ones spread), or C++ text in which `{role}` stands for an operand.
    args: tuple[str, ...]
    # C++ text; `{role}` is the operand's C++ type and `{role.dtype}` its element type.
    template: tuple[str, ...] = ()


HiddenFlag = tuple[Pipe, Pipe, int]
Rule = Callable[[Op, Target], None]  # Raises InputError.


class Row(NamedTuple):
    """One op, or one form of an op that has several."""

    name: str
    ins: tuple[Operand, ...] = ()
    outs: tuple[Operand, ...] = ()
    attrs: tuple[Attr, ...] = ()
    summary: str = ""
    # The spelling that ptoas 0.80 reads, then older ones. Empty: `ins(...) outs(...)`.
    syntax: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    pipe: PerOp[Pipe] | None = None
    # Effects beside those that the operands declare: other pipes, clobbered sources, the library scratch.
    more_effects: PerOp[tuple[Effect, ...]] = ()
    # Required of a row that writes a tile and touches another; () says that they are all disjoint.
    aliases: PerOp[tuple[Alias, ...]] | None = None
    hidden_flags: PerOp[tuple[HiddenFlag, ...]] = ()
    barriers: PerOp[tuple[Pipe, ...]] = ()  # Pipe barriers that the op is sure to run before its effects.
    scratch: PerOp[Scratch | None] = None
    work: Work = Work.OTHER
    pure: bool = False  # Only computes its results, so it may be moved, copied or dropped.
    fence: bool = False  # Nothing moves across it.
    cpp: PerOp[tuple[Call, ...]] = ()
    # Variables that the calls need, as C++ text with `{role}`. They and the calls then stand in a block of their own.
    cpp_locals: PerOp[tuple[str, ...]] = ()
    results: Callable[[Op], tuple[Type, ...]] | None = None  # The result types, where they follow from the rest.
    # The roles in the order of MLIR's generic form, if not ins and then outs; "" is an operand that this form lacks.
    generic_order: tuple[str, ...] = ()

    def effects(self, op: Op, target: Target) -> list[Effect]:
        effects = []
        for operand in (*self.ins, *self.outs):
            mode: Mode | None = ask(operand.mode, op, target) if operand.name in op.operands else None
            if mode:
                assert self.pipe is not None
                effects.append(Effect(operand.name, mode, ask(self.pipe, op, target), ask(operand.extent, op, target)))
        return [*effects, *ask(self.more_effects, op, target)]
