"""Unstructured control flow means the same once it is structured."""

import operator
import random

import pytest

from ptoplan.emit.ir import print_ir
from ptoplan.frontend.errors import InputError
from ptoplan.frontend.parser import parse

ARITHMETIC = {"arith.addi": operator.add, "arith.remsi": operator.mod, "arith.xori": operator.xor}


def run(block, arguments, values):
    """Interprets structured IR, and gives the operands of the block's terminator."""
    values.update(zip(block.args, arguments, strict=True))
    for op in block.ops[:-1]:
        operands = [values[value] for value in op.uses()]
        if op.name == "scf.if":
            results = run(op.regions[0 if operands[0] else 1], [], values)
        elif op.name == "scf.while":
            while (tested := run(op.regions[0], operands, values))[0]:
                operands = run(op.regions[1], tested[1:], values)
            results = tested[1:]
        elif op.name == "arith.constant":
            results = [op.attrs["value"]]
        else:
            results = [ARITHMETIC.get(op.name, operator.eq)(*operands)]
        values.update(zip(op.results, results, strict=True))
    return [values[value] for value in block.ops[-1].uses()]


def call(text, argument):
    return run(parse(print_ir(parse(text))).functions["f"].body, [argument], {})[0]


def random_graph(rng):
    """Block n adds n + 1 and goes to its first successor if the sum divides by 7; one with no successor returns."""
    size = rng.randint(2, 7)
    return [
        [rng.randrange(n + 1 if rng.random() < 0.8 else 0, size) for _ in range(rng.choice((0, 1, 1, 2, 2, 2, 2)))]
        for n in range(size - 1)
    ] + [[]]


def graph_text(graph):
    lines = [
        "func.func @f(%x: index) -> index {",
        "%zero = arith.constant 0 : index  %seven = arith.constant 7 : index",
    ]
    lines.append("cf.br ^b0(%x : index)")
    for n, successors in enumerate(graph):
        edges = ", ".join(f"^b{successor}(%sum{n} : index)" for successor in successors)
        lines += [
            f"^b{n}(%in{n}: index): %step{n} = arith.constant {n + 1} : index",
            f"%sum{n} = arith.addi %in{n}, %step{n} : index  %rest{n} = arith.remsi %sum{n}, %seven : index",
            f"%test{n} = arith.cmpi eq, %rest{n}, %zero : index",
            (f"return %sum{n} : index", f"cf.br {edges}", f"cf.cond_br %test{n}, {edges}")[len(successors)],
        ]
    return "\n".join([*lines, "}"])


def follow(graph, total):
    block = 0
    for _ in range(200):
        total += block + 1
        if not graph[block]:
            return total
        block = graph[block][0 if total % 7 == 0 else -1]
    return None


def test_random_graphs_compute_the_same_or_are_refused():
    rng, loops = random.Random(1), 0
    for graph in (random_graph(rng) for _ in range(400)):
        try:
            module = parse(print_ir(parse(graph_text(graph))))
        except InputError as error:
            assert any(successor <= n for n, successors in enumerate(graph) for successor in successors), error
            assert "loop" in error.message or "ever leaves" in error.message
            continue
        body = module.functions["f"].body
        loops += any(op.name == "scf.while" for op in body.walk())
        for start in range(7):
            if (expected := follow(graph, start)) is not None:
                assert run(body, [start], {}) == [expected], graph
    assert loops > 20


def test_a_value_from_one_arm_cannot_be_used_after_the_join():
    with pytest.raises(InputError, match=r"3:\d+: error: %y is not defined on every path"):
        parse("""func.func @f(%b: i1, %x: index) { cf.cond_br %b, ^arm, ^join
            ^arm: %y = arith.addi %x, %x : index  cf.br ^join
            ^join: %z = arith.addi %y, %x : index  return }""")


def test_a_switch_and_an_execute_region_give_their_arms_values():
    text = """func.func @f(%x: index) -> index {
        %r = scf.index_switch %x -> index
          case 2 { %a = arith.constant 20 : index  scf.yield %a : index }
          case 5 { %a = scf.execute_region -> index { %b = arith.addi %x, %x : index  scf.yield %b : index }
                   scf.yield %a : index }
          default { scf.yield %x : index }
        return %r : index }"""
    assert [call(text, x) for x in (2, 5, 7)] == [20, 10, 7]
