"""Kernels for the tests of the commands."""

from ptoplan import Kernel


def doubling(name="double", placed=False, rows=16):
    """A loop that loads a block, doubles it into a second tile and stores that. It has no sync."""
    k = Kernel(name)
    x, y, count = k.pointer("x", "f32"), k.pointer("y", "f32"), k.arg("count")
    x, y = (k.view(pointer, (count * rows, 256)) for pointer in (x, y))
    with k.loop(0, count) as block:
        a = k.tile("a", (rows, 256), "f32", addr=0 if placed else None)
        b = k.tile("b", (rows, 256), "f32", addr=65536 if placed else None)
        k.tload(k.window(x, (block * rows, 0), (rows, 256)), out=a)
        k.tadd(a, a, out=b)
        k.tstore(b, out=k.window(y, (block * rows, 0), (rows, 256)))
    return str(k)


def two_loads(body):
    """Two tiles of 100 KiB, of which UB holds one."""
    return f"""
!T = !pto.tile_buf<vec, 100x256xf32>
!P = !pto.partition_tensor_view<100x256xf32>
func.func @k(%x: !P, %y: !P) attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
  %a = pto.alloc_tile : !T
  %b = pto.alloc_tile : !T
  pto.tload ins(%x : !P) outs(%a : !T)
  {body}
  pto.tstore ins(%a : !T) outs(%y : !P)
  return
}}
"""


PLAIN = doubling()
RACY = doubling(placed=True)
TOO_BIG = two_loads("pto.tload ins(%y : !P) outs(%b : !T)\n  pto.tadd ins(%a, %b : !T, !T) outs(%a : !T)")
HANGS = two_loads("pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID3>]")
BROKEN = two_loads("pto.no_such_op")
