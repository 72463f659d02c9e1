"""Checks that ptoplan's C++ makes the calls that ptoas's C++ makes for ptoplan's level3 IR."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

from recording import Comparison, compare
from sweep import cpp_from, find_peer, option_parser, sweep

import ptoplan
from ptoplan.peer import Ptoas


def check(options: argparse.Namespace, peer: Ptoas, path: Path, runtime: Path) -> Comparison:
    result = ptoplan.compile(path.read_text(), file=str(path), arch=options.arch, replan=options.replan)
    arch = result.module.target.name
    return compare(result.cpp, cpp_from(peer, ["--pto-level=level3", f"--pto-arch={arch}"], result.ir), runtime)


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FOLDER_OR_FILE")
    parser.add_argument("--arch", choices=("a3", "a5"))
    parser.add_argument("--replan", action="store_true")
    options = parser.parse_args()
    paths = [path for given in options.inputs for path in (given.glob("*.pto") if given.is_dir() else [given])]
    return sweep({str(path): path for path in paths}, partial(check, options, find_peer(options)), options) < 1


if __name__ == "__main__":
    sys.exit(main())
