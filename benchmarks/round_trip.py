"""Does ptoas make the same C++ from our printed IR as from the input? This judges the parser and the printer.

FOLDER holds a manifest.tsv with the columns file, arch, level, flags and ptoas_0_80. Needs `ptoas` on the path.
"""

import argparse
import re
import subprocess
from collections import Counter
from pathlib import Path

from rejections import read_table

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.cores import assign_cores
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.parser import parse


def peer_output(text: str, row: dict[str, str]) -> list[str] | str:
    """ptoas's lines of C++ without comments and names, or its first error."""
    command = ["ptoas", "-", f"--pto-arch={row['arch']}", f"--pto-level={row['level']}", *row["flags"].split()]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        return next((line for line in done.stderr.splitlines() if "error" in line.lower()), done.stderr[:200])
    return sorted(filter(None, (re.sub(r"//.*|\b[a-z]\d+\b|\s", "", line) for line in done.stdout.splitlines())))


def outcome(path: Path, row: dict[str, str]) -> tuple[str, str]:
    text = path.read_text(encoding="utf-8")
    try:
        module = parse(text, path.name, row["arch"], int(row["level"][-1]))
        assign_cores(module)  # ptoas infers a core from `record_event`, but not from the `set_flag` that it becomes.
    except InputError as error:
        return "we reject", error.message
    ours = peer_output(print_ir(module), row)
    if isinstance(ours, str):
        return "ptoas rejects ours", ours
    return "same C++" if ours == peer_output(text, row) else "other C++", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for file names")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for row in read_table(options.folder / "manifest.tsv"):
        if row["ptoas_0_80"] == "accept" and re.search(options.only, row["file"]):
            kind, detail = outcome(options.folder / row["file"], row)
            counts[kind] += 1
            if kind != "same C++":
                print(row["file"], kind, detail, sep="\t", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
