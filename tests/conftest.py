import signal
import subprocess

import pytest
from harness import Warpwatch

pytest.register_assert_rewrite("probing")
from probing import Prober  # noqa: E402


@pytest.fixture
def warpwatch(tmp_path):
    return Warpwatch(tmp_path)


@pytest.fixture
def probe(warpwatch, tmp_path):
    return Prober(warpwatch, tmp_path)


@pytest.fixture
def small_disk(warpwatch):
    """Mounts a small file system as the store for warpwatch alone. Gives our way into it."""
    warpwatch.store.mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && read x'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, warpwatch.store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("mount namespaces are not allowed here")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        plain = warpwatch.command
        warpwatch.command = lambda *args: enter + plain(*args)
        yield f"/proc/{holder.pid}/root{warpwatch.store}"


@pytest.fixture(autouse=True)
def unblocked_signals():
    """chDB blocks SIGPIPE in the thread that uses it, which later tests' commands would inherit."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
