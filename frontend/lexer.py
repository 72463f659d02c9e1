"""Text to tokens. A whole type or dialect attribute, with its `<...>`, is one token."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, islice

from .errors import InputError, Location
from .limits import MAX_CHARACTERS, MAX_LINES, MAX_NESTING, MAX_TOKENS, MAX_TYPE_NESTING

_ANGLES = "<(?:[^<>]++|" * (MAX_TYPE_NESTING - 1) + "<[^<>]*+>" + ")*+>" * (MAX_TYPE_NESTING - 1)
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'  # An unclosed one is a token too, or each of its quotes would scan the line.
_TOKEN = re.compile(
    rf"""(?:\s++|//[^\n]*+)*+(
        [%^][\w$.-]++(?:\#\d++)?
      | (?:[!\#][\w$.]++\s*+|memref|vector|tensor)?(?!<\{{){_ANGLES}
      | [!\#A-Za-z_][\w$.]*+
      | -?(?:0x[0-9a-fA-F]++|\d++(?:\.\d*+(?:[eE][-+]?\d++)?)?)
      | @?{_STRING} | @[\w$.-]++ | -> | . | \Z)""",
    re.VERBOSE | re.ASCII,
)
_SHOWN = 60
END = ""


def shorten(text: str) -> str:
    """User text as a message may quote it."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text[: 4 * _SHOWN].split()))
    return shown if len(shown) <= _SHOWN else shown[:_SHOWN] + "..."


class Tokens:
    """A cursor over the tokens of one file. The last token is END."""

    def __init__(self, text: str, file: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InputError(Location(file, 1, 1), f"the input is larger than the limit of {MAX_CHARACTERS >> 20} MiB")
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if text.count("\n") > MAX_LINES:
            raise InputError(Location(file, 1, 1), f"the input has more lines than the limit of {MAX_LINES}")
        self.file = file
        self.position = 0
        self.texts: list[str] = []
        self._ends: list[int] = []
        for match in islice(_TOKEN.finditer(text), MAX_TOKENS):
            self.texts.append(match[1])
            self._ends.append(match.end())
        self._lines = text.split("\n")
        self._line_starts = list(accumulate((len(line) + 1 for line in self._lines), initial=0))
        self._depths: Counter[str] = Counter()
        if self.texts[-1] != END:
            raise self.error(f"the input has more tokens than the limit of {MAX_TOKENS}", MAX_TOKENS - 1)

    def peek(self) -> str:
        return self.texts[self.position]

    def take(self) -> str:
        text = self.texts[self.position]
        if text == END:
            raise self.error("unexpected end of input")
        self.position += 1
        return text

    def accept(self, text: str) -> bool:
        found = self.texts[self.position] == text
        self.position += found
        return found

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self.error(self.expected(f"'{text}'"))

    def take_prefixed(self, prefix: str, what: str) -> str:
        """A `%value`, `@symbol` or `^block`, without its prefix."""
        if len(self.peek()) < 2 or self.peek()[0] != prefix:
            raise self.error(self.expected(what))
        return self.take()[1:]

    def items(self, close: str) -> Iterator[None]:
        """Yields once for each item of a comma-separated list, and then takes `close`."""
        if self.accept(close):
            return
        yield
        while self.accept(","):
            yield
        self.expect(close)

    @contextmanager
    def nested(self, things: str) -> Iterator[None]:
        self._depths[things] += 1
        if self._depths[things] > MAX_NESTING:
            raise self.error(f"{things} nest deeper than the limit of {MAX_NESTING}")
        yield
        self._depths[things] -= 1

    def location(self, position: int | None = None) -> Location:
        position = self.position if position is None else position
        width = len(self.texts[position])
        offset = self._ends[position] - width
        line = bisect_right(self._line_starts, offset)
        return Location(self.file, line, offset - self._line_starts[line - 1] + 1, self._lines[line - 1], width)

    def expected(self, what: str) -> str:
        found = "the end of the input" if self.peek() == END else f"'{shorten(self.peek())}'"
        return f"expected {what}, found {found}"

    def error(self, message: str, position: int | None = None) -> InputError:
        return InputError(self.location(position), message)
