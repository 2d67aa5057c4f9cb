"""Stages incidents in real vLLM under random traffic, and scores `warpwatch explain` on each.

A trial is some healthy traffic and then an incident; `explain` gets its window and no hint. It is
right if the first finding names the cause and its start within 2 s. Healthy bursts are asked about
in windows of 10 s up to the whole, and must give no finding of change.
The stores and the staged times are kept, so --summarize scores them again without a GPU.
"""

import shutil
import statistics
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from harness import BenchError, Results, Row, figure, make_parser, run_bench, table
from product import ask
from staged_incidents import INCIDENTS
from staged_run import record

WITHIN_S = 2.0
SHORTEST_WINDOW_S = 10


def kind_of(finding: Row) -> str:
    return ":".join(finding[key] for key in ("kind", "category") if key in finding)


def explain(program: Path, store: Path, start: float, end: float) -> list[Row]:
    window = ["--from", f"{start:.3f}", "--to", f"{end:.3f}"]
    findings: list[Row] = ask(program, "explain", "--store", str(store), *window)["findings"]
    return findings


def judge(trial: Row, findings: list[Row]) -> Row:
    if not findings:
        return {"right": False, "said": "nothing"}
    first, incident = findings[0], INCIDENTS[trial["incident"]]
    if not (
        kind_of(first) in incident.kinds and first["changed"] and incident.says in first["summary"]
    ):
        return {"right": False, "said": kind_of(first)}
    off_s = datetime.fromisoformat(first["since"]).timestamp() - trial["start"]
    return {"right": abs(off_s) <= WITHIN_S, "said": f"a start {off_s:+.1f} s off", "off_s": off_s}


def windows_in(stretch: Row) -> Iterator[tuple[float, float]]:
    """Each length overlaps itself by half, and is twice the one before."""
    whole = stretch["to"] - stretch["from"]
    length = SHORTEST_WINDOW_S
    while length < whole:
        for index in range(int((whole - length) / (length / 2)) + 1):
            start = stretch["from"] + index * length / 2
            yield start, start + length
        length *= 2
    yield stretch["from"], stretch["to"]


def score(results: Results, program: Path) -> tuple[list[Row], list[Row]]:
    trials, windows = [], []
    with tempfile.TemporaryDirectory() as folder:
        stores = shutil.copytree(results.folder / "stores", Path(folder, "stores"))
        for trial in results.rows("trials"):
            store = stores / INCIDENTS[trial["incident"]].server
            try:
                findings = explain(program, store, trial["from"], trial["to"])
                trials.append(trial | judge(trial, findings) | {"findings": findings})
            except BenchError as error:
                trials.append(trial | {"right": False, "said": str(error), "findings": []})
        for stretch in results.rows("healthy"):
            for start, end in windows_in(stretch):
                try:
                    findings = explain(program, stores / stretch["server"], start, end)
                    changes = [finding for finding in findings if finding["changed"]]
                except BenchError as error:
                    changes = [{"kind": "no answer", "summary": str(error)}]
                windows.append({"from": start, "to": end, "findings": changes})
    results.save("scored.json", {"trials": trials, "healthy": windows})
    return trials, windows


def incident_row(name: str, trials: list[Row]) -> list[object]:
    errors = [abs(trial["off_s"]) for trial in trials if "off_s" in trial]
    return [
        INCIDENTS[name].words,
        " or ".join(INCIDENTS[name].kinds),
        f"{sum(trial['right'] for trial in trials)} of {len(trials)}",
        figure(statistics.median(errors) if errors else None, ".2f"),
        figure(max(errors, default=None), ".2f"),
        ", ".join(trial["said"] for trial in trials if not trial["right"]),
    ]


def tables(trials: list[Row], windows: list[Row]) -> list[str]:
    header = [
        "Staged",
        "Right answer",
        "Right",
        "Start off by, median s",
        "worst s",
        "Said instead",
    ]
    by_name = {name: [trial for trial in trials if trial["incident"] == name] for name in INCIDENTS}
    rows = [incident_row(name, own) for name, own in by_name.items() if own]
    total = f"{sum(trial['right'] for trial in trials)} of {len(trials)} trials are right"
    misled = [window for window in windows if window["findings"]]
    kinds = sorted({kind_of(finding) for window in misled for finding in window["findings"]})
    healthy = (
        f"{len(misled)} of {len(windows)} healthy windows have a finding of change {kinds or ''}"
    )
    return [table(total, header, rows), healthy.strip() if windows else ""]


def main() -> None:
    parser = make_parser(__doc__, limit_s=570)
    add = parser.add_argument
    add("--serve", metavar="COMMAND", help="'vllm serve FOLDER FLAGS', of an 8B model")
    add("--serve-ranks", metavar="COMMAND", help="the same with '-tp 2'; a small model will do")
    add("--incidents", nargs="+", choices=INCIDENTS, default=list(INCIDENTS), metavar="NAME")
    add("--runs", type=int, default=1, help="rounds of the incidents, each about 21 s")
    add("--healthy-seconds", type=float, default=60, help="of bursts, if time allows")
    add("--incident-seconds", type=float, default=8)
    add("--calm-seconds", type=float, default=10, help="of steady traffic before each")
    add("--start-limit", type=float, default=240, metavar="S", help="for a server to answer")
    add("--seed", type=int, default=1, help="of the traffic")
    options = parser.parse_args()
    if not (options.summarize or options.serve or options.serve_ranks):
        parser.error("give --serve, --serve-ranks or both")
    results = run_bench(options, record)
    recorded = results.rows("trials") or results.rows("healthy")
    results.publish(tables(*score(results, options.warpwatch)) if recorded else [])


if __name__ == "__main__":
    main()
