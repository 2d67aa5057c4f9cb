"""Host stacks under real engines: a breakdown beside py-spy's, collections, a slow logits
processor, and SGLang's detokenizer.

    stacks_check.py --warpwatch PATH --py-spy PATH --out FOLDER --vllm 'vllm serve FOLDER FLAGS'
                    [--sglang 'sglang serve FOLDER FLAGS'] [--without plain|logits]

The servers start together and then take turns, for about 100 s. The logits processor has a server
of its own, since it makes vLLM use its older model runner. FOLDER keeps the stores, logs and
windows as they come, and --summarize judges them again. The exit status is 1 if a check fails.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from serving_arms import HOST, free_ports
from serving_engines import SERVED_NAME, Service

CLIENTS, KV_TOKENS, WARM_UP_S, SPY_S, MOST_POINTS = 8, 8192, 8, 35, 10
GIL_FRAME = "[waits for the GIL, held by]"
STAGED_SITE = Path(__file__).resolve().with_name("staged_site")
LOOP = ("run_busy_loop", "core.py")

Function = tuple[str, str]  # its name without its class, and its file's without its folder
Verdict = tuple[bool, str]


class Record:
    """What one server leaves behind."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.options, self.folder = options, options.out.resolve() / name

    def command(self, question: str) -> list[str]:
        return [self.options.warpwatch, question, "--store", str(self.folder / "store")]

    def ask(self, question: str, window: str, *flags: str) -> Any:
        start, end = (self.folder / f"{window}.window").read_text().split()
        command = [*self.command(question), "--from", start, "--to", end, *flags]
        text = subprocess.check_output(command, timeout=60)
        (self.folder / f"{window}.{question}.txt").write_bytes(text)
        return json.loads(subprocess.check_output([*command, "--json"], timeout=60))


class Server(Record):
    def __init__(self, options: argparse.Namespace, name: str, text: str, port: int) -> None:
        super().__init__(options, name)
        self.url, self.orders = f"http://{HOST}:{port}/v1", self.folder / "orders"
        self.orders.mkdir(parents=True)
        service = Service.parse(name, text, 0, False)
        command = [*self.command("run"), "--listen", "off", "--", service.command[0]]
        path = os.pathsep.join(filter(None, [str(STAGED_SITE), os.getenv("PYTHONPATH")]))
        variables = {"PYTHONPATH": path, "STAGED_ORDERS": str(self.orders)}
        with (self.folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                command + service.arguments(port, KV_TOKENS, None),
                env=os.environ | variables | service.environment(self.folder),
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def wait_until_ready(self, deadline: float) -> None:
        while self.process.poll() is None:
            with contextlib.suppress(OSError):
                urllib.request.urlopen(f"{self.url}/models", timeout=2).close()
                return
            if time.monotonic() > deadline:
                break
            time.sleep(0.5)
        log = (self.folder / "server.log").read_text(errors="replace")
        raise RuntimeError(f"it did not start; its log ends:\n{log[-1500:]}")

    @contextlib.contextmanager
    def load(self) -> Iterator[None]:
        body = {"model": SERVED_NAME, "prompt": [5] * 50, "max_tokens": 400}
        text = json.dumps(body | {"ignore_eos": True, "stream": True}).encode()
        headers = {"Content-Type": "application/json"}
        served, over = threading.Event(), threading.Event()

        def send() -> None:
            while not over.is_set():
                request = urllib.request.Request(f"{self.url}/completions", text, headers)
                try:
                    with urllib.request.urlopen(request, timeout=60) as reply:
                        reply.read()
                    served.set()
                except OSError as error:
                    print(f"{self.folder.name}: {error}", flush=True)
                    over.wait(5)

        for _ in range(CLIENTS):
            threading.Thread(target=send, daemon=True).start()
        try:
            if not served.wait(40):  # the first requests may compile kernels
                raise RuntimeError("it served no request")
            time.sleep(WARM_UP_S)
            yield
        finally:
            over.set()

    @contextlib.contextmanager
    def window(self, name: str) -> Iterator[None]:
        start = time.time()
        try:
            yield
        finally:
            (self.folder / f"{name}.window").write_text(f"{start:.2f} {time.time():.2f}")

    def core_pid(self) -> int:
        answer = json.loads(subprocess.check_output([*self.command("recordings"), "--json"]))
        return int(next(t["pid"] for t in answer["recordings"][0]["tracks"] if t["gpu"]))

    def order(self, line: str) -> None:
        fifo = os.open(self.orders / str(self.core_pid()), os.O_WRONLY | os.O_NONBLOCK)
        with open(fifo, "w") as orders:
            print(line, file=orders)

    def stop(self) -> None:
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(15)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


def stage_plain(server: Server) -> None:
    spy = [server.options.py_spy, "record", "--pid", str(server.core_pid()), "--format", "raw"]
    spy += ["--duration", str(SPY_S), "--idle", "--nonblocking", "--output", "py-spy.txt"]
    with server.window("healthy"), (server.folder / "py-spy.log").open("w") as log:
        end = time.monotonic() + SPY_S
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(spy, stdout=log, stderr=log, cwd=server.folder, timeout=2 * SPY_S)
        time.sleep(max(0, end - time.monotonic()))
    server.order("grow 4")
    time.sleep(8)
    with server.window("collections"):
        for _ in range(3):
            time.sleep(2)
            server.order("collect 0")
        time.sleep(3)


def stage_logits(server: Server) -> None:
    with server.window("slow"):
        time.sleep(5)
        (server.orders / "slow").touch()
        time.sleep(6)
        (server.orders / "slow").unlink()
        time.sleep(2)


def stage_sglang(server: Server) -> None:
    with server.window("healthy"):
        time.sleep(8)


def stage(options: argparse.Namespace) -> None:
    with_processor = f"{options.vllm} --logits-processors staged_logits:Switched"
    plans = [("plain", options.vllm, stage_plain), ("logits", with_processor, stage_logits)]
    plans += [("sglang", options.sglang, stage_sglang)] * bool(options.sglang)
    plans = [plan for plan in plans if plan[0] not in options.without]
    deadline, ports = time.monotonic() + options.start_limit, free_ports()
    with contextlib.ExitStack() as running:
        servers = []
        for name, text, _ in plans:
            servers.append(Server(options, name, text, next(ports)))
            running.callback(servers[-1].stop)
        for server in servers:  # none is measured while another starts
            with contextlib.suppress(RuntimeError):
                server.wait_until_ready(deadline)
        for server, (name, _, stage_one) in zip(servers, plans, strict=True):
            try:
                server.wait_until_ready(0)
                with server.load():
                    stage_one(server)
            except Exception as error:
                print(f"{name}: {error}", flush=True)
            server.stop()


def function_of(name: str, file: str) -> Function:
    return name.rpartition(".")[2], Path(file).name


def shares(stacks: Iterable[tuple[set[Function], int]]) -> dict[Function, float]:
    """Of the engine's loop, how many percent are in each function and what it calls."""
    totals: Counter[Function] = Counter()
    for functions, weight in stacks:
        totals.update(dict.fromkeys(functions if LOOP in functions else (), weight))
    return {f: 100 * total / totals[LOOP] for f, total in totals.items() if f[1].endswith(".py")}


def own_stacks(profile: Any) -> Iterator[tuple[set[Function], int]]:
    for stack in profile["stacks"]:
        functions = set()
        for frame in (profile["frames"][index] for index in stack["frames"]):
            if frame["function"] == GIL_FRAME:  # the rest are another thread's
                break
            functions.add(function_of(frame["function"], frame.get("file", "")))
        yield functions, stack["time_ns"]


def spy_stacks(file: Path) -> Iterator[tuple[set[Function], int]]:
    """A line is `NAME (FILE:LINE);NAME (FILE:LINE) COUNT`."""
    for line in file.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        frames = (frame.rstrip(")").partition(" (") for frame in stack.split(";"))
        yield {function_of(name, place.split(":")[0]) for name, _, place in frames}, int(count)


def judge_breakdown(record: Record) -> Verdict:
    profile = record.ask("stacks", "healthy", "--during", "all", "--top", "10000")
    ours, theirs = shares(own_stacks(profile)), shares(spy_stacks(record.folder / "py-spy.txt"))
    if not ours or not theirs:
        return False, f"{'py-spy' if ours else 'warpwatch'} has no sample of the engine's loop"
    rows = [(f, ours.get(f, 0), theirs.get(f, 0)) for f in ours | theirs]
    rows.sort(key=lambda row: -abs(row[1] - row[2]))
    for (name, file), own, other in rows[:12]:
        print(f"  {f'{name} ({file})':60} {own:5.1f}%  py-spy {other:5.1f}%")
    worst = abs(rows[0][1] - rows[0][2])
    counts = f"{len(rows)} functions, {profile['samples']} samples"
    return worst <= MOST_POINTS, f"at worst {worst:.1f} points apart; {counts}"


def activities(profile: Any) -> dict[str, float]:
    return {part["name"]: round(part["share"], 2) for part in profile.get("activities", [])}


def judge_front_end(record: Record) -> Verdict:
    waiting = record.ask("stacks", "healthy")
    front_end = activities(waiting.get("api_server", {}))
    return "detokenizing" in front_end, f"{front_end}; while the GPU waited {activities(waiting)}"


def finds(window: str, kind: str, words: str) -> Callable[[Record], Verdict]:
    def judge(record: Record) -> Verdict:
        findings = record.ask("explain", window)["findings"]
        passed = any(f["kind"] == kind and words in f["summary"] for f in findings)
        return passed, " | ".join(f"{f['kind']}: {f['summary']}" for f in findings)

    return judge


CHECKS = (
    ("plain", "breakdown", judge_breakdown),
    ("plain", "vLLM's API server", judge_front_end),
    ("plain", "collections", finds("collections", "gc_pause", "garbage collection")),
    ("logits", "logits processor", finds("slow", "host_bound", "slow_processor")),
    ("sglang", "SGLang's detokenizer", judge_front_end),
)


def summarize(options: argparse.Namespace) -> bool:
    verdicts = []
    for server, name, judge in CHECKS:
        record = Record(options, server)
        if server in options.without or (server == "sglang" and not record.folder.exists()):
            continue
        try:
            passed, detail = judge(record)
        except Exception as error:
            passed, detail = False, f"not judged: {error!r}"
        print(f"{'PASS' if passed else 'FAIL'} {name}: {detail}", flush=True)
        verdicts.append(passed)
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpwatch", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--py-spy", type=os.path.abspath)
    parser.add_argument("--vllm")
    parser.add_argument("--sglang")
    parser.add_argument("--without", nargs="+", choices=("plain", "logits"), default=[])
    parser.add_argument("--start-limit", type=float, default=170, metavar="SECONDS")
    parser.add_argument("--summarize", action="store_true")
    options = parser.parse_args()
    if not options.summarize:
        if not options.vllm or not options.py_spy:
            parser.error("--vllm and --py-spy are needed")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):  # what there is so far is still judged
            stage(options)
    sys.exit(not summarize(options))


if __name__ == "__main__":
    main()
