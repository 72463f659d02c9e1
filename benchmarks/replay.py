"""Compiles kernels, and has the simulator look for races, hangs and values that differ from the source's."""

from __future__ import annotations

import argparse
import random
import sys
from functools import partial
from pathlib import Path

import ptoplan
from ptoplan.batch import each
from ptoplan.constraints.replay.timing import sample_inputs

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from judge import complaints


def problems(options: argparse.Namespace, path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8")
        result = ptoplan.compile(text, file=str(path), replan=options.replan, objective=options.objective)
    except ptoplan.PtoplanError as error:
        return [str(error)]
    runs = [run for f in result.functions.values() for run in sample_inputs(f.plan.source, range(2000, 2008), 2)]
    return [
        *(str(complaint)[:300] for complaint in complaints(result, runs)),
        *(note for f in result.functions.values() for note in f.notes),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replan", action="store_true")
    parser.add_argument("--objective", choices=("speed", "memory"), default="speed")
    parser.add_argument("--sample", type=int, metavar="N", help="only N kernels, the same ones each time")
    parser.add_argument("-j", "--jobs", type=int, default=1, metavar="N")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.pto"))
    paths = sorted(random.Random(0).sample(paths, min(options.sample or len(paths), len(paths))))
    wrong = 0
    for path, found in zip(paths, each(partial(problems, options), paths, options.jobs)):
        wrong += bool(found)
        print(*(f"{path}: {problem}\n" for problem in found[:1]), end="", flush=True)
    print(f"{len(paths) - wrong} of {len(paths)} kernels are proved and replay without a fault or a fallback")
    return int(bool(wrong) or not paths)


if __name__ == "__main__":
    raise SystemExit(main())
