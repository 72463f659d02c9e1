"""Time and peak memory of each command on kernels of the largest real size, and on ten times that."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from large_kernels import many_branches, many_tiles

SHAPES = {
    "many tiles": many_tiles,
    "one long loop": partial(many_tiles, in_one_loop=True),
    "10^9 trips": partial(many_tiles, trips=10**9),
    "many branches": many_branches,
}


def measure(command: list[str | Path]) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    failed = f" (exit {os.waitstatus_to_exitcode(status)})" if status else ""
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss // 1024} MiB{failed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    ptoplan, ptoas = [sys.executable, "-P", "-m", "ptoplan"], shutil.which("ptoas")
    with tempfile.TemporaryDirectory() as directory:
        placed, unplanned, synced = (Path(directory, name) for name in ("placed", "unplanned", "synced"))
        commands = {
            "compile, addresses kept": [*ptoplan, "compile", placed, "--emit", "ir", "-o", synced],
            "verify": [*ptoplan, "verify", synced],
            "compile, unplanned": [*ptoplan, "compile", unplanned],
            "compile --replan": [*ptoplan, "compile", placed, "--replan"],
            "compile --objective memory": [*ptoplan, "compile", unplanned, "--objective", "memory"],
        }
        if ptoas:
            commands["ptoas, addresses kept"] = [ptoas, placed, "--pto-level=level3", "--enable-insert-sync"]
        for shape in options.shapes:
            for scale in options.scales:
                placed.write_text(SHAPES[shape](scale, True))
                unplanned.write_text(SHAPES[shape](scale, False))
                for name, command in commands.items():
                    if scale == 1 or command[0] != ptoas:  # ptoas takes many minutes on the larger ones.
                        print(f"{shape} x{scale}: {name}: {measure(command)}", flush=True)


if __name__ == "__main__":
    main()
