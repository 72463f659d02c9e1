"""What ptoplan knows of and does not compile, so that it can say so by name."""

from __future__ import annotations

import re
from typing import Any

from .lexer import Tokens, shorten
from .ops import ROWS
from .targets import Core
from .type_syntax import MICRO_OPS

_FUSION = "belongs to tile fusion, which ptoplan does not support"
_REFUSED_OPS = (
    (r"memref\.alloca?", "is not supported: local memory is planned for tiles only, so use pto.alloc_tile"),
    (r"memref\..*", "is not supported: use tiles, views and pointers"),
    (r"pto\.(timg2col|set_fmatrix|set_img2col_\w+)", "works on convolution tiles, which ptoplan does not support"),
    (r"pto\.taddrelu", "has no call in pto-isa; use pto.tadd and pto.trelu"),
    (r"pto\.(fusion_region|yield)", _FUSION),
    (
        r"pto\.(v\w+|vmi\..*|ub\..*|(mte|copy|load|raw|redux|shuffle|atomic|set_loop|spr)\w+|mad\w*|uvld|tdump|dcci|dsb|mem_bar"
        r"|p(and|or|not|xor|sel|ld.|st..?|pack|unpack|bitcast|\w+_b\d+)|.*simt.*|strict_vecscope|syncthreads|get_tid_.)",
        MICRO_OPS,
    ),
)
_CHOICES: dict[str, tuple[Any, ...]] = {"pto.kernel_kind": tuple(Core), "pto.backend": ("emitc",)}
_CHOICES |= dict.fromkeys(("pto.entry", "pto.kernel", "pto.aicore", "hacc.entry"), (True,))
_STRINGS = (
    "pto.target_arch",
    "pto.device-spec",
    "pto.visibility",
    "pto.auto_sync_tail_hint",
    "pto.ptodsl.logical_name",
)


def unknown_op(name: str) -> str | None:
    """Why there is no op of this name, or None if it is not the name of an op at all."""
    if not re.fullmatch(r"\w+\.[\w.]+", name):
        return None
    for pattern, reason in _REFUSED_OPS:
        if re.fullmatch(pattern, name):
            return f"{shorten(name)} {reason}"
    from difflib import get_close_matches

    advice = "".join(f"; did you mean {near}?" for near in get_close_matches(shorten(name), ROWS, 1, 0.8))
    return f"unknown op {shorten(name)}{advice}"


def kept_attributes(tokens: Tokens, entries: dict[str, tuple[Any, int]]) -> dict[str, Any]:
    """The attributes of a module or function that mean something to a PTO compiler. Other dialects' are dropped."""
    attrs: dict[str, Any] = {}
    for name, (value, position) in entries.items():
        if isinstance(value, str) if name in _STRINGS else value in _CHOICES.get(name, ()):
            attrs[name] = value
        elif name.startswith(("pto.simt", "pto.tileop")) or (name, value) == ("pto.backend", "vpto"):
            raise tokens.error(f"the attribute {shorten(name)} {MICRO_OPS}", position)
        elif name.startswith("pto."):
            raise tokens.error(
                f"the attribute {shorten(name)} is unknown, or has a value that it cannot take", position
            )
    return attrs
