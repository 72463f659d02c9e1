"""The `ptoplan` command."""

from __future__ import annotations

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from .arguments import build_parser
from .batch import each
from .files import display_name, read_text, write_text
from .frontend.errors import Location, PtoplanError, render
from .frontend.ir import Module
from .pipeline import compile, verify
from .results import SCHEMA, Verification
from .verdicts import SCOPE, SyncError

if TYPE_CHECKING:
    from .emit.report.records import Section
    from .scores import Comparison

_FAILED, _UNDECIDED, _INTERRUPTED = 1, 3, 130


class _Outcome(NamedTuple):
    """What one input gave. Only the main process prints and writes."""

    status: int
    files: list[tuple[str, str]]  # Path and text.
    messages: list[str]
    record: dict[str, Any] | None
    sections: list[Section]
    comparison: Comparison | None = None


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "shim":
            from .shim import write_shim

            write_shim(arguments.directory)
            return 0
        try:
            if arguments.command == "compare":
                _prepare_comparison(arguments)
            _check_outputs(arguments)
        except ValueError as error:
            parser.error(str(error))
        return _run(arguments)
    except PtoplanError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED


def _prepare_comparison(arguments: Namespace) -> None:
    """Finds the planners and the files once, for all workers."""
    from glob import escape, glob

    from .planners import choose_planners

    arguments.planners = choose_planners([*arguments.planners, *arguments.plugins], arguments.ptoas, arguments.cache)
    if arguments.baseline not in (None, *(planner.name for planner in arguments.planners)):
        raise ValueError(f"the baseline {arguments.baseline} is not among the planners")
    given, arguments.inputs = arguments.inputs, []
    for path in given:
        if not (files := sorted(glob(os.path.join(escape(path), "*.pto"))) if os.path.isdir(path) else [path]):
            raise ValueError(f"the folder {path} has no .pto file")
        arguments.inputs += files


def _output_path(arguments: Namespace, path: str) -> str:
    output: str = arguments.output
    if output == "-" or (len(arguments.inputs) == 1 and not os.path.isdir(output) and not output.endswith(os.sep)):
        return output
    return os.path.join(output, _stem(path) + (".pto" if arguments.emit == "ir" else ".cpp"))


def _stem(path: str) -> str:
    return "stdin" if path == "-" else os.path.splitext(os.path.basename(path))[0]


def _gathered_outputs(arguments: Namespace) -> dict[str, str]:
    """The files that cover all inputs, by option."""
    return {f"--{name}": path for name in ("json", "report", "summary") if (path := getattr(arguments, name, None))}


def _check_outputs(arguments: Namespace) -> None:
    inputs = {os.path.realpath(path): path for path in arguments.inputs if path != "-"}
    outputs = _gathered_outputs(arguments)
    if arguments.command == "compile":
        outputs |= {path: _output_path(arguments, path) for path in inputs.values()}
    written: dict[str, str] = {}
    for source, output in outputs.items():
        if output == "-" or (os.path.exists(output) and not os.path.isfile(output)):
            continue
        if (real := os.path.realpath(output)) in inputs:
            raise ValueError(f"the output {output} would overwrite an input")
        if written.setdefault(real, source) != source:
            raise ValueError(f"{written[real]} and {source} would both be written to {output}")


def _run(arguments: Namespace) -> int:
    statuses, outcomes = set(), []
    if len(arguments.inputs) > 1:  # Each input leaves garbage, which is cheapest to collect while it is in the cache.
        gc.set_threshold(10_000)
    workers = 1 if "-" in arguments.inputs else arguments.jobs
    for outcome in each(partial(_process, arguments), arguments.inputs, workers):
        for message in outcome.messages:
            print(message, file=sys.stderr)
        statuses |= {outcome.status, _write(outcome.files)}
        outcomes.append(outcome._replace(files=[]))
    return min({*statuses, _write(_gather(arguments, outcomes))} - {0}, default=0)


def _write(files: list[tuple[str, str]]) -> int:
    status = 0
    for path, text in files:
        try:
            write_text(path, text)
        except PtoplanError as error:
            print(error, file=sys.stderr)
            status = _FAILED
    return status


def _printed(arguments: Namespace, text: str) -> list[tuple[str, str]]:
    """Text for people gives way to JSON or HTML on standard output."""
    return [] if "-" in _gathered_outputs(arguments).values() else [("-", text)]


def _json_lines(records: Sequence[object]) -> str:
    import json

    return "".join(f"{json.dumps(record)}\n" for record in records)


def _gather(arguments: Namespace, outcomes: list[_Outcome]) -> list[tuple[str, str]]:
    files = [(arguments.json, _json_lines([outcome.record for outcome in outcomes]))] if arguments.json else []
    comparisons = [outcome.comparison for outcome in outcomes if outcome.comparison]
    summary = None
    if arguments.command == "compare":
        from .score_tables import summary_tables, table_text
        from .scores import summarize

        summary = summarize(comparisons, arguments.baseline, arguments.bandwidths)
        files += _printed(arguments, "".join(map(table_text, summary_tables(summary))))
        files += [(arguments.summary, _json_lines([summary.to_json()]))] if arguments.summary else []
    if arguments.report:
        from .emit.report import print_report
        from .reports import summary_sections

        sections = [section for outcome in outcomes for section in outcome.sections]
        overview = summary_sections(summary) if summary and len(sections) > 1 else []
        files.append((arguments.report, print_report(f"ptoplan {arguments.command}", overview + sections)))
    return files


def _process(arguments: Namespace, path: str) -> _Outcome:
    command, text = {"compile": _compile, "verify": _verify, "compare": _compare}[arguments.command], ""
    try:
        return command(arguments, path, text := read_text(path))
    except PtoplanError as error:
        failure = error
    except Exception as error:  # A fault of ours must not stop the other inputs.
        failure = PtoplanError(Location(display_name(path), 1, 1), f"internal error, please report it: {error!r}")
        failure.exit_status = _UNDECIDED
    functions = {failure.function: {"sync": failure.sync.to_json()}} if isinstance(failure, SyncError) else {}
    problem = {"kind": type(failure).__name__, "message": failure.message, "location": str(failure.location)}
    record = {"schema": SCHEMA, "file": path, "functions": functions, "error": problem}
    sections = _sections(arguments, path, failure)
    if arguments.report and isinstance(failure, SyncError):  # The author's own sync is at fault: show how.
        sections += _sections(arguments, path, verify(text, **_shared_options(arguments, path)))
    return _Outcome(failure.exit_status, [], [str(failure)], record, sections)


def _sections(arguments: Namespace, path: str, result: Verification | Comparison | PtoplanError) -> list[Section]:
    if not arguments.report:
        return []
    from .reports import sections

    return sections(result, display_name(path), getattr(arguments, "bandwidths", "default"))


def _shared_options(arguments: Namespace, path: str) -> dict[str, Any]:
    return {"file": display_name(path)} | {
        name: getattr(arguments, name) for name in ("arch", "level", "strict", "may_alias")
    }


def _record(arguments: Namespace, path: str, result: Verification | Comparison) -> dict[str, Any] | None:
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
    messages = [*result.warnings, *notes]
    return _Outcome(0, [output], messages, _record(arguments, path, result), _sections(arguments, path, result))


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
    files += _printed(arguments, "".join(f"{line}\n" for line in summary))
    status = {"proved": 0, "unknown": _UNDECIDED}.get(result.verdict, _FAILED)
    messages = list(dict.fromkeys(messages))
    return _Outcome(status, files, messages, _record(arguments, path, result), _sections(arguments, path, result))


def _compare(arguments: Namespace, path: str, text: str) -> _Outcome:
    from .comparison import compare
    from .score_tables import kernel_table, table_text

    options = {name: getattr(arguments, name) for name in ("arch", "planners", "replay")}
    result = compare(text, file=display_name(path), trade_off=bool(arguments.report), **options)
    tables = [kernel_table(f"{result.file}: @{name}", f, arguments.bandwidths) for name, f in result.functions.items()]
    files = _printed(arguments, "".join(map(table_text, tables)))
    return _Outcome(0, files, [], _record(arguments, path, result), _sections(arguments, path, result), result)
