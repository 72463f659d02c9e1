"""Runs each small case with the flags in its header, and compares the outcome with the one that the header expects."""

from __future__ import annotations

import argparse
import re
import time
from pathlib import Path

import ptoplan


def outcome(text: str, file: str, verifies: bool) -> str:
    flags = dict(re.findall(r"--pto-(arch|level)=(\w+)", text.partition("\n")[0]))
    options = {"file": file, "arch": flags["arch"], "level": int(flags["level"][-1])}
    try:
        return ptoplan.verify(text, **options).verdict if verifies else ptoplan.compile(text, **options).cpp and "ok"
    except ptoplan.PtoplanError as error:
        return "reject" if error.exit_status == 1 else "undecided"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths, wrong, slowest = sorted(parser.parse_args().folder.rglob("*.pto")), 0, 0.0
    for path in paths:
        text, start = path.read_text(encoding="utf-8"), time.perf_counter()
        (expected,) = re.findall(r"^// expect: (\w+)", text, re.MULTILINE)
        got = outcome(text, str(path), verifies=expected not in ("ok", "reject"))
        slowest = max(slowest, time.perf_counter() - start)
        if got != expected:
            wrong += 1
            print(f"{path}: expected {expected}, got {got}")
    print(f"{len(paths) - wrong} of {len(paths)} cases have their expected outcome; the slowest took {slowest:.1f} s")
    return int(bool(wrong) or not paths)


if __name__ == "__main__":
    raise SystemExit(main())
