"""One step of flash attention: 32 queries meet one block of 128 keys and values.

The running maximum, sum and unnormalised output are updated in place. The step is four kernels, launched in order,
that alternate between the cube and the vector core and pass their results through global memory.
"""

from ptoplan.frontend.builder import Handle, Kernel, module

QUERIES, KEYS, HEAD = 32, 128, 64
COLUMN = (QUERIES, 1)


def tensor(k: Kernel, name: str, shape: tuple[int, int], dtype: str = "f32", transposed: bool = False) -> Handle:
    """A new argument, as a window on the whole tensor."""
    strides = (1, shape[0]) if transposed or shape[1] == 1 else ()
    return k.window(k.view(k.pointer(name, dtype), shape, strides), (0, 0), shape)


def load(k: Kernel, name: str, shape: tuple[int, int]) -> tuple[Handle, Handle]:
    """A new argument, and a tile that holds its contents."""
    window, tile = tensor(k, name, shape), k.tile(f"{name}_tile", shape, "f32")
    k.tload(window, out=tile)
    return window, tile


def matmul(name: str, rows: int, depth: int, cols: int, transposed: bool) -> Kernel:
    """c = a @ b, where b may be stored transposed."""
    k = Kernel(name, core="cube")
    b_layout = {"blayout": "row_major", "slayout": "col_major"} if transposed else {}
    a_mat, b_mat = (
        k.tile("a_mat", (rows, depth), "f16", "mat"),
        k.tile("b_mat", (depth, cols), "f16", "mat", **b_layout),
    )
    left, right = k.tile("left", (rows, depth), "f16", "left"), k.tile("right", (depth, cols), "f16", "right")
    product = k.tile("product", (rows, cols), "f32", "acc")
    k.tload(tensor(k, "a", (rows, depth), "f16"), out=a_mat)
    k.tload(tensor(k, "b", (depth, cols), "f16", transposed), out=b_mat)
    k.tmov(a_mat, out=left)
    k.tmov(b_mat, out=right)
    k.tmatmul(left, right, out=product)
    k.tstore(product, out=tensor(k, "c", (rows, cols)))
    return k


def online_softmax() -> Kernel:
    """The block's weights, the new maximum and sum, and the factor by which earlier results shrink."""
    k = Kernel("online_softmax")
    _, scores = load(k, "scores", (QUERIES, KEYS))
    max_window, old_max = load(k, "running_max", COLUMN)
    sum_window, total = load(k, "running_sum", COLUMN)
    new_max, block_sum, factor = (k.tile(name, COLUMN, "f32") for name in ("new_max", "block_sum", "factor"))
    weights, halves = k.tile("weights", (QUERIES, KEYS), "f32"), k.tile("halves", (QUERIES, KEYS), "f16")

    def row(column: Handle) -> Handle:
        """Elementwise ops take row-major tiles."""
        return k.treshape(column, type=f"!pto.tile_buf<vec, 1x{QUERIES}xf32>")

    k.tmuls(scores, HEAD**-0.5, out=scores)
    k.trowmax(scores, out=new_max)
    k.tmax(row(new_max), row(old_max), out=row(new_max))
    k.trowexpandsub(scores, new_max, out=weights)
    k.texp(weights, out=weights)
    k.trowsum(weights, out=block_sum)
    k.tsub(row(old_max), row(new_max), out=row(factor))
    k.texp(row(factor), out=row(factor))
    k.tmul(row(total), row(factor), out=row(total))
    k.tadd(row(total), row(block_sum), out=row(total))
    k.tcvt(weights, out=halves)
    k.tstore(halves, out=tensor(k, "block_weights", (QUERIES, KEYS), "f16"))
    k.tstore(factor, out=tensor(k, "rescale", COLUMN))
    k.tstore(new_max, out=max_window)
    k.tstore(total, out=sum_window)
    return k


def accumulate() -> Kernel:
    """output = output * rescale + block_output"""
    k = Kernel("accumulate")
    window, output = load(k, "output", (QUERIES, HEAD))
    _, factor = load(k, "rescale", COLUMN)
    _, block = load(k, "block_output", (QUERIES, HEAD))
    k.trowexpandmul(output, factor, out=output)
    k.tadd(output, block, out=output)
    k.tstore(output, out=window)
    return k


def build() -> str:
    scores = matmul("query_times_keys", QUERIES, HEAD, KEYS, transposed=True)
    values = matmul("weights_times_values", QUERIES, KEYS, HEAD, transposed=False)
    return module(scores, online_softmax(), values, accumulate())


if __name__ == "__main__":
    print(build(), end="")
