"""Cross-core FIFOs: what their ops resolve to, what they touch, and what the two ends must agree on."""

import re

import pytest

import ptoplan
from ptoplan.emit.ir import print_ir
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.fifos import resolve_fifos
from ptoplan.frontend.parser import parse
from ptoplan.frontend.targets import Pipe

ACC = "!pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>"
SCALES = "!pto.tile_buf<scaling, 1x16xi64>"


def pair(ids=(0,), options="", before_push="", result="f32"):
    """A cube and a vector function joined by one FIFO for each id."""

    def inits(side, buffer):
        return "".join(
            f"""
  %buf{id} = {buffer.replace("NAME", f'name = "fifo{id}"')} -> i32
  pto.{side}_initialize_pipe {{id = {id}, dir_mask = 1, slot_size = 1024{options}}}
    (gm_slot_buffer = %gm : !pto.ptr<f32>, c2v_consumer_buf = %buf{id} : i32)"""
            for id in ids
        )

    return f"""
func.func @cube(%gm: !pto.ptr<f32>, %scale: f32) attributes {{pto.kernel_kind = #pto.kernel_kind<cube>}} {{
  {inits("aic", "pto.import_reserved_buffer {NAME, peer_func = @vector}")}
  %acc = pto.alloc_tile : {ACC}
  {before_push}
  pto.tpush_to_aiv(%acc : {ACC}) {{id = {ids[0]}, split = 0}}
  return
}}
func.func @vector(%gm: !pto.ptr<f32>) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  {inits("aiv", "pto.reserve_buffer {NAME, size = 8192, location = #pto.address_space<vec>, auto = true}")}
  %tile = pto.tpop_from_aic {{id = {ids[0]}, split = 0}} -> !pto.tile_buf<vec, 16x16x{result}>
  pto.tfree_from_aic {{id = {ids[0]}, split = 0}}
  return
}}"""


def epilogue(quant):
    return (
        f", nosplit = true, acc_push_epilogue = #pto.acc_push_epilogue<layout = nz2nd, quant = {quant}, relu = no_relu>"
    )


def effects(text, arch):
    module = parse(text, arch=arch)
    return [
        (op.name, effect.role, effect.pipe)
        for function in module.functions.values()
        for op in resolve_fifos(function, module)
        for effect in op.row.effects(op, module.target)
    ]


def test_a_pop_in_a_copy_of_the_function_resolves_to_that_copys_buffer():
    module = parse(pair(options=", local_slot_num = 2"))
    copy = module.functions["vector"].clone()
    fifo = resolve_fifos(copy, module)[copy.body.ops[2]]
    assert (fifo.buffer, fifo.gm) == (copy.body.ops[0].results[0], copy.body.args[0])
    assert (fifo.slot_size, fifo.slots, fifo.local_slots, fifo.nosplit) == (1024, 8, 2, True)


def test_both_ends_get_the_same_flags_in_order_of_id():
    module = parse(pair(ids=(7, 3)))
    assert {fifo.flag_base for f in module.functions.values() for fifo in resolve_fifos(f, module).values()} == {2}


def test_an_a3_pop_loads_from_gm_and_an_a5_slot_changes_hands_on_the_vector_pipe():
    push = ("pto.tpush_to_aiv", "entry", Pipe.FIX)
    assert effects(pair(), "a3") == [push, ("pto.tpop_from_aic", "result", Pipe.MTE2)]
    assert effects(pair(), "a5") == [
        push,
        ("pto.tpop_from_aic", "result", Pipe.V),
        ("pto.tfree_from_aic", "slot", Pipe.V),
    ]


def test_a_push_reads_the_scales_in_force():
    setter = f"%s = pto.alloc_tile : {SCALES}  pto.set_quant_vector(%s : {SCALES}) {{id = 0}}"
    text = print_ir(parse(pair(options=epilogue("qf322b8_pre_vec"), before_push=setter, result="si8")))
    assert ("pto.tpush_to_aiv", "scales", Pipe.FIX) in effects(text, "a3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pair(ids=range(9)), "16 hardware flag ids"),
        (pair().replace("slot_size = 1024", "slot_size = 512", 1), "peer to agree"),
        (pair().replace("split = 0", "split = 1", 1), "whether the pipe is split"),
        (pair().replace("id = 0, split", "id = 1, split", 1), "id = 1 to match"),
        (pair().replace("kernel_kind<cube>", "kernel_kind<vector>"), "inside a cube kernel"),
        (pair().replace('"fifo0"', '"other"', 1), "no pto.reserve_buffer named 'other'"),
        (pair().replace("gm_slot_buffer = %gm : !pto.ptr<f32>, ", ""), "gm_slot_buffer on a3"),
        (pair(options=", local_slot_num = 9"), "range 1 to 8"),
        (pair(options=epilogue("f32_f16")), "element type f16"),
        (pair(options=epilogue("qf322f16_pre_scalar"), result="f16"), "preceding pto.set_quant_scalar"),
        (pair(options=epilogue("qf322fp8_pre_scalar")), "only on a5"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_fifo_whose_ops_disagree_is_rejected(text, message):
    with pytest.raises(InputError, match=f"error: .*{message}"):
        parse(text)


@pytest.mark.parametrize(("slots", "pops", "verdict"), [(1, 2, "race"), (2, 2, "proved"), (2, 3, "race")])
def test_a_pop_races_with_the_reader_of_its_slot_and_of_no_other(slots, pops, verdict):
    tile = "!pto.tile_buf<vec, 16x16xf32>"
    head, _, _ = pair(options=f", local_slot_num = {slots}").partition("  %tile = pto.tpop")
    lap = f"""%tN = pto.tpop_from_aic {{id = 0, split = 0}} -> {tile}
      pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_IDN>]
      pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_IDN>]
      %outN = pto.alloc_tile : {tile}
      pto.texp ins(%tN : {tile}) outs(%outN : {tile})
      pto.tfree_from_aic {{id = 0, split = 0}}
    """
    text = head + "".join(re.sub(r"(?<=[tD])N\b", str(index), lap) for index in range(pops)) + "return }"
    assert ptoplan.verify(text).functions["vector"].sync.verdict == verdict
    assert ptoplan.compile(text).verdict == "proved"
