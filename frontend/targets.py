"""The machines: pipes, memory spaces and which flags exist."""

from __future__ import annotations

from enum import IntEnum, StrEnum
from itertools import permutations
from typing import NamedTuple

KIB = 1024
EVENT_IDS = 8


class Pipe(IntEnum):
    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6
    # As the pipe of an effect: work on no known pipe, which only a full barrier waits for.
    ALL = 7

    def __str__(self) -> str:
        return f"PIPE_{self.name}"


class Space(StrEnum):
    GM = "gm"
    VEC = "vec"
    MAT = "mat"
    LEFT = "left"
    RIGHT = "right"
    ACC = "acc"
    BIAS = "bias"
    SCALING = "scaling"


class Core(StrEnum):
    VECTOR = "vector"
    CUBE = "cube"


class Target(NamedTuple):
    name: str
    capacity: dict[Space, int]
    # UB above this has been seen corrupted on devices, so plans go there only if nothing else fits.
    safe_vec_bytes: int
    # Pipes on which hardware finishes one op before it starts the next.
    ordered_pipes: frozenset[Pipe]


ALIGNMENT = {
    Space.VEC: 32,
    Space.MAT: 32,
    Space.LEFT: 512,
    Space.RIGHT: 512,
    Space.ACC: 512,
    Space.BIAS: 64,
    Space.SCALING: 128,
}
# The a3 library overwrites this part of UB in ops that were given no scratch operand.
LIBRARY_SCRATCH = range(184 * KIB, 192 * KIB)


def _capacities(vec: int, acc: int, bias: int, scaling: int) -> dict[Space, int]:
    kib = {Space.VEC: vec, Space.MAT: 512, Space.LEFT: 64, Space.RIGHT: 64, Space.ACC: acc}
    return {space: size * KIB for space, size in (kib | {Space.BIAS: bias, Space.SCALING: scaling}).items()}


A3 = Target("a3", _capacities(vec=192, acc=128, bias=1, scaling=2), 184 * KIB, frozenset({Pipe.S}))
A5 = Target("a5", _capacities(vec=248, acc=256, bias=4, scaling=4), 240 * KIB, frozenset({Pipe.S, Pipe.V}))
TARGETS = {"a2": A3, "a3": A3, "a2a3": A3, "a5": A5}

_FLAG_PAIRS = {
    Core.VECTOR: set(permutations((Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3), 2)),
    Core.CUBE: set(permutations((Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX), 2))
    - {(Pipe.M, Pipe.MTE3), (Pipe.MTE3, Pipe.M)},
}


def has_flags(core: Core | None, source: Pipe, destination: Pipe) -> bool:
    """Whether flags exist from `source` to `destination`; on either kind of core if `core` is None."""
    return any((source, destination) in pairs for kind, pairs in _FLAG_PAIRS.items() if core in (None, kind))
