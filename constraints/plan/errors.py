"""Why a kernel does not fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...frontend.errors import Location, Note, PtoplanError
from ...frontend.targets import Space

if TYPE_CHECKING:
    from .lifetimes import Lifetimes
    from .problem import Packing, Problem


class Culprit(NamedTuple):
    name: str
    size: int
    location: Location


class DoesNotFit(PtoplanError):
    """No placement exists. `culprits` cannot all fit together."""

    space: Space
    needed: int
    available: int
    culprits: Sequence[Culprit] = ()


class SearchGaveUp(PtoplanError):
    """No placement was found, and none was ruled out."""

    exit_status = 3


def overflow(
    lifetimes: Lifetimes, space: Space, problem: Problem, items: list[int], best: Packing, effort: float
) -> PtoplanError:
    from .packing import culprits

    function, available = lifetimes.program.function, problem.capacity
    if best.lower_bound <= available:
        return SearchGaveUp(
            function.location,
            f"the search gave up on {space} memory: its best placement needs {best.peak} bytes and {available} are"
            f" available, but one of {best.lower_bound} bytes is not ruled out; try a higher --effort",
        )
    guilty = [items[buffer] for buffer in culprits(problem, effort)]
    tiles = [_culprit(lifetimes, item) for item in guilty]
    step = max(lifetimes.presence, key=lambda s: len(set(guilty) & set().union(*lifetimes.presence[s])), default=None)
    together = step is not None and set(guilty) <= lifetimes.always.union(*lifetimes.presence[step])
    names = ", ".join(tile.name for tile in tiles[:12]) + (", ..." if len(tiles) > 12 else "")
    cause = f"are live together at this {step.op.name}" if step and together else "cannot be arranged within it"
    notes: list[Note] = [(tile.location, f"{tile.name} takes {tile.size} bytes") for tile in tiles]
    rules = {rule.op: None for pair, rule in lifetimes.blame.items() if set(pair) <= set(guilty)}
    notes += [(op.location, f"{op.name} cannot run in place, so its operands need distinct storage") for op in rules]
    needed = f"{'' if best.peak == best.lower_bound else 'at least '}{best.lower_bound} bytes are needed"
    blame = f"{names} {cause if len(tiles) > 1 else 'is too large'}"
    message = f"{space} memory overflows, and no placement exists: {needed} and {available} are available; {blame}"
    error = DoesNotFit(step.op.location if step else function.location, message, notes)
    error.space, error.needed, error.available, error.culprits = space, best.lower_bound, available, tiles
    return error


def _culprit(lifetimes: Lifetimes, index: int) -> Culprit:
    item, program = lifetimes.items[index], lifetimes.program
    start = item.pinned or 0
    over = [
        op
        for op, h in program.homes.items()
        if h.space is item.space and isinstance(h.address, int) and 0 <= start - h.address < h.size
    ]
    op = next(iter((*item.allocations, *over)), None)
    if op is None or not op.results:
        return Culprit(f"bytes [{start}, {start + item.size})", item.size, program.function.location)
    return Culprit(str(op.results[0]), item.size, op.location)
