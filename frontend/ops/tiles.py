"""The rows of the ops that are written `ins(...) outs(...)`."""

from __future__ import annotations

from typing import Any

from ..ir import Op, Value
from ..targets import Pipe, Space, Target
from ..types import ScalarType, TileType
from .schema import (
    LIBRARY,
    SOME,
    VALID,
    WHOLE,
    Alias,
    Attr,
    Call,
    Effect,
    Extent,
    Kind,
    Mode,
    Operand,
    Overlap,
    PerOp,
    Row,
    Scratch,
    Work,
)

OVER_DST = Extent("valid", "dst")
DST = Operand("dst", mode=Mode.WRITE, extent=VALID)
SCALAR = Operand("scalar", Kind.SCALAR | Kind.INDEX)
TMP = Operand("tmp", mode=lambda op, target: Mode.SCRATCH if target.name == "a3" else None, optional=True)
WINDOW = (Operand("row", Kind.INDEX), Operand("col", Kind.INDEX))
SCALAR_ROUND_TRIP = ((Pipe.V, Pipe.S, 0), (Pipe.S, Pipe.V, 0))
_MOVES = {
    (Space.VEC, Space.VEC): Pipe.V,
    (Space.MAT, Space.LEFT): Pipe.MTE1,
    (Space.MAT, Space.RIGHT): Pipe.MTE1,
    (Space.MAT, Space.BIAS): Pipe.MTE1,
}


def read(name: str, extent: PerOp[Extent] = VALID, kind: Kind = Kind.TILE) -> Operand:
    return Operand(name, kind, Mode.READ, extent)


def enum(name: str, mnemonic: str, choices: str) -> Attr:
    return Attr(name, str, tuple(choices.split()), choices.split()[0], spelling=f"#pto<{mnemonic} {{}}>")


def exact(*roles: str) -> tuple[Alias, ...]:
    return tuple(Alias("dst", role, Overlap.EXACT) for role in roles)


def tile_op(name: str, *ins: Operand, **facts: Any) -> Row:
    call = Call(name.upper().replace(".", "_"), ("dst", *(operand.name for operand in ins)))
    return Row(f"pto.{name}", ins, **{"outs": (DST,), "pipe": Pipe.V, "cpp": (call,), **facts})


def _like(role: str) -> PerOp[Scratch | None]:
    def scratch(op: Op, target: Target) -> Scratch:
        tile = op[role].tile
        rows, cols = (tile.rows, tile.cols) if target.name == "a3" else (1, 32 // tile.dtype.size)
        return Scratch("tmp", TileType(Space.VEC, tile.dtype, rows, cols, rows, cols))

    return scratch


def _move_pipe(op: Op, target: Target) -> Pipe:
    return _MOVES.get((op["src"].tile.space, op["dst"].tile.space), Pipe.FIX)


def _broadcast(op: Op) -> str:
    return "src1" if op["src0"].tile.is_row_major and op["src0"].tile.cols >= op["src1"].tile.cols else "src0"


def _full(op: Op) -> str:
    return "src0" if _broadcast(op) == "src1" else "src1"


def _spills(op: Op, target: Target) -> bool:
    return target.name == "a3" and not op[_broadcast(op)].tile.is_row_major


def _row_expand_scratch(op: Op, target: Target) -> Scratch | None:
    tile = op["dst"].tile
    cols = min(256 * -(-tile.rows // 8), 7680) // tile.dtype.size
    return Scratch("tmp", TileType(Space.VEC, tile.dtype, 1, cols, 1, cols), False) if _spills(op, target) else None


def _row_expand(name: str, work: Work, *attrs: Attr) -> Row:
    return tile_op(
        f"trowexpand{name}",
        read("src0", lambda op, target: OVER_DST if _full(op) == "src0" else VALID),
        read("src1", lambda op, target: OVER_DST if _full(op) == "src1" else VALID),
        TMP._replace(mode=lambda op, target: Mode.SCRATCH if _spills(op, target) else None),
        attrs=attrs,
        work=work,
        aliases=lambda op, target: (*exact(_full(op)), Alias("dst", _full(op), Overlap.BEHIND_READS)),
        more_effects=lambda op, target: (
            (Effect(LIBRARY, Mode.SCRATCH, Pipe.V),) if _spills(op, target) and not op.get("tmp") else ()
        ),
        scratch=_row_expand_scratch,
    )


def _convert_aliases(op: Op, target: Target) -> tuple[Alias, ...]:
    source, result = op["src"].tile.dtype.size, op["dst"].tile.dtype.size
    return () if result > source else (Alias("dst", "src", Overlap.EXACT if result == source else Overlap.SAME_START),)


def _convert_calls(op: Op, target: Target) -> tuple[Call, ...]:
    modes = f"RoundMode::CAST_{op.attrs.get('rmode', 'RINT')}", f"SaturationMode::{op.attrs.get('satmode', 'ON')}"
    return (Call("TCVT", ("dst", "src", "tmp", *modes)),)


def _address(tile: Value) -> int | None:
    address = tile.op and tile.op.get("addr")
    return address.constant if address else None


def _fill_pad_calls(op: Op, target: Target) -> tuple[Call, ...]:
    in_place = op["src"] is op["dst"] or _address(op["src"]) == _address(op["dst"])
    return (Call("TFILLPAD", ("dst", "src"), ("pto::TFillPadMode::InPlace",) if in_place else ()),)


def _iota_calls(op: Op, target: Target) -> tuple[Call, ...]:
    template = ("{dst}", *(("{tmp}",) if op.get("tmp") else ()), "{dst.dtype}", str(int(op.attrs.get("descending", 0))))
    return (Call("TCI", ("dst", "start", "tmp"), template),)


def _iota_scratch(op: Op, target: Target) -> Scratch | None:
    cols = 448 if op["dst"].tile.dtype.size == 2 else 192
    return (
        Scratch("tmp", TileType(Space.VEC, ScalarType("f32", 32, True), 1, cols, 1, cols))
        if target.name == "a3"
        else None
    )


_SRC, _SRC0, _SRC1 = (read(role, OVER_DST) for role in ("src", "src0", "src1"))
_DIV = enum("precisionType", "div_precision", "default intrinsic high_precision")
_ELEMENT = Extent("element", at=("offset",))
TILE_ROWS: tuple[Row, ...] = (
    *(tile_op(n, _SRC0, _SRC1, aliases=exact("src0", "src1"), work=Work.BINARY) for n in ("tadd", "tsub", "tmul")),
    *(tile_op(n, _SRC0, _SRC1, aliases=exact("src0", "src1"), work=Work.MINMAX) for n in ("tmax", "tmin")),
    tile_op("tdiv", _SRC0, _SRC1, attrs=(_DIV,), aliases=exact("src0", "src1"), work=Work.DIV),
    *(tile_op(n, _SRC, aliases=exact("src"), work=Work.SIMPLE) for n in ("tabs", "tneg", "trelu")),
    *(tile_op(n, _SRC, aliases=exact("src"), work=Work.EXP) for n in ("texp", "tsqrt", "tlog")),
    *(
        tile_op(n, _SRC, SCALAR, aliases=exact("src"), work=Work.WITH_SCALAR)
        for n in ("tadds", "tsubs", "tmuls", "tmaxs", "tmins")
    ),
    *(tile_op(n, _SRC, SCALAR, aliases=()) for n in ("tands", "tors")),
    tile_op("txors", _SRC, SCALAR, TMP, aliases=(), scratch=_like("dst")),
    tile_op(
        "tdivs",
        _SRC,
        SCALAR,
        attrs=(_DIV,),
        work=Work.DIV_SCALAR,
        aliases=lambda op, target: (
            exact("src")
            if target.name == "a5"
            else (Alias("dst", "src", Overlap.AS_GIVEN),)
            if op["src"].tile.dtype.is_float
            else ()
        ),
        hidden_flags=lambda op, target: () if op["src"].tile.dtype.is_float else SCALAR_ROUND_TRIP,
    ),
    tile_op("trecip", _SRC, aliases=(), work=Work.DIV_SCALAR),
    tile_op(
        "trsqrt",
        _SRC,
        TMP,
        attrs=(enum("precisionType", "rsqrt_precision", "default high_precision"),),
        aliases=(),
        work=Work.EXP,
    ),
    tile_op(
        "texpands",
        SCALAR,
        pipe=lambda op, target: Pipe.V if op["dst"].tile.space is Space.VEC else Pipe.MTE2,
        work=Work.SIMPLE,
    ),
    tile_op(
        "tci",
        Operand("start", Kind.SCALAR | Kind.INDEX),
        TMP,
        attrs=(Attr("descending", bool, default=False),),
        aliases=(),
        pipe=lambda op, target: Pipe.V if op.get("tmp") else Pipe.S,
        scratch=_iota_scratch,
        cpp=_iota_calls,
    ),
    tile_op(
        "tcvt",
        _SRC,
        TMP,
        aliases=_convert_aliases,
        work=Work.CONVERT,
        cpp=_convert_calls,
        attrs=(
            enum("rmode", "round_mode", "RINT NONE ROUND FLOOR CEIL TRUNC ODD"),
            enum("satmode", "saturation_mode", "ON OFF"),
        ),
    ),
    *(tile_op(n, read("src"), aliases=()) for n in ("tcolmax", "tcolsum", "tcolexpand")),
    tile_op("trowexpand", read("src"), aliases=(), hidden_flags=SCALAR_ROUND_TRIP),
    *(
        tile_op(n, read("src"), TMP, aliases=(), scratch=_like("src"), work=Work.ROW_SUM)
        for n in ("trowsum", "trowmax")
    ),
    *(
        tile_op(f"tcolexpand{n}", _SRC0, read("src1"), aliases=exact("src0"), work=Work.BINARY)
        for n in ("add", "mul", "expdif")
    ),
    *(_row_expand(n, Work.BINARY) for n in ("add", "sub", "mul")),
    _row_expand("div", Work.DIV, _DIV),
    tile_op("tconcat", read("src0"), read("src1"), aliases=()),
    tile_op("ttrans", read("src"), TMP, aliases=(), scratch=_like("src"), hidden_flags=SCALAR_ROUND_TRIP),
    tile_op("tgather", read("src", SOME), read("indices", OVER_DST), TMP, aliases=()),
    tile_op("tfillpad", read("src"), outs=(DST._replace(extent=WHOLE),), aliases=exact("src"), cpp=_fill_pad_calls),
    tile_op("tload", read("src", WHOLE, Kind.VIEW), pipe=Pipe.MTE2, work=Work.COPY),
    tile_op(
        "tstore",
        read("src"),
        work=Work.COPY,
        outs=(
            Operand(
                "dst",
                Kind.VIEW,
                lambda op, target: Mode.UPDATE if op.attrs.get("atomicType") == "atomic_add" else Mode.WRITE,
            ),
        ),
        attrs=(enum("atomicType", "atomic_type", "atomic_none atomic_add"),),
        pipe=lambda op, target: Pipe.FIX if op["src"].tile.space is Space.ACC else Pipe.MTE3,
        cpp=lambda op, target: (
            Call(
                "TSTORE",
                ("dst", "src"),
                ("{src}", "{dst}", "AtomicType::AtomicAdd") if op.attrs.get("atomicType") == "atomic_add" else (),
            ),
        ),
    ),
    tile_op("tmov", read("src"), pipe=_move_pipe, aliases=(Alias("dst", "src", Overlap.IDENTICAL),), work=Work.COPY),
    tile_op(
        "textract",
        read("src", Extent("valid", "dst", ("row", "col"))),
        *WINDOW,
        pipe=_move_pipe,
        work=Work.COPY,
        aliases=(Alias("dst", "src", Overlap.OWN_WINDOW),),
    ),
    tile_op(
        "tinsert",
        read("src"),
        *WINDOW,
        outs=(DST._replace(extent=Extent("valid", "src", ("row", "col"))),),
        pipe=_move_pipe,
        aliases=(),
        work=Work.COPY,
    ),
    tile_op("tmatmul", read("lhs"), read("rhs"), pipe=Pipe.M, aliases=(), work=Work.MATMUL),
    tile_op(
        "tmatmul.acc",
        read("acc_in"),
        read("lhs"),
        read("rhs"),
        pipe=Pipe.M,
        work=Work.MATMUL,
        aliases=(Alias("dst", "acc_in", Overlap.SAME),),
    ),
    tile_op(
        "tgetval",
        read("src", _ELEMENT),
        Operand("offset", Kind.INDEX),
        outs=(),
        pipe=Pipe.S,
        cpp=(Call("{src}.GetValue", ("offset",)),),
    ),
    tile_op(
        "tsetval",
        Operand("offset", Kind.INDEX),
        Operand("value", Kind.SCALAR | Kind.INDEX),
        outs=(DST._replace(extent=_ELEMENT),),
        pipe=Pipe.S,
        cpp=(Call("{dst}.SetValue", ("offset", "value")),),
    ),
)
