"""A shorthand for small vector kernels, so that a test shows only what it is about."""

import re

TILE = "!pto.tile_buf<vec, 16x64xf32>"
_BLOCK, _MATRIX = "!pto.partition_tensor_view<16x64xf32>", "!pto.tensor_view<?x?xf32>"
_OPERATORS = {"+": "addi", "-": "subi", "*": "muli", "%": "remsi", "<": "cmpi slt,", ">": "cmpi sgt,", "==": "cmpi eq,"}


def sketch(body, arch="a3", before=""):
    """One statement to a line or between semicolons. An operand is a name, a number or `(a op b)`.

    `tile a [at ADDRESS]`, `load a [x|y] [BLOCK]`, `store a [x|y] [BLOCK]`, `exp a b`, `add a b c` (the result last),
    `set SRC DST ID`, `wait SRC DST ID`, `sync SRC DST` (both), `barrier PIPE`, `for i BOUND {`, `if TEST {`.
    Anything else is IR.
    """
    lines = []

    def define(text):
        lines.append(f"%v{len(lines)} = {text}")
        return f"v{len(lines) - 1}"

    def value(word):
        return "%" + (define(f"arith.constant {word} : index") if word.isdigit() else word)

    def compute(match):
        return define(f"arith.{_OPERATORS[match[2]]} {value(match[1])}, {value(match[3])} : index")

    def flag(verb, source, destination, id="0"):
        name, id = (f"{verb}_flag", f"<EVENT_ID{id}>") if id.isdigit() else (f"{verb}_flag_dyn", f"%{id}")
        lines.append(f"pto.{name}[<PIPE_{source}>, <PIPE_{destination}>, {id}]")

    def window(pointer, block="0"):
        row = define(f"arith.muli {value(block)}, %c16 : index")
        parts = f"offsets = [%{row}, %c0], sizes = [%c16, %c64]"
        return f"%{define(f'pto.partition_view %{pointer}s, {parts} : {_MATRIX} -> {_BLOCK}')} : {_BLOCK}"

    for line in filter(None, map(str.strip, re.split(r"[;\n]", body))):
        while line != (line := re.sub(r"\((\w+) (\S+) (\w+)\)", compute, line, count=1)):
            pass
        verb, *words = line.split()
        if verb == "tile":
            address = words[1:] and define(f"arith.index_cast {value(words[2])} : index to i64")
            lines.append(f"%{words[0]} = pto.alloc_tile {f'addr = %{address} ' if address else ''}: {TILE}")
        elif verb == "load":
            lines.append(f"pto.tload ins({window(*words[1:] or 'x')}) outs(%{words[0]} : {TILE})")
        elif verb == "store":
            lines.append(f"pto.tstore ins(%{words[0]} : {TILE}) outs({window(*words[1:] or 'y')})")
        elif verb in ("exp", "add", "recip"):
            sources = ", ".join(f"%{word}" for word in words[:-1]) + " : " + ", ".join([TILE] * len(words[:-1]))
            lines.append(f"pto.t{verb} ins({sources}) outs(%{words[-1]} : {TILE})")
        elif verb in ("set", "wait", "sync"):
            for each in ("set", "wait") if verb == "sync" else (verb,):
                flag(each, *words)
        elif verb == "barrier":
            lines.append(f"pto.barrier <PIPE_{words[0]}>")
        elif verb == "for":
            lines.append(f"scf.for %{words[0]} = %c0 to {value(words[1])} step %c1 {{")
        else:
            lines.append(f"scf.if %{words[0]} {{" if verb == "if" else line)
    head = [f"%c{number} = arith.constant {number} : index" for number in (0, 1, 16, 64, 65536)]
    head += [
        f"%{p}s = pto.make_tensor_view %{p}, shape = [%c65536, %c64], strides = [%c64, %c1] : {_MATRIX}" for p in "xy"
    ]
    return "\n".join(
        [
            f'module attributes {{pto.target_arch = "{arch}"}} {{ {before}',
            "func.func @k(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index, %m: index)",
            "attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {",
            *head,
            *lines,
            "return } }",
        ]
    )
