"""The command line's options."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, HelpFormatter
from functools import partial

from .constraints.options import Options
from .frontend.targets import ALIGNMENT, KIB, TARGETS
from .version import __version__

_UNITS = {"": 1, "b": 1, "k": KIB, "kb": KIB, "kib": KIB, "m": KIB * KIB, "mb": KIB * KIB, "mib": KIB * KIB}


def _budgets(text: str) -> list[tuple[str, int]]:
    found = []
    for part in text.split(","):
        match = re.fullmatch(r"(\w+)=(\d{1,12}(?:\.\d+)?) *([a-z]*)", part.strip().lower())
        if not match or match[1] not in ALIGNMENT or match[3] not in _UNITS:
            raise ArgumentTypeError(
                f"{part!r} is not SPACE=SIZE, such as vec=96KiB; the spaces are {', '.join(ALIGNMENT)}"
            )
        found.append((match[1], int(float(match[2]) * _UNITS[match[3]])))
    return found


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _effort(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?|\.\d+", text):
        raise ArgumentTypeError(f"{text!r} is not a number of at least 0")
    return float(text)


def _level(text: str) -> int:
    if text not in ("level1", "level2", "level3"):
        raise ArgumentTypeError(f"{text!r} is not level1, level2 or level3")
    return int(text[-1])


def _add_common(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN.pto", help="PTO IR; - is standard input")
    add(
        "--arch",
        "--pto-arch",
        type=str.lower,
        choices=TARGETS,
        metavar="a3|a5",
        help="default: the module's attribute, then a3",
    )
    add("--json", metavar="FILE", help="write one JSON object per input, one to a line")
    add("--report", metavar="FILE.html", help="write a self-contained report")
    add("-j", "--jobs", type=positive, default=1, metavar="N", help="inputs to work on at once")


def _add_proof(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--strict", action="store_true", help="rely on no disputed ordering")
    add("--may-alias", action="store_true", help="let pointer arguments overlap")
    add(
        "--pto-level",
        dest="level",
        type=_level,
        metavar="LEVEL",
        help="apply ptoas's rules for level1, level2 or level3",
    )
    add("--enable-insert-sync", action="store_true", help="ptoas's flag; it changes nothing")
    add(
        "--emit-pto-ir",
        dest="emit",
        action="store_const",
        const="ir",
        default="cpp",
        help="ptoas's spelling of --emit ir",
    )


def _add_compile(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="-",
        metavar="OUT",
        help="a file, or with several inputs a folder; default: standard output",
    )
    add("--emit", choices=("cpp", "ir"), default="cpp", help="pto-isa C++ (default) or level3 IR")
    add(
        "--objective",
        choices=("speed", "memory"),
        default="speed",
        help="fewest modelled cycles (default) or fewest bytes",
    )
    add("--replan", action="store_true", help="free the addresses that the input has")
    add(
        "--budget",
        type=_budgets,
        action="extend",
        default=[],
        metavar="SPACE=SIZE",
        help="cap a memory, as in vec=96KiB",
    )
    add("--no-reorder", dest="reorder", action="store_false", help="keep the order of the ops")
    add(
        "--max-slots",
        type=positive,
        default=Options().max_slots,
        metavar="N",
        help="most buffers that a tile rotates through in a loop (default %(default)s)",
    )
    add("--no-sync", dest="sync", action="store_false", help="insert no sync; warn if the kernel's own is not enough")
    add("--effort", type=_effort, default=1, metavar="N", help="scale the search's deterministic limits (default 1)")
    add("--dump-dir", metavar="DIR", help="write the IR after each stage")


def _add_compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--planners",
        type=lambda text: text.split(","),
        default=["all"],
        metavar="A,B",
        help="among speed, memory, memory-in-order, given, no-reuse, first-fit, largest-first, best-fit, barriers,"
        " ptoas, ptoas-by-size and ptoas-unified (default all)",
    )
    add(
        "--planner",
        dest="plugins",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="add a placer of your own; MODULE may be a .py file",
    )
    add("--baseline", metavar="PLANNER", help="what the means are relative to; default: ptoas, given or first-fit")
    add("--bandwidths", choices=("default", "device-fitted"), default="default", help="for the cycles in the tables")
    add("--replay", action="store_true", help="also simulate our plans and compare their values with the source's")
    add("--summary", metavar="FILE", help="write the means as JSON")
    add("--ptoas", default="ptoas", metavar="COMMAND", help="the real ptoas")
    add("--cache", metavar="DIR", help="keep ptoas's output and times here between runs")


def build_parser() -> ArgumentParser:
    layout = partial(HelpFormatter, width=100)  # Asking for the terminal's width would import shutil on every run.
    about = "Compiles PTO IR to pto-isa C++, and proves its sync."
    parser = ArgumentParser(prog="ptoplan", description=about, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"ptoplan {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        about = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=about, allow_abbrev=False, formatter_class=layout)

    compile = command("compile", "place tiles, insert sync, prove it and emit C++")
    verify = command("verify", "prove or refute a kernel's own sync")
    compare = command("compare", "run planners side by side on files or folders")
    for each in (compile, verify, compare):
        _add_common(each)
    _add_compile(compile)
    _add_compare(compare)
    for each in (compile, verify):
        _add_proof(each)
    verify.add_argument("--smt2", metavar="DIR", help="write the proof's obligations as SMT-LIB files")
    command("shim", "write DIR/ptoas, which stands in for ptoas").add_argument("directory", metavar="DIR")
    return parser
