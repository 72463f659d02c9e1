"""Softmax along each row of a matrix of `rows` x 256 floats; `rows` is a multiple of 16."""

from ptoplan import Kernel

BLOCK, COLS = 16, 256


def build() -> Kernel:
    k = Kernel("softmax")
    x, y = k.pointer("x", "f32"), k.pointer("y", "f32")
    rows = k.arg("rows")
    x, y = k.view(x, (rows, COLS)), k.view(y, (rows, COLS))
    with k.loop(0, rows, BLOCK) as row:
        logits, shifted, weights, result = (
            k.tile(name, (BLOCK, COLS), "f32") for name in ("logits", "shifted", "weights", "result")
        )
        peak, total = k.tile("peak", (BLOCK, 1), "f32"), k.tile("total", (BLOCK, 1), "f32")
        k.tload(k.window(x, (row, 0), (BLOCK, COLS)), out=logits)
        k.trowmax(logits, out=peak)
        k.trowexpandsub(logits, peak, out=shifted)
        k.texp(shifted, out=weights)
        k.trowsum(weights, out=total)
        k.trowexpanddiv(weights, total, out=result)
        k.tstore(result, out=k.window(y, (row, 0), (BLOCK, COLS)))
    return k


if __name__ == "__main__":
    print(build(), end="")
