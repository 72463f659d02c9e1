"""Wall time of each command on the model kernels, beside ptoas's in the same run.

ptoas is always timed afresh, on IR that it can parse; a ratio covers the kernels that it accepts. With -j the
processes for single kernels run that many at once, which slows both sides.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

from corpus import kernel_files, parse_options

import ptoplan
from ptoplan.batch import each
from ptoplan.emit.ir import print_ir
from ptoplan.frontend.parser import parse
from ptoplan.peer import find_ptoas
from ptoplan.shim import write_shim

PTOPLAN = Path(sysconfig.get_path("scripts"), "ptoplan")
OWN_PLANNERS = "speed,memory,given,no-reuse,first-fit,largest-first,best-fit,barriers"
Times = dict[str, float | None]  # By kernel; None if the command failed.


def wall_time(command: Sequence[str | Path]) -> float | None:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    return None if done.returncode else time.perf_counter() - start


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.files = {folder: kernel_files(options, folder) for folder in ("models", "unplanned")}
        self.arch: dict[Path, str] = {}
        for folder, paths in self.files.items():
            (scratch / folder).mkdir()
            for path in paths:
                module = parse(path.read_text(encoding="utf-8"))
                self.arch[path] = module.target.name
                (scratch / folder / path.name).write_text(print_ir(module), encoding="utf-8")

    def like_ptoas(self, command: str | Path, path: Path) -> list[str | Path]:
        """The call that PyPTO makes."""
        level = 3 if path.parent.name == "models" else 2
        flags = ["--enable-insert-sync", f"--pto-level=level{level}", f"--pto-arch={self.arch[path]}"]
        return [command, self.scratch / path.parent.name / path.name, "-o", self.scratch / f"{path.stem}.cpp", *flags]

    def processes(self, paths: list[Path], *commands: Callable[[Path], Sequence[str | Path]]) -> list[Times]:
        """The commands take turns on each kernel, so a change in the machine's load falls on all alike."""
        times = list(each(wall_time, [command(path) for path in paths for command in commands], self.options.jobs))
        return [dict(zip((p.name for p in paths), times[first :: len(commands)])) for first in range(len(commands))]

    def command(self, words: str, path: Path) -> list[str | Path]:
        path = self.scratch / "synchronised" / path.name if words.startswith("verify") else path
        return [PTOPLAN, *(word.format(self.scratch / path.stem) for word in words.split()), path]


def show_each(what: str, ours: Times, theirs: Times, target: str = "") -> None:
    done = {name: seconds for name, seconds in ours.items() if seconds}
    ratios = [seconds / peer for name, seconds in done.items() if (peer := theirs[name])]
    figures = [f"{f(values):.3f}" if values else "-" for values in (done.values(), ratios) for f in (median, max)]
    failed = len(ours) - len(done)
    print(f"  {what:<42}", *(f"{x:>9}" for x in (*figures, len(ratios), failed)), f"  target: {target}" * bool(target))


def api_time(call: Callable[[str], object], path: Path) -> float | None:
    text, start = path.read_text(encoding="utf-8"), time.perf_counter()
    with suppress(ptoplan.PtoplanError):
        call(text)
        return time.perf_counter() - start
    return None


def measure(bench: Bench, ptoas: str, folder: str, commands: dict[str, str]) -> None:
    paths = bench.files[folder]
    callers = [partial(bench.like_ptoas, command) for command in (ptoas, bench.scratch / "ptoas")]
    theirs, shim, *ours = bench.processes(paths, *callers, *(partial(bench.command, words) for words in commands))
    columns = ("median s", "most s", "median x", "most x", "covered", "failed")
    print(f"{f'{folder}/, one process per kernel':<44}", *(f"{column:>9}" for column in columns))
    show_each("ptoas", theirs, theirs)
    show_each("the shim", shim, theirs)
    for (words, target), times in zip(commands.items(), ours):
        show_each(words.partition(" -o ")[0].partition(" --planners")[0].replace(" {}.html", ""), times, theirs, target)
    print(f"{folder}/, through the API in one process")
    calls = {"compile(text).cpp": (paths, lambda text: ptoplan.compile(text).cpp)}
    if folder == "models" and not bench.options.kept:
        calls["compile(text, replan=True).cpp"] = paths, lambda text: ptoplan.compile(text, replan=True).cpp
        calls["verify(text)"] = sorted((bench.scratch / "synchronised").iterdir()), ptoplan.verify
    elif folder == "unplanned":
        calls["compare(text)"] = paths, partial(ptoplan.compare, planners=OWN_PLANNERS.split(","))
    for what, (files, call) in calls.items():
        show_each(what, {path.name: api_time(call, path) for path in files}, theirs)
    print(f"{folder}/, one process for the kernels that ptoas accepts")
    accepted = [path for path in paths if theirs[path.name]]
    seconds = wall_time([PTOPLAN, "compile", *accepted, "-o", bench.scratch / "out"])
    total = sum(filter(None, theirs.values()))
    result = f"{seconds:.2f} s, {seconds / total:.3f} of ptoas's {total:.2f} s" if seconds else "failed"
    print(f"  compile: {result}{'   target: 0.25' * (folder == 'models')}")


def main() -> None:
    options = parse_options(__doc__, kept="time only compile with the addresses kept, which takes minutes, not an hour")
    ptoas = find_ptoas(options.ptoas) or sys.exit(f"{options.ptoas} was not found")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(options, Path(directory))
        write_shim(directory)
        placed = {"compile -o {}.cpp": "median 0.75, goal 0.5; most 3"}
        if options.kept:
            return measure(bench, ptoas.command, "models", placed)
        synchronise = [PTOPLAN, "compile", *bench.files["models"], "--emit=ir", "-o", f"{directory}/synchronised/"]
        subprocess.run(synchronise, capture_output=True)
        placed["compile --replan -o {}.cpp"] = "2 s; 30 s"
        placed |= {"compile --report {}.html -o {}.cpp": "", "verify": "", "verify --report {}.html": ""}
        measure(bench, ptoas.command, "models", placed)
        compare = f"--planners {OWN_PLANNERS}"
        unplanned = {"compile -o {}.cpp": "2 s; 30 s", "compile --objective memory -o {}.cpp": "1 s; 15 s"}
        unplanned |= {f"compare {compare}": "", f"compare --report {{}}.html {compare}": ""}
        measure(bench, ptoas.command, "unplanned", unplanned)


if __name__ == "__main__":
    main()
