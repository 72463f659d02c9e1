"""gemm.py as an expert would write it: two buffers in L1 and in L0, with addresses and flags by hand."""

from gemm import STEP, M, N

from ptoplan import Kernel

TILE_BYTES = M * STEP * 2


def build() -> Kernel:
    k = Kernel("gemm_pipelined", core="cube")
    a, b, c = k.pointer("a", "f16"), k.pointer("b", "f16"), k.pointer("c", "f32")
    depth = k.arg("depth")
    a, b, c = k.view(a, (M, depth)), k.view(b, (depth, N)), k.view(c, (M, N))
    total = k.tile("total", (M, N), "f32", "acc", addr=0)
    returns = [
        (src, dst, slot) for src, dst in (("PIPE_MTE1", "PIPE_MTE2"), ("PIPE_M", "PIPE_MTE1")) for slot in (0, 1)
    ]
    for src, dst, slot in returns:
        k.set_flag(src=src, dst=dst, id=slot)
    with k.loop(0, depth, STEP) as start:
        slot = start // STEP % 2
        at = (slot * TILE_BYTES).to("i64")
        a_mat = k.tile("a_mat", (M, STEP), "f16", "mat", addr=at)
        b_mat = k.tile("b_mat", (STEP, N), "f16", "mat", addr=at + 2 * TILE_BYTES)
        left = k.tile("left", (M, STEP), "f16", "left", addr=at)
        right = k.tile("right", (STEP, N), "f16", "right", addr=at)
        k.wait_flag_dyn(slot, src="PIPE_MTE1", dst="PIPE_MTE2")
        k.tload(k.window(a, (0, start), (M, STEP)), out=a_mat)
        k.tload(k.window(b, (start, 0), (STEP, N)), out=b_mat)
        k.set_flag_dyn(slot, src="PIPE_MTE2", dst="PIPE_MTE1")
        k.wait_flag_dyn(slot, src="PIPE_MTE2", dst="PIPE_MTE1")
        k.wait_flag_dyn(slot, src="PIPE_M", dst="PIPE_MTE1")
        k.tmov(a_mat, out=left)
        k.tmov(b_mat, out=right)
        k.set_flag_dyn(slot, src="PIPE_MTE1", dst="PIPE_MTE2")
        k.set_flag_dyn(slot, src="PIPE_MTE1", dst="PIPE_M")
        k.wait_flag_dyn(slot, src="PIPE_MTE1", dst="PIPE_M")
        with k.when(start == 0):
            k.tmatmul(left, right, out=total)
        with k.otherwise():
            k.tmatmul_acc(total, left, right, out=total)
        k.set_flag_dyn(slot, src="PIPE_M", dst="PIPE_MTE1")
    k.set_flag(src="PIPE_M", dst="PIPE_FIX", id=0)
    k.wait_flag(src="PIPE_M", dst="PIPE_FIX", id=0)
    k.tstore(total, out=k.window(c, (0, 0), (M, N)))
    for src, dst, slot in returns:
        k.wait_flag(src=src, dst=dst, id=slot)
    k.barrier(pipe="PIPE_ALL")
    return k


if __name__ == "__main__":
    print(build(), end="")
