"""The simulator as the tests' judge, and mutants to show that it and the prover can say no."""

import re
from random import Random

from random_kernels import ARGUMENTS, RandomKernel

import ptoplan
from ptoplan.constraints.model.lower import lower
from ptoplan.constraints.model.orderings import DISPUTED, RELIED_ON_BY_OUR_SYNC
from ptoplan.constraints.replay.faults import find_fault
from ptoplan.constraints.replay.inputs import Inputs
from ptoplan.constraints.replay.shadow import stale_reads
from ptoplan.constraints.replay.timing import timed
from ptoplan.frontend.parser import parse

PLANS = ({}, {"objective": "memory"}, {"budget": {"vec": 24576, "left": 4096, "right": 4096}}, {"strict": True})


def program_of(text):
    module = parse(text)
    return lower(next(iter(module.functions.values())), module)


def only(result):
    (function,) = result.functions.values()
    return function


def cycles(program, **arguments):
    return timed(program, Inputs(0, {f"%{name}": value for name, value in arguments.items()})).cycles


def small_inputs(seed, count=4):
    random = Random(seed)
    values = (0, 1, 2, 3, 4, 5, 7, 9, -1)
    return [Inputs(seed + index, {name: random.choice(values) for name in ARGUMENTS}) for index in range(count)]


def complaints(compilation, runs, trusted=RELIED_ON_BY_OUR_SYNC):
    """Whatever the simulator finds wrong with a compiled kernel on these inputs."""
    found = []
    for function in compilation.functions.values():
        for inputs in runs:
            found += filter(None, [find_fault(function.program, inputs, trusted, budget=8000).fault])
            found += stale_reads(function.plan.source, function.program, inputs, inputs.seed, budget=4000) or []
    return found


def check_random_kernel(seed, effort=0.1):
    """Compiles one under a plan that follows from the seed. Returns what is wrong, fallbacks included."""
    placed, options = seed % 3 > 0, PLANS[seed // 3 % len(PLANS)]
    text = RandomKernel(seed, placed).text
    try:
        result = ptoplan.compile(text, replan=seed % 3 == 2, effort=effort, **options)
    except ptoplan.DoesNotFit:
        return [] if "budget" in options else ["does not fit"]
    except ptoplan.PtoplanError as error:
        return [error]
    trusted = frozenset() if options.get("strict") else RELIED_ON_BY_OUR_SYNC
    fallbacks = [note for note in only(result).notes if "fell back" in note]
    reread = ptoplan.verify(result.ir, strict="strict" in options).verdict
    return [*complaints(result, small_inputs(seed), trusted), *fallbacks, *({reread} - {"proved"})]


def mutant(ir, random):
    """Level3 IR with one of: a flag pair, one end or a barrier dropped; an end moved; an id or an address changed."""
    lines = ir.splitlines()
    flags = [index for index, line in enumerate(lines) if re.search(r"pto\.(set|wait)_flag\[", line)]
    barriers = [index for index, line in enumerate(lines) if "pto.barrier" in line][:-1]
    tiles = [index for index, line in enumerate(lines) if re.search(r"alloc_tile addr = %c\d+_i64", line)]
    kinds = ["pair", "end", "move", "id"] * bool(flags) + ["barrier"] * bool(barriers) + ["address"] * bool(tiles)
    kind = random.choice(kinds or ["none"])
    at = random.choice({"barrier": barriers, "address": tiles, "none": [0]}.get(kind, flags))
    if kind == "pair":
        flag = lines[at].partition("[")[2]
        other = min((index for index in flags if index != at and flag in lines[index]), key=lambda i: abs(i - at))
        lines[at] = lines[other] = ""
    elif kind in ("end", "barrier"):
        lines[at] = ""
    elif kind == "move":
        places = [i for i, line in enumerate(lines) if re.match(r"\s*pto\.t\w+", line) and 0 < abs(i - at) < 25]
        lines.insert(random.choice(places or [at]), lines.pop(at))
    elif kind == "id":
        lines[at] = re.sub(r"EVENT_ID(\d)", lambda id: f"EVENT_ID{(int(id[1]) + random.randint(1, 7)) % 8}", lines[at])
    elif kind == "address":
        address = int(re.search(r"addr = %c(\d+)", lines[at])[1]) + random.choice((-4096, -512, 512, 1024, 4096))
        moved = re.sub(r"addr = %\w+", "addr = %shifted", lines[at])
        lines[at] = f"%shifted = arith.constant {abs(address)} : i64\n{moved}"
    return "\n".join(lines)


def judge_mutant(text, runs):
    """The verdict, and whether it is `proved` although the simulator finds a fault."""
    result = ptoplan.verify(text)
    proved = [function for function in result.functions.values() if function.sync.verdict == "proved"]
    faults = (find_fault(f.program, inputs, DISPUTED, budget=8000).fault for f in proved for inputs in runs)
    return result.verdict, any(faults)


def judge_random_mutant(seed):
    ir = ptoplan.compile(RandomKernel(seed, placed=True).text).ir
    return judge_mutant(mutant(ir, Random(seed)), small_inputs(seed, 8))
