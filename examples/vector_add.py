"""z = x + y for matrices of `rows` x 256 floats; `rows` is a multiple of 16."""

from ptoplan import Kernel

BLOCK, COLS = 16, 256


def build() -> Kernel:
    k = Kernel("vector_add")
    x, y, z = (k.pointer(name, "f32") for name in "xyz")
    rows = k.arg("rows")
    x, y, z = (k.view(pointer, (rows, COLS)) for pointer in (x, y, z))
    with k.loop(0, rows, BLOCK) as row:
        a, b, total = (k.tile(name, (BLOCK, COLS), "f32") for name in ("a", "b", "total"))
        k.tload(k.window(x, (row, 0), (BLOCK, COLS)), out=a)
        k.tload(k.window(y, (row, 0), (BLOCK, COLS)), out=b)
        k.tadd(a, b, out=total)
        k.tstore(total, out=k.window(z, (row, 0), (BLOCK, COLS)))
    return k


if __name__ == "__main__":
    print(build(), end="")
