"""Imports run one way, and the checks import none of what they check."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "frontend": ["frontend"],
    "emit": ["emit", "frontend"],
    "constraints": ["constraints", "frontend"],
    "constraints/model": ["constraints.model", "frontend"],
    "constraints/replay": ["constraints.replay", "constraints.model", "frontend"],
    "constraints/check": ["constraints.check", "constraints.replay", "constraints.model", "frontend"],
    "constraints/plan": [
        "constraints.plan",
        "constraints.replay",
        "constraints.model",
        "constraints.options",
        "frontend",
    ],
}


def our_imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(("ptoplan", *path.relative_to(ROOT).parent.parts))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names if module.startswith("ptoplan"))
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names if alias.name.startswith("ptoplan"))


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(folder):
    allowed, names = tuple(f"ptoplan.{layer}." for layer in MAY_IMPORT[folder]), set(our_imports(folder))
    assert names
    assert {name for name in names if not name.startswith(allowed)} == set()


def test_a_placed_kernel_loads_no_heavy_library():
    code = "import sys, ptoplan; ptoplan.compile(open(sys.argv[1]).read()).cpp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, ROOT / "examples" / "race.pto"], text=True).split()
    assert "ptoplan.constraints.check.certificate" in loaded
    assert {"ortools", "numpy", "ptoplan.constraints.plan.search"}.isdisjoint(loaded)
