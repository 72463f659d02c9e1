"""Peak UB bytes of the vector kernels against PyPTO's and ptoas's. Each mean is geometric, with the kernels it covers.

PyPTO's bytes are those of each kernel's twin in models/, with any scratch tile that it lacks placed around them.
"""

from __future__ import annotations

from corpus import Kernels, compared, of_kind, parse_options, share, show, show_times

from ptoplan.scores import Mean

Peaks = dict[str, int | None]
OTHERS = ("ptoas", "ptoas-by-size", "no-reuse", "first-fit", "largest-first", "best-fit")


def ub(kernels: Kernels, planner: str) -> Peaks:
    return {name: kernel.scores[planner].peaks.get("vec") for name, kernel in of_kind(kernels, "vector").items()}


def against(figures: Peaks, bases: Peaks) -> Mean:
    return Mean.of((peak, bases.get(name)) for name, peak in figures.items())


def show_replanned(models: Kernels) -> None:
    pairs = [(kernel.scores["memory"], kernel.scores["given"]) for kernel in models.values()]
    larger = (any(peak > given.peaks.get(space, 0) for space, peak in ours.peaks.items()) for ours, given in pairs)
    show("of PyPTO's bytes", against(ub(models, "memory"), ub(models, "given")))
    show("proved", share(ours.verdict == "proved" for ours, _ in pairs), "all")
    show("more bytes than the input in some space", share(larger), "none")
    replayed = [ours.same_values for ours, _ in pairs if ours.same_values is not None]
    show("same values, of those short enough to replay", share(replayed), "all")


def main() -> None:
    options = parse_options(__doc__)
    models = compared(options, "models", ["memory", "given"], replay=True)
    unplanned = compared(options, "unplanned", ["memory", "memory-in-order", *OTHERS])
    pypto, ptoas = ub(models, "given"), ub(unplanned, "ptoas")
    for planner, flags, of_pypto, less, optimal in (
        ("memory-in-order", " --no-reorder", "0.91", "2.4", "99%"),
        ("memory", "", "0.81", "2.7, goal 3", ""),
    ):
        print(f"unplanned/ with --objective memory{flags}")
        show("of PyPTO's bytes", against(ub(unplanned, planner), pypto), of_pypto)
        show("times less than ptoas's", against(ptoas, ub(unplanned, planner)), less)
        show(
            "proved optimal in every space", share(bool(k.scores[planner].optimal) for k in unplanned.values()), optimal
        )
        show_times(unplanned, planner, "1, 15")
    print("unplanned/ with other planners, of PyPTO's bytes")
    for planner in OTHERS:
        peaks = ub(unplanned, planner)
        show(f"{planner}, which fails on {share(not peak for peak in peaks.values())}", against(peaks, pypto))
    print("models/ with --replan --objective memory")
    show_replanned(models)
    show_times(models, "memory")


if __name__ == "__main__":
    main()
