"""Errors are found on the command's console, and the console behaves as if nobody listened."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from running import (
    PATIENCE_S,
    PYTHON,
    RECORDER,
    RELAY,
    WITNESS,
    events,
    helper,
    proc,
    started,
    state,
    wait_for,
)

LISTEN = ("run", "--console", "on", "--")
FAILING = """
def fail():
    raise ValueError("what the user typed")

import traceback
for _ in range(3):
    try:
        fail()
    except ValueError:
        print(traceback.format_exc())
raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
"""
COUNT_ON_REQUEST = """
import os, sys
for line in sys.stdin:
    for i in range(int(line)):
        os.write(1 + i % 2, b"%09d\\n" % i)
"""


def numbers(count):
    return "".join(f"{i:09d}\n" for i in range(count))


def without_ours(text):
    return "".join(line for line in text.splitlines(True) if not line.startswith("warpwatch: "))


@pytest.mark.parametrize("sort", ["pipe", "file", "null"])
def test_errors_are_counted_by_kind_and_place(warpwatch, tmp_path, sort):
    (tmp_path / "failing.py").write_text(FAILING)
    (tmp_path / "log").write_text("Segmentation fault of an earlier run\n")
    with (tmp_path / "log").open("a") as log:
        to = {"pipe": subprocess.PIPE, "file": log, "null": subprocess.DEVNULL}[sort]
        streams = {"capture_output": False, "stdout": to, "stderr": to}
        warpwatch(*LISTEN, sys.executable, tmp_path / "failing.py", status=1, **streams)
    found = {}
    for kind, place, count in events(warpwatch, "engine_error", "subject, detail, count"):
        found[kind, place] = found.get((kind, place), 0) + count
    assert found == {("ValueError", "failing.py:3"): 3, ("out_of_memory", "failing.py:11"): 1}


def test_a_file_and_the_streams_of_other_commands_are_left_alone(warpwatch, tmp_path):
    with (tmp_path / "log").open("w") as log:
        warpwatch(*LISTEN, "readlink", "/proc/self/fd/1", capture_output=False, stdout=log)
    assert (tmp_path / "log").read_text() == f"{tmp_path}/log\n"
    same = "test /proc/$$/fd/2 -ef /proc/$PPID/fd/2"
    warpwatch("run", "--listen", "0", "--", "sh", "-c", same)


def test_one_pipe_for_both_streams_keeps_their_order(warpwatch):
    merged = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = warpwatch(*LISTEN, *PYTHON, COUNT_ON_REQUEST, input="20000\n", **merged)
    assert without_ours(done.stdout) == numbers(20000)


def test_output_that_fits_a_pipe_does_not_wait_for_its_reader(warpwatch):
    with started(warpwatch, *LISTEN, *PYTHON, COUNT_ON_REQUEST, stderr=subprocess.STDOUT) as run:
        run.stdin.write("6000\n")
        run.stdin.close()
        assert run.wait(PATIENCE_S) == 0
        assert without_ours(run.stdout.read()) == numbers(6000)


@pytest.mark.parametrize("title", [RELAY, RECORDER])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_nothing_is_lost_or_held_up_when_a_helper_dies_or_stalls(warpwatch, title, number):
    with started(warpwatch, *LISTEN, *PYTHON, COUNT_ON_REQUEST, stderr=subprocess.STDOUT) as run:
        helper(run.pid, WITNESS)  # the last to start
        os.kill(helper(run.pid, title), number)
        output = run.communicate("120000\n", timeout=PATIENCE_S)[0]
    # One of our own lines may fall between two pieces of a burst.
    restarted = "warpwatch: the recorder had ended, and was started again\n"
    assert without_ours(output.replace(restarted, "")) == numbers(120000)
    assert run.returncode == 0


def test_a_process_that_outlives_run_can_still_write(warpwatch):
    with started(warpwatch, *LISTEN, "sh", "-c", "exec 3<&0; (read x <&3; echo $x) &") as run:
        assert run.wait(PATIENCE_S) == 0
        assert run.communicate("late\n", timeout=PATIENCE_S)[0] == "late\n"


def test_a_reader_that_leaves_still_ends_the_command(warpwatch):
    with started(warpwatch, *LISTEN, "yes") as run:
        assert run.stdout.readline() == "y\n"
        relay = helper(run.pid, RELAY)
        run.stdout.close()
        assert run.wait(PATIENCE_S) == -signal.SIGPIPE
        wait_for(lambda: not state(relay))


def test_a_terminal_keeps_its_size_and_its_line_ends(warpwatch):
    script = (
        "import os, time\n"
        "print(*os.get_terminal_size())\n"
        "while os.get_terminal_size().columns != 132: time.sleep(0.01)\n"
        "print('wider')"
    )
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with open(ours, "rb") as screen, started(warpwatch, *LISTEN, *PYTHON, script, stdout=theirs):
        assert screen.readline() == b"80 24\r\n"
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 132, 0, 0))
        assert screen.readline() == b"wider\r\n"
    os.close(theirs)


def test_modes_that_are_set_through_the_output_reach_the_terminal(warpwatch):
    script = "import sys, tty; tty.setcbreak(1); print('ready'); sys.stdin.read()"
    ours, theirs = pty.openpty()
    with open(ours, "rb") as screen, started(warpwatch, *LISTEN, *PYTHON, script, stdout=theirs):
        assert screen.readline() == b"ready\r\n"
        assert not termios.tcgetattr(theirs)[3] & termios.ICANON
    os.close(theirs)


def errors_in_shared_log(warpwatch, path, script, meanwhile):
    """Runs a script whose output is appended to a log, and acts once it has printed "ready"."""
    with (
        path.open("a") as log,
        started(warpwatch, *LISTEN, *PYTHON, script, stdout=log, stderr=log) as run,
    ):
        wait_for(lambda: events(warpwatch, "engine_error", "subject") if ready(path) else None)
        meanwhile(run)
        run.stdin.close()
        run.wait(PATIENCE_S)
    return sorted(events(warpwatch, "engine_error", "subject, count"))


def ready(path):
    return "ready" in path.read_text()


READY = "import os, sys; os.write(2, b'NCCL error\\nready\\n'); said = sys.stdin.read()\n"


def has_read_all(pid, path):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if os.path.realpath(link) == str(path):
            _, offset, _, flags, *_ = proc(pid, f"fdinfo/{link.name}").split()
            if int(flags, 8) & os.O_ACCMODE == os.O_RDONLY:
                return int(offset) == path.stat().st_size
    return False


UNREAPED_CHILD = """import os
os.waitid(os.P_PID, os.fork() or os._exit(0), os.WEXITED | os.WNOWAIT)
"""


@pytest.mark.parametrize("before", ["", UNREAPED_CHILD], ids=["alone", "unreaped child"])
def test_errors_that_another_program_appends_to_the_log_do_not_count(warpwatch, tmp_path, before):
    path = tmp_path / "log"

    def append(run):
        """The recorder reads the last line only when it has judged those before."""
        recorder = helper(run.pid, RECORDER)
        for text in ("Traceback (most recent call last):\nKeyError: 1\nCUDA out of memory", "done"):
            print(text, file=other, flush=True)
            wait_for(lambda: has_read_all(recorder, path))

    with path.open("a") as other:
        found = errors_in_shared_log(warpwatch, path, before + READY, append)
    assert found == [("collective_error", 1)]


def test_a_pid_tells_whose_error_it_is_between_the_commands_own_lines(warpwatch, tmp_path):
    script = READY + (
        "print(f'(EngineCore pid={said}) CUDA out of memory')\n"
        "print(f'(EngineCore pid={os.getpid()}) CUDA error: misaligned address')\n"
        "print(f'(RayWorker pid=99999999, ip=10.0.0.1) Segmentation fault')\n"
    )
    with (
        (tmp_path / "log").open("a") as log,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log) as other,
    ):
        found = errors_in_shared_log(
            warpwatch, tmp_path / "log", script, lambda run: run.stdin.write(str(other.pid))
        )
    assert found == [("collective_error", 1), ("crash", 1), ("cuda_error", 1)]


@pytest.mark.parametrize("then", ["", "import time; time.sleep(0.5)"])
def test_an_error_counts_when_the_command_opens_the_log_itself(warpwatch, tmp_path, then):
    script = READY + f"log = open('/dev/stderr', 'ab', 0); log.write(b'CUDA error\\n')\n{then}"
    found = errors_in_shared_log(warpwatch, tmp_path / "log", script, lambda _: None)
    assert found == [("collective_error", 1), ("cuda_error", 1)]
