"""A function reduced to what matters for memory and sync: a tree of accesses, flags, branches and loops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...frontend.ir import Function, Op, Value
from ...frontend.ops.schema import Mode
from ...frontend.targets import Core, Pipe, Space, Target
from .expr import Expr, Term, Var
from .regions import Region, Span

# A tile without an address is given a multiple of this, so it overlaps no other.
VIRTUAL = 1 << 32


class Access(NamedTuple):
    role: str
    value: Value | None
    mode: Mode
    pipe: Pipe
    region: Region  # Every byte that may be touched.
    # Local memory only:
    spans: tuple[Span, ...] = ()  # Static bounds on `region`.
    part: Region | None = None  # What a read depends on, or a write surely replaces. None: all, and nothing.
    packed: bool = False  # `part` is some fractals of a boxed tile, whose bytes lie where each op chooses.
    homes: tuple[Op, ...] = ()  # The ops that may have allocated it.
    shape: tuple[Term, Term] = (1, 1)  # Valid rows and columns.
    fractals: Region | None = None  # Around the window that an op takes of a boxed tile.

    @property
    def writes(self) -> bool:
        return self.mode is not Mode.READ

    @property
    def reads(self) -> bool:
        return self.mode in (Mode.READ, Mode.UPDATE)

    @property
    def is_local(self) -> bool:
        return self.region.space is not Space.GM


class Context(NamedTuple):
    loops: tuple[int, ...] = ()  # Numbers of the enclosing loops, outermost first.
    guards: tuple[Term, ...] = ()  # Terms that are true here.
    core: Core | None = None


class Step:
    """An op that touches memory, or that nothing may move across."""

    __slots__ = ("accesses", "context", "op", "position", "result", "scalars")

    def __init__(self, op: Op, accesses: list[Access], scalars: list[Term], context: Context, position: int) -> None:
        self.op = op
        self.accesses = accesses
        self.scalars = scalars
        self.context = context
        self.position = position  # Grows in text order.
        self.result: Var | None = None


class Sync(NamedTuple):
    op: Op
    kind: str  # "set", "wait", "barrier" (on `source`), "lock" or "unlock" (a buffer mutex, on `source`).
    source: Pipe
    destination: Pipe
    id: Term
    core: Core | None


class Assign(NamedTuple):
    """Gives a variable its definition, or else an arbitrary value."""

    op: Op
    variable: Var


class Undefine(NamedTuple):
    """A tile without an address holds nothing each time its allocation runs."""

    op: Op
    space: Space
    span: Span


class Branch(NamedTuple):
    """An `scf.if`, a section, or the body of a call (always taken, or taken on its kind of core)."""

    op: Op
    condition: Term
    arms: tuple[list[Node], list[Node]]


class Carried(NamedTuple):
    variable: Var
    initial: Term
    next: Term


class Loop(NamedTuple):
    """`scf.for` has `trips`. `scf.while` runs `head`, tests `condition`, and runs `body` before it repeats."""

    op: Op
    number: int
    depth: int
    counter: Var  # Iterations so far.
    carried: list[Carried]
    body: list[Node]
    trips: Term | None
    head: list[Node]
    condition: Term
    results: list[tuple[Var, Term]]  # Assigned on exit; for `scf.for`, the carried values.

    def first_values(self) -> dict[Expr, Term]:
        return dict([(self.counter, 0), *((c.variable, c.initial) for c in self.carried)])

    def next_values(self) -> dict[Expr, Term]:
        return dict([(self.counter, self.counter + 1), *((c.variable, c.next) for c in self.carried)])


Node = Step | Sync | Assign | Undefine | Branch | Loop


class Home(NamedTuple):
    """Where an allocation lies."""

    space: Space
    address: Term
    size: int


class Program(NamedTuple):
    function: Function
    target: Target
    core: Core | None
    body: list[Node]
    inputs: list[Var]
    homes: dict[Op, Home]  # Tiles, multi-tiles and reserved buffers.
    terms: dict[Value, Term]  # Of scalar values.


def blocks(node: Node) -> tuple[list[Node], ...]:
    if isinstance(node, Branch):
        return node.arms
    return (node.head, node.body) if isinstance(node, Loop) else ()


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for block in blocks(node):
            yield from walk(block)


def steps(nodes: list[Node]) -> list[Step]:
    return [node for node in walk(nodes) if isinstance(node, Step)]
