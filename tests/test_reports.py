"""Reports: what they hold, and what a browser makes of them."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from small_kernels import HANGS, PLAIN, RACY, TOO_BIG, doubling

import ptoplan
from ptoplan import Kernel, cli

MARKUP = "<img src=x onerror=alert(1)><!--<script>"
needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


@pytest.fixture
def report(tmp_path):
    """Runs a command on a kernel, and gives its status and the sections in its page."""

    def run(command, text, *options, name="k.pto"):
        (tmp_path / name).write_text(str(text))
        status = cli.main([command, str(tmp_path / name), *options, "--report", str(tmp_path / "report.html")])
        data = re.search(r'type="application/json">(.*?)</script>', (tmp_path / "report.html").read_text())
        return status, json.loads(data[1])

    return run


@pytest.fixture
def browse(tmp_path):
    """Opens the last report in a browser, and gives the value of a JavaScript expression."""

    def evaluate(expression):
        probe = f"""<script>const all = (selector) => [...document.querySelectorAll(selector)];
            const press = (name) => all("button").findLast((button) => button.textContent === name).click();
            document.title = JSON.stringify({expression});</script>"""
        (tmp_path / "probed.html").write_text((tmp_path / "report.html").read_text() + probe)
        quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
        command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
        command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
        command += ["--enable-logging=stderr", "--window-size=1280,900", "--dump-dom"]
        done = subprocess.run(
            [*command, (tmp_path / "probed.html").as_uri()], capture_output=True, text=True, timeout=120
        )
        assert "CONSOLE" not in done.stderr
        return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", done.stdout, re.DOTALL)[1]))

    return evaluate


def witness(section):
    timeline = section["timeline"]
    return [timeline["instructions"][timeline["executed"][index]] for index in timeline["witness"]]


def test_the_memory_map_has_each_tile_from_its_write_to_its_last_read(report):
    _, (section,) = report("compile", RACY)
    (space,) = section["memory"]["spaces"]
    stays = [[stay[key] for key in ("name", "address", "size", "first", "last")] for stay in space["stays"]]
    assert stays == [["%a", 0, 16384, 0, 1], ["%b", 65536, 16384, 1, 2]]
    assert (space["peak"], space["capacity"]) == (81920, 192 * 1024)


def test_a_rotating_tile_shows_its_slots(report):
    _, (section,) = report("compile", PLAIN, "--max-slots=2")
    assert max(stay["slots"] for stay in section["memory"]["spaces"][0]["stays"]) >= 2


def test_a_tile_that_a_loop_carries_stays_through_the_loop(report):
    k = Kernel("k")
    x = k.window(k.view(k.pointer("x", "f32"), (8, 64)), (0, 0), (8, 64))
    part, total = (k.tile(name, (8, 64), "f32", addr=at) for name, at in (("part", 0), ("total", 2048)))
    with k.loop(0, k.arg("n")) as i:
        k.tload(x, out=part)
        with k.when(i == 0):
            k.tmov(part, out=total)
        with k.otherwise():
            k.tadd(total, part, out=total)
    k.tstore(total, out=x)
    stays = report("compile", k)[1][0]["memory"]["spaces"][0]["stays"]
    assert {stay["name"]: (stay["first"], stay["last"]) for stay in stays} == {"%part": (0, 2), "%total": (0, 3)}


def test_each_flag_says_what_it_protects(report):
    _, (section,) = report("compile", RACY)
    rows = {row[0].partition(" id")[0]: row[2:] for row in section["tables"][0]["rows"]}
    assert [rows[f"flag {pair}"][0] for pair in ("MTE2->V", "V->MTE3")] == ["true dependence"] * 2
    assert [rows[f"flag {pair}"][0] for pair in ("V->MTE2", "MTE3->V")] == ["reuse of an address"] * 2
    assert re.fullmatch(
        r"pto.tload at line \d+ writes %a in vec, before pto.tadd .* reads %a in vec", rows["flag MTE2->V"][1]
    )
    timeline = section["timeline"]
    for pair in timeline["flags"]:
        raised, waited = (timeline["instructions"][timeline["executed"][index]]["name"] for index in pair)
        assert raised.replace("set", "wait") == waited
        assert timeline["ends"][pair[0]] < timeline["ends"][pair[1]]


def test_a_wait_that_lacks_an_id_of_its_own_says_so(report):
    k = Kernel("k")
    x = k.view(k.pointer("x", "f32"), (8, 64))
    tiles = [k.tile(f"t{n}", (8, 64), "f32", addr=2048 * n) for n in range(12)]
    for tile in tiles:
        k.tload(k.window(x, (0, 0), (8, 64)), out=tile)
    for tile in tiles:
        k.texp(tile, out=tile)
    assert "event ids" in [row[2] for row in report("compile", k)[1][0]["tables"][0]["rows"]]


def test_a_race_is_marked_on_the_timeline(report):
    status, (section,) = report("verify", RACY)
    assert (status, section["verdict"]) == (1, "race")
    assert [instruction["name"] for instruction in witness(section)] == ["tload", "tadd"]


def test_a_compile_that_the_authors_sync_stops_shows_the_wait_that_hangs(report):
    text = HANGS.replace("  pto.wait_flag", "  pto.barrier <PIPE_ALL>\n  pto.wait_flag")
    status, (failure, section) = report("compile", text)
    assert (status, failure["verdict"], section["verdict"]) == (1, "failed", "deadlock")
    assert [(i["name"], i["cause"]) for i in witness(section)] == [("wait flag V->MTE3 id 3", "never returns")]


def test_a_kernel_that_does_not_fit_has_its_tiles_blamed(report):
    status, (section,) = report("compile", TOO_BIG)
    tiles = [["%a", 102400], ["%b", 102400]]
    assert (status, section["overflow"]) == (1, {"space": "vec", "needed": 204800, "available": 196608, "tiles": tiles})


def test_a_long_run_is_cut_short(report):
    text = RACY.replace("to %count", "to %many").replace(
        "scf.for", "%many = arith.constant 1000000000 : index\nscf.for"
    )
    timeline = report("compile", text)[1][0]["timeline"]
    assert len(timeline["executed"]) <= 4000
    assert "of a longer run" in timeline["caption"]


@needs_browser
def test_a_browser_draws_a_plan_and_keeps_names_as_text(report, browse):
    name = f"</script>{MARKUP}"
    text = doubling(placed=True).replace("@double", f'@"{name}"')
    _, (section,) = report("compile", text, name=f"{MARKUP}.pto")
    timeline = section["timeline"]
    page = browse("""{
        text: document.body.innerText, images: all("img").length, stays: all(".stay").length,
        arrows: all(".flag").length, labels: all("svg text").map((label) => label.textContent),
        fetched: performance.getEntriesByType("resource").length, trace: chromeTrace(sections[0].timeline),
        widths: [0, 1].map(() => [all(".scroll svg").at(-1).clientWidth, press("Zoom in")][0])}""")
    assert all(words in page["text"] for words in (name, f"{MARKUP}.pto", "Cycles are modelled"))
    assert (page["images"], page["fetched"], page["stays"], page["arrows"]) == (0, 0, 2, len(timeline["flags"]))
    assert {"%a", "%b", "tload", "true dependence"} <= set(page["labels"])
    assert page["widths"][1] == 2 * page["widths"][0]
    phases = [event["ph"] for event in page["trace"]["traceEvents"]]
    assert [phases.count(phase) for phase in "Xsf"] == [len(timeline["executed"]), page["arrows"], page["arrows"]]


@needs_browser
@pytest.mark.parametrize(
    ("command", "text", "counts"),
    [
        (["verify"], RACY, {".witness": 2}),
        (["compile"], TOO_BIG, {".culprit": 2, ".capacity": 1}),
        (["compare", "--planners=speed,memory"], PLAIN, {".point": 2, ".curve": 1, ".bound": 3, "tbody tr": 2}),
    ],
    ids=["witness", "overflow", "comparison"],
)
def test_a_browser_draws_the_other_pages(report, browse, command, text, counts):
    report(command[0], text, *command[1:])
    assert browse(f"{list(counts)}.map((selector) => all(selector).length)") == list(counts.values())


@needs_browser
def test_a_browser_moves_between_the_sections_of_several_inputs(report, browse, tmp_path):
    (tmp_path / "good.pto").write_text(ptoplan.compile(RACY).ir)
    report("verify", RACY, str(tmp_path / "good.pto"))
    verdict = "all('.verdict')[0].textContent"
    choose = "(chooser.selectedIndex = 1, chooser.onchange(), show())"
    assert browse(f"[{verdict}, ({choose}, {verdict})]") == ["race", "proved"]
