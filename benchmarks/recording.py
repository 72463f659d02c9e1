"""Runs pto-isa C++ against the recording header in recorder/, and compares the calls that two files make."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

RECORDER = Path(__file__).parent / "recorder"
COMPILE = ("g++", "-std=c++20", "-w", f"-I{RECORDER}")
# A made-up index can leave a local array; the run then ends instead of overwriting the stack.
CHECK_BOUNDS = ("-fsanitize=bounds", "-fsanitize-undefined-trap-on-error")
CORES = ("__DAV_CUBE__", "__DAV_VEC__")
CUT_SHORT = "cut short"

_FUNCTION = re.compile(
    r'^(?P<linkage>(?:static |extern "C" |__global__ )*)AICORE (?:inline )?(?P<result>.+?) (?P<name>\w+)'
    r"\((?P<parameters>.*)\)(?P<end> \{|;)$",
    re.MULTILINE,
)
_HELPER = re.compile(r"ptoas_|ptoplan_", re.IGNORECASE)
_CALL = re.compile(r"(comm::)?\b(?<!:\w)([A-Z][A-Z0-9_]{2,})[<(]")
_ENUMERATOR = re.compile(r"(comm::)?\b([A-Z]\w*|\w+_t)::(\w+)\b(?![(<])")
_IN_HEADER = {"TASSIGN", "TRESHAPE", "PTOAutoSyncTailMode"}


class BuildError(Exception):
    """g++ refused the C++."""


class Comparison(NamedTuple):
    calls: int
    difference: str | None


def build_runtime(directory: Path) -> Path:
    """Compiles the part of the recorder that is the same for every kernel."""
    runtime = directory / "runtime.o"
    subprocess.run([*COMPILE, "-O1", "-c", RECORDER / "runtime.cpp", "-o", runtime], check=True)
    return runtime


def record(sources: list[str], runtime: Path, sync: bool = True, addresses: bool = True) -> list[dict[str, list[str]]]:
    """For one or two sources, the calls of each run: every function, as each kind of core, on several arguments."""
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "kernel")
        command = [*COMPILE, *CHECK_BOUNDS, "-x", "c++", "-", "-x", "none", str(runtime), "-o", str(program)]
        built = subprocess.run(command, input=_program(sources), capture_output=True, text=True)
        if built.returncode:
            raise BuildError(next((line for line in built.stderr.splitlines() if "error" in line), built.stderr))
        logs = []
        for side in range(len(sources)):
            output = subprocess.check_output([program, str(side), str(int(sync)), str(int(addresses))])
            runs = [run.splitlines() for run in output.decode(errors="replace").split("\f")[1:]]
            logs.append({run[0]: run[1:] for run in runs})
        return logs


def compare(ours: str, theirs: str, runtime: Path, sync: bool = True, addresses: bool = True) -> Comparison:
    """Whether two files define the same functions, and those make the same calls."""
    if unmatched := _signatures(ours) ^ _signatures(theirs):
        return Comparison(0, "signatures differ:\n  " + "\n  ".join(sorted(unmatched)))
    our_runs, their_runs = record([ours, theirs], runtime, sync, addresses)
    calls = 0
    for run, our_calls in our_runs.items():
        for number, (our, their) in enumerate(zip_longest(our_calls, their_runs[run]), 1):
            if CUT_SHORT in (our, their):
                break
            if our != their or our == "crashed":
                return Comparison(calls, f"{run}, call {number}:\n  ours:   {our}\n  theirs: {their}")
        calls += number - 1
    return Comparison(calls, None)


def _functions(source: str) -> list[re.Match[str]]:
    return [match for match in _FUNCTION.finditer(source) if not _HELPER.match(match["name"])]


def _signatures(source: str) -> set[str]:
    signatures = set()
    for function in _functions(source):
        types = function["parameters"]
        if function["end"] != ";":
            types = re.sub(r"(?<!,) [A-Za-z_]\w*(?=,|$)", "", types)
        signatures.add(f"{function['linkage']}{function['result']} {function['name']}({types})")
    return signatures


def _declarations(text: str) -> list[str]:
    """The library calls and enums that the text names."""
    enums = defaultdict(set)
    for scope, enum, member in _ENUMERATOR.findall(text):
        enums[scope, enum].add(member)
    calls = {call for call in _CALL.findall(text) if not _HELPER.match(call[1])}
    bodies = {call: f"RECORD({call[1]})" for call in calls}
    bodies |= {key: f"enum class {key[1]} {{ {', '.join(sorted(members))} }};" for key, members in enums.items()}
    return [
        f"namespace pto{'::comm' * bool(scope)} {{ {body} }}"
        for (scope, name), body in sorted(bodies.items())
        if name not in _IN_HEADER
    ]


def _define_external(function: re.Match[str]) -> str:
    if function["end"] != ";":
        return function[0]
    result, name = function["result"], function["name"]
    return f'template <class... A> {result} {name}(A... args) {{ return ({result})rec::call("{name}", args...); }}'


def _program(sources: list[str]) -> str:
    """One translation unit with each source once per kind of core, so that they share template instances."""
    lines = ['#include "pto/pto-inst.hpp"', *_declarations(re.sub(r"//.*", "", "\n".join(sources)))]
    runs = []
    for side, (label, source) in enumerate(zip(("ours", "theirs"), sources)):
        names = [function["name"] for function in _functions(source) if function["end"] != ";"]
        body = _FUNCTION.sub(_define_external, source).replace('\nextern "C" ', "\n")
        for core in CORES if "__DAV_" in "".join(sources) else CORES[:1]:
            scope = f"side{side}{core}kernel"
            lines += [f"#define {core}", f"namespace {scope} {{", f'#line 1 "{label}"', body, "}", f"#undef {core}"]
            runs += [f'if (side == {side}) rec::run<&{scope}::{name}>("{name} on {core}");' for name in names]
    return "\n".join([*lines, "void run_side(int side) {", *runs, "}"])
