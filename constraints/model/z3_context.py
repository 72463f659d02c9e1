"""Z3's C library. Importing its Python layer would take longer than a whole small compile."""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache
from importlib.machinery import PathFinder

_prepared: list[Context] = []


@cache
def _library() -> ctypes.CDLL:
    package = PathFinder.find_spec("z3")
    assert package is not None and package.origin is not None, "z3-solver is not installed"
    folder = os.path.join(os.path.dirname(package.origin), "lib")
    z3 = ctypes.CDLL(os.path.join(folder, min(name for name in os.listdir(folder) if name.startswith("libz3."))))
    z3.Z3_mk_context.restype = ctypes.c_void_p
    z3.Z3_eval_smtlib2_string.restype = ctypes.c_char_p
    return z3


class Context:
    """Z3 takes longer to start than to check a small proof, so it starts in the background."""

    def __init__(self) -> None:
        self._z3, self._handle = _library(), ctypes.c_void_p()
        self._starting = threading.Thread(target=self._start, name=__name__)
        self._starting.start()

    def _start(self) -> None:
        self._handle = ctypes.c_void_p(self._z3.Z3_mk_context(None))
        self._z3.Z3_set_error_handler(self._handle, None)
        self._z3.Z3_eval_smtlib2_string(self._handle, b"(set-option :ctrl_c false)(push)(pop)")

    def __del__(self) -> None:
        if self._handle:
            self._z3.Z3_del_context(self._handle)

    def run(self, commands: str) -> str:
        self._starting.join()
        answer: bytes = self._z3.Z3_eval_smtlib2_string(self._handle, commands.encode())
        return answer.decode().strip()


def prepare_context() -> None:
    """Starts the next context now."""
    if not _prepared:
        _prepared.append(Context())


def new_context() -> Context:
    """Never a used one, since what Z3 decides within its limit depends on what it did before."""
    try:
        return _prepared.pop()
    except IndexError:
        return Context()


def _finish_starting() -> None:
    """A forked process would inherit Z3's locks without the thread that holds them."""
    for thread in threading.enumerate():
        if thread.name == __name__:
            thread.join()


os.register_at_fork(before=_finish_starting)
