"""The command line as users meet it."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from small_kernels import BROKEN, HANGS, PLAIN, RACY, TOO_BIG, doubling

import ptoplan
from ptoplan import cli

COMMAND = [sys.executable, "-m", "ptoplan"]


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"plain": PLAIN, "racy": RACY, "big": TOO_BIG, "hangs": HANGS, "broken": BROKEN}.items():
        Path(f"{name}.pto").write_text(text)


def run(*words, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | (env or {})} | options
    done = subprocess.run([*COMMAND, *words], timeout=120, **options)
    assert b"Traceback" not in (done.stderr or b"")
    return done


def status(line):
    try:
        return cli.main(line.split())
    except SystemExit as exit:
        return exit.code


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    ("line", "expected", "message"),
    [
        ("compile racy.pto", 0, ""),
        ("compile racy.pto --pto-arch=a3 --pto-level=level3 --enable-insert-sync --emit-pto-ir", 0, ""),
        ("compile racy.pto --no-sync", 0, "warning: race"),
        ("compile broken.pto", 1, "broken.pto:8:3: error:"),
        ("compile absent.pto", 1, "absent.pto:1:1: error: cannot read"),
        ("compile big.pto", 1, "no placement exists"),
        ("compile plain.pto --budget vec=1KiB", 1, "1024 are available"),
        ("compile hangs.pto", 1, "error: deadlock"),
        ("verify racy.pto", 1, "error: race"),
        ("compare big.pto --planners first-fit", 0, ""),
        ("compare broken.pto --planners first-fit", 1, "error:"),
        ("compile", 2, "required"),
        ("compile racy.pto --arch a7", 2, "invalid choice"),
        ("compile racy.pto --budget ub=1", 2, "SPACE=SIZE"),
        ("compile racy.pto -j 0", 2, "at least 1"),
        ("compile racy.pto -o racy.pto", 2, "overwrite an input"),
        ("verify racy.pto --report ./racy.pto", 2, "overwrite an input"),
        ("compile racy.pto -o out --json out", 2, "both be written"),
        ("compile racy.pto other/racy.pto -o out", 2, "both be written"),
        ("compare racy.pto --planners quickest", 2, "no planner"),
        ("compare racy.pto --planners speed --baseline memory", 2, "not among the planners"),
    ],
)
def test_exit_status(line, expected, message, capfd):
    assert status(line) == expected
    errors = capfd.readouterr().err
    assert message in errors if message else not errors


def test_a_fault_of_ours_is_undecided_unless_another_input_is_wrong(monkeypatch, capfd):
    monkeypatch.setattr(cli, "compile", lambda *arguments, **options: 1 / 0)
    assert (status("compile racy.pto"), status("compile racy.pto absent.pto")) == (3, 1)
    assert "racy.pto:1:1: error: internal error" in capfd.readouterr().err


def test_a_pipe_carries_a_kernel_from_compile_to_verify():
    verified = run("verify", "-", "--json", "-", input=run("compile", "-", "--emit=ir", input=RACY.encode()).stdout)
    assert verified.returncode == 0
    assert json.loads(verified.stdout)["functions"]["double"]["sync"]["verdict"] == "proved"


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_bad_input_does_not_stop_the_others(jobs):
    inputs = ["plain.pto", "broken.pto", "racy.pto"]
    assert run("compile", *inputs, "-o", "out", "--json", "all.json", f"-j{jobs}").returncode == 1
    assert sorted(os.listdir("out")) == ["plain.cpp", "racy.cpp"]
    assert [(record["file"], "error" in record) for record in records("all.json")] == [
        (name, name == "broken.pto") for name in inputs
    ]


def test_json_has_the_promised_keys():
    assert (status("compile racy.pto --json c.json"), status("verify racy.pto --json v.json")) == (0, 1)
    (compiled,), (verified,) = records("c.json"), records("v.json")
    assert (compiled["schema"], compiled["file"]) == (verified["schema"], verified["file"]) == (1, "racy.pto")
    function = compiled["functions"]["double"]
    assert function["memory"] == {"vec": {"peak": 81920, "lower_bound": 81920, "optimal": True}}
    assert function["sync"].items() >= {"verdict": "proved", "flags": 6, "barriers": 1, "witness": None}.items()
    assert (type(function["sync"]["assumes"]), type(function["cycles"])) == (list, int)
    assert list(verified["functions"]["double"]) == ["sync"]
    assert verified["functions"]["double"]["sync"]["witness"]["hazard"] == "RAW"


def test_a_failed_compile_leaves_the_old_output():
    Path("out.cpp").write_text("old")
    assert status("compile big.pto -o out.cpp") == 1
    assert Path("out.cpp").read_text() == "old"


def test_a_full_disk_leaves_the_old_output_and_no_draft():
    Path("out.cpp").write_text("old")
    before = sorted(os.listdir())

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = run("compile", "racy.pto", "-o", "out.cpp", preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert (done.returncode, Path("out.cpp").read_text(), sorted(os.listdir())) == (1, "old", before)
    assert b"out.cpp:1:1: error: cannot write" in done.stderr


def test_a_full_standard_output_is_one_error():
    with open("/dev/full", "wb") as full:
        done = run("compile", "racy.pto", stdout=full)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_ctrl_c_leaves_no_worker():
    Path("slow.py").write_text(
        "import os, time\ndef place(problem):\n    open(f'{os.getpid()}.worker', 'w').close()\n    time.sleep(600)"
    )
    words = ["compare", "plain.pto", "racy.pto", "--planners=slow.py", "-j2", "--json=out.json"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            while len(workers := list(Path().glob("*.worker"))) < 2:
                assert process.poll() is None
                time.sleep(0.05)
            os.killpg(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=20)[1], process.returncode) == (b"", 130)
            for worker in workers:
                with pytest.raises(ProcessLookupError):
                    os.kill(int(worker.stem), 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert not Path("out.json").exists()


def test_a_terminal_shows_progress():
    Path("slow.py").write_text("import time\ndef place(problem):\n    time.sleep(1.1)\n    return [0, 32768]")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        assert run("compare", "plain.pto", "racy.pto", "--planners=slow.py", stderr=terminal).returncode == 0
        os.set_blocking(ours, False)
        assert b"1/2" in screen.read(4096)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_odd_paths_and_files_as_people_save_them_give_the_same_output(locale):
    names = [b"-dash", '核 it\'s $(a) "*"\n'.encode(), b"not \xff utf-8"]
    saved = f"\ufeff// 注释\n\n{RACY.rstrip()}".replace("\n", "\r\n").replace("  ", "\t")
    for name in names:
        Path(os.fsdecode(name + b".pto")).write_bytes(saved.encode())
    words = ["compile", "-o", "out", "--json=j", "--report=r", "--", *(name + b".pto" for name in names)]
    assert run(*words, env={"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}).returncode == 0
    assert {Path(os.fsdecode(b"out/" + name + b".cpp")).read_text() for name in names} == {ptoplan.compile(RACY).cpp}
    assert len(records("j")) == len(names)


def test_the_output_does_not_depend_on_the_hash_seed_or_the_workers():
    for example in ("softmax", "gemm"):
        script = Path(__file__).parent.parent / f"examples/{example}.py"
        Path(f"{example}.pto").write_bytes(subprocess.check_output([sys.executable, script]))
    words = ["compile", "softmax.pto", "gemm.pto", "racy.pto", "big.pto", "--replan", "--json=-", "--report=-"]
    first, second = (run(*words, f"-j{n}", env={"PYTHONHASHSEED": str(n)}) for n in (1, 2))
    assert b"TMATMUL" in first.stdout
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)


def test_calls_from_threads_do_not_interfere():
    def work(rows):
        result = ptoplan.compile(doubling(f"k{rows}", rows=rows), max_slots=2)
        return result.cpp, result.to_json(), ptoplan.verify(doubling(placed=True, rows=rows)).to_json()

    sizes, interval = [8, 16, 24, 32] * 2, sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(work, sizes))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(work, sizes[:4])) * 2


def test_a_plain_compile_imports_nothing_of_comparisons_or_reports():
    script = "import sys, ptoplan.cli; ptoplan.cli.main(['compile', 'racy.pto', '-o', 'out.cpp']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "ptoplan.emit.cpp" in modules
    assert not modules & {"ptoplan.emit.report", "ptoplan.scores", "ptoplan.planners", "ptoplan.peer", "tqdm"}
