"""The sync that `compile` inserts: enough, no more, and with overlap kept."""

import re

import pytest
from judge import complaints, cycles, only, small_inputs
from sketch import TILE, sketch
from test_verify import PASS, ring

import ptoplan

SINGLE = f"tile a at 0; for i n {{; {PASS} }}".replace("sync MTE2 V;", "").replace("sync V MTE3;", "")
WORK = "load a x i; exp a a; store a y i"


def compiled(body, arch="a3", before="", **options):
    result = ptoplan.compile(sketch(body, arch, before), **options)
    assert result.verdict == "proved"
    assert complaints(result, small_inputs(0, 6)) == []
    assert [note for function in result.functions.values() for note in function.notes] == []
    return result


def flags(result):
    return re.findall(r"set_flag\[<PIPE_(\w+)>, <PIPE_(\w+)>", result.ir)


def barriers(result):
    return re.findall(r"barrier <PIPE_(\w+)>", result.ir)


def test_a_loop_gets_one_flag_for_each_handover_and_one_back():
    result = compiled(SINGLE)
    assert flags(result) == [("MTE3", "MTE2"), ("MTE2", "V"), ("V", "MTE3"), ("MTE3", "MTE2")]
    assert barriers(result) == ["ALL"]
    assert only(ptoplan.verify(result.ir)).unnecessary == []


def test_a_flag_that_others_imply_is_left_out():
    assert flags(compiled("tile a at 0; tile b at 4096; load a; exp a b; store b y 0; store a y 1")) == [
        ("MTE2", "V"),
        ("V", "MTE3"),
    ]


def test_only_a3_gets_vector_barriers_and_independent_ops_share_one():
    body = "tile a at 0; tile b at 4096; exp a a; exp b b; exp a a; exp b b"
    assert (barriers(compiled(body)), barriers(compiled(body, "a5"))) == (["V", "ALL"], ["ALL"])


def test_an_invariant_wait_stays_out_of_the_loop():
    ir = compiled("tile a at 0; load a; for i n {; store a y i; }").ir
    assert ir.index("wait_flag") < ir.index("scf.for")


@pytest.mark.parametrize(("block", "expected"), [("i", ["ALL"]), ("0", ["MTE3", "ALL"])])
def test_stores_get_a_barrier_only_if_they_can_overlap(block, expected):
    assert barriers(compiled(f"tile a at 0; for i n {{; store a y {block}; }}")) == expected


def test_sync_that_only_a_negative_argument_needs_runs_only_then():
    clamped = "%at = arith.addi %m, %i : index; %block = arith.maxsi %at, %c0 : index"
    program = only(compiled(f"tile a at 0; for i n {{; {clamped}; store a y block; }}")).program
    assert cycles(program, n=8, m=-1) > cycles(program, n=8, m=0) + 7 * 200


@pytest.mark.parametrize(
    "body",
    [
        f"for i n {{; tile a at ((i % 2) * 4096); {WORK}; }}",
        f"tile a at 0; tile b at 4096; for i n {{; if ((i % 2) == 0) {{; {WORK}; }} else {{;"
        " load b x i; exp b b; store b y i; }; }",
        f"%at = arith.constant 0 : i64; %two = pto.alloc_multi_tile addr = %at : !pto.multi_tile_buf<{TILE}, count=2>;"
        " for i n {; %c2 = arith.constant 2 : index; %slot = arith.remui %i, %c2 : index;"
        f" %a = pto.multi_tile_get %two[%slot] : !pto.multi_tile_buf<{TILE}, count=2> -> {TILE}; {WORK}; }}",
        "tile p at 0; tile q at 4096;"
        f" %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %p, %b = %q) -> ({TILE}, {TILE}) {{;"
        f" {WORK}; scf.yield %b, %a : {TILE}, {TILE}; }}",
    ],
)
def test_a_ping_pong_loop_overlaps_however_it_is_written(body):
    assert cycles(only(compiled(body)).program, n=41) < 0.6 * cycles(only(compiled(SINGLE)).program, n=41)


def test_more_live_flags_than_ids_are_merged_without_a_full_barrier():
    tiles = "; ".join(f"tile t{k} at {4096 * k}" for k in range(12))
    loads = "; ".join(f"load t{k} x {k}" for k in range(1, 12))
    uses = "; ".join(f"add t0 t{k} t0" for k in range(1, 12))
    result = compiled(f"{tiles}; for i n {{; {loads}; {uses}; }}; store t0")
    assert barriers(result).count("ALL") == 1
    assert only(result).plan.shared_waits


def test_flags_with_the_scalar_pipe_leave_id_0_to_the_library():
    body = f"tile a at 0; load a; %v = pto.tgetval ins(%a, %c0 : {TILE}, index) outs : f32; exp a a"
    assert set(re.findall(r"PIPE_S>.*EVENT_ID(\d)", compiled(body).ir)) == {"1"}


def test_correct_hand_written_sync_is_kept_and_nothing_is_added():
    text = sketch(ring(2) + "; barrier ALL")
    assert only(ptoplan.compile(text)).sync[3:5] == only(ptoplan.verify(text)).sync[3:5]


def test_partial_sync_is_completed():
    guarded = "if (i > 0) {; wait MTE3 MTE2 5; }; load a x i; exp a a; sync V MTE3 3; store a y i; set MTE3 MTE2 5"
    result = compiled(f"tile a at 0; for i n {{; {guarded}; }}; if (n > 0) {{; wait MTE3 MTE2 5; }}")
    assert flags(result) == [("MTE2", "V"), ("V", "MTE3"), ("MTE3", "MTE2")]


@pytest.mark.parametrize(("body", "verdict"), [("wait V MTE2", "deadlock"), ("set V MTE2", "leak")])
def test_hand_written_sync_that_hangs_or_leaks_is_an_error(body, verdict):
    with pytest.raises(ptoplan.SyncError) as error:
        ptoplan.compile(sketch(f"{SINGLE}; {body}"))
    assert error.value.sync.verdict == verdict


def test_strict_sync_cannot_overrun():
    body = "tile a at 0; for i n {; load a x i; }; tile b at 4096; for i n {; store b y i; load a y i; barrier MTE2; }"
    assert only(compiled(body)).sync.assumes == ["overrun"]
    assert only(ptoplan.verify(compiled(body, strict=True).ir, strict=True)).sync.verdict == "proved"


def test_without_sync_a_race_is_a_warning():
    result = ptoplan.compile(sketch(SINGLE), sync=False)
    assert (result.verdict, flags(result)) == ("race", [])
    assert "warning: race" in result.warnings[0]


def test_a_helper_with_tiles_is_planned_with_its_caller():
    helper = f"""func.func private @twice(%t: {TILE}) {{
        %own = pto.alloc_tile : {TILE}
        pto.trecip ins(%t : {TILE}) outs(%own : {TILE})
        pto.trecip ins(%own : {TILE}) outs(%t : {TILE})
        return }}"""
    result = compiled(f"tile a; load a; func.call @twice(%a) : ({TILE}) -> (); store a", before=helper)
    assert (list(result.functions), barriers(result)) == (["k"], ["V", "ALL"])


def test_a_scalar_load_of_stored_bytes_waits_and_warns_about_the_cache():
    result = compiled("tile a at 0; store a; %v = pto.load %y[%c1] : !pto.ptr<f32>, index -> f32")
    assert (flags(result), only(result).sync.assumes) == ([("MTE3", "S")], ["scalar-cache-coherent"])
    assert "cache line" in result.warnings[0]


def test_a_loop_waits_once_for_all_that_a_pipe_did_before_it():
    body = "tile a at 0; tile b at 4096; load a; load b; for i n {; store a y i; store b x i; }"
    assert flags(compiled(body)) == [("MTE2", "MTE3")]


def ping_pong_loops(second):
    first = "for i n {; load a x i; load b x i; exp a c; exp b c; }"
    return f"tile a at 0; tile b at 4096; tile c at 8192; {first}; {second}"


@pytest.mark.parametrize("around", ["{}", "if (n > 2) {{; {}; }}", "for k n {{; {}; }}"])
def test_loops_over_the_same_buffers_hand_their_flags_on(around):
    result = compiled(ping_pong_loops(around.format("for j m {; load a y j; load b y j; exp a c; exp b c; }")))
    # Two are primed and each loop sets two. None lies between the loops.
    assert flags(result).count(("V", "MTE2")) == 6
    assert set(re.findall(r"<PIPE_V>, <PIPE_MTE2>, <EVENT_ID(\d)", result.ir)) == {"0", "1"}


def test_a_handed_on_flag_does_not_stand_in_for_work_between_the_loops():
    result = compiled(ping_pong_loops("exp b c; for j m {; load b y j; load a y j; exp b c; exp a c; }"))
    assert flags(result).count(("V", "MTE2")) == 7


def test_stores_at_a_clamped_quotient_and_remainder_need_a_barrier_only_for_a_negative_argument():
    clamp = "%{0} = arith.maxsi %{1}, %c0 : index"
    head = "%c8 = arith.constant 8 : index; %q = arith.divsi %m, %c8 : index; %whole = arith.muli %q, %c8 : index"
    head += "; %r = arith.subi %m, %whole : index; %first = arith.muli %r, %c16 : index"
    place = "%h = arith.addi %first, %i : index; %g = arith.divsi %h, %c8 : index; %c = arith.remsi %h, %c8 : index"
    place += "; %g8 = arith.muli %g, %c8 : index; %line = arith.addi %g8, %q : index"
    place += f"; {clamp.format('row', 'line')}; {clamp.format('column', 'c')}"
    result = compiled(f"tile a at 0; {head}; for i 16 {{; {place}; store a y ((row * 8) + column); }}")
    assert barriers(result) == ["MTE3", "ALL"]
    assert re.search(r"scf.if %m_is_negative\w* {\s*pto.barrier <PIPE_MTE3>", result.ir)
