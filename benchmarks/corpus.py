"""What the commands that measure the model kernels share: options, the sample, and one `compare` of each."""

from __future__ import annotations

import argparse
import gc
import random
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from sweep import option_parser

import ptoplan
from ptoplan.batch import each
from ptoplan.scores import ComparedFunction, Comparison

Kernels = dict[str, ComparedFunction]  # By file name and function, so twins in two folders have one key.


def parse_options(description: str | None, **switches: str) -> argparse.Namespace:
    """`switches` are the command's own, each with its help."""
    parser = option_parser(description)
    for name, help in switches.items():
        parser.add_argument(f"--{name}", action="store_true", help=help)
    parser.add_argument("corpus", type=Path, help="the folder with models/ and unplanned/")
    options = parser.parse_args()
    if not any(options.corpus.glob("unplanned/*.pto")):
        parser.error(f"{options.corpus} has no unplanned/*.pto")
    return options


def kernel_files(options: argparse.Namespace, folder: str) -> list[Path]:
    """A sample has the same kernels in both folders."""
    if not options.sample:
        return sorted(options.corpus.glob(f"{folder}/*.pto"))
    names = sorted(path.name for path in options.corpus.glob("unplanned/*.pto"))
    return sorted(options.corpus / folder / n for n in random.Random(0).sample(names, min(options.sample, len(names))))


def _compare(settings: dict[str, Any], path: Path) -> Comparison:
    return ptoplan.compare(path.read_text(encoding="utf-8"), file=path.stem, **settings)


def compared(options: argparse.Namespace, folder: str, planners: Sequence[str], replay: bool = False) -> Kernels:
    """Prints each plan of our own planner that is not proved."""
    gc.set_threshold(200_000)  # As the command does.
    try:
        chosen = ptoplan.choose_planners(planners, options.ptoas, options.cache and str(options.cache))
    except ValueError as error:
        raise SystemExit(error) from None
    job = partial(_compare, {"planners": chosen, "replay": replay})
    results = each(job, kernel_files(options, folder), options.jobs)
    kernels = {f"{result.file} @{name}": f for result in results for name, f in result.functions.items()}
    # A file without tiles has no addresses to keep.
    kernels = {name: kernel for name, kernel in kernels.items() if len(kernel.scores) == len(planners)}
    for name, kernel in kernels.items():
        for planner, score in kernel.scores.items():
            if score.verdict != "proved" and planner.startswith(("speed", "memory", "given")):
                print(f"{folder}/{name}: {planner}: {score.verdict}: {score.error}")
    return kernels


def of_kind(kernels: Kernels, kind: str) -> Kernels:
    return {name: kernel for name, kernel in kernels.items() if kernel.kind == kind}


def show(what: str, figure: object, target: str = "") -> None:
    print(f"  {what:<58}{figure!s:>16}{f'   target: {target}' if target else ''}")


def share(answers: Iterable[bool]) -> str:
    answers = list(answers)
    return f"{sum(answers)} of {len(answers)}"


def show_times(kernels: Kernels, planner: str, target: str = "") -> None:
    """The functions of one file have one time."""
    by_file = {name.rpartition(" @")[0]: kernel.scores[planner].seconds for name, kernel in kernels.items()}
    if seconds := [time for time in by_file.values() if time is not None]:
        show(f"seconds for {planner}: median, most", f"{median(seconds):.2f}, {max(seconds):.2f}", target)
