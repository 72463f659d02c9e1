"""Prints the op reference from the op table: python docs/generate_ops.py > docs/ops.md"""

from __future__ import annotations

from collections.abc import Iterable

from ptoplan.frontend.ops import ROWS, SYNONYMS
from ptoplan.frontend.ops.schema import Attr, Operand, Overlap, Row
from ptoplan.frontend.ops.tiles import TILE_FAMILIES, TILE_ROWS
from ptoplan.frontend.targets import Pipe

INTRODUCTION = """\
# Op reference

This page is generated from the op table in `frontend/ops/` by `python docs/generate_ops.py > docs/ops.md`.
An op that is not listed is an error. An op with several forms has a line for each.

| Column | Meaning |
|---|---|
| Operands | Inputs, then `->` and outputs. `?` marks an optional operand and `...` a list. A `tmp` that the input leaves out is created and planned where the op needs one. |
| Attributes | The first of several cases is the default, if the attribute has one. |
| Types | The element types that hold for every use; a form, a layout or a pair of memory spaces may allow fewer. `iN` includes `uiN` and `siN`, `f8` is E4M3 or E5M2, and `f4` is either packed pair. |
| Pipe | Where the op's memory accesses run. |
| In place | The inputs that dst may share all its bytes with. Every other overlap of a written tile is an error. "As given" overlaps are accepted in the input and never created. |
"""  # noqa: E501
_IN_PLACE = {Overlap.EXACT: "{}", Overlap.SAME: "must be {}"}


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _operands(operands: tuple[Operand, ...]) -> str:
    return ", ".join(o.name + ("..." if o.variadic else "?" if o.optional else "") for o in operands)


def _attribute(attr: Attr) -> str:
    cases = sorted(attr.choices, key=lambda case: case != attr.default)
    names = [case.name if isinstance(case, Attr) else str(case) for case in cases]
    return f"`{attr.name}`: {', '.join(names)}" if names else f"`{attr.name}`"


def _pipe(row: Row) -> str:
    if callable(row.pipe):
        return row.pipe.__doc__ or "by operands"
    return row.pipe.name if isinstance(row.pipe, Pipe) else ""


def _in_place(row: Row) -> str:
    if callable(row.aliases):
        return row.aliases.__doc__ or "by operands"
    return ", ".join(_IN_PLACE.get(alias.overlap, "{}, as given").format(alias.other) for alias in row.aliases or ())


COLUMNS = {
    "Op": lambda row: f"`{row.name}`",
    "Operands": lambda row: " -> ".join(map(_operands, (row.ins, row.outs) if row.outs else (row.ins,))),
    "Meaning": lambda row: row.summary,
    "Attributes": lambda row: "<br>".join(map(_attribute, row.attrs)),
    "Types": lambda row: "<br>".join(rule.__doc__ for rule in row.rules if rule.__doc__ and row in TILE_ROWS),
    "Pipe": _pipe,
    "In place": _in_place,
}


def _table(title: str, rows: Iterable[Row]) -> str:
    cells = [{name: cell(row) for name, cell in COLUMNS.items()} for row in rows]
    used = [name for name in COLUMNS if any(line[name] for line in cells)]
    lines = [used, ["---"] * len(used), *([line[name] for name in used] for line in cells)]
    escaped = (
        [text.replace("|", "\\|").replace("*", "\\*").replace("<<", "\\<\\<") for text in line] for line in lines
    )
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def reference() -> str:
    tile_ops = {row.name for row in TILE_ROWS}
    others = [row for name, rows in ROWS.items() if name not in tile_ops for row in rows]
    sections = {
        **TILE_FAMILIES,
        "Memory, views, sync and communication": [row for row in others if row.name.startswith("pto.")],
        "Scalars and control flow": [row for row in others if not row.name.startswith("pto.")],
    }
    synonyms = "".join(
        f"| `{name}` | {_code(old for old, new in SYNONYMS.items() if new == name)} |\n"
        for name in dict.fromkeys(SYNONYMS.values())
    )
    tables = [_table(title, rows) for title, rows in sections.items()]
    return "\n".join([INTRODUCTION, *tables, f"## Other names\n\n| Op | Also read as |\n| --- | --- |\n{synonyms}"])


if __name__ == "__main__":
    print(reference(), end="")
