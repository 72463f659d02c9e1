"""The emitted C++, built with g++ against the recording header and run."""

import re
import struct

import pytest
from recording import build_runtime, compare, record

from ptoplan.emit.cpp import HANDLERS, print_cpp
from ptoplan.emit.cpp.calls import write_calls
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.normalize import normalize
from ptoplan.frontend.ops import ROWS
from ptoplan.frontend.parser import parse

VECTOR = "attributes {pto.kernel_kind = #pto.kernel_kind<vector>}"
CUBE = "attributes {pto.kernel_kind = #pto.kernel_kind<cube>}"
TYPES = """
!T = !pto.tile_buf<vec, 16x64xf32>
!D = !pto.tile_buf<vec, 16x64xf32, valid=?x?>
!V = !pto.tensor_view<?x?xf32>
!P = !pto.partition_tensor_view<16x64xf32>
"""
SCALE = f"""
func.func @scale(%x: !pto.ptr<f32>, %n: index) {VECTOR} {{
  %view = pto.make_tensor_view %x, shape = [%c64, %c128], strides = [%c128, %c1] : !V
  %tile = pto.alloc_tile addr = %at4096 valid_row = %n valid_col = %c64 : !D
  %half = arith.constant 0.5 : f32
  scf.for %i = %c0 to %n step %c1 {{
    %row = arith.muli %i, %c16 : index
    %unused = arith.addi %row, %n : index
    %part = pto.partition_view %view, offsets = [%row, %c64], sizes = [%c16, %c64] : !V -> !P
    pto.tload ins(%part : !P) outs(%tile : !D)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
    pto.tmuls ins(%tile, %half : !D, f32) outs(%tile : !D)
  }}
  return
}}"""


def cpp(text, arch="a3"):
    """Each function gets the constants that it names: `%c16` is an index and `%at32` an address."""

    def with_constants(function):
        names = sorted(set(re.findall(r"%(c|at)(\d+)\b", function[2])))
        lines = [f"%{kind}{n} = arith.constant {n} : {'index' if kind == 'c' else 'i64'}\n" for kind, n in names]
        return function[1] + "".join(lines) + function[2]

    text = re.sub(r"(func\.func[^\n]*\{\n)(.*?)(?=func\.func|\Z)", with_constants, text, flags=re.DOTALL)
    module = parse(TYPES + text, arch=arch)
    normalize(module)
    return print_cpp(module)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return build_runtime(tmp_path_factory.mktemp("recorder"))


@pytest.fixture
def calls(runtime):
    """The calls of one run, without the types of their arguments. In run 1 every number is 1."""

    def run(source, function, core="CUBE", seed=1):
        lines = record([source], runtime)[0][f"{function} on __DAV_{core}__, seed {seed}"]
        assert lines.pop() == "done"
        return [re.sub(r" \(.*?\)| \[with .*?\]", "", line) for line in lines]

    return run


def printed(calls, body):
    """The values that a function with this body prints."""
    lines = calls(cpp(f"func.func @f(%one: i64) {{\n{body}\nreturn }}"), "f")
    return [line.removeprefix("cce::printf %d ") for line in lines]


def test_every_op_can_be_written():
    terminators = {"func.return", "scf.yield", "scf.condition"}
    by_table = {name for name, handler in HANDLERS.items() if handler is write_calls}
    assert {name for name in by_table if not all(row.cpp for row in ROWS[name])} == terminators
    assert HANDLERS.keys() == ROWS.keys()


def test_a_kernel_makes_its_calls_on_its_own_core_only(calls):
    source = cpp(SCALE)
    setup, mask, load, *rest = calls(source, "scale", "VEC")
    assert (setup, mask) == ("set_mask_norm", "set_vector_mask -1 -1")
    pointer = int(re.fullmatch(r"TLOAD local 4096 1 64 gm (\d+) 1 2048 1 2048 1 2048 16 128 64 1", load)[1])
    assert pointer % 4096 == 64 * 4
    assert rest == ["set_flag 4 1 3", "wait_flag 4 1 3", "TMULS local 4096 1 64 local 4096 1 64 0.5"]
    assert calls(source, "scale", "CUBE") == []


def test_the_text_has_the_authors_names_one_alias_a_type_and_nothing_dead():
    source = cpp(SCALE)
    assert "AICORE void scale(__gm__ float* x, int64_t n) {" in source
    assert "TMULS(tile, tile, 0.5f);" in source
    assert source.count("Tile<") == source.count("GlobalTensor<") == 1
    assert not re.search(r"\b(unused|view|c64)\b", source)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(uint64_t)4096", "(uint64_t)4128"),
        ("tile(n, 64)", "tile(n, 56)"),
        ("row * 128", "row * 64"),
        ("0.5f", "0.25f"),
        ("wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID3);", ""),
        ("i < n", "i < n && i < 3"),
        ("PadValue::Null", "PadValue::Zero"),
        ("Layout::ND", "Layout::DN"),
        ("defined(__DAV_VEC__)", "1"),
        ("AICORE void", 'extern "C" __global__ AICORE void'),
    ],
)
def test_the_comparison_catches_a_planted_difference(runtime, right, wrong):
    source = cpp(SCALE)
    assert right in source
    assert compare(source, source.replace(right, wrong), runtime).difference


def test_the_comparison_passes_equal_calls_and_can_ignore_sync_and_addresses(runtime):
    source = cpp(SCALE)
    assert compare(source, source.replace("tile", "other"), runtime).difference is None
    moved = source.replace("4096", "8192").replace("EVENT_ID3", "EVENT_ID1")
    assert compare(source, moved, runtime, sync=False, addresses=False).difference is None


def test_scalar_stores_are_compared_and_flushed(runtime, calls):
    source = cpp(f"""func.func @f(%p: !pto.ptr<i32>, %v: i32) {VECTOR} {{
      %sum = arith.addi %v, %v : i32
      pto.store %sum, %p[%c3] : !pto.ptr<i32>, index, i32
      return }}""")
    assert calls(source, "f", "VEC")[-3:] == ["pipe_barrier 7", "dcci 0 0", "dsb 0"]
    assert compare(source, source.replace("p[3]", "p[4]"), runtime).difference


@pytest.mark.parametrize("folded", [False, True])
def test_integer_arithmetic_wraps_and_rounds_as_in_mlir(calls, folded):
    cases = [
        ("addi", 32, 2**31 - 1, 1, -(2**31)),
        ("subi", 64, -(2**63), 1, 2**63 - 1),
        ("muli", 16, -1, -1, 1),
        ("muli", 8, 100, 3, 44),
        ("divsi", 32, -7, 2, -3),
        ("remsi", 32, -7, 2, -1),
        ("divui", 8, -2, 2, 127),
        ("remui", 32, -1, 10, 5),
        ("ceildivsi", 32, 7, 2, 4),
        ("ceildivsi", 32, -7, 2, -3),
        ("floordivsi", 64, -7, 2, -4),
        ("ceildivui", 8, -1, 2, -128),
        ("shli", 32, 3, 31, -(2**31)),
        ("shrsi", 16, -8, 1, -4),
        ("shrui", 16, -8, 1, 32764),
        ("minui", 32, -1, 5, 5),
        ("maxsi", 32, -1, 5, 5),
        ("xori", 8, -1, 5, -6),
        ("cmpi ult,", 32, -1, 5, 0),
        ("cmpi slt,", 32, -1, 5, 1),
    ]
    body = []
    for n, (name, bits, a, b, _) in enumerate(cases):
        # Multiplying by the argument, which is 1, hides a constant from the folding.
        one = f"arith.constant 1 : i{bits}" if folded else f"arith.trunci %one : i64 to i{bits}"
        body += [f"%k{n} = " + (one if folded or bits < 64 else "arith.muli %one, %one : i64")]
        body += [f"%a{n} = arith.constant {a} : i{bits}", f"%b{n} = arith.constant {b} : i{bits}"]
        body += [f"%x{n} = arith.muli %a{n}, %k{n} : i{bits}", f"%r{n} = arith.{name} %x{n}, %b{n} : i{bits}"]
        body += [f'pto.print ins("%d", %r{n} : i{1 if "cmpi" in name else bits})']
    assert printed(calls, "\n".join(body)) == [str(case[-1]) for case in cases]


def test_floats_keep_their_bits(calls):
    constants = ["0x7F800000 : f32", "0xFF800000 : f32", "0x7FC00000 : f32", "0xFC00 : f16", "-0.0 : f32"]
    constants += ["0x00000001 : f32", "0x7F7FFFFF : f32", "0.1 : f32", "0.1 : f64", "1.0e10 : f32"]
    body = [f'%v{n} = arith.constant {c}\npto.print ins("%d", %v{n} : {c[-3:]})' for n, c in enumerate(constants)]
    single = [struct.unpack("f", struct.pack("f", x))[0] for x in (1e-45, 3.4028235e38, 0.1)]
    expected = ["inf", "-inf", "nan", "-inf", "-0.0", *map(repr, [*single, 0.1, 1e10])]
    assert [repr(float(text)) for text in printed(calls, "\n".join(body))] == expected


def test_float_extrema_treat_nan_and_signed_zero_as_in_mlir(calls):
    body = ["%nan = arith.constant 0x7FC00000 : f32", "%p = arith.constant 0.0 : f32", "%m = arith.constant -0.0 : f32"]
    cases = [("maximumf", "p", "nan", "nan"), ("maxnumf", "nan", "p", "0"), ("minnumf", "p", "nan", "0")]
    cases += [("maximumf", "m", "p", "0"), ("minimumf", "p", "m", "-0"), ("minimumf", "nan", "m", "nan")]
    for n, (name, a, b, _) in enumerate(cases):
        body += [f"%r{n} = arith.{name} %{a}, %{b} : f32", f'pto.print ins("%d", %r{n} : f32)']
    assert printed(calls, "\n".join(body)) == [case[-1] for case in cases]


def test_carried_values_change_all_at_once(calls):
    body = """
      %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %c5, %b = %c7) -> (index, index) {
        scf.yield %b, %a : index, index
      }
      %w:2 = scf.while (%x = %r#0, %y = %r#1) : (index, index) -> (index, index) {
        %more = arith.cmpi slt, %y, %c20 : index
        scf.condition(%more) %y, %x : index, index
      } do {
      ^bb0(%p: index, %q: index):
        %sum = arith.addi %p, %q : index
        scf.yield %p, %sum : index, index
      }
      pto.print ins("%d", %w#0 : index)
      pto.print ins("%d", %w#1 : index)"""
    assert printed(calls, body) == ["29", "17"]


def test_a_tile_that_a_loop_only_passes_on_stays_one_handle(calls):
    source = cpp("""func.func @f(%n: index) {
      %tile = pto.alloc_tile addr = %at0 valid_row = %c1 valid_col = %c1 : !D
      %same = scf.for %i = %c0 to %n step %c1 iter_args(%carried = %tile) -> (!D) {
        pto.set_validshape %tile, %c8, %c16 : !D
        scf.yield %carried : !D
      }
      pto.tprint ins(%same : !D)
      return }""")
    assert calls(source, "f") == ["TPRINT local 0 8 16"]


def test_awkward_names_stay_apart(calls):
    names = ["int", "v_int", "half", "TADD", "EOF", "errno", "a.b", "a_b", "a$b", "0", "v0", "__gm__", "f", "int64_t"]
    names += ["set_flag", "Tensor", "_", "pto", "cce", "linux", "M_PI", "a_b_2", "PIPE_V", "_t"]
    body = [f"%k{n} = arith.constant {n} : i64\n%{name} = arith.addi %k{n}, %one : i64" for n, name in enumerate(names)]
    body += [f'pto.print ins("%d", %{name} : i64)' for name in names]
    assert printed(calls, "\n".join(body)) == [str(n + 1) for n in range(len(names))]


def test_only_function_names_that_cpp_cannot_have_are_changed(calls):
    names = ["for", "v_for", '"a */ b"', "FFN", "TLOAD", "__gm__", "matmul_t"]
    callees = "".join(f"func.func private @{name}() {{\npto.barrier <PIPE_ALL>\nreturn }}\n" for name in names)
    caller = "".join(f"func.call @{name}() : () -> ()\n" for name in names)
    source = cpp(f"func.func @top() attributes {{pto.entry}} {{\n{caller}return }}\n{callees}")
    assert len(calls(source, "top")) == len(names)
    assert 'extern "C" __global__ AICORE void top()' in source
    assert all(f" {name}()" in source for name in ("FFN", "v_for", "matmul_t"))
    assert "static AICORE void" not in source  # PyPTO would make that `static static`.


@pytest.mark.parametrize("kind", ["", VECTOR])
def test_a_function_returns_its_value_with_or_without_a_guard(calls, kind):
    source = cpp(f"func.func @f(%n: i32) -> i32 {kind} {{\n%sum = arith.addi %n, %n : i32\nreturn %sum : i32 }}")
    assert calls(source, "f", "VEC" if kind else "CUBE")[-1] == "return 2"


def test_a_format_string_stays_text(calls):
    source = cpp(r"""func.func @f(%v: i32) {
      pto.print ins("\"); */ ??/ \\ AICORE void Tensor é1\n%d", %v : i32)
      return }""")
    assert calls(source, "f") == ['cce::printf "); */ ??/ \\ AICORE void Tensor é1', "%d 1"]
    assert source.count("AICORE") == 1 and "Tensor" not in source


def test_subviews_and_slots_get_their_bytes_and_their_parents_pitch(calls):
    source = cpp("""func.func @f(%i: index) {
      %all = pto.alloc_multi_tile addr = %at1024 : !pto.multi_tile_buf<!T, count=2>
      %tile = pto.multi_tile_get %all[%i] : !pto.multi_tile_buf<!T, count=2> -> !T
      %part = pto.subview %tile[%i, %c8] sizes [4, 16] : !T -> !pto.tile_buf<vec, 4x16xf32>
      pto.tabs ins(%part : !pto.tile_buf<vec, 4x16xf32>) outs(%part : !pto.tile_buf<vec, 4x16xf32>)
      return }""")
    assert calls(source, "f") == ["TABS" + f" local {1024 + 4096 + (64 + 8) * 4} 4 16" * 2]
    assert "Tile<TileType::Vec, float, 16, 64, BLayout::RowMajor, 4, 16," in source


def test_a_subview_of_one_row_needs_no_pitch():
    source = cpp("""func.func @f(%tile: !T) {
      %row = pto.subview %tile[%c3, %c8] sizes [1, 16] : !T -> !pto.tile_buf<vec, 1x16xf32>
      pto.tprint ins(%row : !pto.tile_buf<vec, 1x16xf32>)
      return }""")
    assert "Tile<TileType::Vec, float, 1, 16," in source
    assert f"TASSIGN(row, (uint64_t)((int64_t)tile.data() + {(3 * 64 + 8) * 4}));" in source


@pytest.mark.parametrize(
    ("shape", "strides", "tile", "layout"),
    [
        ((16, 16), (16, 1), "col", "ND"),
        ((16, 16), (1, 16), "row", "DN"),
        ((16, 16), (1, 32), "col", "ND"),
        ((16, 1), (1, 1), "row", "ND"),
        ((16, 1), (1, 1), "col", "DN"),
        ((1, 2, 1, 16, 8), (256, 128, 128, 8, 1), "row", "NZ"),
        ((1, 1, 1, 16, 8), (128, 128, 128, 8, 1), "row", "ND"),
    ],
)
def test_layouts_are_inferred_from_strides_and_then_from_the_tile(shape, strides, tile, layout):
    sizes, steps, zeros = (", ".join(f"%c{n}" for n in numbers) for numbers in (shape, strides, [0] * len(shape)))
    view, part = f"!pto.tensor_view<{'?x' * len(shape)}f32>", f"!pto.partition_tensor_view<{'?x' * len(shape)}f32>"
    tile = f"!pto.tile_buf<vec, 16x16xf32, blayout={tile}_major>"
    source = cpp(f"""func.func @f(%p: !pto.ptr<f32>, %t: {tile}) {{
      %v = pto.make_tensor_view %p, shape = [{sizes}], strides = [{steps}] : {view}
      %w = pto.partition_view %v, offsets = [{zeros}], sizes = [{sizes}] : {view} -> {part}
      pto.tload ins(%w : {part}) outs(%t : {tile})
      return }}""")
    assert re.findall(r"pto::Layout::(\w+)", source) == [layout]


@pytest.mark.parametrize(("split", "second_core_pops"), [(0, False), (1, True)])
def test_only_the_first_a5_vector_core_uses_an_unsplit_fifo(calls, split, second_core_pops):
    init = "_initialize_pipe {dir_mask = 1, slot_size = 4096} (c2v_consumer_buf = %buffer : i32)"
    source = cpp(
        f"""func.func @producer() {CUBE} {{
          %buffer = pto.import_reserved_buffer {{name = "b", peer_func = @consumer}} -> i32
          pto.aic{init}
          return }}
        func.func @consumer() {VECTOR} {{
          %buffer = pto.reserve_buffer
            {{name = "b", size = 32768, location = #pto.address_space<vec>, auto = false, base = 64}} -> i32
          pto.aiv{init}
          %tile = pto.tpop_from_aic {{split = {split}}} -> !T
          pto.tfree_from_aic {{split = {split}}}
          return }}""",
        arch="a5",
    )
    assert calls(source, "producer") == ["TPipe gm 0 local 64 local 0"]
    assert calls(source, "consumer", "VEC")[3].startswith("TPOP")
    assert any(call.startswith("TPOP") for call in calls(source, "consumer", "VEC", seed=3)) == second_core_pops


@pytest.mark.parametrize(("then", "is_kept"), [("", False), ("%to", True), ("%twin", True), ("%from", False)])
def test_a_move_onto_its_own_bytes_is_dropped_where_ptoas_drops_it(then, is_kept):
    allocs = "".join(f"%{name} = pto.alloc_tile addr = %at0 : !T\n" for name in ("from", "to", "twin"))
    use = then and f"pto.tprint ins({then} : !T)"
    source = cpp(f"func.func @f() {{\n{allocs}pto.tmov ins(%from : !T) outs(%to : !T)\n{use}\nreturn }}")
    assert ("TMOV" in source) == is_kept


def test_fp4_pairs_are_counted_singly_in_a_transfer(calls):
    tile, view = "!pto.tile_buf<vec, 8x32x!pto.f4E2M1x2>", "!pto.partition_tensor_view<8x32x!pto.f4E2M1x2>"
    text = f"func.func @f(%t: {tile}, %v: {view}) {{\npto.tload ins(%v : {view}) outs(%t : {tile})\nreturn }}"
    # The argument's strides are all 1.
    assert re.fullmatch(r"TLOAD local \d+ 8 64 gm .* 8 2 64 1", calls(cpp(text, "a5"), "f")[0])


def test_a_window_of_mx_scales_starts_at_its_block(calls):
    view, part = "!pto.tensor_view<?x?x!pto.f8E8M0>", "!pto.partition_tensor_view<16x4x!pto.f8E8M0>"
    tile = "!pto.tile_buf<mat, 16x4x!pto.f8E8M0, slayout=row_major, fractal=32>"
    text = f"""func.func @f(%p: !pto.ptr<!pto.f8E8M0>, %t: {tile}) {{
      %v = pto.make_tensor_view %p, shape = [%c64, %c8], strides = [%c8, %c1] : {view}
      %w = pto.partition_view %v, offsets = [%c32, %c4], sizes = [%c16, %c4] : {view} -> {part}
      pto.tload ins(%w : {part}) outs(%t : {tile})
      return }}"""
    source = cpp(text, "a5")
    assert "BaseShape2D<float8_e8m0_t, 64, 8, pto::Layout::MX_A_ZZ>" in source
    assert int(re.search(r"gm (\d+)", calls(source, "f")[0])[1]) % 4096 == 32 * 8 + 4 * 16


MIXED = """func.func @f(%p: !P, %m: !pto.tile_buf<mat, 16x64xf32>, %t: !T) {{
  pto.tload ins(%p : !P) outs(%m : !pto.tile_buf<mat, 16x64xf32>)
  {}
  pto.tload ins(%p : !P) outs(%t : !T)
  {}
  return }}"""


def test_each_core_runs_its_share_of_a_mixed_function(calls):
    source = cpp(MIXED.format("", ""))
    assert [call.split()[0] for call in calls(source, "f", "CUBE")] == ["TLOAD"]
    assert [call.split()[0] for call in calls(source, "f", "VEC")] == ["set_mask_norm", "set_vector_mask", "TLOAD"]


def test_a_module_that_only_communicates_is_for_the_vector_core():
    put = "pto.comm.tput(%to, %from, buf(%t) : !P, !P, !T)"
    module = parse(TYPES + f"func.func @f(%to: !P, %from: !P, %t: !T) {{\n{put}\nreturn }}")
    normalize(module)
    assert module.attrs["pto.kernel_kind"] == "vector"
    assert "__DAV_" not in print_cpp(module)


def test_a_loop_with_work_for_both_cores_needs_sections():
    load = "pto.tload ins(%p : !P) outs(%m : !pto.tile_buf<mat, 16x64xf32>)"
    with pytest.raises(InputError, match="both kinds of core"):
        cpp(MIXED.format("scf.for %i = %c0 to %c2 step %c1 {", load + " }"))
