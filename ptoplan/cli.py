"""The `ptoplan` command."""

from __future__ import annotations

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from .arguments import build_parser
from .batch import each
from .files import display_name, read_text, write_text
from .frontend.errors import Location, PtoplanError, render
from .frontend.ir import Module
from .pipeline import compile, verify
from .results import SCHEMA, Verification
from .verdicts import SCOPE, SyncError

_FAILED, _UNDECIDED, _INTERRUPTED = 1, 3, 130


class _Outcome(NamedTuple):
    """What one input gave. Only the main process prints and writes."""

    status: int
    files: list[tuple[str, str]]  # Path and text.
    messages: list[str]
    record: dict[str, Any] | None


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.command == "compile" and (problem := _output_problem(arguments)):
        parser.error(problem)
    # IR is full of cycles but lives to the end, so frequent collections only cost time.
    gc.set_threshold(200_000)
    try:
        if arguments.command == "shim":
            from .shim import write_shim

            write_shim(arguments.directory)
            return 0
        return _run(arguments)
    except PtoplanError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED


def _output_path(arguments: Namespace, path: str) -> str:
    output: str = arguments.output
    if output == "-" or (len(arguments.inputs) == 1 and not os.path.isdir(output) and not output.endswith(os.sep)):
        return output
    return os.path.join(output, _stem(path) + (".pto" if arguments.emit == "ir" else ".cpp"))


def _stem(path: str) -> str:
    return "stdin" if path == "-" else os.path.splitext(os.path.basename(path))[0]


def _output_problem(arguments: Namespace) -> str | None:
    inputs = {os.path.realpath(path) for path in arguments.inputs if path != "-"}
    written: dict[str, str] = {}
    for path in arguments.inputs if arguments.output != "-" else ():
        output = _output_path(arguments, path)
        if os.path.realpath(output) in inputs:
            return f"the output {output} would overwrite an input"
        if os.path.realpath(written.setdefault(output, path)) != os.path.realpath(path):
            return f"{written[output]} and {path} would both be written to {output}"
    return None


def _run(arguments: Namespace) -> int:
    statuses, records = set(), []
    workers = 1 if "-" in arguments.inputs else arguments.jobs
    for outcome in each(partial(_process, arguments), arguments.inputs, workers):
        statuses.add(outcome.status)
        records.append(outcome.record)
        for message in outcome.messages:
            print(message, file=sys.stderr)
        try:
            for path, text in outcome.files:
                write_text(path, text)
        except PtoplanError as error:
            print(error, file=sys.stderr)
            statuses.add(_FAILED)
    if arguments.json:
        import json

        write_text(arguments.json, "".join(f"{json.dumps(record)}\n" for record in records))
    return min(statuses - {0}, default=0)


def _process(arguments: Namespace, path: str) -> _Outcome:
    try:
        return (_compile if arguments.command == "compile" else _verify)(arguments, path, read_text(path))
    except PtoplanError as error:
        failure = error
    except Exception as error:  # A fault of ours must not stop the other inputs.
        failure = PtoplanError(Location(display_name(path), 1, 1), f"internal error, please report it: {error!r}")
        failure.exit_status = _UNDECIDED
    functions = {failure.function: {"sync": failure.sync.to_json()}} if isinstance(failure, SyncError) else {}
    problem = {"kind": type(failure).__name__, "message": failure.message, "location": str(failure.location)}
    record = {"schema": SCHEMA, "file": path, "functions": functions, "error": problem}
    return _Outcome(failure.exit_status, [], [str(failure)], record)


def _shared_options(arguments: Namespace, path: str) -> dict[str, Any]:
    return {"file": display_name(path)} | {
        name: getattr(arguments, name) for name in ("arch", "level", "strict", "may_alias")
    }


def _record(arguments: Namespace, path: str, result: Verification) -> dict[str, Any] | None:
    return result.to_json() | {"file": path} if arguments.json else None


def _compile(arguments: Namespace, path: str, text: str) -> _Outcome:
    numbers = count()

    def dump(stage: str, module: Module) -> None:
        from .emit.ir import print_ir

        write_text(os.path.join(arguments.dump_dir, f"{_stem(path)}.{next(numbers)}_{stage}.mlir"), print_ir(module))

    options = {
        name: getattr(arguments, name) for name in ("objective", "replan", "reorder", "max_slots", "sync", "effort")
    }
    options |= {"budget": dict(arguments.budget), "on_stage": dump if arguments.dump_dir else None}
    result = compile(text, **options, **_shared_options(arguments, path))
    notes = [f"{f.program.function.location}: note: {note}" for f in result.functions.values() for note in f.notes]
    output = _output_path(arguments, path), result.ir if arguments.emit == "ir" else result.cpp
    return _Outcome(0, [output], [*result.warnings, *notes], _record(arguments, path, result))


def _verify(arguments: Namespace, path: str, text: str) -> _Outcome:
    result = verify(text, **_shared_options(arguments, path))
    files, messages, summary = [], list(result.warnings), []
    for number, (name, function) in enumerate(result.functions.items()):
        sync = function.sync
        summary.append(f"{result.file}: @{name}: {sync.verdict}")
        if sync.verdict != "proved":
            messages.append(sync.diagnostic("error"))
            continue
        summary.append(f"  assuming that {'; '.join(SCOPE[name] for name in sync.scope)}")
        summary += [f"  relying on {', '.join(sync.assumes)}"] if sync.assumes else []
        for what, places in function.unnecessary:
            lines = f" (lines {', '.join(str(place.line) for place in places)})" if len(places) > 1 else ""
            messages.append(render("note", places[0]._replace(source_line=""), f"{what}{lines} is unnecessary"))
        label = "".join(c if c.isalnum() else "_" for c in name)[:80]
        for index, script in enumerate(function.smt2() if arguments.smt2 else ()):
            files.append((os.path.join(arguments.smt2, f"{_stem(path)}.{number}_{label}.{index}.smt2"), script))
    if arguments.json != "-":
        files.append(("-", "".join(f"{line}\n" for line in summary)))
    status = {"proved": 0, "unknown": _UNDECIDED}.get(result.verdict, _FAILED)
    return _Outcome(status, files, list(dict.fromkeys(messages)), _record(arguments, path, result))
