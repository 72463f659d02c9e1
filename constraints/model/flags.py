"""Flags and buffer mutexes, and which of them exist."""

from __future__ import annotations

from typing import NamedTuple

from ...frontend.targets import EVENT_IDS, Pipe, has_flags
from .program import Sync

_MUTEXES = 28  # Four more are reserved.


class Flag(NamedTuple):
    source: Pipe
    destination: Pipe  # Pipe.ALL for a mutex, which whoever takes it next waits for.
    id: int

    @staticmethod
    def of(sync: Sync, id: int) -> Flag:
        return Flag(sync.source, Pipe.ALL if sync.kind in ("lock", "unlock") else sync.destination, id)

    @property
    def is_mutex(self) -> bool:
        return self.destination is Pipe.ALL

    def __str__(self) -> str:
        return (
            f"buffer {self.id}" if self.is_mutex else f"flag {self.source.name}->{self.destination.name} id {self.id}"
        )


def illegal(sync: Sync, id: int) -> str | None:
    if sync.kind in ("lock", "unlock"):
        return None if 0 <= id < _MUTEXES else f"buffer id {id} is outside 0 to {_MUTEXES - 1}"
    if sync.kind == "barrier":
        return None
    if not has_flags(sync.core, sync.source, sync.destination):
        return (
            f"no flag leads from {sync.source} to {sync.destination} on {f'a {sync.core}' if sync.core else 'any'} core"
        )
    return None if 0 <= id < EVENT_IDS else f"event id {id} is outside 0 to {EVENT_IDS - 1}"
