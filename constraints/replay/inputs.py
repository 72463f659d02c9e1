"""The scalars that a run gets from outside: its arguments, and whatever it loads."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Mapping

from ..model.expr import Var

_MAGNITUDES = (2, 3, 4, 1, 6, 8, 5, 10)


class Inputs:
    """`given` fixes some, by label (`%n`). The others follow from the seed, the same in every version of a kernel."""

    def __init__(self, seed: int = 0, given: Mapping[str, int] | None = None) -> None:
        self.seed = seed
        self.given = dict(given or {})

    def value(self, variable: Var, source: Hashable = None) -> int:
        """The value of an argument, or of the load from `source` into a variable."""
        value = self.given.get(variable.label)
        if value is None:
            noise = zlib.crc32(repr((self.seed, source or variable.text)).encode()) * 2654435761 >> 13
            # The number of bits is uniform, so that both block indices and lengths get plausible values.
            bits = noise % (_MAGNITUDES[self.seed % len(_MAGNITUDES)] + 1)
            value = (1 << bits | noise // 16 % (1 << bits)) - (noise // 4096 % 4 == 0)
            value = value % 2 if variable.high == 1 else value
        return max(variable.low, min(value, variable.high))
