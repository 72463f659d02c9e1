"""Finds and runs the real ptoas."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sysconfig
import time
from collections.abc import Sequence
from typing import NamedTuple

from .files import read_text, write_text

_TIME_LIMIT = 300


class Answer(NamedTuple):
    output: str
    error: str | None
    seconds: float


class Ptoas(NamedTuple):
    command: str
    version: str
    cache: str | None = None  # A folder that keeps answers between runs.

    def run(self, flags: Sequence[str], text: str) -> Answer:
        key = hashlib.sha256(json.dumps([self.version, *flags, text]).encode()).hexdigest()
        kept = self.cache and os.path.join(self.cache, f"{key}.json")
        if kept and os.path.exists(kept):
            return Answer(*json.loads(read_text(kept)))
        try:
            answer = _run([self.command, *flags, "-", "-o", "-"], text)
        except subprocess.TimeoutExpired:
            return Answer("", f"no answer in {_TIME_LIMIT} s", _TIME_LIMIT)
        if kept:
            write_text(kept, json.dumps(answer))
        return answer


def _run(command: list[str], text: str) -> Answer:
    start = time.perf_counter()
    done = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", errors="replace", timeout=_TIME_LIMIT
    )
    said = re.search(r"error: *(.+)", done.stderr, re.IGNORECASE)
    error = (said[1] if said else f"exit status {done.returncode}") if done.returncode else None
    return Answer(done.stdout, error, time.perf_counter() - start)


def find_ptoas(command: str = "ptoas", cache: str | None = None) -> Ptoas | None:
    """The first such command, on the path or beside this Python, that is not our own shim."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    for path in filter(None, dict.fromkeys(shutil.which(command, path=folder) for folder in folders)):
        version = _run([path, "--version"], "")
        if not version.error and "ptoplan" not in version.output:
            return Ptoas(path, version.output.strip(), cache)
    return None
