"""Of the files that ptoas rejects for a real fault, how many does ptoplan reject, and with what message?

FOLDER holds a manifest.tsv with the columns file, arch, level, ptoas_0_80 and error. A rejection is no real fault
if it is for an older spelling, or if the folder's drift.tsv says that the file's own test expects it to compile.
"""

import argparse
import csv
import re
import sys
from pathlib import Path

import ptoplan
from ptoplan.frontend.errors import PtoplanError

OLDER_SPELLING = re.compile(r"'pto\.(load_scalar|store_scalar|inttoptr|ptrtoint)' is unknown|^expected ','$")


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def our_message(path: Path, row: dict[str, str]) -> str | None:
    """None if the file compiles. Anything but a located error is left to end the run with a traceback."""
    try:
        ptoplan.compile(path.read_text(encoding="utf-8"), file=path.name, arch=row["arch"], level=int(row["level"][-1]))
    except PtoplanError as error:
        return error.message
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    drifted = {row["file"] for row in read_table(folder / "drift.tsv") if row["run_line_expects"] == "accept"}
    faulty = [
        row
        for row in read_table(folder / "manifest.tsv")
        if row["ptoas_0_80"] == "reject"
        and not row["file"].startswith("models/")
        and row["file"] not in drifted
        and not OLDER_SPELLING.search(row["error"])
    ]
    rejected = 0
    for row in faulty:
        message = our_message(folder / row["file"], row)
        rejected += message is not None
        print(f"{row['file']}\t{row['error']}\t{message or 'ACCEPTED'}")
    print(f"rejected {rejected} of {len(faulty)} ({rejected / len(faulty):.1%})", file=sys.stderr)


if __name__ == "__main__":
    main()
