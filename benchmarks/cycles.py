"""Modelled cycles of the model kernels against ptoas's. Each mean is geometric, with the kernels it covers."""

from __future__ import annotations

from corpus import Kernels, compared, of_kind, parse_options, share, show, show_times

from ptoplan.scores import Mean

WORST = 5


def ratios(kernels: Kernels, planner: str, bandwidths: str = "default") -> dict[str, float]:
    return {
        name: kernel.scores[planner].cycles[bandwidths] / kernel.scores["ptoas"].cycles[bandwidths]
        for name, kernel in kernels.items()
        if kernel.scores[planner].cycles and kernel.scores["ptoas"].cycles
    }


def show_cycles(kernels: Kernels, planner: str, targets: dict[str, str], none_slower: bool) -> None:
    for kind, target in targets.items():
        some = of_kind(kernels, kind)
        for bandwidths, wanted in (("default", target), ("device-fitted", "below 1")):
            mean = Mean.of((ratio, 1) for ratio in ratios(some, planner, bandwidths).values())
            show(f"{kind} cycles, {bandwidths} bandwidths", mean, wanted)
        found = ratios(some, planner)
        slower = share(ratio > 1.02 for ratio in found.values())
        show(f"{kind} kernels more than 2% slower", slower, "none" if none_slower else "")
        gaps = {
            n: some[n].scores[planner].cycles["default"] / some[n].cycle_bounds["busiest-pipe"]["default"]
            for n in found
        }
        ranks = found if none_slower else gaps
        for name in sorted(ranks, key=lambda name: -ranks[name])[:WORST]:
            print(f"      {found[name]:.3f}, {gaps[name]:.2f} times its busiest pipe: {name}")
    show("proved", share(kernel.scores[planner].verdict == "proved" for kernel in kernels.values()), "all")


def show_bounds(kernels: Kernels) -> None:
    for kind in ("vector", "cube"):
        for bound in ("unlimited-buffers", "busiest-pipe"):
            some = of_kind(kernels, kind).values()
            pairs = ((k.cycle_bounds[bound]["default"], k.scores["ptoas"].cycles.get("default")) for k in some)
            show(f"{kind} bound: {bound}", Mean.of(pairs))


def show_sync(kernels: Kernels, planner: str) -> None:
    pairs = [(k.scores[planner], k.scores["ptoas"]) for k in kernels.values()]
    pairs = [pair for pair in pairs if all(score.flags is not None for score in pair)]
    for count, target in (("flags", "no more"), ("barriers", ""), ("full_barriers_in_loops", "none that flags can do")):
        ours, theirs = (sum(getattr(pair[side], count) for pair in pairs) for side in (0, 1))
        show(f"{count.replace('_', ' ')} in {len(pairs)} kernels: ours, ptoas's", f"{ours}, {theirs}", target)
    for name, kernel in kernels.items():
        if kernel.scores[planner].full_barriers_in_loops:
            print(f"      {kernel.scores[planner].full_barriers_in_loops} PIPE_ALL in loops  {name}")


def main() -> None:
    options = parse_options(__doc__)
    models = compared(options, "models", ["speed", "given", "ptoas"])
    print("models/ with --replan, against PyPTO's addresses with ptoas's sync")
    show_cycles(models, "speed", {"vector": "0.62, goal 0.50", "cube": "0.83, goal 0.70"}, none_slower=False)
    show_bounds(models)
    show_times(models, "speed", "2, 30")
    print("models/ with the addresses kept, against the same")
    show_cycles(models, "given", {"vector": "0.98", "cube": "0.99"}, none_slower=True)
    show_sync(models, "given")
    show_times(models, "given")
    unplanned = compared(options, "unplanned", ["speed", "ptoas"])
    print("unplanned/, against ptoas's plan and sync")
    show_cycles(unplanned, "speed", {"vector": "0.75", "cube": "0.90"}, none_slower=True)
    show_bounds(unplanned)
    show_times(unplanned, "speed", "2, 30")
    for folder, kernels in (("models", models), ("unplanned", unplanned)):
        verdicts = [kernel.scores["ptoas"].verdict for kernel in kernels.values()]
        print(f"ptoas on {folder}/: {', '.join(f'{verdicts.count(v)} {v}' for v in sorted(set(verdicts)))}")


if __name__ == "__main__":
    main()
