"""What the probe adds to the six decode loops, by switching it in and out within each process.

This resolves a few tenths of a percent on host-bound loops, where separate processes differ by more
than the cost. Switched out, calls go straight to the driver. What it leaves out are the probe's own
thread and the recorder, which run on other cores either way; overhead.py includes those.

Build the switch first: cmake --build build --target bench-switch
"""

import argparse

import fleet
import machine
from fleet import Worker
from harness import Bench, Row, make_parser, run_bench, table
from intervals import switched_change
from overhead_tables import P99_LIMIT, mean_limit
from product import Recording
from protocol import LAUNCHES, NOMINAL_STEP_MS, SIZES, steps_in

# Switching within a step would overstate the cost of 8B eager, in which the GPU is nearly as slow.
HOST_BOUND = ("0.5b piecewise", "0.5b eager")
NOISY = {"8b eager": 7, "0.5b piecewise": 3, "0.5b eager": 4}  # these run so many times as long
WARM_UP_S = 0.5


def measure(bench: Bench, options: argparse.Namespace) -> None:
    recordings = [
        Recording(options.warpwatch, bench.scratch / f"store{n}", switched=True)
        for n in range(options.processes)
    ]
    workers = [Worker(bench, each.store.name, "cuda", each) for each in recordings]
    try:
        for worker in workers:
            worker.send("load", sizes=options.sizes)
        fleet.gather(workers, bench.deadline)
        fleet.gather(workers, bench.deadline)
        for worker in fleet.living(workers):
            machine.pin([worker.pid], machine.split_cpus(1)[0])
            for loop in (f"{size} {launch}" for size in options.sizes for launch in LAUNCHES):
                with bench.attempt(f"{worker.name} in {loop}"):
                    worker.call("run", 10, loop=loop, steps=steps_in(loop, WARM_UP_S), seed=1)
                    seconds = options.seconds * NOISY.get(loop, 1)
                    request = {"seconds": seconds, "by_part": loop in HOST_BOUND}
                    reply = worker.call("alternate", seconds + 10, loop=loop, **request)
                    bench.results.add("pairs", {"loop": loop, **reply})
    finally:
        fleet.close(workers)


def loop_row(loop: str, rows: list[Row]) -> list[object]:
    change = switched_change([row["pairs"] for row in rows])
    return [
        loop,
        change.pairs,
        f"{change.before / 1e6:.3f}",
        f"{change.mean} {change.mean.verdict(mean_limit(loop))}",
        f"{change.p99} {change.p99.verdict(P99_LIMIT)}" if loop.endswith("graph") else "",
    ]


def main() -> None:
    parser = make_parser(__doc__, limit_s=200)
    parser.add_argument("--processes", type=int, default=1, help="one after the other")
    parser.add_argument("--seconds", type=float, default=5, help="a loop; more for a noisy one")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    results = run_bench(options, measure)
    by_loop = {
        loop: [row for row in results.rows("pairs") if row["loop"] == loop]
        for loop in NOMINAL_STEP_MS
    }
    header = ["Loop", "Pairs of steps", "Without, ms", "Mean", "p99"]
    rows = [loop_row(loop, found) for loop, found in by_loop.items() if found]
    results.publish([table("Change in step time, with 95% intervals", header, rows)])


if __name__ == "__main__":
    main()
