"""Reading inputs and writing outputs. `-` is standard input or output."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .frontend.errors import InputError, Location


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_text(path: str) -> str:
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", errors="replace", closefd=path != "-") as file:
            return file.read()
    except OSError as error:
        raise InputError(Location(display_name(path), 1, 1), f"cannot read the file: {error.strerror}") from None


def write_text(path: str, text: str) -> None:
    """The file is replaced whole, or else left as it was."""
    data = text.encode(errors="backslashreplace")
    try:
        if path == "-":
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe cannot be replaced.
            with open(path, "wb") as file:
                file.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise InputError(Location(path, 1, 1), f"cannot write the file: {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".ptoplan-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
