"""Matrix products on the cube unit, with and without MX scales."""

from __future__ import annotations

from ..ir import Op
from ..targets import Pipe, Space, Target
from .family import MX_GROUP, calls, enum, enumerator_if_set, is_set, read, setting, tile_op
from .rules import (
    ROW_MAJOR,
    Bound,
    a5_only,
    at_most,
    ceil_div,
    derived,
    dtype_of,
    dtypes,
    equal,
    fault,
    has,
    is_among,
    largest_valid_shape,
    layouts,
    multiple_of,
    nonempty,
    on_a3,
    on_a5,
    refuse,
    same_dtype,
    same_shape,
    same_valid,
    shape_text,
    spaces,
    when,
)
from .schema import SOME, Alias, Call, Operand, Overlap, Row, Rule, Work

_PHASE = enum("accPhase", "acc_phase", "unspecified partial final")
_TF32 = enum("tf32_mode", "tf32_mode", "round_even round_away", has_default=False)


def _shapes_chain(op: Op, target: Target) -> None:
    (m, k), rhs, dst = (largest_valid_shape(op[role].tile) for role in ("lhs", "rhs", "dst"))
    if rhs[0] != k:
        raise fault(op, op["rhs"], f"is {shape_text(rhs)}", f"rhs to have {k} rows, as lhs {op['lhs']!r} is {m}x{k}")
    if dst != (m, rhs[1]):
        needed = f"dst to be {m}x{rhs[1]}, the shape of the product of {m}x{k} and {shape_text(rhs)}"
        raise fault(op, op["dst"], f"is {shape_text(dst)}", needed)


def _input_groups(groups: dict[str, str]) -> Rule:
    """lhs and rhs are of one group of types, which decides the type of dst."""
    legal = dtypes("lhs", " ".join(groups))

    def check(op: Op, target: Target) -> None:
        legal(op, target)
        lhs = dtype_of(op["lhs"])
        group = next(group for group in groups if is_among(lhs, group))
        for role, names in (("rhs", group), ("dst", groups[group])):
            dtypes(role, names, case=f"when lhs is {lhs.name}")(op, target)

    return check


def _scale_count(source: str) -> Bound:
    return derived(source, lambda k: ceil_div(k, MX_GROUP))


def _scales(role: str, of: str, outer: str, k: str, counted_k: str) -> tuple[Rule, ...]:
    """A scale tile follows its operand along M or N (`outer`), and has one element for each group along K."""
    why = f"one scale for each {MX_GROUP} elements along K"
    return (
        spaces(role, "scaling"),
        equal(role, f"{outer} valid_{outer}", of),
        equal(role, k, _scale_count(counted_k), why),
        equal(role, f"valid_{k}", _scale_count(f"{of}.valid_{k}"), why),
    )


_A3_INPUTS = {"i8": "i32", "f16": "f32", "bf16": "f32", "f32": "f32"}
_PLAIN_TYPES = (on_a3(_input_groups(_A3_INPUTS)), on_a5(_input_groups(_A3_INPUTS | {"f8": "f32", "hif8": "f32"})))
_MX_TYPES = (_input_groups({"f8E4M3FN f8E5M2": "f32", "f4": "f32"}),)
_PLACES = (spaces("lhs", "left"), spaces("rhs", "right"), spaces("acc_in dst", "acc"), spaces("bias", "bias"))
_SIZES = (
    at_most("lhs rhs", "valid_rows valid_cols", 4095),
    on_a5(layouts("lhs dst", "NZ"), layouts("rhs", "ZN"), layouts("bias", ROW_MAJOR)),
    same_dtype("dst acc_in bias"),
    same_shape("dst acc_in"),
    equal("bias", "rows", 1),
)
_VECTOR_SHAPES = (
    equal("lhs dst", "valid_rows", 1),
    equal("rhs", "valid_rows", "lhs.valid_cols"),
    equal("dst", "valid_cols", "rhs"),
)
_MX_MATRIX = (
    multiple_of("lhs", "cols", 64),
    multiple_of("rhs", "rows", 64),
    *_scales("lhs_scale", "lhs", "rows", "cols", "lhs.cols"),
    *_scales("rhs_scale", "rhs", "cols", "rows", "lhs.cols"),
    layouts("lhs_scale", "ZZ"),
    layouts("rhs_scale", "NN"),
    equal("lhs_scale rhs_scale", "fractal", 32),
)
_MX_VECTOR = (
    *_scales("lhs_scale", "lhs", "rows", "cols", "lhs.valid_cols"),
    *_scales("rhs_scale", "rhs", "cols", "rows", "lhs.valid_cols"),
    equal("bias", "cols valid_cols", "dst"),
)
_TF32_RULE = when(
    has(_TF32.name),
    on_a3(refuse(has(_TF32.name), "takes tf32_mode only on a5")),
    dtypes("lhs", "f32", case="with tf32_mode"),
)


def _in_tf32_mode(op: Op, product: tuple[Call, ...]) -> tuple[Call, ...]:
    """Bit 46 of the control register turns TF32 on, and bit 47 picks its rounding."""
    rounding = "sbitset1" if setting(op, _TF32) == "round_away" else "sbitset0"
    mode = f"{rounding}(sbitset1(ptoplan_ctrl, 46), 47)"
    return Call("set_ctrl", (mode,)), *product, *calls("set_ctrl", "ptoplan_ctrl")


def _product(kind: str, is_scaled: bool, addend: str) -> Row:
    roles = ["lhs", "lhs_scale", "rhs", "rhs_scale"] if is_scaled else ["lhs", "rhs"]
    roles = {"": roles, "acc": ["acc_in", *roles], "bias": [*roles, "bias"]}[addend]
    name = ".".join(filter(None, (kind, "mx" if is_scaled else "", addend)))
    function = (f"{kind}_mx" if is_scaled else name.replace(".", "_")).upper()
    is_matrix = kind == "tmatmul"

    def cpp(op: Op, target: Target) -> tuple[Call, ...]:
        product = calls(function, " ".join(["dst", *roles]), *enumerator_if_set(op, _PHASE, "pto::AccPhase"))
        return _in_tf32_mode(op, product) if is_set(op, _TF32) else product

    shapes = (_shapes_chain,) if is_matrix else (*_VECTOR_SHAPES, on_a5(_shapes_chain))
    if is_scaled:
        scales = _MX_MATRIX if is_matrix else _MX_VECTOR
        rules = (a5_only, *_PLACES, *shapes, nonempty("lhs rhs"), *scales, *_MX_TYPES, same_valid("dst acc_in"))
    else:
        rules = (*_PLACES, *shapes, *_PLAIN_TYPES, _TF32_RULE)
    sum_text = {"": "", "acc": "acc_in + ", "bias": "bias + "}[addend]
    return tile_op(
        name,
        f"{sum_text}lhs x rhs{'' if is_matrix else ', where lhs is one row'}{', with MX scales' if is_scaled else ''}",
        *(read(role, SOME) if role.endswith("_scale") else read(role) for role in roles),
        attrs=(_PHASE, _TF32) if is_matrix and not is_scaled else (_PHASE,),
        rules=(*rules, *_SIZES),
        pipe=Pipe.M,
        work=Work.MATMUL,
        cpp=cpp,
        cpp_locals=lambda op, target: ("uint64_t ptoplan_ctrl = get_ctrl()",) if is_set(op, _TF32) else (),
        # The library adds into dst and never looks at acc_in.
        aliases=(Alias("dst", "acc_in", Overlap.SAME),) if addend == "acc" else (),
    )


MATMUL_ROWS = (
    *(
        _product(kind, is_scaled, addend)
        for kind in ("tmatmul", "tgemv")
        for is_scaled in (False, True)
        for addend in ("", "acc", "bias")
    ),
    tile_op(
        "tget_scale_addr",
        "Binds dst to the MX scales that belong to the address of src.",
        Operand("src"),
        outs=(Operand("dst"),),
        rules=(
            a5_only,
            spaces("src", "left right"),
            when(
                lambda op: op["src"].tile.space is Space.LEFT,
                *_scales("dst", "src", "rows", "cols", "src.valid_cols"),
                otherwise=_scales("dst", "src", "cols", "rows", "src.valid_rows"),
            ),
        ),
        pipe=Pipe.S,
        fence=True,
        cpp=calls("TASSIGN", "dst GetScaleAddr({src}.data())"),
    ),
)
