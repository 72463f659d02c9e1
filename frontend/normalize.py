"""Rewrites that make a checked module ready for planning."""

from __future__ import annotations

from .cores import assign_cores
from .ir import Block, Module, Op, Value
from .ops import make_op
from .ops.schema import ask
from .targets import Space, Target
from .tile_forms import settle_tile_forms
from .types import INDEX, TileType

_ALLOCS = ("pto.alloc_tile", "pto.alloc_multi_tile")


def normalize(module: Module, level: int | None = None) -> None:
    """Rewrites what the a5 library cannot run, and creates the scratch tiles that the input left out."""
    assign_cores(module)
    for function in module.functions.values():
        settle_tile_forms(function)
        allocs = [op for op in function.body.walk() if op.name in _ALLOCS]
        is_placed = level == 3 or (bool(allocs) and all("addr" in op.operands for op in allocs))
        blocks = [function.body, *(region for op in function.body.walk() for region in op.regions)]
        for block in blocks:
            if module.target.name == "a5":
                _hoist_scale_addresses(block)
                block.ops = [new for op in block.ops for new in _row_major_move(op)]
            block.ops = [new for op in block.ops for new in _with_scratch(op, module.target, is_placed)]


def _with_scratch(op: Op, target: Target, is_placed: bool) -> list[Op]:
    scratch = ask(op.row.scratch, op, target)
    if scratch is None or scratch.role in op.operands or (is_placed and not scratch.demanded):
        return [op]
    alloc = make_op("pto.alloc_tile", op.location)
    op.operands[scratch.role] = (alloc.add_result(f"{op.name.rpartition('.')[2]}_{scratch.role}", scratch.type),)
    if all(operand.name != scratch.role for operand in (*op.row.ins, *op.row.outs)):
        op.row = make_op(op.name, op.location, op.attrs, None, **op.operands).row
    return [alloc, op]


def _hoist_scale_addresses(block: Block) -> None:
    """`tget_scale_addr` gives a scale tile its address, so it must precede the move that fills the tile."""
    last_use: dict[Value, Op] = {}
    keys: dict[Op | None, tuple[int, int]] = {}
    for index, op in enumerate(block.ops):
        keys[op] = (index, 1)
        if op.name == "pto.tget_scale_addr" and (move := last_use.get(op["dst"])):
            fills = move.name == "pto.tmov" and move["dst"] is op["dst"] and move["src"].tile.space is Space.MAT
            if fills and keys.get(op["src"].op, (-1, 1)) < keys[move]:
                keys[op] = (keys[move][0], 0)
        last_use.update((value, op) for inner in op.walk() for value in inner.uses())
    block.ops.sort(key=keys.__getitem__)


def _is_column_major(tile: TileType) -> bool:
    return tile.space is Space.VEC and not tile.is_row_major and not tile.is_boxed


def _row_major_move(op: Op) -> list[Op]:
    """The a5 library moves only row-major vec tiles, so a col-major move runs on transposed views."""
    is_plain_move = op.name == "pto.tmov" and op.operands.keys() == {"src", "dst"}
    if not is_plain_move or not all(_is_column_major(value.tile) for value in op.uses()):
        return [op]
    ops = []
    for role in ("src", "dst"):
        value, tile = op[role], op[role].tile
        is_dynamic = None in (tile.valid_rows, tile.valid_cols)
        swapped = tile._replace(
            rows=tile.cols,
            cols=tile.rows,
            valid_rows=None if is_dynamic else tile.valid_cols,
            valid_cols=None if is_dynamic else tile.valid_rows,
            blayout="row_major",
        )
        ops.append(make_op("pto.treshape", op.location, source=value))
        view = ops[-1].add_result(f"{value.name}_row_major", swapped)
        if is_dynamic:
            ops.append(make_op("pto.get_validshape", op.location, tile=value))
            rows, cols = (ops[-1].add_result(f"{value.name}_{axis}", INDEX) for axis in ("rows", "cols"))
            ops.append(make_op("pto.set_validshape", op.location, tile=view, valid_row=cols, valid_col=rows))
        op.operands[role] = (view,)
    return [*ops, op]
