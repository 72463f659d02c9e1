"""vector_add.py as an expert would write it: two buffers for each tile, with addresses and flags by hand."""

from vector_add import BLOCK, COLS

from ptoplan import Kernel

TILE_BYTES = BLOCK * COLS * 4


def build() -> Kernel:
    k = Kernel("vector_add_pipelined")
    x, y, z = (k.pointer(name, "f32") for name in "xyz")
    rows = k.arg("rows")
    x, y, z = (k.view(pointer, (rows, COLS)) for pointer in (x, y, z))
    returns = [(src, dst, slot) for src, dst in (("PIPE_V", "PIPE_MTE2"), ("PIPE_MTE3", "PIPE_V")) for slot in (0, 1)]
    for src, dst, slot in returns:
        k.set_flag(src=src, dst=dst, id=slot)
    with k.loop(0, rows, BLOCK) as row:
        slot = row // BLOCK % 2
        a, b, total = (
            k.tile(name, (BLOCK, COLS), "f32", addr=((slot + 2 * index) * TILE_BYTES).to("i64"))
            for index, name in enumerate(("a", "b", "total"))
        )
        k.wait_flag_dyn(slot, src="PIPE_V", dst="PIPE_MTE2")
        k.tload(k.window(x, (row, 0), (BLOCK, COLS)), out=a)
        k.tload(k.window(y, (row, 0), (BLOCK, COLS)), out=b)
        k.set_flag_dyn(slot, src="PIPE_MTE2", dst="PIPE_V")
        k.wait_flag_dyn(slot, src="PIPE_MTE2", dst="PIPE_V")
        k.wait_flag_dyn(slot, src="PIPE_MTE3", dst="PIPE_V")
        k.tadd(a, b, out=total)
        k.set_flag_dyn(slot, src="PIPE_V", dst="PIPE_MTE2")
        k.set_flag_dyn(slot, src="PIPE_V", dst="PIPE_MTE3")
        k.wait_flag_dyn(slot, src="PIPE_V", dst="PIPE_MTE3")
        k.tstore(total, out=k.window(z, (row, 0), (BLOCK, COLS)))
        k.set_flag_dyn(slot, src="PIPE_MTE3", dst="PIPE_V")
    for src, dst, slot in returns:
        k.wait_flag(src=src, dst=dst, id=slot)
    k.barrier(pipe="PIPE_ALL")
    return k


if __name__ == "__main__":
    print(build(), end="")
