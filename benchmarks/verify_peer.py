"""Verifies the sync that ptoas inserts into the model kernels, and mutants of it, against the simulator."""

from __future__ import annotations

import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple

from corpus import kernel_files
from sweep import find_peer, option_parser

import ptoplan
from ptoplan.batch import each
from ptoplan.constraints.replay.timing import sample_inputs
from ptoplan.emit.ir import print_ir
from ptoplan.frontend.parser import parse
from ptoplan.peer import Ptoas

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from judge import judge_mutant, mutant


class Findings(NamedTuple):
    verdict: str
    seconds: float
    diagnostics: list[str]
    mutants: list[tuple[str, bool]]


def examine(peer: Ptoas, mutant_count: int, path: Path) -> Findings | None:
    module = parse(path.read_text(encoding="utf-8"))
    flags = [f"--pto-arch={module.target.name}", "--pto-level=level3", "--enable-insert-sync", "--emit-pto-ir"]
    answer = peer.run(flags, print_ir(module))
    if answer.error:
        return None
    start = time.perf_counter()
    result = ptoplan.verify(answer.output, file=path.stem)
    seconds, functions, random = time.perf_counter() - start, result.functions.values(), Random(path.name)
    runs = [run for function in functions for run in sample_inputs(function.program, range(2000, 2012), 3)]
    count = mutant_count if result.verdict == "proved" else 0
    mutants = [judge_mutant(mutant(answer.output, random), runs) for _ in range(count)]
    return Findings(
        result.verdict, seconds, [f.sync.diagnostic("error") for f in functions if f.sync.verdict != "proved"], mutants
    )


def _tally(verdicts: list[str]) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())
    return f"{counts}; {1 - verdicts.count('unknown') / max(len(verdicts), 1):.1%} of {len(verdicts)} decided"


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument("corpus", type=Path, help="the folder with models/")
    parser.add_argument("--mutants", type=int, default=6, metavar="N", help="for each kernel")
    options = parser.parse_args()
    found = list(
        filter(
            None,
            each(partial(examine, find_peer(options), options.mutants), kernel_files(options, "models"), options.jobs),
        )
    )
    print(*(diagnostic for findings in found for diagnostic in findings.diagnostics), sep="\n")
    print(f"ptoas's output: {_tally([f.verdict for f in found])}; median {median(f.seconds for f in found):.2f} s")
    mutants = [outcome for findings in found for outcome in findings.mutants]
    unsound = sum(is_unsound for _, is_unsound in mutants)
    print(
        f"mutants: {_tally([verdict for verdict, _ in mutants])}; {unsound} proved although the simulator finds a fault"
    )
    return int(bool(unsound))


if __name__ == "__main__":
    raise SystemExit(main())
