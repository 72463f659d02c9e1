"""Seeded, well-formed kernels with loops, branches, views and every pipe."""

from random import Random

WIDE, NARROW = "16x64xf32", "8x64xf32"
CUBE_TYPES = {
    "mat": "32x32xf16, blayout=col_major, slayout=row_major",
    "left": "32x32xf16, {left}slayout=row_major",
    "right": "32x32xf16, slayout=col_major",
    "acc": "32x32xf32, blayout=col_major, slayout=row_major, fractal=1024",
}
ARGUMENTS = ("%n", "%m", "%k")


class RandomKernel:
    """With `placed`, tiles share a few addresses, so data also flows between tiles of different names."""

    def __init__(self, seed, placed=False, size=14):
        self.random = random = Random(seed)
        self.arch, self.is_cube, self.placed = random.choice(("a3", "a5")), random.random() < 0.3, placed
        self.lines, self.count, self.tiles, self.indices = [], 0, [], []
        self.budget = size
        dtype = "f16" if self.is_cube else "f32"
        for pointer, element in (("x", dtype), ("y", "f32"), ("z", dtype)):
            self.emit(
                f"%{pointer}_view = pto.make_tensor_view %{pointer}, shape = [{self.const(4096)}, {self.const(256)}],"
                f" strides = [{self.const(256)}, {self.const(1)}] : !pto.tensor_view<?x?x{element}>"
            )
        self.emit("%one = arith.constant 1.0 : f32")
        while self.budget > 0:
            self.statement()
        self.store()
        pointers = f"%x: !pto.ptr<{dtype}>, %y: !pto.ptr<f32>, %z: !pto.ptr<{dtype}>, %table: !pto.ptr<i32>"
        self.text = (
            f'module attributes {{pto.target_arch = "{self.arch}"}} {{\n'
            f"func.func @random({pointers}, {', '.join(f'{name}: index' for name in ARGUMENTS)})"
            f" attributes {{pto.kernel_kind = #pto.kernel_kind<{'cube' if self.is_cube else 'vector'}>}} {{\n"
            + "".join(f"{line}\n" for line in self.lines)
            + "return\n}\n}\n"
        )

    def emit(self, line):
        self.lines.append(line)

    def define(self, text):
        self.count += 1
        self.emit(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def const(self, value, type="index"):
        return self.define(f"arith.constant {value} : {type}")

    def arith(self, name, left, right):
        right = self.const(right) if isinstance(right, int) else right
        return self.define(f"arith.{name} {left}, {right} : index")

    def index(self):
        return self.random.choice([*self.indices, *self.indices, *ARGUMENTS])

    def condition(self):
        index, kind = self.index(), self.random.randrange(4)
        if kind == 0:
            return self.arith("cmpi eq,", self.arith("remsi", index, self.random.choice((2, 2, 3))), 0)
        if kind == 1:
            return self.arith("cmpi slt,", index, self.index())
        return self.arith(self.random.choice(("cmpi eq,", "cmpi sgt,")), index, self.random.randrange(3))

    def window(self, pointer, shape):
        rows, cols, dtype = shape.split("x")
        row = self.const(self.random.choice((0, 8, 16, 64)))
        if self.random.random() < 0.7:
            row = self.arith("addi", self.arith("muli", self.index(), self.random.choice((8, 32))), row)
            row = self.arith("maxsi", row, 0) if self.random.random() < 0.5 else row
        col = self.const(self.random.choice((0, 0, 32, 64)))
        type = f"!pto.partition_tensor_view<{shape}>"
        sizes = f"{self.const(rows)}, {self.const(cols)}"
        whole = f"!pto.tensor_view<?x?x{dtype}>"
        view = f"pto.partition_view %{pointer}_view, offsets = [{row}, {col}], sizes = [{sizes}] : {whole} -> {type}"
        return self.define(view), type

    def allocate(self, space, shape, valid=""):
        """A tile as (name, type, what it shares storage with)."""
        type, storage = f"!pto.tile_buf<{space}, {shape}>", self.count
        address = ""
        if self.placed:
            storage = self.random.randrange(3 if self.is_cube else 5)
            address = f"addr = {self.const(storage * 4096, 'i64')} "
        self.tiles.append((self.define(f"pto.alloc_tile {address}{valid}: {type}"), type, (space, storage)))
        return self.tiles[-1]

    def tile(self, space, shape, fresh=0.0, apart=()):
        taken = {tile[2] for tile in apart}
        known = [t for t in self.tiles if t[1] == f"!pto.tile_buf<{space}, {shape}>" and t[2] not in taken]
        if known and self.random.random() >= fresh:
            return self.random.choice(known[-4:])
        while (tile := self.allocate(space, shape))[2] in taken:
            pass
        return tile

    def vector(self, shape, fresh=0.0, apart=()):
        """A vec tile; a narrow one may be half of a wide one, chosen at compile time or at run time."""
        if shape != NARROW or self.random.random() < 0.6:
            return self.tile("vec", shape, fresh, apart)
        parent, row = self.tile("vec", WIDE, 0, apart), self.const(self.random.choice((0, 8)))
        if self.random.random() < 0.4:
            row = self.arith("muli", self.arith("remui", self.index(), 2), 8)
        type = f"!pto.tile_buf<vec, {NARROW}>"
        view = f"pto.subview {parent[0]}[{row}, {self.const(0)}] sizes [8, 64] : {parent[1]} -> {type}"
        return self.define(view), type, parent[2]

    def op(self, name, ins, out):
        operands, types = (", ".join(operand[part] for operand in ins) for part in (0, 1))
        self.emit(f"pto.{name} ins({operands} : {types}) outs({out[0]} : {out[1]})")

    def store(self):
        if self.is_cube:
            self.op("tstore", [self.cube("acc")], self.window("y", "32x32xf32"))
        else:
            shape = self.random.choice((WIDE, NARROW))
            self.op("tstore", [self.vector(shape)], self.window(self.random.choice("yyz"), shape))

    def cube(self, space, fresh=0.0):
        layout = CUBE_TYPES[space].format(left="blayout=col_major, " if self.arch == "a5" else "")
        return self.tile(space, layout, fresh)

    def cube_op(self, kind):
        if kind < 0.3:
            self.op("tload", [self.window(self.random.choice("xz"), "32x32xf16")], self.cube("mat", 0.6))
        elif kind < 0.6:
            self.op("tmov", [self.cube("mat")], self.cube(self.random.choice(("left", "right")), 0.6))
        elif kind < 0.72:
            self.op("tmatmul", [self.cube("left"), self.cube("right")], self.cube("acc", 0.5))
        elif kind < 0.85:
            self.op("tmatmul.acc", [acc := self.cube("acc"), self.cube("left"), self.cube("right")], acc)
        else:
            self.store()

    def vector_op(self, kind):
        shape = self.random.choice((WIDE, WIDE, NARROW))
        if kind < 0.25:
            self.op("tload", [self.window(self.random.choice("xxz"), shape)], self.vector(shape, 0.6))
        elif kind < 0.42:
            self.op("tadd", [self.vector(shape), self.vector(shape)], self.vector(shape, 0.6))
        elif kind < 0.54:
            self.op("tmuls", [self.vector(shape), ("%one", "f32")], self.vector(shape, 0.6))
        elif kind < 0.62:
            source = self.vector(shape)
            self.op(self.random.choice(("trecip", "tmov")), [source], self.vector(shape, 0.6, [source]))
        elif kind < 0.66:
            self.op("texpands", [("%one", "f32")], self.vector(shape, 0.5))
        elif kind < 0.72:
            self.ragged_rows()
        elif kind < 0.76:
            tile = self.vector(WIDE)
            value = self.define(f"pto.tgetval ins({tile[0]}, {self.const(3)} : {tile[1]}, index) outs : f32")
            self.op("tsetval", [(self.const(self.random.choice((0, 600))), "index"), (value, "f32")], self.vector(WIDE))
        elif kind < 0.79:
            self.emit(f"pto.store %one, %y[{self.arith('muli', self.index(), 256)}] : !pto.ptr<f32>, index, f32")
        else:
            self.store()

    def ragged_rows(self):
        """Load, compute and store on tiles whose valid rows are known only at run time."""
        rows = self.arith("addi", self.arith("remui", self.index(), 16), 1)
        tiles = [self.allocate("vec", f"{WIDE}, valid=?x64", f"valid_row = {rows} ") for _ in range(2)]
        self.op("tload", [self.window("x", WIDE)], tiles[0])
        self.op("texp", tiles[:1], tiles[1])
        self.op("tstore", tiles[1:], self.window("y", WIDE))

    def block(self):
        tiles, indices = len(self.tiles), len(self.indices)
        for _ in range(self.random.randint(1, 6)):
            self.statement()
        del self.tiles[tiles:], self.indices[indices:]

    def statement(self):
        kind, depth = self.random.random(), sum(line.endswith("{") - line.startswith("}") for line in self.lines)
        self.budget -= 1
        if kind < 0.14 and depth < 3 and self.budget > 0:
            bound = self.index() if self.random.random() < 0.6 else self.const(self.random.choice((0, 1, 2, 3, 5, 8)))
            first, step = self.const(self.random.choice((0, 0, 0, 1))), self.const(self.random.choice((1, 1, 2)))
            self.indices.append(f"%i{self.count}")
            self.emit(f"scf.for {self.indices[-1]} = {first} to {bound} step {step} {{")
            self.block()
            self.indices.pop()
            self.emit("}")
        elif kind < 0.24 and depth < 3 and self.budget > 0:
            self.emit(f"scf.if {self.condition()} {{")
            self.block()
            if self.random.random() < 0.5:
                self.emit("} else {")
                self.block()
            self.emit("}")
        elif kind < 0.27:
            loaded = self.define(f"pto.load %table[{self.index()}] : !pto.ptr<i32>, index -> i32")
            self.indices.append(self.arith("remui", self.define(f"arith.index_cast {loaded} : i32 to index"), 4))
        else:
            (self.cube_op if self.is_cube else self.vector_op)(self.random.random())
