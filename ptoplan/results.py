"""What `compile` and `verify` return."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from .constraints.check.prove import Proof
from .constraints.model import expr
from .constraints.model.program import VIRTUAL, Program
from .constraints.plan.draft import peaks
from .frontend.errors import Location
from .frontend.ir import Module, Op
from .verdicts import SyncResult

if TYPE_CHECKING:
    from .constraints.check.purpose import Purpose
    from .constraints.check.witness import Refutation
    from .constraints.planner import Plan
    from .constraints.replay.inputs import Inputs

SCHEMA = 1


class MemoryUse(NamedTuple):
    peak: int
    lower_bound: int
    optimal: bool  # No legal placement of the emitted op order has a lower peak.


class PlacedTile(NamedTuple):
    name: str
    space: str
    address: int | None  # None if it is computed at run time.
    size: int
    location: Location


class SpareSync(NamedTuple):
    """A barrier, or a flag's sets and waits, without which the proof still holds."""

    what: str
    locations: list[Location]


class CheckedFunction:
    """A function and the verdict on its sync. `program` and `evidence` are internal."""

    def __init__(self, program: Program, sync: SyncResult, evidence: Proof | Refutation | None) -> None:
        self.name = program.function.name
        self.sync = sync
        self.program, self.evidence = program, evidence

    @cached_property
    def purposes(self) -> list[Purpose]:
        from .constraints.check.purpose import purposes

        if not isinstance(self.evidence, Proof):
            return []
        asked = {op for op in self.program.function.body.walk() if _is_removable(op, self.program)}
        return list(purposes(self.evidence.invariant, "overrun" not in self.evidence.relies_on, asked))

    @property
    def unnecessary(self) -> list[SpareSync]:
        """All of these can go together."""
        spare = [purpose.ops for purpose in self.purposes if not purpose.needed]
        found = [
            SpareSync(_describe(ops[0]), sorted({op.location for op in ops}, key=lambda at: at[:3])) for ops in spare
        ]
        return sorted(found, key=lambda sync: sync.locations[0][:3])

    def smt2(self) -> list[str]:
        """The proof's obligations as SMT-LIB scripts. Each is unsatisfiable."""
        return [o.standalone() for o in self.evidence.obligations()] if isinstance(self.evidence, Proof) else []

    def to_json(self) -> dict[str, Any]:
        spare = [{"what": what, "lines": [at.line for at in where]} for what, where in self.unnecessary]
        return {"sync": self.sync.to_json() | {"unnecessary": spare}}


def _is_removable(op: Op, program: Program) -> bool:
    """The closing barrier orders this kernel before the next, which is beyond the proof."""
    if op.name == "pto.barrier":
        return op is not program.function.body.ops[-2]
    return op.name.startswith(("pto.set_flag", "pto.wait_flag"))


def _describe(op: Op) -> str:
    if op.name == "pto.barrier":
        return f"the barrier on {op.attrs['pipe']}"
    return f"the flag {op.attrs['src'].name}->{op.attrs['dst'].name}" + (
        f" id {op.attrs['id']}" if "id" in op.attrs else ""
    )


class PlannedFunction(CheckedFunction):
    def __init__(self, plan: Plan, sync: SyncResult, evidence: Proof | Refutation | None) -> None:
        super().__init__(plan.program, sync, evidence)
        self.plan, self.notes = plan, plan.notes
        self.memory: dict[str, MemoryUse] = {}
        for space, peak in peaks(plan.program).items():
            bound = min(peak, plan.bounds.get(space, 0))
            self.memory[space.value] = MemoryUse(peak, bound, bound == peak)

    @property
    def tiles(self) -> list[PlacedTile]:
        return [
            PlacedTile(
                op.results[0].name, space.value, address if isinstance(address, int) else None, size, op.location
            )
            for op, (space, address, size) in self.program.homes.items()
            if op.results and expr.low(address) < VIRTUAL
        ]

    @cached_property
    def sample(self) -> Inputs:
        """Scalar inputs on which as much of the kernel runs as could be found."""
        from .constraints.plan.samples import tuning_inputs

        return tuning_inputs(self.plan.source)[-1]

    @cached_property
    def cycles(self) -> int:
        """Modelled, on the sample."""
        from .constraints.replay.timing import timed

        return round(timed(self.program, self.sample).cycles)

    def to_json(self) -> dict[str, Any]:
        memory = {space: use._asdict() for space, use in self.memory.items()}
        return {"memory": memory, "sync": self.sync.to_json(), "cycles": self.cycles, "notes": self.notes}


class Verification:
    def __init__(self, file: str, functions: dict[str, CheckedFunction], warnings: list[str]) -> None:
        self.file, self.functions, self.warnings = file, functions, warnings

    @property
    def verdict(self) -> str:
        """The gravest of the functions'."""
        found = {function.sync.verdict for function in self.functions.values()}
        return next(
            (verdict for verdict in ("race", "deadlock", "leak", "invalid", "unknown") if verdict in found), "proved"
        )

    def to_json(self) -> dict[str, Any]:
        functions = {name: function.to_json() for name, function in self.functions.items()}
        return {"schema": SCHEMA, "file": self.file, "functions": functions}


class Compilation(Verification):
    functions: dict[str, PlannedFunction]  # type: ignore[assignment]

    def __init__(self, file: str, functions: dict[str, PlannedFunction], warnings: list[str], module: Module) -> None:
        super().__init__(file, dict(functions), warnings)
        self.module = module

    @cached_property
    def cpp(self) -> str:
        from .emit.cpp import print_cpp

        return print_cpp(self.module)

    @cached_property
    def ir(self) -> str:
        """Level3 IR, with every address and sync op."""
        from .emit.ir import print_ir

        return print_ir(self.module)
