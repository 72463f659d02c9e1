"""Placement one buffer at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from .problem import Problem

Penalties = Sequence[Mapping[int, float]]  # For each buffer, the cycles lost if it overlaps another.
_MOST_MOVES = 1500


def gaps(problem: Problem, offsets: Mapping[int, int], buffer: int) -> Iterator[tuple[int, int | None]]:
    """The aligned free ranges in which the buffer fits beside those placed so far. The last has no end."""
    start, size, alignment = 0, problem.sizes[buffer], problem.alignment
    for offset, other in sorted([(offsets[other], other) for other in problem.conflicts[buffer] if other in offsets]):
        if offset - start >= size:
            yield start, offset
        start = max(start, -(-(offset + problem.sizes[other]) // alignment) * alignment)
    yield start, None


def in_place_offsets(problem: Problem, offsets: Mapping[int, int], buffer: int) -> list[int]:
    """Where the buffer may lie on top of one that it conflicts with."""
    near = [other for other in problem.conflicts[buffer] if other in offsets]
    sizes, size, in_place = problem.sizes, problem.sizes[buffer], problem.in_place
    return sorted(
        at
        for at in {offsets[other] + in_place[buffer, other] for other in near if (buffer, other) in in_place}
        if at >= 0
        and at % problem.alignment == 0
        and all(
            at >= offsets[o] + sizes[o] or offsets[o] >= at + size or in_place.get((buffer, o)) == at - offsets[o]
            for o in near
        )
    )


def first_fit(problem: Problem, order: Iterable[int], cling: bool = False) -> list[int]:
    """Each buffer at its lowest offset. With `cling`, in place wherever that does not raise the peak."""
    offsets, peak = dict(problem.pinned), 0
    for buffer in order:
        if buffer not in offsets:
            lowest = next(gaps(problem, offsets, buffer))[0]
            on_top = in_place_offsets(problem, offsets, buffer)[:1] if problem.in_place else []
            clings = cling and on_top and on_top[0] + problem.sizes[buffer] <= peak
            offsets[buffer] = on_top[0] if clings else min([lowest, *on_top])
        peak = max(peak, offsets[buffer] + problem.sizes[buffer])
    return [offsets[buffer] for buffer in range(len(problem.sizes))]


def attempts(problem: Problem, rounds: int) -> Iterator[list[int]]:
    """A few standard orders, then orders in which the buffers that ended up on top go earlier."""
    sizes, everyone = problem.sizes, range(len(problem.sizes))
    crowd = [0] * len(sizes)
    for moment in problem.moments:
        load = sum(sizes[buffer] for buffer in moment)
        for buffer in moment:
            crowd[buffer] = max(crowd[buffer], load)
    reach = [len(others) for others in problem.conflicts]
    orders = [
        sorted(everyone, key=lambda i: -sizes[i]),
        sorted(everyone, key=lambda i: (-reach[i], -sizes[i])),
        sorted(everyone, key=lambda i: (-crowd[i], -sizes[i])),
        list(everyone),
    ]
    tried = []
    for order in orders:
        for cling in (True, False) if problem.in_place else (False,):
            tried.append((offsets := first_fit(problem, order, cling), order))
            yield offsets
    random = Random(0)
    offsets, order = min(tried, key=lambda attempt: problem.peak(attempt[0]))
    for _ in range(rounds):
        peak, changed = problem.peak(offsets), list(order)
        movers = [random.choice([i for i in everyone if offsets[i] + sizes[i] == peak])]
        for mover in movers + random.sample(order, random.randrange(min(3, len(order)))):
            place = changed.index(mover)
            changed.insert(random.randrange(place + 1), changed.pop(place))
        yield (new := first_fit(problem, changed, random.random() < 0.7))
        if problem.peak(new) <= peak:
            offsets, order = new, changed


def penalty(problem: Problem, penalties: Penalties, offsets: Sequence[int]) -> float:
    placed = dict(enumerate(offsets))
    return sum(_penalty_at(problem, penalties, placed, buffer, offset) for buffer, offset in placed.items()) / 2


def _penalty_at(problem: Problem, penalties: Penalties, offsets: Mapping[int, int], buffer: int, at: int) -> float:
    end, sizes = at + problem.sizes[buffer], problem.sizes
    return sum(
        w for o, w in penalties[buffer].items() if o in offsets and offsets[o] < end and at < offsets[o] + sizes[o]
    )


def _cheapest(
    problem: Problem, penalties: Penalties, offsets: Mapping[int, int], buffer: int
) -> tuple[float, int] | None:
    size, sizes, alignment = problem.sizes[buffer], problem.sizes, problem.alignment
    # Sweeping up the addresses, the penalty changes only where the buffer starts or stops overlapping another.
    changes = []
    for other, weight in penalties[buffer].items():
        if other in offsets:
            changes += [(offsets[other] - size + 1, weight), (offsets[other] + sizes[other], -weight)]
    changes.sort()
    places = in_place_offsets(problem, offsets, buffer)
    ends = [-(-at // alignment) * alignment for at, weight in changes if weight < 0]
    for start, end in gaps(problem, offsets, buffer):
        places += [start, *(at for at in ends if at > start and (end is None or at + size <= end))]
    best, total, index = None, 0.0, 0
    for at in sorted(set(places)):
        if at + size > problem.capacity:
            break
        while index < len(changes) and changes[index][0] <= at:
            total, index = total + changes[index][1], index + 1
        if best is None or total < best[0] - 1e-6:
            best = total, at
    return best


def least_stalls(problem: Problem, penalties: Penalties, order: Iterable[int]) -> list[int] | None:
    """Each buffer where it adds least penalty. None if one finds no room."""
    offsets = dict(problem.pinned)
    for buffer in order:
        if buffer not in offsets:
            if (best := _cheapest(problem, penalties, offsets, buffer)) is None:
                return None
            offsets[buffer] = best[1]
    return [offsets[buffer] for buffer in range(len(problem.sizes))]


def improved(problem: Problem, penalties: Penalties, start: Sequence[int]) -> list[int]:
    """Moves one buffer at a time for as long as that lowers the penalty."""
    offsets = dict(enumerate(start))
    for _ in range(min(3, _MOST_MOVES // (len(offsets) + 1))):
        before = dict(offsets)
        for buffer in before:
            if buffer not in problem.pinned and (
                now := _penalty_at(problem, penalties, offsets, buffer, offsets[buffer])
            ):
                best = _cheapest(problem, penalties, offsets, buffer)
                if best and best[0] < now - 1e-6:
                    offsets[buffer] = best[1]
        if offsets == before:
            break
    return list(offsets.values())
