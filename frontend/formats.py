"""The language of `Row.syntax`, from which both the parser and the printer work.

A format is the text that follows the op's name, with these placeholders:

    %role        the operand; a variadic role is a list
    %ins, %outs  the row's ins or outs that the format does not name, bound by count and Kind
    types        the types of the operands so far that have not had theirs
    type(role)   the type of one operand
    index_type   the type of the integers that stand in for `index`
    result       the result types; without it, `Row.results` gives them
    named        `role = %value : type` for each operand, in any order
    $name        an attribute's value
    attrs(a, b)  an optional `{...}` that is printed with those attributes; it is read with any
    attrs        the same, printed with the attributes that the format does not name
    (? ... ?)    an optional part, printed if it names an operand or attribute that the op has

For example: "ins(%ins attrs(rmode) : types(? fp %fp : types?)) outs(%outs : types) attrs".
Spaces are printed as written, so a format that starts with a bracket follows the name directly.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .ops.schema import Row

_PIECE = re.compile(r'\(\?|\?\)|(?:type|attrs)\([\w., ]*\)|[%$]?\w+|"\w*"|->|.')
_KEYWORDS = ("types", "index_type", "result", "named", "attrs")


class Element(NamedTuple):
    kind: str  # "text", "space", "operand", "operands", "type", "attr", "optional" or one of the keywords.
    text: str = ""
    names: tuple[str, ...] = ()  # The roles or attributes that it stands for.
    body: tuple[Element, ...] = ()


class Format(NamedTuple):
    elements: tuple[Element, ...]
    named: frozenset[str]


def formats_of(row: Row) -> tuple[str, ...]:
    if row.syntax:
        return row.syntax
    return ("ins(%ins : types) outs(%outs : types) attrs" if row.outs else "ins(%ins : types) attrs",)


@cache
def compile_format(text: str) -> Format:
    elements = _elements(iter(_PIECE.findall(text)))
    return Format(elements, frozenset(name for element in elements for name in element.names))


def _elements(pieces: Iterator[str]) -> tuple[Element, ...]:
    elements = []
    for piece in pieces:
        if piece == "?)":
            break
        if piece == "(?":
            body = _elements(pieces)
            element = Element("optional", names=tuple(name for inner in body for name in inner.names), body=body)
        elif piece in ("%ins", "%outs"):
            element = Element("operands", piece[1:])
        elif piece[0] in "%$":
            element = Element("operand" if piece[0] == "%" else "attr", piece[1:], (piece[1:],))
        elif piece.startswith(("type(", "attrs(")):
            kind, names = piece[:-1].split("(")
            element = Element(kind, names, tuple(names.split(", ")))
        else:
            element = Element(piece if piece in _KEYWORDS else "space" if piece == " " else "text", piece)
        elements.append(element)
    return tuple(elements)
