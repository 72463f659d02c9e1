"""c = a @ b, with a of 128 x `depth` and b of `depth` x 128 halves; `depth` is a positive multiple of 64."""

from ptoplan import Kernel

M, N, STEP = 128, 128, 64


def build() -> Kernel:
    k = Kernel("gemm", core="cube")
    a, b, c = k.pointer("a", "f16"), k.pointer("b", "f16"), k.pointer("c", "f32")
    depth = k.arg("depth")
    a, b, c = k.view(a, (M, depth)), k.view(b, (depth, N)), k.view(c, (M, N))
    total = k.tile("total", (M, N), "f32", "acc")
    with k.loop(0, depth, STEP) as start:
        a_mat, b_mat = k.tile("a_mat", (M, STEP), "f16", "mat"), k.tile("b_mat", (STEP, N), "f16", "mat")
        left, right = k.tile("left", (M, STEP), "f16", "left"), k.tile("right", (STEP, N), "f16", "right")
        k.tload(k.window(a, (0, start), (M, STEP)), out=a_mat)
        k.tload(k.window(b, (start, 0), (STEP, N)), out=b_mat)
        k.tmov(a_mat, out=left)
        k.tmov(b_mat, out=right)
        with k.when(start == 0):
            k.tmatmul(left, right, out=total)
        with k.otherwise():
            k.tmatmul_acc(total, left, right, out=total)
    k.tstore(total, out=k.window(c, (0, 0), (M, N)))
    return k


if __name__ == "__main__":
    print(build(), end="")
