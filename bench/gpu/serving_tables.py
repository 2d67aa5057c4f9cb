"""Turns what serving.py measured into tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, geometric_mean

import profiles
from harness import Results, Row, figure, table
from intervals import p99_change, paired_change, quantile, switched_change, unpaired_change
from profiles import Profile

ARMS = ("bare", "recorded", "quiet")

# Where each of the client's figures may be in `context`, whatever its layout.
CONTEXT_PATHS = {
    "requests": re.compile(r"request|count"),
    "prompt_tokens": re.compile(r"prompt|input"),
    "output_tokens": re.compile(r"output|generat|completion"),
    "first_token_s": re.compile(r"(first_token|ttft).*(mean|avg)|(mean|avg).*(first_token|ttft)"),
}


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[object, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def of_arm(rows: Iterable[Row], arm: str) -> list[Row]:
    return [row for row in rows if row["arm"] == arm]


def speed(rows: Iterable[Row]) -> float:
    return geometric_mean(row["output_tokens"] / (row["to"] - row["from"]) for row in rows)


def gaps(rows: Iterable[Row]) -> list[float]:
    return [gap for row in rows for gap in row["gaps_ms"]]


def cost_row(rows: list[Row], arm: str) -> list[object] | None:
    """For one model and load, from the rounds in which every server had its turn."""
    servers = len(grouped(rows, "server"))
    rounds = [turns for turns in grouped(rows, "round").values() if len(turns) == servers]
    bare, recorded = ([of_arm(turns, side) for turns in rounds] for side in ("bare", arm))
    if not rounds or not bare[0] or not recorded[0]:
        return None
    whole = [row for turns in rounds for row in turns]
    by_server = [
        list(map(speed, grouped(of_arm(whole, side), "server").values())) for side in ("bare", arm)
    ]
    ratios = [speed(after) / speed(before) for before, after in zip(bare, recorded, strict=True)]
    return [
        f"{rows[0]['model']}, {rows[0]['load']}, {arm}",
        len(rounds),
        f"{speed(of_arm(whole, 'bare')):.0f}",
        paired_change(ratios),
        unpaired_change(*by_server) if min(map(len, by_server)) > 1 else "-",
        f"{quantile(gaps(of_arm(whole, 'bare')), 0.99):.2f}",
        p99_change(list(map(gaps, bare)), list(map(gaps, recorded)), paired=True),
    ]


def cost_table(loads: list[Row]) -> str:
    counted = [row for row in loads if row["phase"] == "rounds" and row["round"] > 0]
    rows = [
        cost_row(rows, arm)
        for arm in ARMS[1:]
        for rows in grouped(counted, "model", "load").values()
    ]
    header = ["Load", "Rounds", "Bare tokens/s", "Change, over rounds", "Over processes"]
    header += ["Bare p99 ms", "Change, over rounds"]
    title = "Throughput and p99 token latency when recorded, with 95% intervals"
    return table(title, header, [row for row in rows if row])


def switched_table(results: Results) -> str:
    rows = []
    for (model, load), of_load in grouped(results.rows("switched"), "model", "load").items():
        by_server = grouped(of_load, "server").values()
        change = switched_change(
            [[pair for row in own for pair in row["pairs"]] for own in by_server]
        )
        rows.append(
            [
                f"{model}, {load}",
                of_load[0]["turn_steps"],
                change.pairs,
                f"{change.before / 1e6:.3f}",
                change.mean,
                change.p99,
            ]
        )
    header = ["Load", "Steps a turn", "Pairs of steps", "Without, ms", "Mean", "p99"]
    return table("Change in a decode step with the probe switched in", header, rows)


def tokens_table(loads: list[Row]) -> str:
    single = [
        {"round": None, **row}
        for row in loads
        if row["phase"] == "tokens" or row.get("load") == "1 client"
    ]
    rows = []
    for (model,), of_model in grouped(single, "model").items():
        matches: dict[str, list[bool]] = {arm: [] for arm in ARMS}
        for turns in grouped(of_model, "round").values():
            for first in of_arm(turns, "bare")[:1]:
                for row in (row for row in turns if row is not first):
                    pairs = zip(first["digests"], row["digests"], strict=True)
                    matches[row["arm"]] += [ours == theirs for ours, theirs in pairs]
        counts = [f"{sum(matches[arm])} of {len(matches[arm])}" for arm in reversed(ARMS)]
        rows.append([model, *counts, max(row["distinct_tokens"] for row in of_model)])
    header = ["Model", "Quiet", "Recorded", "Other bare servers", "Distinct tokens in a load"]
    return table("Answers equal to a bare server's, one request at a time", header, rows)


def by_arm(rows: list[Row], key: str) -> str:
    values = ([row[key] for row in of_arm(rows, arm)] for arm in ARMS)
    return " / ".join(figure(fmean(own) if own else None) for own in values)


def start_table(results: Results) -> str:
    rows = []
    for (model,), starts in grouped(results.rows("starts"), "model").items():
        pairs = [
            {row["arm"]: row["seconds"] for row in pair}
            for pair in grouped(starts, "pair").values()
        ]
        for arm in ARMS[1:]:
            whole = [pair for pair in pairs if "bare" in pair and arm in pair]
            if whole:
                bare_s = fmean(pair["bare"] for pair in whole)
                change = paired_change([pair[arm] / pair["bare"] for pair in whole])
                rows.append([f"{model}, {arm}", len(whole), figure(bare_s), change])
    return table("Start-up, one server at a time", ["Server", "Pairs", "Bare, s", "Change"], rows)


def memory_table(results: Results) -> str:
    rows = [
        [model, by_arm(own, "engine_mib"), by_arm(own, "recorder_mib")]
        for (model,), own in grouped(results.rows("memory"), "model").items()
    ]
    header = ["Model", "Engine's host MiB", "Recorder's peak MiB"]
    return table("Bare / recorded / quiet", header, rows)


def share_tables(results: Results) -> list[str]:
    pairs = {}
    for (model,), rows in grouped(results.rows("reports"), "model").items():
        found = {row["arm"]: Profile(row["report"], row["passes"]) for row in rows}
        truth = found.pop("bare", None)
        if truth is not None and found:  # a side that is missing is listed among the failures
            pairs[str(model)] = (next(iter(found.values())), truth)
    summary = [
        [
            model,
            f"{ours.kernels_per_step():.0f} / {truth.kernels_per_step():.0f}",
            profiles.relative(ours.per_step("time_ns"), truth.per_step("time_ns")),
            profiles.worst_share_gap(ours, truth),
            f"{ours.unexplained_share():.1%}",
            ours.report.get("bound"),
        ]
        for model, (ours, truth) in pairs.items()
    ]
    header = [
        "Model",
        "Kernels",
        "GPU time",
        "Worst share, points",
        "Other + unattributed",
        "Bound",
    ]
    return [
        profiles.category_table("Percent of GPU time under mixed load: ours / vLLM's trace", pairs),
        table("The same requests, though batches differ from run to run", header, summary),
    ]


def numbers(node: object, path: str) -> Iterator[tuple[str, float]]:
    """Every number in a JSON document, with its path. A list's item goes by its name."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from numbers(value, f"{path}.{key}")
    elif isinstance(node, list):
        for item in node:
            if isinstance(item, dict) and "name" in item:
                yield from numbers(item, f"{path}.{item['name']}")
    elif isinstance(node, int | float) and not isinstance(node, bool):
        yield path, node


def nearest(context: Row, section: str, key: str, wanted: float) -> str:
    """The likely field that is closest to the client's figure, named so that it can be judged."""
    scales = (1, 1e-3, 1e-6, 1e-9) if key.endswith("_s") else (1,)
    candidates = [
        (abs(value * scale - wanted), path, value)
        for path, value in numbers(context.get(section), "")
        for scale in scales
        if CONTEXT_PATHS[key].search(path)
    ]
    if not candidates:
        return "-"
    _, path, value = min(candidates)
    return f"{path} = {value:.8g}"


def context_table(results: Results) -> str:
    rows = [
        [
            f"{row['model']}, {row['span']}",
            f"{key} = {wanted:.6g}",
            *(nearest(row["context"], part, key, wanted) for part in ("requests", "metrics")),
        ]
        for row in results.rows("contexts")
        for key, wanted in row["client"].items()
    ]
    title = "The client's figures and the nearest fields of `context` (whole in answers/)"
    return table(title, ["Span", "Client", "In requests", "In metrics"], rows)


def tables(results: Results) -> list[str]:
    loads = results.rows("loads")
    return [
        context_table(results),
        *share_tables(results),
        start_table(results),
        memory_table(results),
        tokens_table(loads),
        cost_table(loads),
        switched_table(results),
    ]
