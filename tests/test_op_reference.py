import runpy
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def test_the_op_reference_is_current():
    reference = runpy.run_path(str(DOCS / "generate_ops.py"))["reference"]
    assert (DOCS / "ops.md").read_text() == reference(), "run: python docs/generate_ops.py > docs/ops.md"
