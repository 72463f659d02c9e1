"""The `pto::Layout` of every tensor view, inferred as ptoas infers it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import prod

from ...frontend.errors import InputError
from ...frontend.ir import Module, Op, Value
from ...frontend.ops.common import view_type
from ...frontend.targets import Space
from ...frontend.types import TileType, ViewType
from . import spelling

_EITHER = "a single column, which nd and dn describe alike"


class Layouts:
    """Views that flow into one another form a family with one layout."""

    def __init__(self, module: Module) -> None:
        self.parents: dict[Value, Value] = {}
        self.chosen: dict[Value, str] = {}
        functions = module.functions.values()
        ops = [op for function in functions for op in function.body.walk()]
        for op in ops:
            for one, other in _flows(op, module):
                if isinstance(one.type, ViewType) and self._root(one) is not self._root(other):
                    self.parents[self._root(other)] = self._root(one)
        tiles: dict[Value, list[TileType]] = {}
        for op in ops:
            if op.name in ("pto.tload", "pto.tstore"):
                view, tile = (op["src"], op["dst"]) if op.name == "pto.tload" else (op["dst"], op["src"])
                tiles.setdefault(self._root(view), []).append(tile.tile)
        undecided = []
        for op in ops:
            if op.name == "pto.make_tensor_view":
                root = self._root(op.results[0])
                layout = op.attrs.get("layout") or view_type(op.results[0]).layout or _infer(op, tiles.get(root, []))
                if layout == _EITHER:
                    undecided.append((op, root))
                elif self.chosen.setdefault(root, layout) != layout:
                    raise InputError(
                        op.location, f"view layout conflict: this {layout} view meets a {self.chosen[root]} one"
                    )
        for op, root in undecided:
            wanted = {"nd" if tile.is_row_major else "dn" for tile in tiles.get(root, []) if tile.space is Space.VEC}
            if len(wanted) > 1 and root not in self.chosen:
                raise InputError(
                    op.location, "this view is moved to or from both row-major and col-major tiles; give it a layout"
                )
            for layout in wanted:
                self.chosen.setdefault(root, layout)

    def _root(self, value: Value) -> Value:
        while value in self.parents:
            parent = self.parents[value]
            self.parents[value] = self.parents.get(parent, parent)
            value = parent
        return value

    def __getitem__(self, view: Value) -> str:
        return view_type(view).layout or self.chosen.get(self._root(view), "nd")


def _flows(op: Op, module: Module) -> Iterator[tuple[Value, Value]]:
    """Pairs of values of which one becomes the other."""
    groups: list[tuple[Iterable[Value], ...]] = []
    ends = [region.ops[-1].many("values") for region in op.regions]
    if op.name == "pto.partition_view":
        groups = [(op.many("source"), op.results)]
    elif op.name == "arith.select":
        groups = [(op.results, op.many("true_value"), op.many("false_value"))]
    elif op.name == "scf.if":
        groups = [(op.results, *ends)]
    elif op.name == "scf.for":
        groups = [(op.results, op.many("inits"), op.regions[0].args[1:], ends[0])]
    elif op.name == "scf.while":
        groups = [(op.many("inits"), op.regions[0].args, ends[1]), (op.results, op.regions[1].args, ends[0])]
    elif op.name == "func.call":
        callee = module.functions[op.attrs["callee"]].body
        groups = [(callee.args, op.many("args")), (op.results, callee.ops[-1].many("values") if callee.ops else ())]
    for first, *others in groups:
        for other in others:
            yield from zip(first, other)


def _infer(op: Op, tiles: list[TileType]) -> str:
    type = view_type(op.results[0])
    sizes = [size.constant if known is None else known for known, size in zip(type.shape, op.many("shape"))]
    shape = [size for size in sizes if size is not None]
    strides = [stride.constant for stride in op.many("strides") if stride.constant is not None]
    if len(shape) + len(strides) < 2 * len(sizes):
        return "nd"
    if spelling.is_mx_scale(type.dtype):
        wanted = {_scale_layout(tile) for tile in tiles if tile.space is Space.MAT} - {""}
        if len(wanted) == 1:
            return wanted.pop()
    is_dense = all(stride == prod(shape[axis + 1 :]) for axis, stride in enumerate(strides))
    is_fractals = len(shape) == 5 and shape[0] == 1 < shape[1] * shape[2] and shape[3:] == [16, 32 // type.dtype.size]
    if is_dense and is_fractals:
        return "nz"
    (rows, cols), (row_stride, col_stride) = [1, *shape][-2:], [shape[0] * strides[0], *strides][-2:]
    by_rows = (cols == 1 or col_stride == 1) and (rows == 1 or row_stride == cols)
    by_cols = (rows == 1 or row_stride == 1) and (cols == 1 or col_stride == rows)
    if by_rows and by_cols and cols == 1:
        return _EITHER
    return "dn" if by_cols and not by_rows else "nd"


def _scale_layout(tile: TileType) -> str:
    return {"zz": "mx_a_zz" if tile.rows != 1 else "", "nn": "mx_b_nn"}.get(spelling.layout_label(tile), "")
