"""What the commands that compare C++ with ptoas's share: options, the peer, and the tally."""

from __future__ import annotations

import argparse
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from recording import BuildError, Comparison, build_runtime
from tqdm import tqdm

from ptoplan.frontend.errors import PtoplanError
from ptoplan.peer import Ptoas, find_ptoas

Case = TypeVar("Case")


class Refused(Exception):
    """A compiler gave no C++."""


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sample", type=int, metavar="N", help="only N kernels, the same ones each time")
    parser.add_argument("-j", "--jobs", type=int, default=1, metavar="N")
    parser.add_argument("--ptoas", default="ptoas", help="the ptoas 0.80 command")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep ptoas's output here between runs")
    return parser


def find_peer(options: argparse.Namespace) -> Ptoas:
    if peer := find_ptoas(options.ptoas, options.cache and str(options.cache)):
        return peer
    raise SystemExit(f"cannot find {options.ptoas}; install ptoas==0.80")


def cpp_from(compiler: Ptoas, flags: Sequence[str], text: str) -> str:
    answer = compiler.run(flags, text)
    if answer.error:
        raise Refused(f"{compiler.version}: {answer.error}")
    return answer.output


def _attempt(check: Callable[[Case, Path], Comparison], runtime: Path, case: Case) -> tuple[str, Comparison]:
    try:
        comparison = check(case, runtime)
    except (PtoplanError, Refused, BuildError) as error:
        verdict = "do not build" if isinstance(error, BuildError) else "are refused"
        return verdict, Comparison(0, str(error).partition("\n")[0])
    return "differ" if comparison.difference else "match", comparison


def sweep(cases: dict[str, Case], check: Callable[[Case, Path], Comparison], options: argparse.Namespace) -> float:
    """Checks the cases, prints each that differs and a summary, and returns the share that match."""
    names = sorted(random.Random(0).sample(sorted(cases), min(options.sample or len(cases), len(cases))))
    if not names:
        raise SystemExit("no kernels to check")
    verdicts, calls = Counter[str](), 0
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(partial(_attempt, check, build_runtime(Path(directory))), [cases[name] for name in names])
        for name, (verdict, outcome) in zip(names, tqdm(outcomes, total=len(names), disable=None)):
            calls += outcome.calls
            verdicts[verdict] += 1
            if outcome.difference:
                tqdm.write(f"{name}: {outcome.difference}")
    tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{len(names)} kernels: {tally}; {calls} calls compared")
    return verdicts["match"] / len(names)
