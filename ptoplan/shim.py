"""A `ptoas` command that turns ptoas's flags into those of `ptoplan compile`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from .launch import launch
from .version import __version__

PTOAS_VERSION = "0.80"
OWN_FLAGS = "PTOPLAN_FLAGS"
_MARK = "# Written by `ptoplan shim`."
_USAGE = f"""usage: ptoas IN.pto [-o OUT] [--pto-arch=a3|a5] [--pto-level=level1|level2|level3] [--enable-insert-sync]
             [--emit-pto-ir] [--mlir-print-ir-after-all [--mlir-print-ir-tree-dir=DIR]]

This is ptoplan, standing in for ptoas {PTOAS_VERSION}. {OWN_FLAGS} adds options of `ptoplan compile`."""

_FORWARDED = {"o": "--output", "pto-arch": "--pto-arch", "pto-level": "--pto-level"}
_SYNC = {"enable-insert-sync", "enable-graph-sync-solver", "enable-unified-sync", "enable-bufid_sync"}
_SYNC |= {"enable-inject-barrier-all-sync"}
_DUMP_FOLDER = "mlir-print-ir-tree-dir"
_DUMP_CHOICES = {"mlir-print-ir-after", "mlir-print-ir-before", "pto-insert-sync-debug"}
_DUMPS = {"mlir-print-ir-after-all", "mlir-print-ir-before-all", "enable-bufid-sync-debug", "enable-unified-sync-debug"}
_DUMPS |= _DUMP_CHOICES
# These tune algorithms that ours replace, or the form of the output, and so have no effect.
_TUNING_CHOICES = {"plan-memory-impl", "graph-sync-solver-event-id-max"}
_TUNING = {"plan-memory-order-by-size", "pto-deduplicate-slot-events", "mlir-print-ir-module-scope", "color"}
_TUNING |= {"mlir-print-ir-after-change", *_TUNING_CHOICES}
# Features that we lack or cannot turn off are accepted at the setting that we have.
_FIXED: dict[str, str | bool] = {"pto-backend": "emitc", "enable-plan-memory": True}
_FIXED |= dict.fromkeys(("enable-op-fusion", "enable-tile-op-expand", "disable-infer-layout"), False)
_WITH_VALUE = {*_FORWARDED, *_DUMP_CHOICES, *_TUNING_CHOICES, _DUMP_FOLDER, "pto-backend"}
_KNOWN = {*_WITH_VALUE, *_SYNC, *_DUMPS, *_TUNING, *_FIXED, "emit-pto-ir", "help", "version"}
_SWITCH_VALUES = {"true": True, "1": True, "false": False, "0": False}


class _UsageError(Exception):
    pass


def write_shim(directory: str) -> None:
    """Writes `directory/ptoas`, which runs this installation of ptoplan."""
    from .files import read_text, write_text
    from .frontend.errors import InputError, Location

    path = os.path.join(directory, "ptoas")
    if os.path.lexists(path) and not (os.path.isfile(path) and _MARK in read_text(path)):
        raise InputError(Location(path, 1, 1), "this is not a ptoplan shim, so it is left alone; choose another folder")
    # -P keeps modules in the caller's folder from hiding ours.
    write_text(path, f'#!/bin/sh\n{_MARK}\nexec {shlex.quote(sys.executable)} -P -m {__spec__.name} "$@"\n')
    os.chmod(path, 0o755)


def _read_flags(argv: Sequence[str]) -> tuple[list[str], dict[str, str | bool]]:
    """As in LLVM's tools, a flag has one dash or two, and a switch may be given `=true` or `=false`."""
    inputs: list[str] = []
    flags: dict[str, str | bool] = {}
    words = iter(argv)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if word == "--":
            inputs += words
        elif word == "-" or not word.startswith("-"):
            inputs.append(word)
        elif name not in _KNOWN:
            raise _UsageError(f"ptoplan does not support the flag --{name}")
        elif name in _WITH_VALUE:
            flags[name] = value if equals else next(words, "")
            if not flags[name]:
                raise _UsageError(f"{word} needs a value")
        elif equals and value.lower() not in _SWITCH_VALUES:
            raise _UsageError(f"--{name} is true or false, not {value!r}")
        else:
            flags[name] = _SWITCH_VALUES[value.lower()] if equals else True
        if name in flags and flags[name] != _FIXED.get(name, flags[name]):
            raise _UsageError(f"ptoplan does not support --{name}={str(flags[name]).lower()}")
    if len(inputs) > 1:
        raise _UsageError(f"expected one input, found {', '.join(inputs)}")
    return inputs or ["-"], flags


def _options(flags: dict[str, str | bool]) -> list[str]:
    try:
        own = shlex.split(os.environ.get(OWN_FLAGS, ""))
    except ValueError as error:
        raise _UsageError(f"cannot read {OWN_FLAGS}: {error}") from None
    options = ["--pto-level=level2", *(f"{ours}={flags[name]}" for name, ours in _FORWARDED.items() if name in flags)]
    options += ["--emit=ir"] if flags.get("emit-pto-ir") else []
    options += [] if any(map(flags.get, _SYNC)) else ["--no-sync"]
    # Until ptoplan's own options are asked for, the calls are ptoas's, in its order.
    return options + (own or ["--no-reorder"])


def _compile(inputs: list[str], flags: dict[str, str | bool]) -> int:
    from . import cli

    def run(*more: str) -> int:
        return cli.main(["compile", *more, *_options(flags), "--", *inputs])

    if all(flags.get(name, "0") in (False, "0") for name in _DUMPS):
        return run()
    if _DUMP_FOLDER in flags:
        return run(f"--dump-dir={flags[_DUMP_FOLDER]}")
    from pathlib import Path
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as directory:
        status = run(f"--dump-dir={directory}")
        for stage in sorted(Path(directory).iterdir()):
            print(f"// -----// IR Dump: {stage.stem} //----- //\n{stage.read_text('utf-8')}", file=sys.stderr)
    return status


def main(argv: Sequence[str]) -> int:
    try:
        inputs, flags = _read_flags(argv)
        if flags.get("help") or flags.get("version"):
            print(_USAGE if flags.get("help") else f"ptoas {PTOAS_VERSION}\nptoplan {__version__}")
            return 0
        return _compile(inputs, flags)
    except _UsageError as error:
        print(f"ptoas: error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    launch(lambda: main(sys.argv[1:]))
