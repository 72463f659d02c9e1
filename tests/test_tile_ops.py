"""The rows of the tile ops: what they reject, touch, create and call.

A test writes one op, with each operand's type in its place: `tadd ins(8x64xf32, 8x64xf32) outs(8x64xf32)`. A tile is
`space:RxCxT` (vec by default) followed by `/layout`, `/RxC` or `/?` for its valid shape, `/pad` or `/fractal32`.
`gm:RxCxT` is a view and `index=3` a constant. The operands are named %a, %b and so on.
"""

import re
import string

import pytest

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.normalize import normalize
from ptoplan.frontend.ops.family import read, tile_op
from ptoplan.frontend.ops.schema import LIBRARY, ask
from ptoplan.frontend.parser import parse

LAYOUTS = {
    "nd": ("row_major", "none_box"),
    "dn": ("col_major", "none_box"),
    "nz": ("col_major", "row_major"),
    "zn": ("row_major", "col_major"),
    "zz": ("row_major", "row_major"),
    "nn": ("col_major", "col_major"),
}
USUAL_LAYOUT = {"mat": "nz", "left": "nz", "right": "zn", "acc": "nz"}


def definition(name, spec):
    """The operand's type, and the line that defines it unless it is an argument."""
    shaped = re.fullmatch(r"(?:(\w+):)?(\d+)x(\d+)x([\w.!]+)(.*)", spec)
    if not shaped:
        type, _, value = spec.partition("=")
        return type, value and f"%{name} = arith.constant {value} : {type}"
    space, rows, cols, dtype, rest = shaped.groups("vec")
    if space == "gm":
        return f"!pto.partition_tensor_view<{rows}x{cols}x{dtype}>", ""
    options = rest.split("/")
    valid = next((option for option in options if "x" in option), "?x?" if "?" in options else f"{rows}x{cols}")
    blayout, slayout = LAYOUTS[next((o for o in options if o in LAYOUTS), USUAL_LAYOUT.get(space, "nd"))]
    fractal = 32 if "fractal32" in options else 1024 if space == "acc" else 512
    type = (
        f"!pto.tile_buf<{space}, {rows}x{cols}x{dtype}, valid={valid}, blayout={blayout}, slayout={slayout}, "
        f"fractal={fractal}, pad={int('pad' in options)}>"
    )
    sizes = f"valid_row = %n{rows} valid_col = %n{cols}" if "?" in options else ""
    return type, f"%{name} = pto.alloc_tile {sizes} : {type}"


def kernel(text, before=""):
    names, args = iter(string.ascii_lowercase), []
    lines = [f"%n{n} = arith.constant {n} : index" for n in sorted(set(re.findall(r"(\d+)x", text)))]

    def spell(group):
        values, types = [], []
        for spec in group[2].split(", "):
            name = next(names)
            type, line = definition(name, spec)
            values.append(f"%{name}")
            types.append(type)
            (lines if line else args).append(line or f"%{name}: {type}")
        return f"{group[1]}({', '.join(values)} : {', '.join(types)})"

    op = re.sub(r"(ins|outs)\(([^%)]*)\)", spell, text)
    return "\n".join([f"func.func @k({', '.join(args)}) {{", *lines, before, f"pto.{op}", "return", "}"])


def prepared(source, arch):
    """The last op after normalisation, which must leave IR that reads back with the same operands."""
    module = parse(source, arch=arch)
    normalize(module)
    op, reread = (each.functions["k"].body.ops[-2] for each in (module, parse(print_ir(module))))
    assert reread.operands.keys() == op.operands.keys()
    return op, module.target


def effects(text, arch="a3", before=""):
    op, target = prepared(kernel(text, before), arch)
    return {f"{e.mode.name.lower()} {e.role} {e.pipe.name}" for e in op.row.effects(op, target)}


MX = (
    "left:32x64xf8E4M3FN, scaling:32x{}x!pto.f8E8M0/zz/fractal32, "
    "right:64x32xf8E4M3FN, scaling:2x32x!pto.f8E8M0/nn/fractal32"
)
MXFP8 = "{quant_type = #pto<quant_type MXFP8>}"
INT8 = "{quant_type = #pto<quant_type INT8_SYM>}"
BY_ROW = "{coalesce = #pto<coalesce row>}"

FAULTS = [
    (
        "a3",
        "tadd ins(8x64xf32, 8x64xf16) outs(8x64xf32)",
        "%b has element type f16, but pto.tadd needs src1 to have the same element type as src0 (%a, f32)",
    ),
    ("a3", "tadd ins(8x64xbf16, 8x64xbf16) outs(8x64xbf16)", "to be i16, i32, f16 or f32 on a3"),
    ("a3", "tadd ins(8x64xf32/?, 8x64xf32/4x64) outs(8x64xf32)", "%c has valid shape 8x64"),
    ("a5", "texp ins(mat:16x64xf32) outs(16x64xf32)", "%a is in mat, but pto.texp needs src to be in vec"),
    ("a3", "tmul ins(8x64xf32/dn, 8x64xf32) outs(8x64xf32)", "layout of src0 to be row_major"),
    ("a3", "tshls ins(8x64xi32, i32=-1) outs(8x64xi32)", "a shift that is not negative"),
    ("a3", "tpow ins(8x64xi32, 8x64xi32, 8x64xi32) outs(8x64xi32)", "takes no tmp operand"),
    ("a3", "trem ins(8x64xf32, 8x64xf32, 2x64xf32) outs(8x64xf32)", "at least 80 cols"),
    ("a3", "tpartadd ins(8x64xf32/4x64, 8x64xf32/8x32) outs(8x64xf32)", "to have the valid shape of dst"),
    ("a3", "trowsum ins(8x256xf32, 1x256xf32) outs(8x1xf32/dn)", "partial results of each row"),
    ("a3", "trowmax ins(8x64xf32) outs(16x1xf32/dn)", "8 valid rows (the valid rows of src %a)"),
    ("a3", "trowexpandadd ins(8x64xf32, 8x16xf32) outs(8x64xf32)", "8 valid cols (one 32-byte block)"),
    ("a3", "trowexpandmul ins(16x64xf32, 16x1xf32/dn, 1x64xf32) outs(16x64xf32)", "at least 512 bytes"),
    ("a3", "ttrans ins(8x64xf32, 8x64xf32) outs(64x16xf32/64x8)", "at least 4096 bytes"),
    ("a3", "tfillpad ins(8x64xf32) outs(8x64xf32)", "needs dst to have a pad value"),
    ("a3", "tconcat ins(8x32xf32, 8x64xf32) outs(8x64xf32)", "at least 96 cols"),
    ("a3", "tload ins(gm:8x64xf16) outs(8x64xf32)", "same element size"),
    ("a3", "tstore ins(8x64xf32/4x64) outs(gm:8x64xf32)", "%b has 512 elements"),
    ("a5", "tstore ins(mat:16x64xf32) outs(gm:16x64xf32)", "vec or acc memory on a5"),
    ("a3", "tsetval ins(index=512, f32) outs(8x64xf32)", "from 0 to 511"),
    ("a3", "tmov ins(16x64xf16) outs(mat:16x64xf16)", "needs a move from mat to left"),
    ("a3", "textract ins(16x64xf32, index=9, index=0) outs(8x64xf32)", "the 8 rows of %d to lie within the 16 of %a"),
    ("a3", "tinsert ins(8x64xf32, index=0, index=-8) outs(16x64xf32)", "a col index that is not negative"),
    ("a3", "tinsert ins(acc:16x64xf32, index=0, index=0) outs(mat:16x64xf32)", "f16 or bf16 when src is f32"),
    ("a3", "tmatmul ins(left:16x32xf16, right:64x16xf16) outs(acc:16x16xf32)", "rhs to have 32 rows"),
    ("a3", "tmatmul ins(left:16x32xi8, right:32x16xi8) outs(acc:16x16xf32)", "i32 when lhs is i8"),
    ("a3", f"tmatmul.mx ins({MX.format(2)}) outs(acc:32x32xf32)", "only on a5"),
    ("a5", f"tmatmul.mx ins({MX.format(4)}) outs(acc:32x32xf32)", "one scale for each 32 elements"),
    ("a5", "tcvt ins(8x64xf16) outs(8x64xf8E5M2)", "to be hif8 when src is f16"),
    (
        "a5",
        f"tquant.mx ins(8x64xf32/8x48) outs(8x64xi8/8x48, 1x32xi8, 1x32xf32, 1x64xf32) {MXFP8}",
        "a multiple of 32 valid cols",
    ),
    ("a3", "tgather ins(1x64xf32, f32, 1x32xui8) outs(1x64xi32, 1x8xi32)", "leave tmp out"),
    ("a3", f"mgather ins(gm:64x32xf32, 1x16xi32) outs(8x32xf32) {BY_ROW}", "valid shape 1x8, an index for each row"),
    ("a3", "tmrgsort ins(1x256xf32, i32=48) outs(1x256xf32)", "positive multiple of 64"),
    ("a3", "tci ins(i16, 1x192xf32) outs(1x64xi16)", "at least 1792 bytes"),
]


@pytest.mark.parametrize(("arch", "text", "message"), FAULTS)
def test_wrong_code_is_rejected(arch, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(kernel(text), arch=arch)


def test_an_error_points_at_the_operand_and_its_definition():
    with pytest.raises(InputError) as caught:
        parse(kernel("tadd ins(8x64xf32, 8x64xf16) outs(8x64xf32)"))
    location, ((defined, _),) = caught.value.location, caught.value.notes
    assert location.source_line[location.column - 1 :][: location.width] == "%b"
    assert defined.source_line.startswith("%b = pto.alloc_tile")


EFFECTS = [
    ("a3", "taxpy ins(8x64xf32, f32) outs(8x64xf32)", "read src V, update dst V"),
    ("a3", "trowsum ins(8x64xf32) outs(8x1xf32/dn)", "read src V, scratch tmp V, write dst V"),
    ("a5", "trowsum ins(8x64xf32) outs(8x1xf32/dn)", "read src V, write dst V"),
    ("a3", "trems ins(8x64xi32, i32) outs(8x64xi32)", "update src V, scratch tmp V, write dst V"),
    ("a3", "tdivs ins(8x64xi32, i32) outs(8x64xi32)", "read src V, write dst V"),
    ("a5", "tdivs ins(8x64xi32, i32) outs(8x64xi32)", "read src V, read src S, write dst V, write dst S"),
    (
        "a3",
        "tsels ins(8x32xi8, 8x64xf32, f32) outs(8x64xf32)",
        "read mask V, read src V, scratch tmp S, scratch tmp V, write dst V",
    ),
    (
        "a3",
        f"tquant ins(8x64xf32, 8x1xf32/dn) outs(8x64xi8) {INT8}",
        "update src V, read scale V, scratch tmp V, write dst V",
    ),
    (
        "a3",
        "trowexpandexpdif ins(8x64xf32, 8x1xf32/dn) outs(8x64xf32)",
        f"read src0 V, read src1 V, write dst V, scratch {LIBRARY} V",
    ),
    ("a3", "tci ins(i32) outs(1x64xi32)", "scratch tmp V, write dst V"),
    ("a5", "tci ins(i32) outs(1x64xi32)", "write dst S"),
    ("a3", "texpands ins(f16) outs(mat:16x64xf16)", "write dst MTE2"),
    (
        "a3",
        "tstore ins(acc:16x16xf32) outs(gm:16x16xf32) {atomicType = #pto<atomic_type atomic_add>}",
        "read src FIX, update dst FIX",
    ),
    ("a3", "tmov ins(mat:16x64xf16) outs(right:16x64xf16)", "read src MTE1, write dst MTE1"),
    ("a3", "tmov ins(mat:1x64xui64/nd) outs(scaling:1x64xui64)", "read src FIX, write dst FIX"),
    ("a5", "tinsert ins(16x64xf16, index, index) outs(mat:16x64xf16)", "read src MTE3, write dst MTE3"),
    ("a3", f"mgather ins(gm:64x32xf32, 1x8xi32) outs(8x32xf32) {BY_ROW}", "read idx S, read mem MTE2, write dst MTE2"),
    ("a5", f"mscatter ins(8x32xf32, 1x8xi32) outs(gm:64x32xf32) {BY_ROW}", "read src V, read idx V, write mem V"),
]


@pytest.mark.parametrize(("arch", "text", "expected"), EFFECTS)
def test_effects(arch, text, expected):
    assert effects(text, arch) == set(expected.split(", "))


def test_a_concatenation_uses_the_scalar_unit_unless_it_is_known_to_join_at_a_block():
    even = "tconcat ins(8x32xf32/?, 8x32xf32/?) outs(8x64xf32/?)"
    resize = f"pto.set_validshape %a, %n8, %n8 : {definition('a', '8x32xf32/?')[0]}"
    assert "write dst S" not in effects(even)
    assert "write dst S" in effects(even, before=resize)
    assert "write dst S" in effects("tconcat ins(8x32xf32/8x3, 8x32xf32) outs(8x64xf32)")


ALIASES = [
    ("a3", "tadd ins(8x64xf32, 8x64xf32) outs(8x64xf32)", "src0 EXACT, src1 EXACT"),
    ("a5", "tands ins(8x64xi16, i16) outs(8x64xi16)", ""),
    ("a3", "taddc ins(8x64xf32, 8x64xf32, 8x64xf32) outs(8x64xf32)", "src0 EXACT, src1 EXACT"),
    ("a3", "tdivs ins(8x64xf32, f32) outs(8x64xf32)", "src AS_GIVEN"),
    ("a3", "tdivs ins(f32, 8x64xf32) outs(8x64xf32)", ""),
    ("a3", "tcvt ins(8x64xf32) outs(8x64xf16)", "src SAME_START"),
    ("a3", "tcvt ins(8x64xf16) outs(8x64xf32)", ""),
    ("a3", "trowexpandmul ins(8x1xf32/dn/?, 8x64xf32/?) outs(8x64xf32/?)", "src1 EXACT, src1 BEHIND_READS"),
    ("a3", "tcolexpandsub ins(1x64xf32/?, 8x64xf32/?) outs(8x64xf32/?)", "src1 EXACT"),
    ("a3", "tcolmax ins(8x64xf32) outs(1x64xf32)", "src SAME_START"),
    ("a3", "tfillpad ins(8x32xf32) outs(8x64xf32/pad)", ""),
    ("a3", "tmatmul.acc ins(acc:16x16xf32, left:16x16xf16, right:16x16xf16) outs(acc:16x16xf32)", "acc_in SAME"),
]


@pytest.mark.parametrize(("arch", "text", "expected"), ALIASES)
def test_what_dst_may_overlap(arch, text, expected):
    op, target = prepared(kernel(text), arch)
    assert ", ".join(f"{alias.other} {alias.overlap.name}" for alias in ask(op.row.aliases, op, target)) == expected


def test_a_row_that_writes_a_tile_and_touches_another_must_state_its_aliases():
    with pytest.raises(ValueError, match="must state `aliases`"):
        tile_op("tcopy", "Copies.", read("src"))


SCRATCH_BYTES = [
    ("a3", "trowmax ins(8x256xf32/?) outs(8x1xf32/dn/?)", 8192),
    ("a5", "trowmax ins(8x256xf32) outs(8x1xf32/dn)", 32),
    ("a3", "trowexpandsub ins(24x64xf32, 24x1xf32/dn) outs(24x64xf32)", 768),
    ("a3", "trowexpandsub ins(256x8xf32, 256x1xf32/dn) outs(256x8xf32)", 7680),
    ("a3", "trowexpandsub ins(8x64xf32/?, 8x1xf32/dn/?) outs(8x64xf32/?)", 8192),
    ("a3", "trowexpandsub ins(8x64xf32, 8x8xf32) outs(8x64xf32)", None),
    ("a3", "ttrans ins(8x64xf32) outs(64x8xf32)", 32),
    ("a3", "ttrans ins(8x64xf32) outs(64x16xf32/64x8)", 4096),
    ("a3", "tci ins(i16) outs(1x64xi16)", 1792),
    ("a3", "tsel ins(8x32xi8, 8x64xf32, 8x64xf32) outs(8x64xf32)", 64),
    ("a3", "tprelu ins(8x64xf32, 8x64xf32) outs(8x64xf32)", 9 * 32),
    ("a3", "trem ins(2x72xi32, 2x72xi32) outs(2x72xi32)", 288 * 4),
    ("a3", "tcvt ins(8x64xf32) outs(8x64xi16)", None),
    ("a3", "tcvt ins(8x128xf32) outs(8x128xi16) {satmode = #pto<saturation_mode OFF>}", 512),
    ("a5", "tcolsum ins(7x64xf32) outs(1x64xf32) {isBinary = true}", 4 * 256),
    ("a5", "tsort32 ins(1x64xf32, 1x64xui32) outs(1x128xf32)", None),
    ("a5", "tsort32 ins(1x64xf32/1x40, 1x64xui32) outs(1x128xf32)", 256),
    ("a3", "tgather ins(8x64xf32, f32) outs(8x64xi32, 1x8xi32)", 8 * 96 * 4),
]


@pytest.mark.parametrize(("arch", "text", "size"), SCRATCH_BYTES)
def test_created_scratch(arch, text, size):
    op, _ = prepared(kernel(text), arch)
    assert (op.get("tmp") and op["tmp"].tile.size) == size


def test_a_merge_without_tmp_gets_one_for_all_its_lists():
    text = kernel("tmrgsort ins(1x64xf32, 1x128xf32) outs(1x128xf32, vector<4xi16>)").replace("%b : ", "%b no_tmp : ")
    op, _ = prepared(text, "a3")
    assert (len(op.many("srcs")), op["tmp"].tile.cols) == (2, 192)


def test_a_scalar_threshold_is_written_into_a_tile_for_each_row():
    module = parse(kernel("tgather ins(3x64xf32, f32) outs(3x64xi32, 1x8xi32)"))
    normalize(module)
    *_, gather, _ = ops = module.functions["k"].body.ops
    writes = [(op["dst"], op["offset"].constant, op["value"].name) for op in ops if op.name == "pto.tsetval"]
    assert writes == [(gather["threshold"], row, "b") for row in range(3)]


CALLS = [
    (
        "a3",
        "tsubc ins(8x64xf32, 8x64xf32, 8x64xf32) outs(8x64xf32)",
        "TSUB(dst src0 src1) pipe_barrier(PIPE_V) TADD(dst dst src2)",
    ),
    ("a5", "tsubc ins(8x64xf32, 8x64xf32, 8x64xf32) outs(8x64xf32)", "TSUB(dst src0 src1) TADD(dst dst src2)"),
    (
        "a5",
        "tdivs ins(f32, 8x64xf32) outs(8x64xf32) {precisionType = #pto<div_precision diff_compensation>}",
        "TDIVS<pto::DivAlgorithm::HIGH_PRECISION>(dst scalar src)",
    ),
    ("a3", "tfillpad ins(8x64xf32/8x3) outs(8x64xf32/pad)", "TFILLPAD(dst src)"),
    ("a3", "tfillpad ins(8x32xf32) outs(8x64xf32/pad)", "TFILLPAD<pto::TFillPadMode::Expand>(dst src)"),
    (
        "a3",
        "tmov ins(acc:16x16xf32) outs(mat:16x16xf16) {reluPreMode = #pto<relu_pre_mode normal_relu>}",
        "TMOV<{dst} {src} ReluPreMode::NormalRelu>(dst src fp)",
    ),
    (
        "a5",
        "mscatter ins(8x32xf32, 8x32xi32) outs(gm:64x32xf32) "
        "{coalesce = #pto<coalesce elem>, scatterOob = #pto<scatter_oob skip>}",
        "MSCATTER<pto::Coalesce::Elem pto::ScatterAtomicOp::None pto::ScatterOOB::Skip>(mem src idx)",
    ),
]


def calls(source, arch="a3"):
    op, target = prepared(source, arch)
    spelled = (
        f"{call.function}<{' '.join(call.template)}>({' '.join(call.args)})" for call in ask(op.row.cpp, op, target)
    )
    return " ".join(spelled).replace("<>", "")


@pytest.mark.parametrize(("arch", "text", "expected"), CALLS)
def test_calls(arch, text, expected):
    assert calls(kernel(text), arch) == expected


def test_padding_at_one_address_is_done_in_place():
    source = kernel("tfillpad ins(8x64xf32/8x3) outs(8x64xf32/pad)").replace(
        "{\n", "{\n%at = arith.constant 64 : i64\n"
    )
    assert (
        calls(source.replace("alloc_tile", "alloc_tile addr = %at")) == "TFILLPAD<pto::TFillPadMode::InPlace>(dst src)"
    )


def test_a_gather_of_rows_by_pattern_names_its_axis():
    source = kernel("tgather ins(8x64xf32) outs(4x64xf32)")
    source = re.sub(r"ins\(%a : (.*?)\)", r'ins(%a, {maskPattern = #pto.mask_pattern<P0101>} : \1, "col")', source)
    assert calls(source) == "TGATHER<{dst} {src} MaskPattern::P0101 GatherAxis::GATHER_COL>(dst src)"
