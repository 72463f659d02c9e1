"""What `--objective speed` gains, in modelled cycles."""

import runpy
from pathlib import Path

import pytest
from judge import complaints, cycles, only, program_of, small_inputs
from sketch import sketch

import ptoplan
from ptoplan.constraints.model.program import steps
from ptoplan.constraints.replay.inputs import Inputs

EXAMPLES = Path(__file__).parent.parent / "examples"
LOOP = "for i {} {{; tile a{}; load a x i; exp a a; store a y i; }}"


def example(name, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return str(runpy.run_path(str(EXAMPLES / f"{name}.py"))["build"]())


@pytest.mark.parametrize(("name", "argument", "step"), [("vector_add", "rows", 16), ("gemm", "depth", 64)])
def test_a_plain_kernel_is_as_fast_as_one_pipelined_by_hand(name, argument, step, monkeypatch):
    by_hand = example(f"{name}_pipelined", monkeypatch)
    assert ptoplan.verify(by_hand).verdict == "proved"
    ours = only(ptoplan.compile(example(name, monkeypatch))).program
    for trips in (1, 2, 3, 7, 64, 1001):
        arguments = {argument: trips * step}
        assert cycles(ours, **arguments) <= 1.03 * cycles(program_of(by_hand), **arguments)


def test_rotation_is_right_for_every_trip_count_and_bounded_by_max_slots():
    text = sketch(LOOP.format("n", ""))
    results = [ptoplan.compile(text, max_slots=slots) for slots in (1, 2, 8)]
    for result in results:
        assert complaints(result, [Inputs(0, {"%n": n}) for n in range(-1, 19)]) == []
    single, double, free = (cycles(only(result).program, n=100) for result in results)
    assert free <= double < 0.6 * single
    assert [result.ir.count("pto.tload") for result in results[:2]] == [1, 2]


def test_a_value_carried_between_iterations_is_not_rotated_apart():
    body = "tile sum; load sum; for j m {; for i n {; tile a; load a x i; add sum a sum; }; store sum y j; }"
    assert complaints(ptoplan.compile(sketch(body)), small_inputs(0, 12)) == []


def test_independent_chains_share_barriers():
    chains = "; ".join(f"tile t{k}; load t{k} x {k}" for k in range(2))
    chains += "".join(f"; {f'exp t{k} t{k}; ' * 8} store t{k} y {k}" for k in range(2))
    kept, free = (only(ptoplan.compile(sketch(chains), reorder=reorder)) for reorder in (False, True))
    assert free.sync.barriers < kept.sync.barriers
    assert free.cycles < kept.cycles


def test_replan_beats_the_given_addresses_and_keeping_them_keeps_the_order():
    text = sketch(LOOP.format("n", " at 0"))
    kept, free = (only(ptoplan.compile(text, replan=replan)) for replan in (False, True))
    assert [step.op.name for step in steps(kept.program.body)] == ["pto.tload", "pto.texp", "pto.tstore"]
    assert cycles(free.program, n=50) < 0.6 * cycles(kept.program, n=50)


def test_a_budget_limits_rotation():
    function = only(ptoplan.compile(sketch(LOOP.format("n", "")), budget={"vec": 9000}))
    assert function.memory["vec"].peak == 8192


def test_a_huge_trip_count_is_extrapolated():
    short, long = (only(ptoplan.compile(sketch(LOOP.format(n, " at 0")))).cycles for n in (10, 10**9))
    assert long == pytest.approx(short * 10**8, rel=0.01)


def test_a_deep_nest_of_loops_is_planned_and_timed():
    loops = "".join(f"for i{depth} 3 {{;" for depth in range(30))
    function = only(ptoplan.compile(sketch(f"{loops} tile a; load a x i29; exp a a; store a y i29 {'; }' * 30}")))
    assert (function.sync.verdict, function.notes) == ("proved", [])
    assert 3**30 * 60 < function.cycles < 3**30 * 600


def test_a_loop_that_no_seeded_run_reaches_is_rotated_too():
    text = sketch(f"if (m > 4000) {{; {LOOP.format('n', '')}; }}")
    single, free = (only(ptoplan.compile(text, max_slots=slots)) for slots in (1, 16))
    assert cycles(free.program, n=100, m=4001) < 0.6 * cycles(single.program, n=100, m=4001)
    assert free.cycles > 400
