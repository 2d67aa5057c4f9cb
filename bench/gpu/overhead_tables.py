"""Turns what overhead.py measured into tables."""

from collections import defaultdict
from statistics import fmean, median, stdev

from harness import Results, Row, figure, table
from intervals import p99_change, paired_change
from protocol import NOMINAL_STEP_MS, SIZES

RECORDED_ARMS = ("sampled", "exact")
P99_LIMIT = 0.02


def mean_limit(loop: str) -> float:
    return 0.005 if loop.startswith("8b") else 0.01


def steps_by_team(rounds: list[Row], arm: str) -> tuple[list[list[float]], list[list[float]]]:
    """Each team's step times in ms, bare and in the arm, from the rounds in which both ran."""
    bare: dict[tuple[int, int], list[float]] = defaultdict(list)
    recorded: dict[tuple[int, int], list[float]] = defaultdict(list)
    for row in rounds:
        turns = {(turn["team"], turn["arm"]): turn["step_ns"] for turn in row["turns"]}
        for team in {team for team, _ in turns}:
            if (team, "bare") in turns and (team, arm) in turns:
                bare[row["wave"], team] += [ns / 1e6 for ns in turns[team, "bare"]]
                recorded[row["wave"], team] += [ns / 1e6 for ns in turns[team, arm]]
    return list(bare.values()), list(recorded.values())


def loop_row(loop: str, arm: str, rounds: list[Row]) -> list[object] | None:
    bare, recorded = steps_by_team([row for row in rounds if row["round"] >= 0], arm)
    if not bare:
        return None
    bare_means = [fmean(unit) for unit in bare]
    mean, middle = (
        paired_change([centre(new) / centre(old) for old, new in zip(bare, recorded, strict=True)])
        for centre in (fmean, median)
    )
    p99 = p99_change(bare, recorded, paired=True)
    spread = stdev(bare_means) / fmean(bare_means) if len(bare) > 1 else None
    judged = arm == "sampled"
    return [
        loop,
        f"{len(bare)} x {len(recorded[0])}",
        f"{fmean(bare_means):.3f}",
        figure(spread, ".2%"),
        f"{mean} {mean.verdict(mean_limit(loop)) if judged else ''}",
        middle,
        f"{p99} {p99.verdict(P99_LIMIT) if judged and loop.endswith('graph') else ''}",
    ]


def step_table(rounds: list[Row], arm: str) -> str:
    rows = [
        loop_row(loop, arm, [row for row in rounds if row["loop"] == loop])
        for loop in NOMINAL_STEP_MS
    ]
    header = ["Loop", "Pairs x steps", "Bare ms", "Bare sd", "Mean", "Median", "p99"]
    title = f"Change in step time under {arm} capture, with 95% intervals over pairs of processes"
    return table(title, header, [row for row in rows if row])


def resource_row(results: Results, size: str, arm: str) -> list[object] | None:
    def values(name: str, key: str, of_arm: str = arm) -> list[float]:
        rows = results.rows(name)
        return [row[key] or 0 for row in rows if (row["size"], row["arm"]) == (size, of_arm)]

    def added(name: str, key: str) -> str:
        bare, recorded = values(name, key, "bare"), values(name, key)
        return f"{fmean(recorded) - fmean(bare):+.0f}" if bare and recorded else "-"

    if not (cpu := values("usage", "recorder_cpu")):
        return None
    kernels = values("coverage", "kernel_count")
    fewest = min(kernels, default=0)
    return [
        f"{size} {arm}",
        f"{fmean(cpu):.2%}",
        f"{max(values('usage', 'recorder_peak_mib')):.0f}",
        added("usage", "worker_rss_mib"),
        added("gpu_memory", "mib"),
        f"{fewest} to {max(kernels)}" if fewest else "NOT ALL RECORDED",
    ]


def tables(results: Results) -> list[str]:
    rounds = results.rows("rounds")
    resources = [resource_row(results, size, arm) for size in SIZES for arm in RECORDED_ARMS]
    header = ["Workers", "Recorder CPU", "Recorder MiB", "Host MiB", "GPU MiB", "Kernels stored"]
    title = "What recording adds to a worker (which is idle between its turns)"
    return [
        *(step_table(rounds, arm) for arm in (*RECORDED_ARMS, "injected")),
        table(title, header, [row for row in resources if row]),
    ]
