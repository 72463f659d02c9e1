"""The tests' random kernels in bulk: compiled and replayed, or with `--mutants` damaged and then verified."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

from ptoplan.batch import each

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from judge import check_random_kernel, judge_random_mutant


def replayed(seed: int) -> str:
    problems = check_random_kernel(seed)
    return f"seed {seed}: {problems[0]}" if problems else "right"


def mutated(seed: int) -> str:
    verdict, is_unsound = judge_random_mutant(seed)
    return f"seed {seed}: proved, but the simulator finds a fault" if is_unsound else verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--mutants", action="store_true")
    parser.add_argument("-j", "--jobs", type=int, default=1, metavar="N")
    options = parser.parse_args()
    tally: Counter[str] = Counter()
    seeds = range(options.first, options.first + options.count)
    for outcome in each(mutated if options.mutants else replayed, seeds, options.jobs):
        if outcome.startswith("seed"):
            print(outcome, flush=True)
        tally["wrong" if outcome.startswith("seed") else outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return int(bool(tally["wrong"]))


if __name__ == "__main__":
    raise SystemExit(main())
