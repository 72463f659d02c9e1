"""Feeds the front end damaged copies of the .pto files under FOLDER. Each must give a result or a located error.

With --atheris, libFuzzer steers the damage by coverage (`pip install atheris`).
"""

import argparse
import importlib
import random
import re
import sys
import time
import traceback
from pathlib import Path

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.normalize import normalize
from ptoplan.frontend.parser import parse

PIECE = re.compile(r"[%!#^@]?[\w.]+|\s+|.", re.DOTALL)
ODDITIES = [*'{}()[]<>,:=?"\\\0-%^@#!', "0", "-1", "1.5", "9" * 30, "0x7FC00000", "张", "->", "true", "loc(", "index"]


def mutate(text: str, rng: random.Random) -> str:
    """Cuts the text short, or drops, repeats, swaps or replaces a few lines or words."""
    if rng.random() < 0.05:
        return text[: rng.randrange(len(text))]
    text = re.sub(r"(?m)^ *//.*\n", "", text)
    if rng.random() < 0.25:
        # Changing every use of a word keeps types consistent, which gets past the parser to the rules.
        old = rng.choice(words := re.findall(r"[a-z]+[\w.]*|\d+|<[^<>]*>", text))
        return text.replace(old, rng.choice([word for word in words if word[0].isalpha() == old[0].isalpha()]))
    parts = text.splitlines(keepends=True) if rng.random() < 0.2 else PIECE.findall(text)
    for _ in range(rng.choice((1, 1, 2, 3))):
        at, other = rng.randrange(len(parts)), rng.choice(parts)
        similar = rng.choice([part for part in parts if part[:1] == parts[at][:1]])
        parts[at] = rng.choice(("", parts[at] + other, other, similar, similar, rng.choice(ODDITIES)))
    return "".join(parts)


def survives(text: str) -> bool:
    """Whether the text is valid. Raises if the front end fails in any other way, or cannot read what it prints."""
    try:
        module = parse(text)
        normalize(module)
    except InputError as error:
        assert error.location.line >= 1 and "error:" in str(error)
        return False
    parse(print_ir(module))
    return True


def run_atheris(texts: list[str], runs: int, seed: int) -> None:
    atheris = importlib.import_module("atheris")
    atheris.instrument_all()

    def damage(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        if rng.random() < 0.3:
            return bytes(atheris.Mutate(data, max_size))
        text = data.decode(errors="replace")
        return mutate(text if "func.func" in text and rng.random() < 0.7 else rng.choice(texts), rng).encode()[
            :max_size
        ]

    flags = [sys.argv[0], f"-runs={runs}", f"-seed={seed}", "-max_len=8000", "-len_control=0", "-timeout=10"]
    atheris.Setup(flags, lambda data: survives(data.decode(errors="replace")), custom_mutator=damage)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--atheris", action="store_true")
    options = parser.parse_args()
    paths = sorted(path for path in options.folder.rglob("*.pto") if path.stat().st_size < 8000)
    texts = [path.read_text(encoding="utf-8") for path in paths]
    if options.atheris:
        run_atheris(texts, options.runs, options.seed)
    rng = random.Random(options.seed)
    valid, slowest = 0, 0.0
    failures: dict[tuple[str, int | None], str] = {}
    for _ in range(options.runs):
        text, start = mutate(rng.choice(texts), rng), time.perf_counter()
        try:
            valid += survives(text)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            failures.setdefault((frame.filename, frame.lineno), traceback.format_exc(-3))
        slowest = max(slowest, time.perf_counter() - start)
    print(*failures.values(), sep="\n")
    print(f"{options.runs} inputs, {valid} valid, {len(failures)} kinds of failure, slowest {slowest:.2f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
