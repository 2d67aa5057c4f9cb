"""Under `run`, a command's streams, signals, job control and exit status are as without it."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios

import pytest
from harness import RELEASE
from running import (
    PATIENCE_S,
    PYTHON,
    RECORD,
    RECORDER,
    WITNESS,
    children,
    events,
    helper,
    mount_for,
    started,
    state,
    wait_for,
)

# Real-time signals queue, so a double delivery cannot hide by merging with the first.
COUNTED, FENCE = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2
NAME_SIGNALS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid())
while True:
    print(int(signal.sigwait(signal.valid_signals())))
"""
ECHO_LINE = "import os; print(os.getpid()); print(input())"


def signals_until_fence(run):
    run.send_signal(FENCE)
    return [int(line) for line in iter(run.stdout.readline, f"{FENCE}\n")]


def test_streams_and_arguments_pass_untouched(warpwatch):
    script = 'cat; printf "[%s]" "$@"; printf oops >&2; exit 7'
    words = ["a b", "", "--help", "--store"]
    data = bytes(range(256)) * 1000
    done = warpwatch(*RECORD, "sh", "-c", script, "sh", *words, input=data, text=False, status=7)
    assert done.stdout == data + b"[a b][][--help][--store]"
    assert b"oops" in done.stderr
    assert events(warpwatch, "exit", "subject, code") == [("sh", 7)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_death_by_a_signal_is_ours_too(warpwatch, number):
    warpwatch(*RECORD, "--", "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$", status=-number)
    assert events(warpwatch, "exit", "code") == [(-number,)]


def test_a_command_that_cannot_run_gets_the_shells_status(warpwatch, tmp_path):
    assert "No such file" in warpwatch(*RECORD, "--", "no-such-program", status=127).stderr
    (tmp_path / "plain").write_text("")
    warpwatch(*RECORD, "--", tmp_path / "plain", status=126)
    warpwatch(*RECORD, "--", tmp_path, status=126)
    assert not warpwatch.store.exists()


def test_the_command_inherits_exactly_our_descriptors_mask_and_ignored_signals(warpwatch):
    def prepare():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for number in (signal.SIGHUP, signal.SIGCHLD, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        os.dup2(1, 9)
        os.close(0)

    options = {"preexec_fn": prepare, "close_fds": False}
    for command in (["grep", "^Sig[BIP]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        bare = subprocess.check_output(command, text=True, **options)
        assert warpwatch(*RECORD, "--console", "on", "--", *command, **options).stdout == bare


def test_a_reader_sees_the_command_close_its_output(warpwatch):
    with started(warpwatch, *RECORD, "--", "sh", "-c", "echo last; exec >&-; read line") as run:
        assert run.stdout.read() == "last\n"
        assert run.poll() is None


def test_a_full_stderr_holds_up_neither_the_start_nor_the_exit(warpwatch):
    reader, writer = os.pipe()
    with open(reader), open(writer):
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        options = {"capture_output": False, "stderr": writer}
        warpwatch(*RECORD, "--", "sh", "-c", "exit 4", status=4, **options)
    assert events(warpwatch, "exit", "code") == [(4,)]


def test_without_proc_our_helpers_hold_no_stream_open(warpwatch):
    mount_for(warpwatch, "-t", "tmpfs", "none", "/proc")
    warpwatch.program = RELEASE / "warpwatch"  # the sanitizers need /proc
    done = warpwatch("run", "--console", "on", "--", "sh", "-c", "echo ran; exit 3", status=3)
    assert done.stdout == "ran\n"


def test_each_signal_arrives_once_whether_sent_to_us_or_to_the_group(warpwatch):
    with started(warpwatch, *RECORD, "--", *PYTHON, NAME_SIGNALS) as run:
        run.stdout.readline()
        helper(run.pid, WITNESS)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH, COUNTED):
            for send in (os.killpg, os.kill, os.kill, os.killpg):
                send(run.pid, number)
                assert signals_until_fence(run) == [number]
        for _ in range(20):
            os.killpg(run.pid, COUNTED)
            os.kill(run.pid, COUNTED)
        assert signals_until_fence(run) == [COUNTED] * 40


def test_signals_still_arrive_once_after_our_helpers_are_killed(warpwatch):
    with started(warpwatch, *RECORD, "--", *PYTHON, NAME_SIGNALS) as run:
        run.stdout.readline()
        for title in (WITNESS, RECORDER):
            first = helper(run.pid, title)
            os.kill(first, signal.SIGKILL)
            helper(run.pid, title, other_than=first)
        os.killpg(run.pid, COUNTED)
        os.kill(run.pid, COUNTED)
        assert signals_until_fence(run) == [COUNTED] * 2


def test_a_command_that_makes_itself_a_group_leader_still_hears_the_group(warpwatch):
    with started(
        warpwatch, *RECORD, "--", *PYTHON, "import os; os.setpgrp()" + NAME_SIGNALS
    ) as run:
        run.stdout.readline()
        helper(run.pid, WITNESS)
        os.killpg(run.pid, COUNTED)
        assert signals_until_fence(run) == [COUNTED]


@pytest.mark.parametrize("target", ["group", "run", "command"])
def test_we_stop_and_continue_with_the_command(warpwatch, target):
    with started(warpwatch, *RECORD, "--", *PYTHON, ECHO_LINE) as run:
        command = int(run.stdout.readline())
        pid = {"group": -run.pid, "run": run.pid, "command": command}[target]
        os.kill(pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert state(command) == "T"
        os.kill(pid, signal.SIGCONT)
        assert run.communicate("on\n", timeout=PATIENCE_S)[0] == "on\n"
        assert run.returncode == 0


def test_killing_run_ends_the_command_and_every_helper(warpwatch):
    with started(warpwatch, *RECORD, "--console", "on", "--", *PYTHON, ECHO_LINE) as run:
        pids = [int(run.stdout.readline()), helper(run.pid, WITNESS), helper(run.pid, RECORDER)]
        os.kill(pids[-1], signal.SIGSTOP)
        run.kill()
        wait_for(lambda: not any(map(state, pids)))
        assert run.stdout.read() == ""


class Terminal:
    """A real shell with job control, on a terminal of its own."""

    def __init__(self, env):
        self.fd, other_end = pty.openpty()
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            env=env | {"PS1": "ready> ", "HISTFILE": "/dev/null"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), other_end),
        )
        os.close(other_end)
        self.unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)
        self.shell.wait(PATIENCE_S)

    def expect(self, keys, text):
        """Types, and returns what was shown before `text`."""
        os.write(self.fd, keys.encode())
        while text not in self.unread:
            assert select.select([self.fd], [], [], PATIENCE_S)[0], self.unread
            self.unread += os.read(self.fd, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before


@pytest.mark.parametrize("console", ["off", "on"])
def test_job_control_in_a_real_shell(warpwatch, tmp_path, console):
    (tmp_path / "job.py").write_text(
        "import os, signal, sys\n"
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'interrupted\\n'))\n"
        "print('terminals', *map(os.isatty, range(3)), os.tcgetpgrp(0) == os.getpgrp())\n"
        "for line in sys.stdin: print('got', line.upper(), end='')\n"
        "sys.exit(3)\n"
    )
    command = warpwatch.command(*RECORD, "--console", console, "--", PYTHON[0], tmp_path / "job.py")
    with Terminal(warpwatch.env) as terminal:
        terminal.expect("", "ready> ")
        terminal.expect(" ".join(command) + "\n", "terminals True True True True\r\n")
        terminal.expect("one\n", "got ONE\r\n")
        terminal.expect("\x03", "interrupted\r\n")
        assert "interrupted" not in terminal.expect("two\n", "got TWO\r\n")
        assert "Stopped" in terminal.expect("\x1a", "ready> ")
        terminal.expect("fg\n", "job.py")
        terminal.expect("three\n", "got THREE\r\n")
        terminal.expect("\x04", "ready> ")
        terminal.expect("echo status=$?\n", "status=3")
    assert events(warpwatch, "notice") == [], "the terminal's signals reached the recorder"


@pytest.mark.parametrize("console", ["off", "on"])
def test_a_signal_tells_the_command_of_the_terminals_new_size(warpwatch, tmp_path, console):
    (tmp_path / "job.py").write_text(
        "import os, signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])\n"
        "print('waiting')\n"
        "while signal.sigwait([signal.SIGWINCH]) and os.get_terminal_size().columns != 120: pass\n"
        "print('resized')\n"
    )
    command = warpwatch.command(*RECORD, "--console", console, "--", PYTHON[0], tmp_path / "job.py")
    with Terminal(warpwatch.env) as terminal:
        terminal.expect(" ".join(command) + "\n", "waiting\r\n")
        fcntl.ioctl(terminal.fd, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        assert "resized" in terminal.expect("", "ready> ")


ORPHAN = """
import os, time
reader, writer = os.pipe()
if os.fork() == 0:
    if orphan := os.fork():
        os.write(writer, b"%d" % orphan)
    os._exit(0)
os.wait()
orphan = int(os.read(reader, 20))
while os.path.exists(f"/proc/{orphan}"):
    time.sleep(0.01)
print("reaped by", os.getppid())
time.sleep(600)
"""


@pytest.mark.parametrize("flags", [RECORD, ["run", "--store", "/dev/null/none"]])
def test_as_pid_1_we_reap_orphans_and_pass_on_sigterm(warpwatch, flags):
    container = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    trial = subprocess.run([*container, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"PID namespaces are not allowed here: {trial.stderr.strip()}")
    command = [*container, *warpwatch.command(*flags, "--", *PYTHON, ORPHAN)]
    with subprocess.Popen(command, env=warpwatch.env, stdout=subprocess.PIPE, text=True) as outer:
        try:
            assert outer.stdout.readline() == "reaped by 1\n"
            os.kill(children(outer.pid)[0], signal.SIGTERM)
            assert outer.wait(PATIENCE_S) == 128 + signal.SIGTERM
        finally:
            outer.kill()
