"""What the ops that read an acc tile can do on the way out: convert, quantise and apply a ReLU."""

from __future__ import annotations

from ..ir import Op
from .common import scalar
from .family import enum, is_set, read
from .rules import conversions, dtypes, has, refuse, spaces, when
from .schema import SOME, Rule

FP = read("fp", SOME, optional=True)
PRE_QUANT = scalar("pre_quant", optional=True)
RELU = enum("reluPreMode", "relu_pre_mode", "no_relu normal_relu scalar_relu vector_relu pwl")
PHASE = enum("stPhase", "st_phase", "unspecified partial final")
is_quantised = has("fp", "pre_quant")


def uses_fixpipe(op: Op) -> bool:
    return bool(is_quantised(op)) or is_set(op, RELU)


FIXPIPE_RULES = (
    refuse(lambda op: op.get("fp") and op.get("pre_quant"), "takes an fp tile or a pre-quant scalar, not both"),
    when(uses_fixpipe, spaces("src", "acc", "for fp, a pre-quant scalar or reluPreMode")),
    spaces("fp", "scaling"),
    dtypes("pre_quant", "i64"),
)


def pre_quant_arg(op: Op) -> str:
    return "static_cast<uint64_t>({pre_quant})" if op.get("pre_quant") else ""


def acc_conversions(plain: dict[str, str], quantised: dict[str, str]) -> Rule:
    return when(is_quantised, conversions(quantised, "with quantisation"), otherwise=(conversions(plain, "in acc"),))
