"""Checks that the shim's C++ makes the calls of ptoas's C++ for the same input, but for sync and planned addresses.

It takes the samples and conformance files that ptoas accepts, with their flags in manifest.tsv.
"""

from __future__ import annotations

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path

from recording import Comparison, compare
from sweep import cpp_from, find_peer, option_parser, sweep

from ptoplan.peer import Ptoas
from ptoplan.shim import write_shim


def check(corpus: Path, shim: Ptoas, peer: Ptoas, row: dict[str, str], runtime: Path) -> Comparison:
    text = (corpus / row["file"]).read_text()
    flags = [f"--pto-arch={row['arch']}", f"--pto-level={row['level']}", *row["flags"].split()]
    ours, theirs = cpp_from(shim, flags, text), cpp_from(peer, flags, text)
    # Without a flag that asks for sync, all of it is the author's and must be kept.
    return compare(ours, theirs, runtime, sync="sync" not in row["flags"], addresses=row["level"] == "level3")


def main() -> int:
    parser = option_parser(__doc__)
    parser.add_argument("corpus", type=Path, help="the folder with manifest.tsv")
    parser.add_argument("prefixes", nargs="*", default=["samples/", "conformance/"], help="of the files to check")
    parser.add_argument("--at-least", type=float, default=0, metavar="SHARE", help="fail if fewer match, as in 0.95")
    options = parser.parse_args()
    with open(options.corpus / "manifest.tsv") as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if row["ptoas_0_80"] == "accept"]
    cases = {row["file"]: row for row in rows if row["file"].startswith(tuple(options.prefixes))}
    with tempfile.TemporaryDirectory() as directory:
        write_shim(directory)
        shim = Ptoas(f"{directory}/ptoas", "ptoplan")
        return sweep(cases, partial(check, options.corpus, shim, find_peer(options)), options) < options.at_least


if __name__ == "__main__":
    sys.exit(main())
