"""Addresses: the optimum, its bound, replanning, and the answer when nothing fits."""

from itertools import combinations, product
from random import Random

import pytest
from judge import complaints, only, small_inputs
from packing import interval_problem
from sketch import TILE, sketch

import ptoplan
from ptoplan.constraints.plan.packing import culprits, pack
from ptoplan.constraints.plan.stacking import stack

SIZE = 4096


def planned(body, **options):
    result = ptoplan.compile(sketch(body), **{"objective": "memory", **options})
    assert complaints(result, small_inputs(0)) == []
    return only(result)


def random_problem(seed):
    random, count = Random(seed), 5
    pairs = [pair for pair in combinations(range(count), 2) if random.random() < 0.65]
    pinned = {0: random.randrange(3)} if random.random() < 0.3 else {}
    gaps = {pair: random.choice((0, 0, 1)) for pair in pairs if random.random() < 0.25}
    return ptoplan.Problem(
        [random.randint(1, 2) for _ in range(count)],
        [{a + b - i for a, b in pairs if i in (a, b)} for i in range(count)],
        gaps | {(j, i): -gap for (i, j), gap in gaps.items()},
        pinned,
        1,
        100,
        [random.sample(range(count), 3) for _ in range(3)],
    )


@pytest.mark.parametrize("seed", range(25))
def test_the_optimum_is_that_of_exhaustive_search(seed):
    problem = random_problem(seed)
    best, quick = pack(problem), pack(problem, solver=False)
    assert problem.violation(best.offsets) is None
    lower = product(*(range(best.peak - size) for size in problem.sizes))
    assert not any(problem.violation(offsets) is None for offsets in lower)
    assert quick.lower_bound <= best.lower_bound == best.peak


def test_stacking_finds_a_perfect_fit_and_refuses_a_smaller_one():
    random, rows, slabs = Random(1), [], [(0, 64, 64)]
    while slabs:  # Cutting a full rectangle into pieces gives a problem with no byte to spare.
        start, end, size = slabs.pop()
        if len(rows) + len(slabs) > 40 or min(end - start, size) < 4:
            rows.append({"lower": start, "upper": end, "size": size})
        elif random.random() < 0.5:
            slabs[:0] = [(start, cut := random.randrange(start + 1, end), size), (cut, end, size)]
        else:
            slabs[:0] = [(start, end, cut := random.randrange(1, size)), (start, end, size - cut)]
    problem = interval_problem(rows, 64)
    offsets = stack(problem, 64, 5000)
    assert (problem.violation(offsets), problem.peak(offsets), stack(problem, 63, 5000)) == (None, 64, None)


def test_culprits_are_minimal_even_without_a_clique():
    ring = [{(i + 1) % 5, (i - 1) % 5} for i in range(5)]
    problem = ptoplan.Problem([1] * 6, [*ring, set()], {}, {}, 1, 2, [(i, (i + 1) % 5) for i in range(5)])
    assert (pack(problem).lower_bound, culprits(problem, 1)) == (3, [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("body", "tiles"),
    [
        ("tile a; tile b; tile c; load a; exp a b; exp b c; store c", 1),
        ("tile a; tile b; load a; recip a b; store b", 2),
        ("tile a; tile b; load a; exp a b; store b y 0; store a y 1", 2),
        ("if (n > 0) {; tile a; load a; store a; } else {; tile b; load b; store b; }", 1),
        ("tile w; load w; for i n {; store w y i; tile a; load a x i; store a y i; }", 2),
        ("tile w; load w; for i 1 {; store w y i; tile a; load a x i; store a y i; }", 1),
        ("tile a; tile b; load a; if (n > 0) {; load a x 1; }; load b; store b y 1; store a", 2),
    ],
)
def test_the_peak_is_what_is_live(body, tiles):
    assert planned(body, reorder=False).memory["vec"] == (tiles * SIZE, tiles * SIZE, True)


def test_reordering_lowers_the_peak_but_keeps_gm_dependences():
    body = "tile a; tile b; tile c; load a {0} 0; load b {0} 1; load c {0} 2; store a y 2; store b y 0; store c y 1"
    assert planned(body.format("x"), reorder=False).memory["vec"].peak == 3 * SIZE
    assert planned(body.format("x")).memory["vec"].peak == SIZE
    assert planned(body.format("y")).memory["vec"].peak == 2 * SIZE


def test_pinned_tiles_stay_and_free_ones_go_around_them():
    function = planned("tile a at 2048; tile b; load a; load b; add a b b; store a y 0; store b y 1")
    assert {tile.name: tile.address for tile in function.tiles} == {"a": 2048, "b": 6144}


def test_replan_follows_data_through_equal_addresses():
    body = "tile a at 65536; tile b at 65536; tile c at 131072; load a; recip b c; store c"
    function = planned(body, replan=True)
    where = {tile.name: tile.address for tile in function.tiles}
    assert (where["a"], function.memory["vec"].peak) == (where["b"], 2 * SIZE)


def test_replan_leaves_a_tile_whose_address_escapes_and_says_so():
    escape = f"%p = pto.tile_buf_addr %a : {TILE} -> !pto.ptr<f32, ub>"
    use = "%v = pto.load %p[%c0] : !pto.ptr<f32, ub>, index -> f32; pto.store %v, %x[%c0] : !pto.ptr<f32>, index, f32"
    function = planned(f"tile a at 8192; tile b at 65536; load a; {escape}; load b; store b; {use}", replan=True)
    assert {tile.name: tile.address for tile in function.tiles} == {"a": 8192, "b": 0}
    assert "%a" in function.notes[0]


def test_tiles_chosen_at_run_time_stay_live():
    chosen = f"%c = arith.cmpi sgt, %n, %c0 : index; %t = arith.select %c, %a, %b : {TILE}"
    function = planned(f"tile a; tile b; tile d; load a; load b; {chosen}; load d; store d y 1; store t", reorder=False)
    assert function.memory["vec"].peak == 3 * SIZE


def test_a_tile_that_a_loop_carries_survives_its_own_allocation():
    loop = f"%r = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> {TILE} {{"
    body = f"tile d; load d; store d y i; tile new; exp old new; scf.yield %new : {TILE}"
    function = planned(f"tile first; load first; {loop}; {body}; }}; store r x", reorder=False)
    where = {tile.name: tile.address for tile in function.tiles}
    assert where["d"] not in (where["first"], where["new"])


def test_an_overflow_names_the_tiles_the_op_and_the_rule():
    body = "tile a; tile b; tile c; load a; recip a b; store b; load c; store c"
    with pytest.raises(ptoplan.DoesNotFit) as caught:
        planned(body, budget={"vec": 6000})
    error = caught.value
    assert (error.needed, error.available, [tile.name for tile in error.culprits]) == (8192, 6000, ["%a", "%b"])
    assert "live together at this pto.trecip" in error.message
    assert "cannot run in place" in error.notes[-1][1]


def test_an_overflow_says_when_another_order_fits():
    body = "tile a; tile b; load a; load b; store a y 0; store b y 1"
    with pytest.raises(ptoplan.DoesNotFit, match="another order of the ops fits"):
        planned(body, objective="speed", budget={"vec": SIZE})


def test_a_budget_below_the_pinned_tiles_is_an_overflow():
    with pytest.raises(ptoplan.DoesNotFit):
        planned("tile a at 8192; load a; store a", budget={"vec": 8192})


def test_giving_up_is_not_reported_as_impossible(monkeypatch):
    def stacked(problem, rounds):
        yield [SIZE * index for index in range(len(problem.sizes))]

    monkeypatch.setattr("ptoplan.constraints.plan.packing.attempts", stacked)
    body = "tile a; tile b; load a; store a y 0; load b; store b y 1"
    assert planned(body, effort=0, reorder=False).memory["vec"] == (2 * SIZE, SIZE, False)
    with pytest.raises(ptoplan.SearchGaveUp) as caught:
        planned(body, effort=0, budget={"vec": SIZE})
    assert caught.value.exit_status == 3
    assert planned(body, budget={"vec": SIZE}).memory["vec"].optimal


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tile a at 194560; load a", "but a3 has 196608 bytes"),
        ("tile a at 16; load a", "multiples of 32"),
        ("tile a at 0; tile b at 256; exp a b", "disjoint, or identical"),
        ("tile a at 0; tile b at 0; recip a b", "distinct storage"),
        ("tile a at 0; for i n {; tile b at ((i % 2) * 4096); recip a b; }", "distinct storage"),
    ],
)
def test_illegal_addresses_are_refused(body, message):
    with pytest.raises(ptoplan.InputError, match=message):
        planned(body)


def test_a_reserved_buffer_is_kept_clear_and_moves_under_replan():
    reserve = '%r = pto.reserve_buffer {name = "r", size = 8192, location = <vec>, auto = false, base = 32768} -> i32'
    with pytest.raises(ptoplan.InputError, match="overlaps the reserved buffer"):
        planned(f"{reserve}; tile a at 36864; load a")
    assert planned(f"{reserve}; tile a at 40960; load a", replan=True).memory["vec"].peak == 8192 + SIZE
