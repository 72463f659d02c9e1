"""What the op table's alias rules mean in bytes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...frontend.ops.schema import Mode, Overlap, ask
from ...frontend.targets import Target
from ...frontend.types import TileType
from . import expr
from .expr import Term
from .program import Access, Step

# What a proof says that it assumes, for each form that is accepted in the input and never created.
TOLERATED = {
    Overlap.AS_GIVEN: "in-place-division",
    Overlap.IDENTICAL: "move-onto-itself",
    Overlap.SAME_START: "narrowing-in-place",
    Overlap.OWN_WINDOW: "extract-onto-own-window",
    Overlap.BEHIND_READS: "writes-behind-reads",
}


class Pair(NamedTuple):
    """A tile that an op writes, another operand in the same memory, and how they may overlap."""

    written: Access
    other: Access
    forms: tuple[Overlap, ...]

    @property
    def gap(self) -> Term:
        return self.written.region.start - self.other.region.start

    def form_at(self, gap: Term) -> Overlap | None:
        """The form that the overlap has if the written tile starts `gap` bytes after the other."""
        return next((form for form in self.forms if self._has_form(form, gap)), None)

    def _has_form(self, form: Overlap, gap: Term) -> bool:
        written, other = self.written, self.other
        if not (written.value and other.value and written.region.dims and other.region.dims):
            return gap == 0 and form is Overlap.SAME
        (lines, pitch), (other_lines, other_pitch) = written.region.dims[0], other.region.dims[0]
        mine, theirs = written.value.tile, other.value.tile
        one_line = lines == other_lines == 1
        same_order = (mine.blayout, mine.slayout) == (theirs.blayout, theirs.slayout)
        if form is Overlap.SAME:
            return gap == 0
        if form is Overlap.SAME_START:
            return gap == 0 and (one_line or (same_order and expr.at_most(pitch, other_pitch) == 1))
        if form is Overlap.BEHIND_READS:
            return same_order and expr.high(gap) <= 0 and (one_line or expr.at_most(pitch, other_pitch) == 1)
        return gap == 0 and mine.dtype.size == theirs.dtype.size and (one_line or (same_order and pitch == other_pitch))


def pairs(step: Step, target: Target) -> Iterator[Pair]:
    tiles = [a for a in step.accesses if a.is_local and (a.value is None or isinstance(a.value.type, TileType))]
    if len(tiles) < 2 or step.op.name == "func.call":
        return
    aliases = ask(step.op.row.aliases, step.op, target) or ()
    for index, first in enumerate(tiles):
        for second in tiles[:index]:
            same_operand = first.role == second.role and first.value is second.value
            if first.region.space is second.region.space and (first.writes or second.writes) and not same_operand:
                named = {(alias.written, alias.other) for alias in aliases}
                swap = (second.role, first.role) in named or not first.writes
                written, other = (second, first) if swap else (first, second)
                forms = tuple([alias.overlap for alias in aliases if alias[:2] == (written.role, other.role)])
                yield Pair(written, other, () if other.mode is Mode.SCRATCH else forms)
