"""Aids for tests of commands that keep running: processes, waiting, and the rows of a store."""

import contextlib
import json
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import BUILD

PYTHON = (sys.executable, "-S", "-u", "-c")
PATIENCE_S = 60
STANDIN = BUILD / "tests/standins/cuda"
GPUS = [f"GPU-5a5a5a5a-5a5a-5a5a-5a5a-5a5a5a5a5a0{n}" for n in range(2)]
NVML = {"LD_LIBRARY_PATH": f"{STANDIN}:{STANDIN.parent}/nvml", "NVML_STANDIN_GPUS": ",".join(GPUS)}

# Any source beside the probe makes `run` record on a machine without a GPU.
RECORD = ("run", "--listen", "127.0.0.1:0")

RECORDER, RELAY, WITNESS = "warpwatch-recorder", "ww-console", "ww-signals"
SERVER = "warpwatch-server"

EVENT_KINDS = {"lost": 1, "not_recorded": 2, "notice": 3, "exit": 6, "engine_error": 8}


def wait_for(condition):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def state(pid):
    """The letter that ps shows, or "" for a process that has ended."""
    return proc(pid, "stat").rpartition(") ")[2][:1].strip("ZX")


def children(pid):
    stats = ((int(p.name), proc(p.name, "stat")) for p in Path("/proc").glob("[0-9]*"))
    return [child for child, stat in stats if stat.rpartition(") ")[2].split()[1:2] == [str(pid)]]


def helper(parent, title, other_than=None):
    """Waits for the child of `parent` that has this title."""

    def find():
        named = (pid for pid in children(parent) if proc(pid, "cmdline").rstrip("\0") == title)
        return next((pid for pid in named if pid != other_than), None)

    return wait_for(find)


@contextlib.contextmanager
def started(warpwatch, *args, **options):
    """Starts a command in a process group of its own, and leaves none of it behind."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with warpwatch.start(
        *args, **(pipes | {"text": True, "preexec_fn": os.setpgrp} | options)
    ) as p:
        try:
            yield p
        finally:
            if p.poll() is None:
                os.killpg(p.pid, signal.SIGKILL)


def rows(warpwatch, query, *parameters):
    files = list(warpwatch.store.glob("*.db"))
    if not files:
        return []
    with contextlib.closing(
        sqlite3.connect(f"file:{files[0]}?mode=ro", uri=True, timeout=60)
    ) as db:
        has_tables = db.execute("PRAGMA user_version").fetchone() != (0,)
        return db.execute(query, parameters).fetchall() if has_tables else []


def events(warpwatch, kind, columns="subject, detail"):
    query = f"SELECT {columns} FROM events WHERE kind = ? ORDER BY time_ns"
    return rows(warpwatch, query, EVENT_KINDS[kind])


def labels(warpwatch):
    """Labels and facts together."""
    return dict(rows(warpwatch, "SELECT key, value FROM labels"))


def series(warpwatch):
    return {key for (key,) in rows(warpwatch, "SELECT key FROM series")}


def use_standin_gpu(warpwatch):
    warpwatch.env["LD_LIBRARY_PATH"] = str(STANDIN)


def decode(*options):
    """A command that runs a graph on the stand-in GPU, and sleeps between steps."""
    return [str(STANDIN / "workload"), "decode", "layers=2", "host_us=5000", *options]


def answer_so_far(warpwatch, question, *flags):
    """Empty until the store has something to answer from."""
    done = subprocess.run(
        warpwatch.command(question, "--json", *flags), env=warpwatch.env, capture_output=True
    )
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout or "{}")


def report(warpwatch, *flags):
    return answer_so_far(warpwatch, "report", *flags)


def wait_for_kernels_after(warpwatch, moment):
    wait_for(lambda: report(warpwatch, "--from", f"{moment:.3f}").get("kernel_count"))


def mount_for(warpwatch, *arguments):
    """Has each later command see a mount of its own, or skips the test."""
    script = f'mount {shlex.join(map(str, arguments))} && exec "$@"'
    enter = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*enter, "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    plain = warpwatch.command
    warpwatch.command = lambda *args: enter + plain(*args)


def coverage_from_now(warpwatch):
    """Waits for a window that starts now to hold something, and gives its coverage."""
    moment = time.time() + 0.1
    wait_for_kernels_after(warpwatch, moment)
    return report(warpwatch, "--from", f"{moment:.3f}")["coverage"]


def has_real_gpu():
    load = [*PYTHON, "import ctypes; ctypes.CDLL('libcuda.so.1')"]
    loads = subprocess.run(load, env={}, capture_output=True).returncode == 0
    return loads or Path("/dev/nvidiactl").exists()
