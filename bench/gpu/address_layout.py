"""address_layout.py SEED COMMAND...: runs the command at addresses that the seed decides.

The addresses that the kernel draws for a process change a host-bound loop by up to 7%. Processes
with the same seed get the same stack and libraries, whatever their environment holds or preloads,
so that luck cancels when they are compared. Where the kernel refuses, the addresses stay random.
"""

import contextlib
import ctypes
import os
import random
import resource
import sys
from pathlib import Path

ADDR_NO_RANDOMIZE = 0x40000
PAGE = 4096
POINTER = 8
STACK_ALIGNMENT = 16
PADDED_BYTES = 32_768
LEAST_STACK_LIMIT = 256 << 20  # libraries are mapped below the limit, if that is over 128 MiB


def wrap(command: list[str], seed: str) -> list[str]:
    return [sys.executable, str(Path(__file__).resolve()), seed, *command]


def preloaded_bytes() -> int:
    """What LD_PRELOAD takes of this process's addresses. It will take the same of the command's."""
    paths = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    names = {Path(path).resolve().name for path in paths}
    total, within = 0, False
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        within = Path(path[0]).name in names if path else within  # zeroed data has no path
        total += (end - start) * within
    return total


def pad(command: list[str], environment: dict[str, str], total: int) -> None:
    """Adds variables so that the strings and their pointers take this much of the new stack.

    If they take more already, the stack still keeps its place within a page.
    """
    environment["LAYOUT_PADDING"] = ""
    if (len(command) + len(environment)) % (STACK_ALIGNMENT // POINTER):
        environment["LAYOUT_PARITY"] = ""
    strings = [*command, *(f"{name}={value}" for name, value in environment.items())]
    taken = sum(len(os.fsencode(text)) + 1 + POINTER for text in strings)
    environment["LAYOUT_PADDING"] = "-" * ((total - taken) % (2 * PADDED_BYTES))


def main() -> None:
    generator, command = random.Random(sys.argv[1]), sys.argv[2:]
    environment = os.environ | {"PYTHONHASHSEED": f"{generator.getrandbits(32):010}"}
    pad(command, environment, PADDED_BYTES + STACK_ALIGNMENT * generator.randrange(1024))
    limit = LEAST_STACK_LIMIT + PAGE * generator.randrange(16_384) - preloaded_bytes()
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_STACK, (limit, limit))
    ctypes.CDLL(None).personality(ADDR_NO_RANDOMIZE)
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    main()
