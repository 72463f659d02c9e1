"""Cuts local memory into cells, so that the bytes of an access are a bit set.

An *atom* is a set of bytes that every access takes whole or not at all. A part whose bytes depend on run-time values
is a cell of its own, a *window*, so that a write is seen to cover a later read of that same part.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from ...frontend.targets import Space
from . import expr
from .program import Access, Program, Step, Undefine, walk
from .regions import Region, Span, members, merge

Bytes = tuple[Space, tuple[Span, ...]]


class Use(NamedTuple):
    access: Access
    touched: int
    replaced: int
    read: int  # Atoms.
    window: int  # If not 0, all that is read also lies in this one cell.


class Cells:
    def __init__(self, program: Program) -> None:
        self.bytes: list[Bytes] = []
        self.atoms_of: dict[int, int] = {}  # By a window's cell.
        self.moving: dict[int, int] = defaultdict(int)  # By loop: windows that are other bytes in the next iteration.
        self._masks: dict[Bytes, int] = {}
        self._windows: dict[Region, int] = {}
        self._windows_over: dict[int, int] = defaultdict(int)
        nodes = list(walk(program.body))
        local = {n: [a for a in n.accesses if a.is_local] for n in nodes if isinstance(n, Step)}
        extents = {id(a): (touched_bytes(a), _exact_bytes(a)) for accesses in local.values() for a in accesses}
        wiped = {n.op: (n.space, (n.span,)) for n in nodes if isinstance(n, Undefine)}
        self._cut([*(e for pair in extents.values() for e in pair if e), *wiped.values()])
        for access in (a for accesses in local.values() for a in accesses if a.reads):
            if access.part and not extents[id(access)][1] and access.part not in self._windows:
                self._add_window(access.part, extents[id(access)][0])
        self._by_start: dict[object, list[Region]] = defaultdict(list)
        for part in self._windows:
            self._by_start[part[:3]].append(part)
        self.uses = {step: [self._use(a, *extents[id(a)]) for a in accesses] for step, accesses in local.items()}
        self.undefined = {op: self._with_windows(self._masks[extent]) for op, extent in wiped.items()}

    def _cut(self, extents: list[Bytes]) -> None:
        self._masks = dict.fromkeys(extents, 0)
        edges: dict[Space, dict[int, list[Bytes]]] = defaultdict(lambda: defaultdict(list))
        for extent in self._masks:
            for edge in (edge for span in extent[1] for edge in span):
                edges[extent[0]][edge].append(extent)
        numbers = {id(extent): number for number, extent in enumerate(self._masks)}
        masks = [0] * len(numbers)
        for space, changes in edges.items():
            atoms: dict[frozenset[int], list[Span]] = defaultdict(list)
            covering: frozenset[int] = frozenset()
            positions = sorted(changes)
            for start, end in pairwise(positions):
                covering ^= {numbers[id(extent)] for extent in changes[start]}
                if covering:
                    atoms[covering].append((start, end))
            for covering, spans in atoms.items():
                for number in covering:
                    masks[number] |= 1 << len(self.bytes)
                self.bytes.append((space, tuple(spans)))
        self._masks = dict(zip(self._masks, masks))

    def _add_window(self, part: Region, bounds: Bytes) -> None:
        cell = self._windows[part] = len(self.bytes)
        self.bytes.append(bounds)
        self.atoms_of[cell] = self._masks[bounds]
        for atom in members(self._masks[bounds]):
            self._windows_over[atom] |= 1 << cell
        for loop in {loop for variable in expr.variables(*part.terms()) for loop in variable.loops}:
            self.moving[loop] |= 1 << cell

    def _with_windows(self, atoms: int) -> int:
        for atom in members(atoms) if self._windows else ():
            atoms |= self._windows_over.get(atom, 0)
        return atoms

    def _use(self, access: Access, bounds: Bytes, exact: Bytes | None) -> Use:
        touched, part = self._with_windows(self._masks[bounds]), access.part
        replaced = read = window = 0
        if access.writes and part:
            replaced = self._masks[exact] if exact else 0
            for cell in members(touched) if self._windows else ():
                if cell in self.atoms_of and not self.atoms_of[cell] & ~replaced:
                    replaced |= 1 << cell
            for other in self._by_start.get(part[:3], ()):
                replaced |= part.covers(other) << self._windows[other]
        if access.reads:
            read = self._masks[exact or bounds]
            window = 1 << self._windows[part] if part and not exact else 0
        return Use(access, touched, replaced, read, window)


def touched_bytes(access: Access) -> Bytes:
    runs = access.region.runs()
    return access.region.space, tuple(merge(access.spans) if runs is None else runs)


def _exact_bytes(access: Access) -> Bytes | None:
    runs = access.part.runs() if access.part and not access.packed else None
    return None if runs is None else (access.region.space, tuple(runs))
