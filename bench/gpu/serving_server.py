"""One `vllm serve` on loopback, bare or recorded."""

import http.client
import json
import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import address_layout
import machine
from harness import Bench, BenchError, python_environment
from product import Recording
from serving_client import HOST, SERVED_NAME
from switch_board import Board

KV_CACHE_TOKENS = 24_576


class Model(NamedTuple):
    name: str
    folder: Path
    pairs: int  # servers in each arm

    def server_name(self, arm: str, number: int) -> str:
        return f"{self.name}-{arm}-{number}"

    def kv_cache_bytes(self) -> int:
        """A fixed size, so that servers can share a GPU and all are alike."""
        config = json.loads((self.folder / "config.json").read_text())
        heads = config["num_attention_heads"]
        head_width = config.get("head_dim") or config["hidden_size"] // heads
        width = config.get("num_key_value_heads", heads) * head_width
        return int(KV_CACHE_TOKENS * config["num_hidden_layers"] * width * 2 * 2)


def free_ports() -> Iterator[int]:
    """Below the ephemeral range, where nothing takes a port while its server is starting."""
    for port in range(18100, 19000):
        with socket.socket() as listener:
            try:
                listener.bind((HOST, port))
            except OSError:
                continue
        yield port


class Server:
    def __init__(
        self,
        bench: Bench,
        model: Model,
        arm: str,
        number: int,
        port: int,
        flags: Sequence[str],
        recording: Recording | None = None,
    ) -> None:
        self.model, self.arm, self.port, self.recording = model, arm, port, recording
        self.name = name = model.server_name(arm, number)
        self.log = bench.results.path(f"logs/{name}.log")
        self.traces = bench.scratch / f"traces-{name}"
        self.ready = False
        command = ["vllm", "serve", str(model.folder), *self._flags(), *flags]
        if arm != "recorded":  # behind a script, `run` would not turn on the engine's traces
            command = address_layout.wrap(command, f"{model.name} {number}")
        environment = python_environment()
        self.board = None
        if recording and recording.switched:
            self.board = Board(bench.scratch / f"{name}.board")
            environment["BENCH_SWITCH"] = str(self.board.path)
        if recording:
            command = recording.wrap(command)
            environment |= recording.environment()
        self.began = time.monotonic()
        self.process = machine.spawn(command, self.log, env=environment)

    def label(self) -> dict[str, str]:
        return {"model": self.model.name, "server": self.name, "arm": self.arm}

    def ask(self, method: str, path: str, timeout_s: float) -> bytes:
        connection = http.client.HTTPConnection(HOST, self.port, timeout=timeout_s)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"{path} answered {response.status}")
            return response.read()
        except (OSError, http.client.HTTPException) as error:
            raise BenchError(f"{path}: {error!r}") from error
        finally:
            connection.close()

    def check_ready(self) -> bool:
        try:
            self.ask("GET", "/health", timeout_s=0.5)
        except BenchError:
            return False
        self.ready = True
        return True

    def last_error(self) -> str:
        """The engine's own first exception, which its log follows with vaguer ones."""
        errors = [line for line in machine.read_text(self.log).splitlines() if "Error: " in line]
        return errors[0][-300:] if errors else machine.log_tail(self.log)

    def pids(self) -> tuple[list[int], list[int]]:
        """The engine's processes, and the recorder's."""
        recorder = self.recording.recorder_pids(self.process.pid) if self.recording else []
        return [pid for pid in machine.family(self.process.pid) if pid not in recorder], recorder

    def _flags(self) -> list[str]:
        profiler = {
            "profiler": "torch",
            "torch_profiler_dir": str(self.traces),
            "torch_profiler_with_stack": False,
            "torch_profiler_use_gzip": False,
            "torch_profiler_dump_cuda_time_total": False,
            "ignore_frontend": True,
        }
        return [
            *("--host", HOST, "--port", str(self.port), "--served-model-name", SERVED_NAME),
            *("--max-model-len", "4096", "--gpu-memory-utilization", "0.02"),
            *("--kv-cache-memory-bytes", str(self.model.kv_cache_bytes())),
            *("--profiler-config", json.dumps(profiler)),
            "--no-enable-prefix-caching",  # loads are repeated, and must cost the same each time
            "--disable-uvicorn-access-log",
        ]


def stop(servers: Sequence[Server], patience_s: float) -> None:
    running = [server for server in servers if server.process.returncode is None]
    for server in running:
        server.ready = False
        server.process.terminate()
    machine.end([server.process for server in running], patience_s)
