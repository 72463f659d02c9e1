"""Bounds on the input, far above real kernels, so that no input can exhaust time, memory or the stack."""

MAX_CHARACTERS = 64 << 20
MAX_LINES = 1_000_000
MAX_TOKENS = 4_000_000
MAX_OPS = 200_000
MAX_NESTING = 64
MAX_BLOCKS = 1000  # In one region of `cf` branches.
MAX_TYPE_NESTING = 8
MAX_TYPE_CHARACTERS = 10_000
