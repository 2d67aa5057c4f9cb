"""The writing side of the ring in src/wire/tap.h, which documents each record.

Writing a record makes no system call. Once a second, a write also checks the connection to the
recorder, so that one that was restarted gets the same ring.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import mmap
import os
import socket
import struct
from collections.abc import Callable
from typing import ParamSpec

MAGIC, VERSION, SLOTS, FIELDS = 0x70617477, 1, 16384, 11
HEADER = struct.Struct("<4I")
HEADER_BYTES, FAILED_OFFSET, RECORD_BYTES = 64, 12, 8 * FIELDS + 8
ABSENT = float("nan")


def _layout(kind: int, fields: int) -> tuple[int, struct.Struct]:
    return kind, struct.Struct(f"<{fields}d{8 * (FIELDS - fields)}xHHI")


LOAD = _layout(1, 4)
STEP = _layout(2, 6)
STEP_WITH_GAPS = _layout(2, 8)
COUNTS = _layout(3, 6)
GAPS = _layout(4, 3)
PREFILL = _layout(5, 7)
REQUEST = _layout(6, 11)


def _sealed_memory(size: int) -> int:
    """Pythons built for an old glibc, as conda's are, lack os.memfd_create and these constants."""
    import ctypes  # here, where its absence only stops the tap

    close_on_exec, allow_sealing, add_seals, seal_shrink, seal_grow = 1, 2, 1033, 2, 4
    fd: int = ctypes.CDLL(None).memfd_create(b"warpwatch-tap", close_on_exec | allow_sealing)
    os.write(fd, bytes(size))  # every page is allocated and mapped now, so none can fault
    fcntl.fcntl(fd, add_seals, seal_shrink | seal_grow)
    return fd


class Ring:
    def __init__(self, server: int) -> None:
        size = HEADER_BYTES + SLOTS * RECORD_BYTES
        self.fd = _sealed_memory(size)
        self.memory = mmap.mmap(self.fd, size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        HEADER.pack_into(self.memory, 0, MAGIC, VERSION, server, 0)
        self.positions = itertools.count()
        self.link: socket.socket | None = None
        self.check_at = 0.0

    def write(
        self, layout: tuple[int, struct.Struct], scheduler: int, now: float, *fields: float
    ) -> None:
        position = next(self.positions)
        offset = HEADER_BYTES + position % SLOTS * RECORD_BYTES
        lap = position // SLOTS + 1
        layout[1].pack_into(self.memory, offset, now, *fields, layout[0], scheduler, lap)
        if now >= self.check_at:
            self.check_at = now + 1
            self.keep_connected()
            offer_stacks()

    def keep_connected(self) -> None:
        if self.link:
            try:
                self.link.recv(1)  # the recorder sends nothing, so this returns only at its end
            except BlockingIOError:
                return
            except OSError:
                pass
            self.link.close()
            self.link = None
        with contextlib.suppress(OSError):
            self.link = _hand_over(self.fd)


def offer_stacks() -> None:
    """Has the probe hand this process's memory to the recorder, if `run` samples stacks."""
    if "WARPWATCH_STACKS_SOCKET" in os.environ:
        with contextlib.suppress(ImportError, AttributeError):  # no ctypes, or no probe
            import ctypes

            ctypes.pythonapi.warpwatch_offer_stacks()


def _hand_over(fd: int | None) -> socket.socket:
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        link.setblocking(False)
        link.connect("\0" + os.environ.get("WARPWATCH_TAP_SOCKET", "@")[1:])
        _, user, _ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user not in (0, os.geteuid()):  # anyone can take an abstract address that is free
            raise PermissionError
        rights = (
            [] if fd is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", fd))]
        )
        link.sendmsg([b"\0"], rights, socket.MSG_NOSIGNAL)
    except OSError:
        link.close()
        raise
    return link


_ring: Ring | None = None
_link_without_ring: socket.socket | None = None
working = True


def current(server: int = 0) -> Ring:
    """This process's ring. Processes that report on the same schedulers name the same server."""
    global _ring
    if _ring is None:
        _ring = Ring(server or os.getpid())
    return _ring


def _forget() -> None:
    global _ring
    if _ring and _ring.link:
        _ring.link.close()
    _ring = None


os.register_at_fork(after_in_child=_forget)

P = ParamSpec("P")


def guarded(observe: Callable[P, None]) -> Callable[P, None]:
    """The first exception stops the tap."""

    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        if not working:
            return
        try:
            observe(*args, **kwargs)
        except Exception:
            stop()

    return call


def stop() -> None:
    """Ends all observing in this process, and tells the recorder."""
    global working, _link_without_ring
    working = False
    try:
        ring = current()
        ring.memory[FAILED_OFFSET] = 1
        ring.keep_connected()
    except Exception:
        with contextlib.suppress(Exception):
            _link_without_ring = _hand_over(None)
