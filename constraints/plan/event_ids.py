"""Gives flags their ids. Where a pair of pipes has too few, flags are narrowed and merged, which only adds order."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from ...frontend.targets import Pipe
from .edges import Edge, Gap, Outline

# The vendor's framework keeps the ids from here up for itself, so they are taken last.
_FIRST_SPARE_ID = 6


def assign_ids(outline: Outline, edges: list[Edge], ids: Sequence[int]) -> list[Edge]:
    """`edges` all lead between the same two pipes. Returns those that remain."""
    if not ids:
        for edge in edges:
            edge.remove()
            edge.wait.barriers[:] = [Pipe.ALL]
        return []
    busy = [
        [item.before for step, item in outline.items.items() if any(a.pipe is pipe for a in step.accesses)]
        for pipe in (edges[0].source, edges[0].destination)
    ]
    relayed, edges = [edge for edge in edges if edge.relay], [edge for edge in edges if not edge.relay]
    relay_ids = dict(zip(dict.fromkeys(edge.relay for edge in relayed), ids))
    ids = ids[len(relay_ids) :]
    for edge in relayed:
        edge.id, edge.prime, edge.drain = relay_ids[edge.relay], outline.top.gaps[0], outline.top.gaps[-1]
    for edge in (edge for edge in edges if edge.is_carried):
        _prime_widely(edge, outline, busy[0][0], busy[1][-1])
    while crowded := _first_crowd(edges, len(ids)):
        _relieve(*crowded, edges)
    free_since = dict.fromkeys(ids, -1)
    for edge in sorted(edges, key=lambda edge: (edge.prime.position, edge.wait.position)):
        # The id that has been free longest is the least likely to be overrun.
        free = [id for id in ids if free_since[id] < edge.prime.position]
        edge.id = min(free, key=lambda id: (id >= _FIRST_SPARE_ID, free_since[id]))
        free_since[edge.id] = edge.drain.position
    return relayed + edges


def _prime_widely(edge: Edge, outline: Outline, first_source: Gap, last_destination: Gap) -> None:
    """A priming set waits for its pipe's earlier work and a draining wait holds up later work, so both go outside."""
    loop = edge.wait.stretch.loops[0]
    edge.prime, edge.drain = loop.before, loop.after
    if first_source.position < loop.before.position or last_destination.position >= loop.after.position:
        top = loop.ancestry()[0]
        edge.prime = outline.top.gaps[0] if first_source.position < loop.before.position else top.before
        edge.drain = outline.top.gaps[-1] if last_destination.position >= loop.after.position else top.after


def _first_crowd(edges: list[Edge], ids: int) -> tuple[int, list[Edge]] | None:
    changes = sorted([(edge.prime.position, False) for edge in edges] + [(edge.drain.position, True) for edge in edges])
    counts = accumulate(-1 if ends else 1 for _, ends in changes)
    position = next((position for (position, _), count in zip(changes, counts) if count > ids), None)
    if position is None:
        return None
    return position, [edge for edge in edges if edge.prime.position <= position <= edge.drain.position]


def _relieve(position: int, crowd: list[Edge], edges: list[Edge]) -> None:
    """Frees at least one id at `position`, in the way that costs least overlap."""
    if _narrow(position, crowd, outermost=True) or _merge([e for e in crowd if not e.is_carried], edges):
        return
    if _narrow(position, crowd, outermost=False) or _merge(crowd, edges):
        return
    edge = max(crowd, key=lambda edge: edge.drain.position - edge.prime.position)
    edge.move(edge.wait, edge.wait)
    edge.shared = True


def _narrow(position: int, crowd: list[Edge], outermost: bool) -> bool:
    narrowed = False
    for edge in reversed([edge for edge in crowd if edge.is_carried]):
        for loop in edge.wait.stretch.loops[: 1 if outermost else None]:
            if not loop.before.position <= position <= loop.after.position:
                edge.prime, edge.drain, narrowed = loop.before, loop.after, True
                break
        if narrowed and not (outermost and len(crowd) > 32):
            break
    return narrowed


def _merge(crowd: list[Edge], edges: list[Edge]) -> bool:
    """Replaces the two closest flags of one block by one, with the later set and the earlier wait."""
    crowd = sorted(crowd, key=lambda e: (e.wait.stretch.gaps[0].position, e.is_carried, e.set.index + e.wait.index))
    pairs = [(a, b) for a, b in pairwise(crowd) if a.wait.stretch is b.wait.stretch and a.is_carried == b.is_carried]
    if not pairs:
        return False

    def harm(pair: tuple[Edge, Edge]) -> int:
        sets, waits = (
            [gap.position for gap in gaps] for gaps in ((pair[0].set, pair[1].set), (pair[0].wait, pair[1].wait))
        )
        # A carried flag costs by the length of the code that it then makes exclusive.
        return max(sets) - min(waits) if pair[0].is_carried else abs(sets[0] - sets[1]) + abs(waits[0] - waits[1])

    kept, dropped = min(pairs, key=harm)
    kept.move(max(kept.set, dropped.set, key=lambda g: g.index), min(kept.wait, dropped.wait, key=lambda g: g.index))
    kept.shared, kept.rare = True, kept.rare and dropped.rare
    dropped.remove()
    edges.remove(dropped)
    return True
