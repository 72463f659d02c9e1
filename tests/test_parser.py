"""Reading and printing PTO IR."""

import math

import pytest

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.parser import parse
from ptoplan.frontend.targets import Pipe, Space
from ptoplan.frontend.types import INDEX, PointerType

TILE = "!pto.tile_buf<vec, 16x64xf32>"
DYNAMIC = "!pto.tile_buf<vec, 16x64xf32, valid=?x?>"
VIEW = "!pto.tensor_view<?x?xf32>"


def kernel(body, args=""):
    """`body` starts on line 3."""
    return f"""func.func @k(%p: !pto.ptr<f32>, %n: index, %w: i32, %l: i64, %f: f32, %b: i1{args}) {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c8 = arith.constant 8 : index
{body}
  return
}}"""


def ops(body, args="", **options):
    return parse(kernel(body, args), **options).functions["k"].body.ops[3:-1]


EVERYTHING = kernel(f"""\
  %v = pto.make_tensor_view %p, shape = [%n, %c8], strides = [%c8, %c1] {{layout = #pto.layout<nd>}} : {VIEW}
  %part = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c8, %c8] : {VIEW}
  %t = pto.alloc_tile valid_row = %n valid_col = %c8 : {DYNAMIC} loc("model.py":7:3)
  pto.tload ins(%part : !pto.partition_tensor_view<8x8xf32>) outs(%t : {DYNAMIC})
  %rows, %cols = pto.get_validshape %t : {DYNAMIC}
  %sub = pto.subview %t[%c8, %c0] sizes [8, 64] : {DYNAMIC}
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %f, %y = %rows) -> (f32, index) {{
    %never = arith.cmpf false, %x, %f fastmath<fast> : f32
    %big = arith.cmpi sgt, %i, %y : index
    %z = scf.if %big -> f32 {{
      %e = pto.load %p[%i] : !pto.ptr<f32>, index -> f32
      scf.yield %e : f32
    }} else {{
      scf.yield %x : f32
    }}
    scf.yield %z, %i : f32, index
  }}
  %end = scf.while (%j = %r#1) : (index) -> index {{
    %go = arith.cmpi ult, %j, %c8 : index
    scf.condition(%go) %j : index
  }} do {{
  ^bb0(%k: index):
    %next = arith.addi %k, %c1 : index
    scf.yield %next : index
  }}
  pto.section.vector {{
    pto.store %r#0, %p[%end] : !pto.ptr<f32>, index, f32
  }}
  %s = pto.declare_struct -> !pto.struct<!pto.struct<f32, i8>, i16>
  pto.struct_set %s[0, 0], %f : !pto.struct<!pto.struct<f32, i8>, i16>, f32
  %a = pto.declare_local_array -> !pto.local_array<4x2xi32>
  pto.local_array_set %a[%n, %c1], %w : !pto.local_array<4x2xi32>, i32
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
  pto.wait_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %n]
  pto.get_buf_dyn[#pto.pipe_event_type<TVEC>, %n]
  pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<mix>
  pto.print ins("a \\"quote\\", // and */ \\0A%f", %f : f32)""")


def facts(text):
    return [
        (op.name, op.attrs, [value.type for value in (*op.uses(), *op.results)], op.location.original)
        for op in parse(text).functions["k"].body.walk()
    ]


def test_printed_ir_reads_back_as_the_same_ops():
    assert facts(print_ir(parse(EVERYTHING))) == facts(EVERYTHING)
    assert facts(EVERYTHING)[-2][1] == {"format": 'a "quote", // and */ \n%f'}


@pytest.mark.parametrize(
    "saved",
    [
        EVERYTHING.replace("\n", "\r\n"),
        EVERYTHING.replace("\n", "\r"),
        "\ufeff" + EVERYTHING,
        EVERYTHING.replace("  ", "\t"),
        EVERYTHING.replace("\n", '  // 向量 <加法> "\n\n'),
        EVERYTHING.replace("vec, ", "vec, // 形状\n "),
        f"module {{ module @inner {{ {EVERYTHING} }} }} // no final newline",
    ],
    ids=["crlf", "cr", "bom", "tabs", "comments", "comment in a type", "nested modules"],
)
def test_files_as_people_save_them_read_the_same(saved):
    assert print_ir(parse(saved)) == print_ir(parse(EVERYTHING))


@pytest.mark.parametrize(
    ("spelling", "canonical"),
    [
        ("%x = pto.load_scalar %p[%n] : !pto.ptr<f32> -> f32", "%x = pto.load %p[%n] : <f32, gm>, index -> f32"),
        ("pto.store_scalar %f, %p[%n] : !pto.ptr<f32>, f32", "pto.store %f, %p[%n] : !pto.ptr<f32>, index, f32"),
        ("%q = pto.addptr %p, %n : !pto.ptr<f32> -> !pto.ptr<f32>", "%q = pto.addptr %p, %n : <f32>, index -> <f32>"),
        (f"%t = pto.pointer_cast(%l) : {TILE}", f"%t = pto.alloc_tile addr = %l : {TILE}"),
        ("%x = pto.divi %w, %w unsigned : i32", "%x = arith.divui %w, %w : i32"),
        ("%x = pto.exti %w signed : i32 -> i64", "%x = arith.extsi %w : i32 to i64"),
        ("pto.barrier_sync[<TSTORE_VEC>]", "pto.barrier <PIPE_MTE3>"),
        (
            "pto.record_event[#pto.sync_op_type<TLOAD>, #pto.sync_op_type<TVEC>, <EVENT_ID2>]",
            'pto.set_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID2"]',
        ),
        (
            '"pto.wait_flag"() <{src_pipe = #pto.pipe<PIPE_V>, dst_pipe = #pto.pipe<PIPE_S>, '
            "event_id = #pto.event<EVENT_ID1>}> : () -> ()",
            "pto.wait_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID1>]",
        ),
        (
            '%x = "arith.cmpi"(%n, %c1) <{predicate = 2 : i64}> : (index, index) -> i1',
            "%x = arith.cmpi slt, %n, %c1 : index",
        ),
        (
            '"scf.for"(%c0, %n, %c1) ({ ^bb0(%i: index): "scf.yield"() : () -> () }) : (index, index, index) -> ()',
            "scf.for %i = %c0 to %n step %c1 { }",
        ),
        (
            "%t = pto.alloc_tile : !pto.tile_buf<loc=vec, dtype=f32, rows=16, cols=64, v_row=16, v_col=64, "
            "blayout=row_major, slayout=none_box, fractal=512, pad=0>",
            f"%t = pto.alloc_tile : {TILE}",
        ),
    ],
)
def test_other_spellings_become_the_canonical_op(spelling, canonical):
    assert print_ir(parse(kernel(spelling))) == print_ir(parse(kernel(canonical)))


def test_generic_functions_and_aliases():
    module = parse(f"""
        !tile = {TILE}
        #pipe = #pto.pipe<PIPE_V>
        "builtin.module"() ({{
          "func.func"() <{{function_type = (!tile) -> (), sym_name = "k"}}> ({{
          ^bb0(%t: !tile):
            "pto.barrier"() <{{pipe = #pipe}}> : () -> () loc(#both)
            "func.return"() : () -> ()
          }}) {{pto.entry}} : () -> ()
        }}) {{pto.target_arch = "a5"}} : () -> ()
        #inner = loc("layer.py":12:5)
        #both = loc(fused["name", #inner])""")
    function = module.functions["k"]
    assert (module.target.name, function.attrs, function.body.args[0].tile.cols) == ("a5", {"pto.entry": True}, 64)
    assert function.body.ops[0].attrs == {"pipe": Pipe.V}
    assert str(function.body.ops[0].location.original) == "layer.py:12:5"


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        ("255 : i8", -1),
        ("255 : ui8", 255),
        ("true", 1),
        ("0xFF800000 : f32", -math.inf),
        ("0x3F80 : bf16", 1.0),
        ("1.0e+05 : f16", math.inf),
        ("1.0e-07 : f32", 1e-07),
    ],
)
def test_constants_keep_their_value_through_printing(literal, value):
    printed = print_ir(parse(kernel(f"%x = arith.constant {literal}")))
    assert parse(printed).functions["k"].body.ops[3].attrs["value"] == value


def test_the_arch_comes_from_the_option_then_the_module():
    text = 'module attributes {pto.target_arch = "a5"} {}'
    assert [parse(text).target.name, parse(text, arch="a3").target.name, parse("module {}").target.name] == [
        "a5",
        "a3",
        "a3",
    ]


def test_an_a5_device_beats_the_option_only_under_ptoas_rules():
    text = 'module attributes {"pto.device-spec" = "Ascend950"} {}'
    options = ({}, {"arch": "a3"}, {"arch": "a3", "level": 2})
    assert [parse(text, **each).target.name for each in options] == ["a5", "a3", "a5"]


def test_left_tiles_take_the_layout_of_the_arch():
    alloc = "%t = pto.alloc_tile : !pto.tile_buf<left, 16x16xf16, slayout=row_major>"
    assert [ops(alloc, arch=arch)[0].results[0].tile.blayout for arch in ("a3", "a5")] == ["row_major", "col_major"]


def test_integers_that_stand_in_for_index_are_cast():
    *_, alloc = ops(f"%k = arith.constant 4 : i32\n%t = pto.alloc_tile valid_row = %w valid_col = %k : {DYNAMIC}, i32")
    assert (alloc["valid_row"].op.name, alloc["valid_row"].type) == ("arith.index_cast", INDEX)
    assert (alloc["valid_col"].constant, alloc["valid_col"].type) == (4, INDEX)


def test_a_gm_memref_argument_is_a_pointer_with_a_view():
    memref = "memref<16x64xf32, strided<[128, 1]>, #pto.address_space<gm>>"
    load = ops(f"%t = pto.alloc_tile : {TILE}\npto.tload ins(%m : {memref}) outs(%t : {TILE})", f", %m: {memref}")[-1]
    view = load["src"].op["source"].op
    assert view["pointer"].type == PointerType(load["dst"].tile.dtype, Space.GM)
    assert [[value.constant for value in view.many(role)] for role in ("shape", "strides")] == [[16, 64], [128, 1]]


def test_printed_names_are_unique_and_legal():
    module = parse(kernel("%x = arith.addi %n, %n : index\n%y = arith.addi %x, %n : index"))
    for op in module.functions["k"].body.ops[:-1]:
        op.results[0].name = '1 "张"'
    last = parse(print_ir(module)).functions["k"].body.ops[-2]
    assert last["lhs"].op.name == "arith.addi"


ALLOC = f"%t = pto.alloc_tile : {TILE} "
STATIC_VIEW = "%v = pto.make_tensor_view %p, shape = [%c8], strides = [%c1] : !pto.tensor_view<8xf32> "
STRUCT = "%s = pto.declare_struct -> !pto.struct<f32> "


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%x = arith.addi %n, %missing : index", "%missing is not defined"),
        ("%n = arith.addi %c0, %c1 : index", "%n is already defined"),
        ("scf.if %b { %x = arith.addi %n, %n : index } %y = arith.addi %x, %n : index", "%x is not defined"),
        ("%x = arith.addi %n, %n : i32", "%n is index, but is used here as i32"),
        ("%x = arith.addi %n, %w : index", "same type"),
        ("%x = arith.trunci %w : i32 to i64", "cannot convert i32 to i64"),
        ("%x = arith.constant 256 : i8", "not a value of i8"),
        ("%x = arith.constant 1 : f32", "decimal point"),
        ("%x, %y = arith.addi %n, %n : index", "has 1 results"),
        ("pto.barier <PIPE_V>", "did you mean pto.barrier"),
        ("pto.barrier <PIPE_Q>", "unknown pipe"),
        ("pto.barrier <PIPE_V> {fast}", "no attribute 'fast'"),
        ("%m = memref.alloc() : memref<8xf32, #pto.address_space<vec>>", "use pto.alloc_tile"),
        ("%x = pto.vlds %p[%n] : !pto.ptr<f32> -> !pto.vreg<64xf32>", "VPTO/VMI"),
        ("pto.fusion_region { } :", "tile fusion"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 0x64xf32>", "cannot be worked out.*positive"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 8x64xi4>", "'i4' is unknown, so its size"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 8x3xf32>", "32-byte aligned"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32, valid=9x8>", "valid rows"),
        (f"%t = pto.alloc_tile : {DYNAMIC}", "needs a valid_row"),
        (f"%t = pto.alloc_tile valid_row = %w valid_col = %n : {DYNAMIC}", "one type"),
        (f"%t = pto.alloc_tile valid_row = %l valid_col = %l : {DYNAMIC}, i64", "index or i32"),
        (f"%k = arith.constant 17 : i32 %t = pto.alloc_tile valid_row = %k valid_col = %w : {DYNAMIC}, i32", "0 to 16"),
        (f"{ALLOC} %s = pto.subview %t[%c8, %c0] sizes [9, 64] : {TILE}", "row 17, which exceeds"),
        (f"{ALLOC} %s = pto.treshape %t : {TILE} -> !pto.tile_buf<vec, 8x64xf32>", "same total byte size"),
        (f"{ALLOC} %s = pto.bitcast %t : {TILE} -> !pto.tile_buf<vec, 16x64xi64>", "needs 8192 bytes"),
        (f"{ALLOC} pto.set_validshape %t, %n, %n : {TILE}", "dynamic valid shape"),
        (
            f"{STATIC_VIEW} %x = pto.partition_view %v, offsets = [%c1], sizes = [%c8] : !pto.tensor_view<8xf32>",
            "exceeds",
        ),
        ("%x = pto.load %p[%n] : !pto.ptr<f32>, index -> i32", r"type \(f32\)"),
        ("%x = pto.castptr %p : !pto.ptr<f32> -> !pto.ptr<f32, ub>", "another memory space"),
        ("scf.for %i = %c0 to %n step %c0 { }", "step to be at least 1"),
        ("%x = scf.if %b -> index { scf.yield %n : index }", r"values of type \(index\)"),
        ("scf.if %b { return }", "needs scf.yield"),
        ("func.call @elsewhere() : () -> ()", "not a function of this module"),
        (f"{STRUCT} %x = pto.struct_get %s[1] : !pto.struct<f32> -> f32", "range 0 to 0"),
        (f"{STRUCT} %x = arith.select %b, %s, %s : !pto.struct<f32>", "must not escape"),
        ("pto.sync.set <PIPE_MTE3>, 1", "needs a pto.set_ffts"),
        ("pto.syncall() mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<mix>", "needs a gm_workspace"),
        ("%x = pto.divi %w, %w : i32", "needs the word signed or unsigned"),
        ('%x = "pto.shr"(%w, %w) : (i32, i32) -> i32', "needs the word signed or unsigned"),
        ('pto.print ins("open, %f : f32)', "not closed"),
    ],
)
def test_a_fault_is_reported_on_its_line(line, message):
    with pytest.raises(InputError, match=rf"^k.pto:3:\d+: error: .*{message}"):
        parse(kernel(line), "k.pto")


def test_an_error_leads_with_the_position_in_loc():
    with pytest.raises(InputError, match=r"^model.py:9:1: error: "):
        parse(kernel(f'%t = pto.alloc_tile : {DYNAMIC} loc("model.py":9:1)'))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("// nothing", "expected a module or a function"),
        ("PTOBC\0\1", "ptobc"),
        ('module attributes {pto.backend = "vpto"} {}', "VPTO/VMI"),
        ("func.func @f() attributes {pto.magic} { return }", "pto.magic is unknown"),
        ("func.func @f() { }", "must end in func.return"),
        ("func.func @f() { call @f() : () -> ()  return }", "recursive"),
        ("func.func @f() { return } func.func @f() { return }", "already defined"),
    ],
)
def test_faults_of_a_whole_module(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(("operands", "level"), [("", 3), ("addr = %l", 2)])
def test_level_rules_apply_only_when_a_level_is_given(operands, level):
    text = kernel(f"%t = pto.alloc_tile {operands} : {TILE}")
    assert parse(text).functions
    with pytest.raises(InputError, match="level3"):
        parse(text, level=level)
