"""Finds the invariant: at each point, the earlier accesses that may not be ordered before later work on each pipe.

Follow one access. It starts unordered for every pipe, its own too. A set carries it if it ran on the set's pipe or is
ordered for that pipe. A wait on a flag that carries it orders it for the waiting pipe, or for every pipe if that is S.
A barrier orders it for its own pipe, and PIPE_ALL for all. A conflicting access on a pipe for which it is unordered
is a race. Here all accesses are followed at once, as bits of integers.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from ...frontend.ir import Op
from ...frontend.targets import Pipe, Target
from ..model.disjoint import Disjointness
from ..model.flags import Flag
from ..model.hazards import Hazards, Token
from ..model.program import Access, Step
from .unfold import Graph, Lap, Segment, Signal

# For each pipe the accesses that may be unordered, and for each raised flag those that it may not carry.
State = dict[Pipe | Flag, int]
Instruction = Step | Signal | Lap


class Race(NamedTuple):
    earlier: Token
    step: Step
    access: Access
    segment: Segment


class Invariant:
    def __init__(self, graph: Graph, target: Target, disjoint: Disjointness, trusted: frozenset[str]) -> None:
        self.graph = graph
        instructions = [instruction for segment in graph.segments for instruction in segment.instructions]
        self.hazards = Hazards((i for i in instructions if isinstance(i, Step)), target, disjoint, trusted)
        self.of_pipe = list(self.hazards.of_pipe)
        # A wait counts as an access too: the next set of its flag overruns it unless the two are ordered.
        self.wait_bits: dict[Flag, int] = {}
        pipes = {pipe for pipe in Pipe if self.of_pipe[pipe]}
        for signal in (i for i in instructions if isinstance(i, Signal) and i.kind != "barrier"):
            pipes.add(signal.pipe)
            if signal.flag not in self.wait_bits and signal.flag.destination not in (Pipe.S, Pipe.ALL):
                self.wait_bits[signal.flag] = 1 << len(self.hazards.tokens) + len(self.wait_bits)
                self.of_pipe[signal.flag.destination] |= self.wait_bits[signal.flag]
        self.pipes = sorted(pipes)
        self.entries = self.solve()

    def solve(self, without: Container[Op] = ()) -> dict[Segment, State]:
        """The state at the start of each segment, if the sync ops in `without` were not there."""
        entries: dict[Segment, State] = {self.graph.segments[0]: dict.fromkeys(self.pipes, 0)}
        pending, queued = [0], {0}
        while pending:
            segment = self.graph.segments[heappop(pending)]
            queued.remove(segment.number)
            state = dict(entries[segment])
            for instruction in segment.instructions:
                self.apply(instruction, state, without)
            for successor in segment.successors:
                known = entries.get(successor)
                joined = state if known is None else {key: known[key] | mask for key, mask in state.items()}
                if joined != known:
                    entries[successor] = joined
                    if successor.number not in queued:
                        queued.add(successor.number)
                        heappush(pending, successor.number)
        return entries

    def apply(self, instruction: Instruction, state: State, without: Container[Op] = ()) -> None:
        issued = 0
        if isinstance(instruction, Step):
            issued = self.hazards.issued[instruction]
        elif isinstance(instruction, Lap):
            state.update({key: self.hazards.aged(mask, instruction.loop) for key, mask in state.items()})
        elif instruction.op not in without:
            _, kind, pipe, flag = instruction
            if kind == "set":
                state[flag] = state[pipe] & ~self.of_pipe[pipe]
            elif kind == "barrier" and pipe is Pipe.ALL:
                state.update(dict.fromkeys(state, 0))
            elif kind == "barrier" and pipe in state:
                state[pipe] &= ~self.of_pipe[pipe]
            elif kind == "drop":
                del state[flag]
            elif kind == "wait":
                missed = state.pop(flag)
                for key in list(state) if pipe is Pipe.S else (pipe,):
                    state[key] &= missed
                issued = self.wait_bits.get(flag, 0)
        if issued:
            for key in state:
                state[key] |= issued

    def faults(self, entries: dict[Segment, State], without: Container[Op] = ()) -> Iterator[Race | Signal]:
        """Each possible race, and each set that may overrun the wait before it."""
        for segment in self.graph.segments:
            state = dict(entries[segment])
            for instruction in segment.instructions:
                if isinstance(instruction, Step):
                    for index, (access, _) in enumerate(self.hazards.demands[instruction]):
                        for bit in self.hazards.conflicts(instruction, index, state[access.pipe]):
                            yield Race(self.hazards.tokens[bit], instruction, access, segment)
                elif isinstance(instruction, Signal) and instruction.kind == "set" and instruction.op not in without:
                    if state[instruction.pipe] & self.wait_bits.get(instruction.flag, 0):
                        yield instruction
                self.apply(instruction, state, without)
