"""Source positions and the exceptions that carry them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int
    column: int
    source_line: str = ""
    width: int = 1
    # The position that a `loc()` in the input names, which is the one its author knows.
    original: Location | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


Note = tuple[Location, str]
_EXCERPT_WIDTH = 110


def render(severity: str, location: Location, message: str, notes: Sequence[Note] = ()) -> str:
    """A diagnostic in the form `file:line:col: error: message`, with an excerpt of the line."""
    lines = [f"{location.original or location}: {severity}: {message}"]
    if location.original:
        lines.append(f"{location}: note: in this op")
    if location.source_line:
        start = max(0, location.column - 1 - _EXCERPT_WIDTH // 2)
        excerpt = "".join(c if c.isprintable() else " " for c in location.source_line[start : start + _EXCERPT_WIDTH])
        indent = location.column - 1 - start
        carets = "^" * max(1, min(location.width, len(excerpt) - indent))
        lines += [f"{location.line:>5} | {excerpt.rstrip()}", f"      | {' ' * indent}{carets}"]
    lines += [f"{where}: note: {text}" for where, text in notes]
    return "\n".join(lines)


class PtoplanError(Exception):
    """Base of every error that ptoplan reports about a kernel."""

    exit_status = 1

    def __init__(self, location: Location, message: str, notes: Sequence[Note] = ()) -> None:
        super().__init__(location, message, notes)
        self.location = location
        self.message = message
        self.notes = list(notes)

    def __str__(self) -> str:
        return render("error", self.location, self.message, self.notes)


class InputError(PtoplanError):
    """The input is not valid PTO IR, or uses something that ptoplan does not support."""
