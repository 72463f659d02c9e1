"""What a user can choose about planning and proof."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..frontend.targets import Space

if TYPE_CHECKING:
    from .plan.problem import Problem


class Options(NamedTuple):
    objective: Literal["speed", "memory"] = "speed"
    replan: bool = False
    budgets: Mapping[Space, int] = MappingProxyType({})
    reorder: bool = True
    max_slots: int = 16
    sync: bool | Literal["barriers"] = True
    strict: bool = False
    may_alias: bool = False
    effort: float = 1
    # Takes the place of our own placement, on the source's order and loops.
    placer: Callable[[Problem], Sequence[int]] | None = None
