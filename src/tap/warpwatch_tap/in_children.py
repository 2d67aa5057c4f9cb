"""Calls a function in each process that this one spawns.

multiprocessing pickles its settings into each of them, so an entry among those can run code there.
"""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable

CALL = """
try:
    __import__("importlib").import_module({0.__module__!r}).{0.__name__}()
except Exception:
    pass
"""


class _RunInChild:
    def __init__(self, code: str) -> None:
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (self.code, {})


def in_children(action: Callable[[], None]) -> None:
    settings = getattr(multiprocessing.current_process(), "_config", {})
    settings["warpwatch"] = _RunInChild(CALL.format(action))
