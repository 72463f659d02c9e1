"""Runs a command as a whole process. Start-up and shutdown are most of a small compile, so both are kept short."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from .constraints.model.z3_context import prepare_context


def launch(main: Callable[[], int]) -> NoReturn:
    # IR is full of cycles but lives to the end, so frequent collections only cost time.
    gc.set_threshold(200_000)
    prepare_context()  # While the compiler is being imported.
    status = main()
    if "multiprocessing" in sys.modules:  # Its exit handlers must run.
        sys.exit(status)
    with suppress(OSError):  # A failed write has been reported already.
        sys.stderr.flush()
        sys.stdout.flush()
    os._exit(status)  # Freeing every object would take a tenth of the run.


def _ptoplan() -> int:
    from .cli import main

    return main()


def command() -> NoReturn:
    launch(_ptoplan)
