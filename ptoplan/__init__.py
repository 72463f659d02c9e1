"""A compiler for PTO IR that places tiles, inserts sync and proves the result."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__

if TYPE_CHECKING:
    from .comparison import compare as compare
    from .constraints.check.errors import PlanRejected as PlanRejected
    from .constraints.plan.errors import DoesNotFit as DoesNotFit
    from .constraints.plan.errors import SearchGaveUp as SearchGaveUp
    from .constraints.plan.problem import Problem as Problem
    from .frontend.builder import Kernel as Kernel
    from .frontend.errors import InputError as InputError
    from .frontend.errors import PtoplanError as PtoplanError
    from .pipeline import compile as compile
    from .pipeline import verify as verify
    from .planners import choose_planners as choose_planners
    from .results import Compilation as Compilation
    from .results import Verification as Verification
    from .scores import Comparison as Comparison
    from .scores import summarize as summarize
    from .verdicts import SyncError as SyncError

# Each name is imported when it is first used, since start-up is most of a small compile.
_HOMES = {
    "compile": "pipeline",
    "verify": "pipeline",
    "compare": "comparison",
    "choose_planners": "planners",
    "summarize": "scores",
    "Comparison": "scores",
    "Kernel": "frontend.builder",
    "Problem": "constraints.plan.problem",
    "Compilation": "results",
    "Verification": "results",
    "PtoplanError": "frontend.errors",
    "InputError": "frontend.errors",
    "DoesNotFit": "constraints.plan.errors",
    "SearchGaveUp": "constraints.plan.errors",
    "SyncError": "verdicts",
    "PlanRejected": "constraints.check.errors",
}
__all__ = ["__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
