"""Finds carried flags that one loop can hand on to the next.

Loops that take turns with the same buffers would otherwise each have their own flags, with one more between them
that makes the second loop wait for all of the first. With one flag per buffer, the overlap goes on across the seam.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.hazards import Hazards
from .edges import Edge, Gap, Outline


def find_relays(
    outline: Outline, edges: Sequence[Edge], hazards: Hazards, between: Callable[[Gap, Gap], int]
) -> list[list[Edge]]:
    """Groups of `edges`, which all lead between the same two pipes. No member's section is inside another's."""
    carried = [edge for edge in edges if edge.is_carried]
    outer = {above for edge in carried for above in edge.wait.stretch.items[0].ancestry()[:-1]}
    groups: list[list[Edge]] = []
    for edge in carried:
        stretch = edge.wait.stretch
        if not outer.isdisjoint(stretch.items[edge.wait.index : edge.set.index]):
            continue
        later = [
            other.wait for other in carried if other.wait.stretch is stretch and other.wait.index > edge.wait.index
        ]
        end = min([edge.set, *later], key=lambda gap: gap.index)
        rivals = 0
        for step, item in outline.items.items():
            if edge.wait.position <= item.before.position < end.position:
                for access, tokens in hazards.demands[step]:
                    rivals |= tokens if access.pipe is edge.destination else 0
        rivals &= hazards.of_pipe[edge.source]
        donors = [
            group
            for group in groups
            if (last := group[-1].set).stretch is not stretch
            and rivals & between(last.stretch.gaps[last.index - 1], last)
        ]
        if donors:
            max(donors, key=lambda group: group[-1].set.position).append(edge)
        else:
            groups.append([edge])
    return [group for group in groups if len(group) > 1]
