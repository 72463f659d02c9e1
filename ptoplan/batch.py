"""Runs one job on many inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Input = TypeVar("Input")
Output = TypeVar("Output")


def each(job: Callable[[Input], Output], inputs: Sequence[Input], workers: int) -> Iterator[Output]:
    """The results in order, with a progress bar on a terminal. No worker outlives the iteration."""
    if len(inputs) > 1 and sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(_results(job, inputs, workers), total=len(inputs), unit="file", leave=False, delay=1)
    else:
        yield from _results(job, inputs, workers)


def _results(job: Callable[[Input], Output], inputs: Sequence[Input], workers: int) -> Iterator[Output]:
    if min(workers, len(inputs)) <= 1:
        yield from map(job, inputs)
        return
    import signal
    from multiprocessing import Pool
    from threading import current_thread, main_thread

    with Pool(min(workers, len(inputs)), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        # Being killed must end the workers too.
        is_ours = current_thread() is main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        if is_ours:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            yield from pool.imap(job, inputs)
        finally:
            if is_ours:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
