"""Runs the placer on MiniMalloc problems (columns id, lower, upper, size), beside omnimalloc if it is installed."""

from __future__ import annotations

import argparse
import csv
import re
import time
from importlib.util import find_spec
from pathlib import Path

from ptoplan import Problem
from ptoplan.constraints.plan.packing import pack

_PEER_THREADS = 8  # Its portfolio grows with them, and with fewer it misses these problems.


def interval_problem(rows: list[dict[str, str]], capacity: int) -> Problem:
    lives = [(int(row["lower"]), int(row["upper"])) for row in rows]
    conflicts = [
        {j for j, (start, end) in enumerate(lives) if j != i and start < upper and lower < end}
        for i, (lower, upper) in enumerate(lives)
    ]
    crowds = [
        {i for i, (lower, upper) in enumerate(lives) if lower <= at < upper} for at in sorted({at for at, _ in lives})
    ]
    moments = [sorted(crowd) for crowd, following in zip(crowds, [*crowds[1:], set()]) if not crowd <= following]
    return Problem([int(row["size"]) for row in rows], conflicts, {}, {}, 1, capacity, moments)


def by_omnimalloc(rows: list[dict[str, str]]) -> str:
    import omnimalloc
    from omnimalloc.allocators import SupermallocAllocator

    buffers = [omnimalloc.Allocation(i, int(r["size"]), int(r["lower"]), int(r["upper"])) for i, r in enumerate(rows)]
    omnimalloc.set_max_threads(_PEER_THREADS)
    start = time.perf_counter()
    pool = omnimalloc.allocate(omnimalloc.Pool(0, tuple(buffers)), SupermallocAllocator(num_threads=_PEER_THREADS))
    return f"; omnimalloc {pool.size} bytes in {time.perf_counter() - start:.1f} s"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="IN.csv")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.csv", help="the one input, with an offset column")
    parser.add_argument("--capacity", type=int, help="default: the number in a name such as A.1048576.csv")
    parser.add_argument("--effort", type=float, default=8)
    options = parser.parse_args()
    if options.output and len(options.inputs) > 1:
        parser.error("-o takes one input")
    fitted = 0
    for path in options.inputs:
        rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
        named = re.search(r"\.(\d+)\.csv$", path.name)
        capacity = options.capacity or (int(named[1]) if named else 0)
        start = time.perf_counter()
        problem = interval_problem(rows, capacity)
        best = pack(problem, options.effort, enough=capacity)
        seconds = time.perf_counter() - start
        assert problem.violation(best.offsets) is None
        fits = best.peak <= (capacity or best.peak)
        fitted += fits
        peer = by_omnimalloc(rows) if find_spec("omnimalloc") else ""
        print(
            f"{path.name}: {'fits' if fits else 'does not fit'}, {best.peak} bytes in {seconds:.1f} s{peer}", flush=True
        )
        if options.output:
            with options.output.open("w", newline="") as file:
                writer = csv.DictWriter(file, [*rows[0], "offset"], lineterminator="\n")
                writer.writeheader()
                writer.writerows(row | {"offset": offset} for row, offset in zip(rows, best.offsets))
    print(f"{fitted} of {len(options.inputs)} fit")
    return int(fitted < len(options.inputs))


if __name__ == "__main__":
    raise SystemExit(main())
