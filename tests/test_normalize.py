"""The a5 rewrites, and the scratch tiles that the input leaves out."""

import pytest
from test_parser import TILE, kernel

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.normalize import normalize
from ptoplan.frontend.parser import parse


def normalized(body, arch):
    module = parse(kernel(body), arch=arch)
    normalize(module)
    return list(parse(print_ir(module)).functions["k"].body.walk())


def named(ops, name):
    return [op for op in ops if op.name == f"pto.{name}"]


def move(shape, valid, operands="", arch="a5"):
    tile = f"!pto.tile_buf<vec, {shape}xf32, valid={valid}, blayout=col_major>"
    allocs = "".join(f"%{name} = pto.alloc_tile {operands} : {tile}\n" for name in "xy")
    return normalized(f"{allocs} scf.if %b {{ pto.tmov ins(%x : {tile}) outs(%y : {tile}) }}", arch)


@pytest.mark.parametrize(("shape", "swapped"), [("16x8", (8, 16)), ("16x16", (16, 16))])
def test_an_a5_col_major_move_runs_on_transposed_views(shape, swapped):
    (tmov,) = named(move(shape, "12x4"), "tmov")
    for role, root in (("src", "x"), ("dst", "y")):
        tile = tmov[role].tile
        assert (tmov[role].op["source"].name, tile.blayout) == (root, "row_major")
        assert (tile.rows, tile.cols, tile.valid_rows, tile.valid_cols) == (*swapped, 4, 12)


@pytest.mark.parametrize(("valid", "operands"), [("?x?", "valid_row = %n valid_col = %c8"), ("?x8", "valid_row = %n")])
def test_a_dynamic_valid_shape_is_read_at_the_move_and_swapped(valid, operands):
    ops = move("16x8", valid, operands)
    setters = named(ops, "set_validshape")
    assert [setter["tile"] for setter in setters] == list(named(ops, "tmov")[0].uses())
    for setter in setters:
        getter = setter["valid_row"].op
        assert getter["tile"] is setter["tile"].op["source"]
        assert [setter["valid_col"], setter["valid_row"]] == getter.results


def test_an_a3_col_major_move_is_left_alone():
    assert not named(move("16x8", "16x8", arch="a3"), "treshape")


def test_a_scale_tile_gets_its_address_before_the_move_that_fills_it():
    scales = "16x2x!pto.f8E8M0, slayout=row_major, fractal=32"
    staged, bound = f"!pto.tile_buf<mat, {scales}>", f"!pto.tile_buf<scaling, {scales}>"
    left = "!pto.tile_buf<left, 16x64xf8E5M2, slayout=row_major>"
    ops = normalized(
        f"""%m = pto.alloc_tile : {staged}  %s = pto.alloc_tile : {bound}  %a = pto.alloc_tile : {left}
        pto.tmov ins(%m : {staged}) outs(%s : {bound})
        pto.tget_scale_addr ins(%a : {left}) outs(%s : {bound})""",
        "a5",
    )
    assert [op.name for op in ops[-3:-1]] == ["pto.tget_scale_addr", "pto.tmov"]


def test_a_missing_scratch_tile_is_allocated_right_before_its_op():
    column = "!pto.tile_buf<vec, 16x1xf32, blayout=col_major>"
    allocs = f"%x = pto.alloc_tile : {TILE}  %m = pto.alloc_tile : {column}"
    ops = normalized(f"{allocs}  pto.trowmax ins(%x : {TILE}) outs(%m : {column})", "a3")
    (reduction,) = named(ops, "trowmax")
    assert reduction["tmp"].op is ops[ops.index(reduction) - 1]
