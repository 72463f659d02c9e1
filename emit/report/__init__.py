"""Reports: one HTML page that needs no other file and no network."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from .records import Section, plain

_SCRIPTS = ("draw.js", "memory.js", "timeline.js", "scatter.js", "page.js")


def print_report(title: str, sections: Sequence[Section]) -> str:
    """The page carries the sections as JSON, and its script draws them."""
    folder = files(__name__)
    return Template(folder.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=folder.joinpath("page.css").read_text("utf-8"),
        script="\n".join(folder.joinpath(name).read_text("utf-8") for name in _SCRIPTS),
        # Without "<", no name can end the element that holds the data.
        sections=json.dumps(plain(sections), separators=(",", ":")).replace("<", "\\u003c"),
    )
