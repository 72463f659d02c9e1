"""`compare`: its planners, its peer, its bounds and its means."""

import json
import os
import sys

import pytest
from small_kernels import PLAIN, RACY, TOO_BIG

import ptoplan
from ptoplan import Kernel, Problem, cli, heuristics
from ptoplan.peer import find_ptoas
from ptoplan.scores import ComparedFunction, Comparison, Mean, Score
from ptoplan.shim import write_shim

TILE = 16 * 256 * 4
OURS = ["speed", "memory", "given", "no-reuse", "first-fit", "largest-first", "best-fit", "barriers"]


def only(text, *planners, **options):
    (function,) = ptoplan.compare(text, planners=planners, **options).functions.values()
    return function


def fake_ptoas(folder, script):
    """A command that answers `--version` as ptoas does, and otherwise runs the script on its input `text`."""
    folder.mkdir(exist_ok=True)
    head = f"#!{sys.executable}\nimport sys\nif '--version' in sys.argv: print('ptoas 0.80'); sys.exit()\n"
    (folder / "ptoas").write_text(f"{head}text = sys.stdin.read()\n{script}\n")
    (folder / "ptoas").chmod(0o755)
    return str(folder / "ptoas")


def test_each_planner_gets_a_checked_score():
    function = only(RACY, *OURS, replay=True)
    scores = function.scores
    assert list(scores) == OURS
    assert {(score.verdict, score.same_values) for score in scores.values()} == {("proved", True)}
    assert (function.kind, function.lower_bounds) == ("vector", {"vec": TILE})
    assert [scores[name].bytes for name in ("memory", "no-reuse", "given")] == [TILE, 2 * TILE, 65536 + TILE]
    assert [scores[name].gap for name in ("memory", "no-reuse")] == [0, 1]
    assert (scores["barriers"].flags, scores["barriers"].full_barriers_in_loops) == (0, 3)
    assert scores["given"].full_barriers_in_loops == 0
    speed, given, barriers = (scores[name].cycles["default"] for name in ("speed", "given", "barriers"))
    assert function.cycle_bounds["busiest-pipe"]["default"] < speed < given < barriers
    assert scores["speed"].cycles["device-fitted"] != speed


def test_a_kernel_without_addresses_has_no_given_row():
    assert list(only(PLAIN, "given", "first-fit").scores) == ["first-fit"]


def test_a_failure_is_a_score():
    function = only(TOO_BIG, "memory", "no-reuse")
    assert [score.verdict for score in function.scores.values()] == ["failed", "failed"]
    assert "no placement exists" in function.scores["memory"].error
    assert "196608 are available" in function.scores["no-reuse"].error


def test_the_heuristics_differ_as_their_names_say():
    # Pinned buffers leave holes of 96 bytes at 0 and of 32 bytes at 128.
    conflicts = [{2, 3}, {2, 3}, {0, 1, 3}, {0, 1, 2}, set()]
    problem = Problem([32, 32, 32, 96, 32], conflicts, {}, {0: 96, 1: 160}, 32, 1024)
    assert heuristics.first_fit(problem)[2:] == [0, 192, 0]
    assert heuristics.largest_first(problem)[2:] == heuristics.best_fit(problem)[2:] == [128, 0, 0]
    assert heuristics.no_reuse(problem)[2:] == [0, 192, 32]


def spread(problem):
    return [index * 32768 for index in range(len(problem.sizes))]


def forgets_conflicts(problem):
    for others in problem.conflicts:
        others.clear()
    return [32 * index for index in range(len(problem.sizes))]


def test_a_plug_in_is_scored():
    score = only(PLAIN, spread).scores["spread"]
    assert (score.verdict, score.peaks) == ("proved", {"vec": 32768 + TILE})


@pytest.mark.parametrize(
    ("placer", "error"),
    [
        (forgets_conflicts, "overlap"),
        (lambda problem: [0], "1 offsets for 2 buffers"),
        (lambda problem: [0.0, 16384.0], "TypeError"),
        (lambda problem: 1 / 0, "ZeroDivisionError"),
        (lambda problem: sys.exit(), "SystemExit"),
    ],
)
def test_a_wrong_plug_in_fails_alone(placer, error):
    wrong, right = only(PLAIN, placer, "first-fit").scores.values()
    assert (wrong.verdict, right.verdict) == ("failed", "proved")
    assert error in wrong.error


@pytest.mark.parametrize("choice", ["quickest", "no_such_module:place", "no_such_file.py", "os:sep"])
def test_a_choice_that_is_no_planner_is_refused(choice):
    with pytest.raises(ValueError, match=choice.partition(":")[0]):
        ptoplan.compare(PLAIN, planners=[choice])


def test_our_shim_is_not_taken_for_ptoas(tmp_path, monkeypatch):
    write_shim(str(tmp_path / "shim"))
    real = fake_ptoas(tmp_path / "real", "")
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / name) for name in ("shim", "real")))
    assert find_ptoas().command == real
    assert find_ptoas(str(tmp_path / "shim/ptoas")) is None
    assert "ptoas" not in [planner.name for planner in ptoplan.choose_planners(ptoas=str(tmp_path / "absent"))]
    with pytest.raises(ValueError, match="not found"):
        ptoplan.choose_planners(["ptoas"], str(tmp_path / "absent"))


def test_ptoas_is_judged_by_our_verifier_and_gets_the_inputs_level(tmp_path):
    command = fake_ptoas(tmp_path, "assert '--pto-level=level3' in sys.argv\nprint(text)")
    scores = only(RACY, *ptoplan.choose_planners(["ptoas", "ptoas-by-size"], command)).scores
    assert list(scores) == ["ptoas"]
    assert (scores["ptoas"].verdict, scores["ptoas"].peaks) == ("race", {"vec": 65536 + TILE})


def test_ptoas_gets_our_spelling_if_it_cannot_read_the_inputs_and_its_answers_are_kept(tmp_path):
    command = fake_ptoas(tmp_path, "sys.exit('x: error: old spelling' if '// old' in text else 'x: error: overflow')")
    planners = ptoplan.choose_planners(["ptoas"], command, str(tmp_path / "cache"))
    assert only(f"// old\n{PLAIN}", *planners).scores["ptoas"].error == "overflow"
    os.remove(command)
    assert only(f"// old\n{PLAIN}", *planners).scores["ptoas"].error == "overflow"


def test_a_scalar_from_a_tile_has_one_value_however_the_kernel_is_printed(tmp_path):
    k = Kernel("k")
    tile = k.tile("t", (8, 64), "i32")
    with k.loop(0, k.tgetval(tile, 0).to("index")):
        k.tadd(tile, tile, out=tile)
    printed = "\n" * 7 + ptoplan.compile(k, placer=heuristics.first_fit).ir
    ptoas = ptoplan.choose_planners(["ptoas"], fake_ptoas(tmp_path, f"print({printed!r})"))
    ours, theirs = only(k, "first-fit", *ptoas).scores.values()
    assert ours.cycles == theirs.cycles


@pytest.mark.parametrize("trips", [5, 1000])
def test_with_unlimited_buffers_only_the_first_load_and_the_last_block_are_not_hidden(trips):
    bounds = only(
        PLAIN.replace("to %count", "to %trips").replace("scf.for", f"%trips = arith.constant {trips} : index\nscf.for")
    ).cycle_bounds
    loads, add, store = trips * TILE / 59, 10 + 2 * 64 + 14, 200 + TILE / 109
    assert bounds["busiest-pipe"]["default"] == pytest.approx(loads, abs=1)
    assert bounds["unlimited-buffers"]["default"] == pytest.approx(200 + loads + add + store, rel=0.01)


def test_the_trade_off_runs_from_the_smallest_plan_to_the_fastest():
    function = only(PLAIN, "memory", "speed", trade_off=True)
    smallest, *between, fastest = function.trade_off
    assert (smallest, fastest) == tuple(function.scores.values())
    assert any(smallest.bytes < score.bytes < fastest.bytes for score in between)


def test_a_mean_covers_the_kernels_that_both_planners_managed():
    def comparison(*sizes):
        scores = [Score("proved", None, {"vec": n}, {"default": 10}) if n else Score.failure("no") for n in sizes]
        return Comparison("k", {"k": ComparedFunction("vector", {}, {}, dict(zip(("speed", "ptoas"), scores)))})

    summary = ptoplan.summarize([comparison(1, 2), comparison(1, 8), comparison(5, 0), comparison(0, 3)])
    standing = summary.standings["vector"]["speed"]
    assert (summary.baseline, standing.kernels, standing.failed, standing.proved) == ("ptoas", 4, 1, 3)
    assert standing.bytes == Mean(pytest.approx(0.25), 2)


def test_the_command_takes_folders_and_plug_in_files_with_workers(tmp_path, capfd):
    (folder := tmp_path / "k[1]").mkdir()
    for name, text in {"a.pto": PLAIN, "b.pto": TOO_BIG, "c.pto": "nonsense"}.items():
        (folder / name).write_text(text)
    (plugin := tmp_path / "mine.py").write_text("from ptoplan.heuristics import no_reuse as place")
    outputs = ["--json", str(tmp_path / "rows"), "--summary", str(tmp_path / "means")]
    assert cli.main(["compare", str(folder), "--planners=first-fit", f"--planner={plugin}", "-j2", *outputs]) == 1
    good, big, bad = map(json.loads, (tmp_path / "rows").read_text().splitlines())
    assert good["functions"]["double"]["scores"][str(plugin)]["peaks"] == {"vec": 2 * TILE}
    assert (big["functions"]["k"]["scores"]["first-fit"]["verdict"], bad["error"]["kind"]) == ("failed", "InputError")
    standing = json.loads((tmp_path / "means").read_text())["standings"]["vector"][str(plugin)]
    assert standing["bytes"] == {"ratio": pytest.approx(2), "kernels": 1}
    assert "2.000 (1)" in capfd.readouterr().out
