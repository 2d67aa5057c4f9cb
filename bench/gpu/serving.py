"""Real vLLM, bare and recorded side by side: same tokens, cost, accuracy and request figures.

Uses the `vllm` on PATH. All servers start together and stay alive; one works at a time. Besides
bare and recorded ones there are quiet ones, recorded without vLLM's request traces or any scrape.

Phases:
  tokens    greedy tokens and log-probabilities, one request at a time
  rounds    throughput and token latency in short interleaved rounds, for the time that is left
  switched  decode steps of a quiet server, with the probe switched in and out (see switched.py)
  shares    category shares under mixed load, against vLLM's own profiler on a bare server
  context   the client's request figures, against `warpwatch context`

With --start-up there are no phases: each server starts alone, is timed, and ends.
"""

import argparse
import asyncio
import gc
import gzip
import random
import time
from pathlib import Path

import machine
import serving_tables
from harness import Bench, BenchError, Row, make_parser, run_bench
from product import Recording, report_trace
from serving_client import Load, drive
from serving_server import Model, Server, free_ports, stop
from switch_board import LAGGED_TURN_STEPS, Board, best_turn_steps, median_step_ns, paired_steps

PHASES = ("tokens", "switched", "rounds", "shares", "context")
ROUND_LOADS = {
    "1 client": Load(1, 1, (128, 128), (64, 64)),
    "32 clients": Load(32, 32, (128, 128), (64, 64)),
    "mixed": Load(32, 48, (20, 700), (16, 80)),
}
QUIET_FLAGS = ("--no-engine-flags", "--metrics-url", "off")
SWITCHED_LOADS = ("1 client", "32 clients")
SWITCHED_LOAD_S = 5  # their answers are lengthened to last about this long
LONGEST_ANSWER = 512
TOKENS_LOAD = Load(1, 5, (20, 700), (64, 64), logprobs=True)
HOST_BOUND_FACTOR = 2  # such an engine is noisier, and is measured for longer
# All at once, and more than the KV cache holds. The engine then admits them from its own queue, and
# forms the same batches when the profiler has slowed it.
WINDOW_LOAD = Load(96, 96, (20, 700), (16, 80))
WINDOW_SEED = 7
WINDOW_PASSES = 3
SCRAPE_GAP_S = 1.3  # silence that puts a scrape on each side of a window
SPAN_DELAY_S = 6  # vLLM exports its spans every 5 s
WARM_UP_TIMEOUT_S = 60
TRACE_S = 15
EXIT_S = 15


class Session:
    def __init__(self, bench: Bench, options: argparse.Namespace) -> None:
        self.bench, self.options = bench, options
        self.models: list[Model] = options.models
        self.servers: list[Server] = []
        self.ports = free_ports()
        self.last_recorded_load = 0.0

    def ready(self, model: Model | None = None, arm: str | None = None) -> list[Server]:
        return [
            server
            for server in self.servers
            if server.ready and model in (None, server.model) and arm in (None, server.arm)
        ]

    def prime(self) -> None:
        """Fills the compile caches, so that all servers later run the very same tuned kernels."""
        primers = [self._launch(model, "primer", 0) for model in self.models]
        self._await_start(primers)
        self.models = [server.model for server in primers if server.ready]
        stop(primers, patience_s=1)

    def start(self) -> None:
        servers = [
            self._launch(model, arm, number)
            for model in self.models
            for number in range(model.pairs)
            for arm in self.options.arms
        ]
        self._await_start(servers)

    def time_starts(self) -> None:
        """Servers that start together wait for each other, and are all ready at the same moment."""
        for model in self.models:
            for number in range(model.pairs):
                for arm in self.options.arms[:: -1 if number % 2 else 1]:
                    server = self._launch(model, arm, number)
                    self._await_start([server])
                    if server.ready:
                        row = {"pair": number, "seconds": time.monotonic() - server.began}
                        self.bench.results.add("starts", server.label() | row)
                    stop([server], patience_s=EXIT_S / 2)

    def warm_up(self) -> None:
        """All at once, since first requests mostly wait for Triton to compile."""

        async def warm(server: Server) -> None:
            with self.bench.attempt(f"warming {server.name}"):
                for load in (*ROUND_LOADS.values(), TOKENS_LOAD._replace(requests=1)):
                    await self._send(server, load, 0, WARM_UP_TIMEOUT_S, phase="warm-up")

        async def warm_all() -> None:
            await asyncio.gather(*map(warm, self.ready()))

        asyncio.run(warm_all())
        engine_cpus, other_cpus = machine.split_cpus(4)
        machine.pin([0], other_cpus)
        for server in self.ready():
            for pids, cpus in zip(server.pids(), (engine_cpus, other_cpus), strict=True):
                machine.pin([thread for pid in pids for thread in machine.threads(pid)], cpus)

    def compare_tokens(self) -> None:
        for server in self.ready():
            with self.bench.attempt(f"tokens of {server.name}"):
                self._load(server, TOKENS_LOAD, 1, phase="tokens")

    def run_rounds(self, deadline: float) -> None:
        """Round 0 is not counted: the recorder last saw these servers share the GPU."""
        generator = random.Random(0)
        turns = [(model, name) for model in self.models for name in self.options.loads]
        for number in range(self.options.rounds + 1):
            for model, name in turns:
                servers = self.ready(model)
                for server in generator.sample(servers, len(servers)):
                    if time.monotonic() > deadline:
                        return
                    with self.bench.attempt(f"{name} on {server.name}"):
                        labels = {"phase": "rounds", "load": name, "round": number}
                        self._load(server, ROUND_LOADS[name], 100 + number, **labels)

    def switch(self, server: Server, board: Board, name: str) -> None:
        """A short load first shows whether the engine waits for the GPU."""
        with board.switching(LAGGED_TURN_STEPS):
            self._load(server, ROUND_LOADS[name], 1, phase="warm-up")
        if not board.steps():
            raise BenchError("the engine waited for no event, so its steps cannot be told apart")
        turn_steps = best_turn_steps(board.steps())
        tokens = min(LONGEST_ANSWER, round(SWITCHED_LOAD_S * 1e9 / median_step_ns(board.steps())))
        load = ROUND_LOADS[name]._replace(output_tokens=(tokens, tokens))
        seconds = self.options.switched_seconds * (HOST_BOUND_FACTOR if turn_steps == 1 else 1)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            with board.switching(turn_steps):
                sent = self._load(server, load, 1, phase="switched")
            from_ns, to_ns = (seconds * 1e9 for seconds in sent["all_decoding_s"])
            pairs = paired_steps(board.steps(), turn_steps, from_ns, to_ns)
            row = {"load": name, "turn_steps": turn_steps, "pairs": pairs}
            self.bench.results.add("switched", server.label() | row)

    def run_switched(self) -> None:
        for server in self.ready():
            for name in SWITCHED_LOADS:
                with self.bench.attempt(f"{name} switched on {server.name}"):
                    if server.board:
                        self.switch(server, server.board, name)

    def record_windows(self) -> None:
        for model in self.models:
            for server in (self.ready(model, "recorded") or self.ready(model, "quiet"))[:1]:
                with self.bench.attempt(f"window of {server.name}"):
                    self._load(server, WINDOW_LOAD, 1, phase="warm-up")
                    time.sleep(2 * SCRAPE_GAP_S)
                    for _ in range(WINDOW_PASSES):
                        self._load(server, WINDOW_LOAD, WINDOW_SEED, phase="window")
        time.sleep(SCRAPE_GAP_S)

    def take_traces(self) -> None:
        """Comes last, because a process stays slower once CUPTI has been on."""
        for model in self.models:
            for server in self.ready(model, "bare")[:1]:
                with self.bench.attempt(f"trace of {server.name}"):
                    self._trace(server)

    def add_memory(self) -> None:
        for server in self.ready():
            engine, recorder = map(machine.usage, server.pids())
            row = {"engine_mib": engine.rss_mib, "recorder_mib": recorder.peak_rss_mib}
            self.bench.results.add("memory", server.label() | row)

    def finish(self) -> None:
        if "context" in self.options.phases:
            wait_s = self.last_recorded_load + SPAN_DELAY_S - time.monotonic()
            time.sleep(max(0, min(wait_s, self.bench.left_s() - EXIT_S / 2)))
        for server in self.ready(arm="recorded"):
            with self.bench.attempt(f"metrics of {server.name}"):
                metrics = server.ask("GET", "/metrics", timeout_s=2)
                self.bench.results.path(f"answers/{server.name}-metrics.txt").write_bytes(metrics)
        stop(self.servers, patience_s=EXIT_S / 2)
        loads = self.bench.results.rows("loads")
        for server in self.servers:
            if server.recording:
                own = [row for row in loads if row["server"] == server.name]
                self._query(server, server.recording, own)

    def _launch(self, model: Model, arm: str, number: int) -> Server:
        options, name = self.options, model.server_name(arm, number)
        recording = None
        if arm in ("recorded", "quiet"):
            keep = options.keep and number == 0 and arm == "recorded"
            store = self.bench.results.path(f"stores/{name}") if keep else self.bench.scratch / name
            dump = self.bench.results.path(f"{name}.ring") if keep and options.ring_dump else None
            own = QUIET_FLAGS if arm == "quiet" else ()
            switched = arm == "quiet" and "switched" in options.phases
            exact = options.capture == "exact"
            recording = Recording(options.warpwatch, store, exact, dump, own, switched)
        flags = [*options.engine_flag, *(["--enforce-eager"] if options.enforce_eager else [])]
        self.servers.append(
            Server(self.bench, model, arm, number, next(self.ports), flags, recording)
        )
        return self.servers[-1]

    def _await_start(self, servers: list[Server]) -> None:
        waiting = list(servers)
        while waiting:
            for server in list(waiting):
                if server.check_ready():
                    seconds = time.monotonic() - server.began
                    self.bench.note(f"{server.name} is ready after {seconds:.1f} s")
                elif server.process.poll() is not None:
                    self.bench.fail(f"starting {server.name}", server.last_error())
                    machine.end([server.process], patience_s=0)
                elif self.bench.left_s() < EXIT_S:
                    self.bench.fail(f"starting {server.name}", "out of time")
                else:
                    continue
                waiting.remove(server)
            time.sleep(0.1)

    def _load(self, server: Server, load: Load, seed: int, /, **labels: object) -> Row:
        return asyncio.run(self._send(server, load, seed, self.options.load_timeout, **labels))

    async def _send(
        self, server: Server, load: Load, seed: int, timeout_s: float, /, **labels: object
    ) -> Row:
        """A server that fails a load is ended, so that it cannot disturb the others."""
        timeout_s = min(timeout_s, self.bench.left_s() - EXIT_S / 2)
        if timeout_s <= 0:
            raise BenchError("out of time")
        gc.disable()  # a pause of the client's would read as the server's token latency
        try:
            row = await asyncio.wait_for(drive(server.port, load, seed), timeout_s)
        except (BenchError, OSError, asyncio.TimeoutError) as error:
            stop([server], patience_s=2)
            raise BenchError(f"{error!r}; its log: {server.last_error()}") from error
        finally:
            gc.enable()
        if server.recording:
            self.last_recorded_load = time.monotonic()
        kept = {**row, "gaps_ms": row["gaps_ms"] if labels["phase"] == "rounds" else []}
        self.bench.results.add("loads", {**server.label(), **labels, **kept})
        return row

    def _trace(self, server: Server) -> None:
        if self.bench.left_s() < EXIT_S + TRACE_S / 2:
            raise BenchError("out of time")
        server.ask("POST", "/start_profile", timeout_s=TRACE_S)
        self._load(server, WINDOW_LOAD, WINDOW_SEED, phase="trace")
        server.ask("POST", "/stop_profile", timeout_s=max(1, self.bench.left_s() - EXIT_S / 2))
        traces = sorted(server.traces.rglob("*.json"), key=lambda path: path.stat().st_size)
        if not traces:
            raise BenchError("the profiler wrote no trace")
        if self.options.keep:
            kept = self.bench.results.path(f"traces/{server.model.name}.json.gz")
            kept.write_bytes(gzip.compress(traces[-1].read_bytes(), compresslevel=2))
        report = report_trace(self.options.warpwatch, traces[-1])
        self.bench.results.add("reports", server.label() | {"passes": 1, "report": report})

    def _query(self, server: Server, recording: Recording, loads: list[Row]) -> None:
        results = self.bench.results
        with self.bench.attempt(f"report on {server.name}"):
            whole = recording.report()
            results.save(f"answers/{server.name}-report.json", whole)
            if not whole.get("kernel_count"):
                raise BenchError("no kernels were recorded, so this server's cost means nothing")
        if not (passes := [row for row in loads if row["phase"] == "window"]):
            return
        window = {"from": passes[0]["from"], "to": passes[-1]["to"]}
        with self.bench.attempt(f"report on the window of {server.name}"):
            row = {"passes": len(passes), "report": recording.report(window), **window}
            results.add("reports", server.label() | row)
        if "context" not in self.options.phases:
            return
        wide = {
            "from": window["from"] - SCRAPE_GAP_S + 0.1,
            "to": window["to"] + SCRAPE_GAP_S - 0.1,
        }
        for span, bounds, sent in (("window", wide, passes), ("whole", None, loads)):
            with self.bench.attempt(f"context of {server.name}"):
                context = recording.answer("context", bounds)
                results.save(f"answers/{server.name}-context-{span}.json", context)
                row = {"span": span, "client": client_totals(sent), "context": context}
                results.add("contexts", server.label() | row)


def client_totals(loads: list[Row]) -> Row:
    keys = ("requests", "prompt_tokens", "output_tokens")
    totals = {key: sum(row[key] for row in loads) for key in keys}
    waited_s = sum(row["first_token_s"] * row["requests"] for row in loads)
    return totals | {"first_token_s": waited_s / totals["requests"]}


def run_phases(session: Session) -> None:
    bench, phases = session.bench, session.options.phases
    if session.options.prime:
        session.prime()
    if session.options.start_up:
        session.time_starts()
        return
    session.start()
    if not session.ready():
        return
    session.warm_up()
    bench.note(f"{len(session.ready())} servers are warm; {machine.gpu_free_mib()} MiB of GPU free")
    if "tokens" in phases:
        session.compare_tokens()
    if "shares" in phases or "context" in phases:
        session.record_windows()
    if "switched" in phases:
        bench.note("switching begins")
        session.run_switched()
    if "rounds" in phases:
        bench.note("rounds begin")
        traces_s = TRACE_S * len(session.models) if "shares" in phases else 0
        session.run_rounds(bench.deadline - EXIT_S - traces_s)
    session.add_memory()
    if "shares" in phases:
        bench.note("traces begin")
        session.take_traces()


def measure(bench: Bench, options: argparse.Namespace) -> None:
    session = Session(bench, options)
    try:
        run_phases(session)
    finally:
        session.finish()


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__, limit_s=480)
    add = parser.add_argument
    model_help = "a model's label and folder, and how many servers of each arm serve it"
    add("--model", nargs=3, action="append", metavar=("NAME", "FOLDER", "PAIRS"), help=model_help)
    add("--phases", nargs="+", choices=PHASES, default=PHASES)
    add("--prime", action="store_true", help="the compile caches are cold: fill them first")
    add("--start-up", action="store_true", help="only time the starts, one server at a time")
    add("--enforce-eager", action="store_true")
    add("--engine-flag", action="append", default=[], help="for vllm: --engine-flag=--seed=1")
    add("--loads", nargs="+", choices=ROUND_LOADS, default=ROUND_LOADS, help="of the rounds")
    add("--rounds", type=int, default=20, help="at most this many")
    add(
        "--switched-seconds",
        type=float,
        default=15,
        metavar="S",
        help="a load; doubled if host-bound",
    )
    add("--arms", nargs="+", choices=serving_tables.ARMS, default=serving_tables.ARMS)
    add("--load-timeout", type=float, default=20, metavar="S", help="longest time for one load")
    add("--capture", choices=("sampled", "exact"), default="sampled")
    add("--keep", action="store_true", help="keep each model's trace and first store")
    add(
        "--ring-dump", action="store_true", help="and its ring (implies --keep; slows the recorder)"
    )
    options = parser.parse_args()
    if not options.model and not options.summarize:
        parser.error("give at least one --model")
    options.keep |= options.ring_dump
    options.models = [
        Model(name, Path(folder).resolve(), int(pairs))
        for name, folder, pairs in options.model or []
    ]
    return options


def main() -> None:
    results = run_bench(parse_options(), measure)
    results.publish(serving_tables.tables(results))


if __name__ == "__main__":
    main()
