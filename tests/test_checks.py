"""The checks and the simulator say no when the planner is made to go wrong."""

import pytest
from judge import complaints, cycles, only, program_of, small_inputs
from sketch import sketch

import ptoplan
from ptoplan.constraints import planner
from ptoplan.constraints.model.orderings import DISPUTED
from ptoplan.constraints.plan import buffers, dependences, lifetimes, sync, unroll
from ptoplan.constraints.replay.faults import find_fault
from ptoplan.constraints.replay.inputs import Inputs

TWO_LIVE = "tile a; tile b; load a x 0; load b x 1; store a y 0; store b y 1"


def test_a_dropped_flag_is_caught_and_the_fallback_is_recorded(monkeypatch):
    monkeypatch.setattr(sync.Synthesis, "complete", lambda self, rare=False: None)
    function = only(ptoplan.compile(sketch("tile a at 0; load a; store a")))
    assert (function.sync.verdict, function.sync.flags) == ("proved", 0)
    assert "has a race" in function.notes[0]


def test_output_that_cannot_be_proved_is_never_returned(monkeypatch):
    monkeypatch.setattr(planner, "plan_sync", lambda *arguments: sync.Insertions())
    with pytest.raises(ptoplan.PlanRejected, match="race"):
        ptoplan.compile(sketch("tile a at 0; load a; store a"))


def test_a_moved_address_is_caught_by_the_value_check_and_by_the_simulator(monkeypatch):
    monkeypatch.setattr(lifetimes.Lifetimes, "_find_conflicts", lambda self: None)
    options = {"objective": "memory", "reorder": False, "placer": lambda problem: [0] * len(problem.sizes)}
    with pytest.raises(ptoplan.PlanRejected, match="may read another value of %a"):
        ptoplan.compile(sketch(TWO_LIVE), **options)
    monkeypatch.setattr("ptoplan.constraints.check.values.check_values", lambda source, moved: None)
    (stale, *_) = complaints(ptoplan.compile(sketch(TWO_LIVE), **options), small_inputs(0, 1))
    assert "reads another value of %a" in stale.message


def test_a_flow_lost_round_a_loop_is_caught(monkeypatch):
    flows = buffers._flows
    forward = lambda program: ((r, w) for r, w in flows(program) if w[0].location.line < r[0].location.line)  # noqa: E731
    monkeypatch.setattr(buffers, "_flows", forward)
    with pytest.raises(ptoplan.PlanRejected, match="may read another value of %a"):
        ptoplan.compile(sketch("tile a; load a; for i n {; store a y i; load a x i; }"), objective="memory")


def test_a_broken_dependence_is_caught_and_the_source_order_is_used(monkeypatch):
    class Blind:
        def apart(self, *arguments):
            return True

    build = dependences.Dependences.__init__
    monkeypatch.setattr(dependences.Dependences, "__init__", lambda self, lives, disjoint: build(self, lives, Blind()))
    swap = "tile a; tile b; load a y 0; load b y 1; store a y 1; store b y 0"
    function = only(ptoplan.compile(sketch(swap), objective="memory"))
    assert "was moved above" in function.notes[0]
    assert function.memory["vec"].peak == 8192


def test_an_unrolling_that_loses_iterations_is_caught(monkeypatch):
    factor = unroll._factor
    monkeypatch.setattr(unroll, "_factor", lambda *args: factor(*args)._replace(trips=20))
    text = sketch("for i 21 {; tile a; load a x i; exp a a; store a y i; }")
    result = ptoplan.compile(text)
    assert "unrolled" in only(result).notes[0]
    assert complaints(result, small_inputs(0, 1)) == []


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("tile a at 0; load a; sync MTE2 MTE3; store a", None),
        ("tile a at 0; load a; store a", "race"),
        ("wait V MTE2", "deadlock"),
        ("set V MTE2", "leak"),
    ],
)
def test_the_simulator_finds_each_kind_of_fault(body, verdict):
    fault = find_fault(program_of(sketch(body)), Inputs(), DISPUTED).fault
    assert (fault and fault.verdict) == verdict


def test_cycles_follow_the_latency_table():
    load, exp, store = 200 + 4096 / 59, 13 + 2 * 16 + 22, 200 + 4096 / 109
    chain = "tile a at 0; load a; sync MTE2 V; exp a a; sync V MTE3; store a"
    assert cycles(program_of(sketch(chain))) == pytest.approx(load + exp + store + 4)
    assert cycles(program_of(sketch("tile a at 0; tile b at 4096; load a; load b"))) == pytest.approx(2 * load - 200)
