"""Everything that a report shows, as plain records. Each string is text, never markup."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[int] = ()  # The columns that hold numbers.
    notes: Sequence[str] = ()


class Stay(NamedTuple):
    """A tile's bytes, from one position in the program to another."""

    name: str
    line: int
    address: int
    size: int
    first: int
    last: int
    slot: int
    slots: int


class LoopSpan(NamedTuple):
    line: int
    depth: int
    first: int
    last: int


class SpaceMap(NamedTuple):
    space: str
    capacity: int
    peak: int
    lower_bound: int | None
    stays: Sequence[Stay]


class MemoryMap(NamedTuple):
    positions: Sequence[str]  # The op at each.
    loops: Sequence[LoopSpan]
    spaces: Sequence[SpaceMap]


class Instruction(NamedTuple):
    """An op of the program, as one pipe sees it."""

    name: str
    kind: str  # "work", "set", "wait" or "barrier".
    pipe: str
    line: int
    detail: str
    cause: str  # Of any stall at it.


class Timeline(NamedTuple):
    """One modelled run. Its executions of instructions are many, so they are stored by column."""

    caption: str
    pipes: Sequence[str]
    instructions: Sequence[Instruction]
    executed: Sequence[int]
    starts: Sequence[float]
    ends: Sequence[float]
    iterations: Sequence[str]
    flags: Sequence[tuple[int, int]]  # The executions of a set and of the wait that took it.
    witness: Sequence[int]


class Overflow(NamedTuple):
    space: str
    needed: int
    available: int
    tiles: Sequence[tuple[str, int]]  # Name and bytes.


class Point(NamedTuple):
    label: str
    bytes: float
    cycles: float


class Scatter(NamedTuple):
    title: str
    axes: tuple[str, str]
    points: Sequence[Point]
    curve: Sequence[Point]
    bytes_bound: float | None
    cycle_bounds: Mapping[str, float]


class Section(NamedTuple):
    """One kernel, one failed input, or a summary."""

    title: str
    subtitle: str
    verdict: str | None = None
    facts: Sequence[tuple[str, str]] = ()
    messages: Sequence[str] = ()
    overflow: Overflow | None = None
    scatters: Sequence[Scatter] = ()
    memory: MemoryMap | None = None
    timeline: Timeline | None = None
    tables: Sequence[Table] = ()


def plain(value: Any) -> Any:
    """Nested records as JSON's dicts and lists."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple | range) else value
