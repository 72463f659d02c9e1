"""Kernels shaped like the largest real ones, at any scale."""

from __future__ import annotations

from random import Random

_TILE = "!pto.tile_buf<vec, 16x64xf32>"
_VIEW = "!pto.partition_tensor_view<16x64xf32>"
_WHOLE = "!pto.tensor_view<?x?xf32>"
_SLOTS = 40


class _Writer:
    def __init__(self, placed: bool) -> None:
        self.placed, self.random = placed, Random(0)
        self.lines: list[str] = []
        self.free = list(range(_SLOTS))
        self.slots: dict[str, int] = {}
        self.zero, self.one, self.rows, self.cols = (self.constant(n) for n in (0, 1, 16, 64))
        shape = f"shape = [{self.constant(1 << 20)}, {self.cols}], strides = [{self.cols}, {self.one}]"
        self.views = [self.define(f"pto.make_tensor_view %{name}, {shape} : {_WHOLE}") for name in "xy"]

    def define(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, value: int, type: str = "index") -> str:
        return self.define(f"arith.constant {value} : {type}")

    def tile(self) -> str:
        slot = self.free.pop(0)
        address = f"addr = {self.constant(slot * 4096, 'i64')} " if self.placed else ""
        self.slots[name := self.define(f"pto.alloc_tile {address}: {_TILE}")] = slot
        return name

    def window(self, view: int, row: str) -> str:
        parts = f"offsets = [{row}, {self.zero}], sizes = [{self.rows}, {self.cols}]"
        return self.define(f"pto.partition_view {self.views[view]}, {parts} : {_WHOLE} -> {_VIEW}")

    def chain(self, row: str, length: int) -> None:
        """Two loads, `length` ops that each read two recent tiles, and a store."""
        live = [self.tile(), self.tile()]
        for tile in live:
            self.lines.append(f"pto.tload ins({self.window(0, row)} : {_VIEW}) outs({tile} : {_TILE})")
        for _ in range(length):
            name, other = self.random.choice(("tadd", "tmul", "tmax")), self.random.choice(live[-4:])
            sources = f"{live[-1]}, {other} : {_TILE}, {_TILE}"
            live.append(self.tile())
            self.lines.append(f"pto.{name} ins({sources}) outs({live[-1]} : {_TILE})")
        self.lines.append(f"pto.tstore ins({live[-1]} : {_TILE}) outs({self.window(1, row)} : {_VIEW})")
        self.free += [self.slots[tile] for tile in live]

    def text(self) -> str:
        arguments = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %table: !pto.ptr<i32>, %out: !pto.ptr<i32>, %n: index"
        head = f"func.func @large({arguments}) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{"
        return "\n".join([head, *self.lines, "return", "}", ""])


def many_tiles(scale: int, placed: bool, in_one_loop: bool = False, trips: int | None = None) -> str:
    """At scale 1, 528 tiles and over 1,400 `pto` ops: half straight-line and half in loops, or all in one loop."""
    kernel, chains = _Writer(placed), 88 * scale
    bound, index = "%n" if trips is None else kernel.constant(trips), None
    for chain in range(chains):
        if (chain == 0) if in_one_loop else (chain % 8 == 4):
            index = f"%i{chain}"
            kernel.lines.append(f"scf.for {index} = {kernel.zero} to {bound} step {kernel.one} {{")
        row = kernel.constant(16 * chain)
        if index:
            lap = kernel.define(f"arith.muli {index}, {kernel.constant(16 * chains)} : index")
            row = kernel.define(f"arith.addi {lap}, {row} : index")
        kernel.chain(row, 4)
        if (chain == chains - 1) if in_one_loop else (chain % 8 == 7):
            kernel.lines.append("}")
            index = None
    return kernel.text()


def many_branches(scale: int, placed: bool) -> str:
    """At scale 1, over 5,400 lines with 640 `scf.if`s of scalar code, which a few tile ops depend on."""
    kernel = _Writer(placed)
    total = kernel.constant(0, "i32")
    kernel.lines.append(f"scf.for %i = {kernel.zero} to %n step {kernel.one} {{")
    for branch in range(640 * scale):
        at = kernel.constant(branch)
        value = kernel.define(f"pto.load %table[{at}] : !pto.ptr<i32>, index -> i32")
        test = kernel.define(f"arith.cmpi sgt, {value}, {total} : i32")
        result = kernel.define(f"scf.if {test} -> (i32) {{")
        kernel.lines.append(f"pto.store {value}, %out[{at}] : !pto.ptr<i32>, index, i32")
        larger = kernel.define(f"arith.addi {total}, {value} : i32")
        kernel.lines += [f"scf.yield {larger} : i32", "} else {", f"scf.yield {total} : i32", "}"]
        total = result
        if branch % 80 == 79:
            kernel.chain(kernel.define(f"arith.index_cast {total} : i32 to index"), 2)
    kernel.lines.append("}")
    return kernel.text()
