"""Turns the blocks of a region, joined by `cf.br` and `cf.cond_br`, into `scf.if` and `scf.while`.

A conditional branch becomes an `scf.if` that runs up to the first block where its arms are sure to meet; blocks
that both arms reach before that are copied. A loop needs one exit test, which every iteration passes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .errors import InputError, Location
from .ir import Block, Op, Value
from .lexer import shorten
from .limits import MAX_BLOCKS, MAX_NESTING, MAX_OPS
from .ops import make_op
from .ops.common import list_text, same_types
from .ops.control import TERMINATORS
from .types import I1, Type

_EXIT = "^"  # A label that no block can have.


class Edge(NamedTuple):
    label: str
    values: list[Value]


class Node(NamedTuple):
    """A block, with the branch that ends it; one with no edges ends in a terminator."""

    label: str
    block: Block
    location: Location
    condition: Value | None = None
    edges: tuple[Edge, ...] = ()


def structure(nodes: list[Node]) -> Block:
    if len(nodes) > MAX_BLOCKS:
        raise InputError(nodes[MAX_BLOCKS].location, f"the region has more blocks than the limit of {MAX_BLOCKS}")
    return _Graph(nodes).structured()


def switch_case(selector: Value, number: int, arms: list[Block], types: list[Type], location: Location) -> Block:
    """The block that yields what the first arm does if `selector` is `number`, and otherwise what the second does."""
    constant = make_op("arith.constant", location, {"value": number})
    case = constant.add_result(f"c{number}", selector.type)
    test = make_op("arith.cmpi", location, {"predicate": "eq"}, lhs=selector, rhs=case)
    branch = make_op("scf.if", location, regions=arms, condition=test.add_result("is_case", I1))
    last = make_op("scf.yield", location, values=[branch.add_result("case", type) for type in types])
    return Block([], [constant, test, branch, last])


def _postorder(root: str, successors: dict[str, list[str]]) -> list[str]:
    order, seen, stack = [], {root}, [(root, iter(successors[root]))]
    while stack:
        unseen = next((label for label in stack[-1][1] if label not in seen), None)
        if unseen is None:
            order.append(stack.pop()[0])
        else:
            seen.add(unseen)
            stack.append((unseen, iter(successors[unseen])))
    return order


def _dominators(root: str, successors: dict[str, list[str]], predecessors: dict[str, list[str]]) -> dict[str, str]:
    """The immediate dominator of each block that `root` reaches (Cooper, Harvey and Kennedy)."""
    rank = {label: index for index, label in enumerate(_postorder(root, successors))}
    parent, changed = {root: root}, True
    while changed:
        changed = False
        for label in list(rank)[-2::-1]:
            common, *others = (before for before in predecessors[label] if before in parent)
            for other in others:
                while common != other:
                    common, other = (parent[common], other) if rank[common] < rank[other] else (common, parent[other])
            changed |= parent.get(label) != common
            parent[label] = common
    return parent


class _Graph:
    def __init__(self, nodes: list[Node]) -> None:
        self.entry = nodes[0]
        self.nodes: dict[str, Node] = {}
        self.last: Op | None = None
        for node in nodes:
            self._add(node)
        if self.last is None:
            raise InputError(self.entry.location, "no path through these blocks ever leaves them")
        exit_block = Block([Value(value.name, value.type) for value in self.last.many("values")])
        self.nodes[_EXIT] = Node(_EXIT, exit_block, self.last.location)
        for node in self.nodes.values():
            self._check_edges(node)
        self.successors: dict[str, list[str]] = {
            label: [edge.label for edge in node.edges] for label, node in self.nodes.items()
        }
        rank = {label: index for index, label in enumerate(_postorder(self.entry.label, self.successors))}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.nodes}
        self.latches: dict[str, list[str]] = {}
        for label in rank:
            for successor in self.successors[label]:
                self.predecessors[successor].append(label)
                if rank[successor] >= rank[label]:
                    self.latches.setdefault(successor, []).append(label)
        self.joins: dict[str, str] = _dominators(_EXIT, self.predecessors, self.successors)
        for label in rank:
            if label not in self.joins:
                raise InputError(self.nodes[label].location, "no path from this branch ever leaves the region")
        self.users: dict[Value, set[str]] = {value: set() for node in nodes for value in _defined(node)}
        for label, node in self.nodes.items():
            for value in filter(self.users.__contains__, _used(node)):
                self.users[value].add(label)
        self.mapping: dict[Value, Value] = {}
        self.depth: int = 0
        self.copied: int = 0

    def _add(self, node: Node) -> None:
        if node.label in self.nodes:
            raise InputError(node.location, f"the block ^{shorten(node.label)} is already defined")
        if not node.edges:
            if not node.block.ops or node.block.ops[-1].name not in TERMINATORS:
                raise InputError(node.location, "the block must end in a branch or a terminator")
            last = node.block.ops.pop()
            self.last = self.last or last
            if last.name != self.last.name or last.name == "scf.condition":
                raise InputError(last.location, f"{last.name} cannot end a block of this region")
            same_types(last, "values", last.many("values"), [value.type for value in self.last.many("values")])
            node = node._replace(edges=(Edge(_EXIT, list(last.many("values"))),))
        self.nodes[node.label] = node

    def _check_edges(self, node: Node) -> None:
        for label, values in node.edges:
            if label not in self.nodes or label == self.entry.label:
                raise InputError(node.location, f"there is no block ^{shorten(label)} to branch to")
            wanted = [arg.type for arg in self.nodes[label].block.args]
            if [value.type for value in values] != wanted:
                raise InputError(node.location, f"the block ^{shorten(label)} takes {list_text(wanted)}")

    def structured(self) -> Block:
        assert self.last
        block = Block(self.entry.block.args)
        values = self._run(Edge(self.entry.label, block.args), _EXIT, block.ops)
        block.ops.append(make_op(self.last.name, self.last.location, values=values))
        return block

    @contextmanager
    def _scope(self, location: Location) -> Iterator[None]:
        count = len(self.mapping)
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(location, f"the branches nest deeper than the limit of {MAX_NESTING}")
        yield
        self.depth -= 1
        while len(self.mapping) > count:
            self.mapping.popitem()

    def _mapped(self, values: Iterable[Value], location: Location) -> list[Value]:
        for value in (values := list(values)):
            if value in self.users and value not in self.mapping:
                raise InputError(location, f"{value} is not defined on every path to this use")
        return [self.mapping.get(value, value) for value in values]

    def _follow(self, node: Node, edge: Edge) -> Edge:
        return Edge(edge.label, self._mapped(edge.values, node.location))

    def _run(self, edge: Edge, stop: str, ops: list[Op]) -> list[Value]:
        """Appends the code from `edge` up to the block `stop`, and gives the values that are passed to that block."""
        while edge.label != stop:
            edge = self._loop(edge, ops) if edge.label in self.latches else self._step(edge, ops)
        return edge.values

    def _copy(self, edge: Edge, ops: list[Op]) -> Node:
        node = self.nodes[edge.label]
        self.mapping.update(zip(node.block.args, edge.values))
        self.copied += 1
        for op in node.block.ops:
            for inner in op.walk():
                self._mapped(inner.uses(), inner.location)
                self.copied += 1
            ops.append(op.clone(self.mapping))
            for inner in ops[-1].walk():
                inner.origin = inner
        if self.copied > MAX_OPS:
            raise InputError(node.location, f"the branches expand to more ops than the limit of {MAX_OPS}")
        return node

    def _step(self, edge: Edge, ops: list[Op]) -> Edge:
        node = self._copy(edge, ops)
        if node.condition is None:
            return self._follow(node, node.edges[0])
        join, arms = self.joins[node.label], [Block(), Block()]
        for arm, taken in zip(arms, node.edges):
            with self._scope(node.location):
                values = self._run(self._follow(node, taken), join, arm.ops)
            arm.ops.append(make_op("scf.yield", node.location, values=values))
        ops.append(
            make_op("scf.if", node.location, regions=arms, condition=self._mapped([node.condition], node.location))
        )
        return Edge(join, [ops[-1].add_result(arg.name, arg.type) for arg in self.nodes[join].block.args])

    def _exit_test(self, header: str) -> tuple[Node, set[str]]:
        """The block that decides whether a loop goes on, and the loop's blocks."""
        members = set(_postorder(_EXIT, {**self.predecessors, header: [], _EXIT: self.latches[header]})[:-1])
        tests = [label for label in members if not members.issuperset(self.successors[label])]
        if self.entry.label not in members and len(tests) == 1:
            early = _postorder(header, self.successors | {tests[0]: []})
            is_nested = tests[0] != header and tests[0] in self.latches
            if not is_nested and set(early) & set(self.latches[header]) <= {tests[0]}:
                return self.nodes[tests[0]], members
        message = "a loop of cf branches needs one entry and one exit test that every iteration passes; use scf.while"
        raise InputError(self.nodes[header].location, message)

    def _loop(self, edge: Edge, ops: list[Op]) -> Edge:
        test, members = self._exit_test(edge.label)
        location, stays_if_true = test.location, test.edges[0].label in members
        stay, leave = test.edges if stays_if_true else reversed(test.edges)
        before = Block([Value(arg.name, arg.type) for arg in self.nodes[edge.label].block.args])
        early = _postorder(edge.label, self.successors | {test.label: []})
        with self._scope(location):
            start = Edge(edge.label, before.args)
            if test.label != edge.label:
                start = Edge(test.label, self._run(self._step(start, before.ops), test.label, before.ops))
            self._copy(start, before.ops)
            assert test.condition
            condition = self._mapped([test.condition], location)[0]
            if not stays_if_true:
                condition = _negated(condition, before.ops, location)
            passed = {*stay.values, *leave.values}
            defined = (value for label in reversed(early) for value in _defined(self.nodes[label]))
            live = [v for v in defined if v in self.mapping and (v in passed or not self.users[v].issubset(early))]
            before.ops.append(
                make_op("scf.condition", location, condition=condition, values=self._mapped(live, location))
            )
        after = Block([Value(value.name, value.type) for value in live])
        with self._scope(location):
            self.mapping.update(zip(live, after.args))
            values = self._run(self._follow(test, stay), edge.label, after.ops)
        after.ops.append(make_op("scf.yield", location, values=values))
        ops.append(make_op("scf.while", location, regions=[before, after], inits=edge.values))
        self.mapping.update((value, ops[-1].add_result(value.name, value.type)) for value in live)
        return self._follow(test, leave)


def _negated(condition: Value, ops: list[Op], location: Location) -> Value:
    true = make_op("arith.constant", location, {"value": 1})
    ops += [true, make_op("arith.xori", location, lhs=condition, rhs=true.add_result("true", I1))]
    return ops[-1].add_result(f"not_{condition.name}", I1)


def _defined(node: Node) -> list[Value]:
    return [*node.block.args, *(result for op in node.block.ops for result in op.results)]


def _used(node: Node) -> list[Value]:
    passed = [value for edge in node.edges for value in edge.values]
    return [*(value for op in node.block.walk() for value in op.uses()), *passed, *filter(None, [node.condition])]
