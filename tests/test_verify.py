"""Verdicts on hand-written sync, their witnesses and their certificates."""

import re

import cvc5
import pytest
from judge import only
from sketch import TILE, sketch

import ptoplan
from ptoplan.constraints.check import invariant

A = "tile a at 0;"
PASS = "load a x i; sync MTE2 V; exp a a; sync V MTE3; store a y i;"


def ring(slots, first_wait=None):
    """No priming: a slot's flag is set only if a later iteration will wait for it."""
    return f"""for i n {{
        tile a at ((i % {slots}) * 4096)
        if (i > {slots - 1 if first_wait is None else first_wait}) {{; wait MTE3 MTE2 (i % {slots}); }}
        {PASS}
        if ((i + {slots}) < n) {{; set MTE3 MTE2 (i % {slots}); }}
    }}"""


def toggled(step):
    return f"""set MTE3 MTE2 0; set MTE3 MTE2 1
    %last = scf.for %j = %c0 to %m step %c1 iter_args(%outer = %c0) -> index {{
      %after = scf.for %i = %c0 to %n step %c1 iter_args(%slot = %outer) -> index {{
        tile a at (slot * 4096); wait MTE3 MTE2 slot; {PASS} set MTE3 MTE2 slot; barrier MTE3
        %next = {step} : index; scf.yield %next : index
      }}
      scf.yield %after : index
    }}
    wait MTE3 MTE2 0; wait MTE3 MTE2 1"""


def while_loop(back_edge):
    return f"""{A} %end = scf.while (%at = %c0) : (index) -> index {{
        %more = arith.cmpi slt, %at, %n : index; scf.condition(%more) %at : index
    }} do {{
    ^bb0(%i: index):
        {PASS} {back_edge}; %next = arith.addi %i, %c1 : index; scf.yield %next : index
    }}"""


def locked(pipe, id, body):
    op = {"MTE2": "TLOAD", "V": "TVEC", "MTE3": "TSTORE_VEC"}[pipe]
    return f"pto.get_buf[#pto.pipe_event_type<{op}>, {id}]; {body}; pto.rls_buf[#pto.pipe_event_type<{op}>, {id}];"


def verdict(body, arch="a3", **options):
    return ptoplan.verify(sketch(body, arch), **options).verdict


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{A} for i n {{; {PASS} sync MTE3 MTE2; }}", "proved"),
        (f"{A} for i n {{; {PASS} }}", "race"),
        (f"{A} for i 1 {{; {PASS} }}", "proved"),
        (f"{A} load a; sync MTE2 V; sync V MTE3; store a", "proved"),
        (f"{A} load a; sync V MTE3; sync MTE2 V; store a", "race"),
        (f"{A} load a; sync MTE2 S; store a", "proved"),
        (f"{A} load a; for i n {{; sync MTE2 V; }}; exp a a", "race"),
        (f"{A} load a; if (n > 0) {{; set MTE2 V; }}; if (0 < n) {{; wait MTE2 V; exp a a; }}", "proved"),
        (f"{A} load a; if (n > 0) {{; set MTE2 V; }}; if (n > 1) {{; wait MTE2 V; exp a a; }}", "leak"),
        ("if (n > 0) {; set MTE2 V; }; wait MTE2 V", "deadlock"),
        ("wait V MTE2; set MTE2 V; wait MTE2 V; set V MTE2", "deadlock"),
        ("set MTE2 V; set MTE2 V; wait MTE2 V; wait MTE2 V", "invalid"),
        ("sync M V", "invalid"),
        ("for i n {; sync MTE2 V i; }", "invalid"),
        (f"{A} tile b at 4096; load a; load b; sync MTE2 V; exp a a; exp b b", "proved"),
        (f"{A} tile b at 4064; load a; sync MTE2 V; exp a a; load b", "race"),
        (f"{A} tile b at 4096; store a y 1; load b y 1", "race"),
        (f"{A} tile b at 4096; store a y n; load b y (n + 1)", "proved"),
        (f"{A} tile b at 4096; store a y (n * 3); load b y (m + 700)", "race"),
        (f"{A} for i n {{; store a y i; }}", "proved"),
        (f"{A} for j m {{; for i n {{; store a y i; }}; }}", "race"),
        ("tile a; tile b; load a; sync MTE2 V; exp a a; load b", "proved"),
        ("tile a; load a; exp a a", "race"),
        *[(ring(slots), "proved") for slots in (2, 3, 8)],
        (ring(2, first_wait=2), "race"),
        (toggled("arith.subi %c1, %slot"), "proved"),
        (toggled("arith.xori %slot, %c1"), "proved"),
        (toggled("arith.addi %slot, %c1"), "deadlock"),
        (while_loop("sync MTE3 MTE2"), "proved"),
        (while_loop(""), "race"),
    ],
)
def test_verdicts(body, expected):
    assert verdict(body) == expected


def test_a3_needs_a_vector_barrier_and_a5_does_not():
    chain = f"{A} tile b at 4096; exp a b; recip b a"
    short = sketch(chain).replace("16x64", "1x64")
    assert ptoplan.verify(short).verdict == "race"
    assert ptoplan.verify(short.replace('"a3"', '"a5"')).verdict == "proved"


def test_mutexes_order_sections_across_pipes():
    sections = [locked("MTE2", 0, "load a x i"), locked("V", 0, "exp a a"), locked("MTE3", 0, "store a y i")]
    assert verdict(f"{A} for i n {{; {' '.join(sections)} }}", "a5") == "proved"
    sections[1] = locked("V", 1, "exp a a")
    assert verdict(f"{A} for i n {{; {' '.join(sections)} }}", "a5") == "race"


def test_a_private_helper_is_checked_where_it_is_called():
    helper = f"""func.func private @finish(%t: {TILE}) {{
        pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        pto.texp ins(%t : {TILE}) outs(%t : {TILE})
        return }}"""
    call = f"func.call @finish(%a) : ({TILE}) -> ()"
    assert ptoplan.verify(sketch(f"{A} load a; set MTE2 V; {call}", before=helper)).verdict == "proved"
    assert ptoplan.verify(sketch(f"{A} set MTE2 V; load a; {call}", before=helper)).verdict == "race"


def test_a_witness_is_small_and_names_the_missing_order():
    witness = only(ptoplan.verify(sketch(f"{A} for i n {{; {PASS} }}"))).sync.witness
    first, second = witness.events
    assert (witness.arguments, witness.bytes, witness.space) == ({"%n": 2}, (0, 4096), "vec")
    assert ([n for _, n in first.iterations], [n for _, n in second.iterations], second.op) == ([0], [1], "pto.tload")
    assert "PIPE_MTE2 across the back edge" in witness.missing


def test_a_fault_at_a_late_iteration_is_found():
    body = f"{A} for i n {{; load a x i; if (i < 777) {{; sync MTE2 MTE3; }}; store a y i; barrier ALL; }}"
    assert only(ptoplan.verify(sketch(body))).sync.witness.arguments == {"%n": 778}


def test_a_fault_too_late_to_replay_is_unknown_and_never_proved():
    body = f"{A} for i n {{; load a x i; if (i < 99999999) {{; sync MTE2 MTE3; }}; store a y i; barrier ALL; }}"
    assert verdict(body) == "unknown"


def test_a_kernel_that_never_returns_is_not_proved():
    forever = "scf.while : () -> () {; %yes = arith.constant true; scf.condition(%yes); } do {; scf.yield; }"
    assert "vacuous" in only(ptoplan.verify(sketch(forever))).sync.reason


@pytest.mark.parametrize(
    ("body", "name", "strict"),
    [
        (f"{A} load a; load a", "load-after-load", "race"),
        (f"{A} tile b at 4096; exp a b; exp b b", "long-vector-chain", "race"),
        ("for i n {; sync MTE2 V; }", "overrun", "invalid"),
    ],
)
def test_disputed_orderings_are_listed_and_strict_refuses_them(body, name, strict):
    assert only(ptoplan.verify(sketch(body))).sync.assumes == [name]
    assert verdict(body, strict=True) == strict


def test_pointers_are_distinct_unless_they_may_alias():
    body = f"{A} tile b at 4096; store a y; load b x"
    assert (verdict(body), verdict(body, may_alias=True)) == ("proved", "race")


def test_unnecessary_sync_is_named_and_can_all_go_together():
    body = f"{A} load a; sync MTE2 V 0; sync MTE2 V 1; barrier V; exp a a; barrier ALL"
    spare = [sync.what for sync in only(ptoplan.verify(sketch(body))).unnecessary]
    assert spare == ["the flag MTE2->V id 0", "the barrier on PIPE_V"]


def by_cvc5(script):
    terms = cvc5.TermManager()
    solver, symbols = cvc5.Solver(terms), cvc5.SymbolManager(terms)
    parser = cvc5.InputParser(solver, symbols)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script.replace("(set-info :status unsat)", ""), "obligation")
    answers = []
    while not (command := parser.nextCommand()).isNull():
        answers.append(command.invoke(solver, symbols))
    return "".join(answers).strip()


@pytest.mark.parametrize("body", [ring(2), f"{A} for i n {{; store a y i; }}", while_loop("sync MTE3 MTE2")])
def test_cvc5_confirms_the_obligations(body):
    scripts = only(ptoplan.verify(sketch(body))).smt2()
    assert scripts
    assert {by_cvc5(script) for script in scripts} == {"unsat"}


def test_cvc5_rejects_a_tampered_invariant():
    script = only(ptoplan.verify(sketch(f"{A} for i n {{; {PASS} sync MTE3 MTE2; }}"))).smt2()[0]
    sets = list(re.finditer(r"\(or false \(<= [^\n]*\)\)(?=\)\n)", script))
    answers = {by_cvc5(f"{script[: found.start()]}false{script[found.end() :]}") for found in sets}
    assert "sat" in answers


def test_z3_catches_a_dataflow_that_forgets_loops(monkeypatch):
    solve = invariant.Invariant.solve

    def forgetful(self, without=()):
        return {segment: dict.fromkeys(state, 0) for segment, state in solve(self, without).items()}

    monkeypatch.setattr(invariant.Invariant, "solve", forgetful)
    assert verdict(f"{A} for i n {{; {PASS} }}") == "race"
    assert verdict(f"{A} for i n {{; {PASS} sync MTE3 MTE2; }}") == "unknown"


def extract_then_load(column, address):
    """An extract of 64 columns from a mat tile, of which each 16 take 2 KiB, and then a load of 2 KiB."""
    k = ptoplan.Kernel("k", core="cube")
    source = k.window(k.view(k.pointer("x", "f16"), (64, 16)), (0, 0), (64, 16))
    wide, left = k.tile("wide", (64, 128), "f16", "mat", addr=0), k.tile("left", (64, 64), "f16", "left", addr=0)
    k.textract(wide, 0, column, out=left)
    k.tload(source, out=k.tile("next", (64, 16), "f16", "mat", addr=address))
    return k


@pytest.mark.parametrize(
    ("column", "address", "expected"),
    [(64, 6144, "proved"), (64, 8192, "race"), (0, 6144, "race"), (0, 8192, "proved"), (32, 10240, "race")],
)
def test_an_extract_from_a_boxed_tile_conflicts_only_around_its_window(column, address, expected):
    kernel = extract_then_load(column, address)
    sync = only(ptoplan.verify(kernel)).sync
    assert (sync.verdict, sync.assumes) == (expected, ["fractal-window"] * (expected == "proved"))
    assert ptoplan.verify(kernel, strict=True).verdict == "race"
    assert only(ptoplan.compile(kernel)).sync.flags == 1
