"""Runs the real program, as built under the sanitizers, on a private store."""

import json
import lzma
import os
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build"
BUILD = Path(os.environ.get("WARPWATCH_BUILD", RELEASE / "check"))
SANITIZER_EXIT = 99
FORMAT_1 = ROOT / "tests/fixtures/vllm-store.db.xz"
FORMAT_2 = ROOT / "tests/fixtures/vllm-store-2.db.xz"

# The glibc 2.N that binaries built here need. From 2.38, headers ask for new versions of strtol()
# and others, and so do the system's archives.
HOST_GLIBC = int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])
NEEDED_GLIBC = range(34, 35) if HOST_GLIBC < 38 else range(34, HOST_GLIBC + 1)


def shared(relative):
    """A path in the reference data beside the checkout; skips the test if it is absent."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"no reference data at ../shared/{relative}")
    return path


def unpack(archive, store):
    """Makes the folder a store from a packed database, and gives the database's bytes."""
    recorded = lzma.decompress(archive.read_bytes())
    store.mkdir(exist_ok=True)
    (store / "store.db").write_bytes(recorded)
    return recorded


def seconds(moment):
    """Of an RFC 3339 time in UTC, which fromisoformat() reads only from Python 3.11."""
    whole, _, fraction = moment.rstrip("Z").partition(".")
    return datetime.fromisoformat(whole + "+00:00").timestamp() + float(f"0.{fraction}")


def promtool():
    path = RELEASE / "prometheus/usr/bin/promtool"
    if not path.exists():
        pytest.skip("no promtool: scripts/unpack-servers found no package")
    return path


class Warpwatch:
    def __init__(self, folder):
        self.program = BUILD / "warpwatch"
        self.store = folder / "store"
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("WARPWATCH_", "LINES"))
        } | {
            "WARPWATCH_STORE": str(self.store),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "XDG_STATE_HOME": str(folder / "state"),
            "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT}",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT}:print_stacktrace=1",
            "TZ": "UTC",
        }

    def __call__(self, *args, status=0, env=None, **options):
        """Runs a command to its end and checks its exit status."""
        options = {"capture_output": True, "text": True, "timeout": 120} | options
        done = subprocess.run(self.command(*args), env=self.env | (env or {}), **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, command, *args, **options):
        return json.loads(self(command, "--json", *args, **options).stdout)

    def start(self, *args, env=None, **options):
        return subprocess.Popen(self.command(*args), env=self.env | (env or {}), **options)

    def command(self, *args):
        return [str(self.program), *map(str, args)]
