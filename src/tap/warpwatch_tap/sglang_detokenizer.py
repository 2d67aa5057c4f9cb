"""Offers the stacks of SGLang's detokenizer."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from types import ModuleType
from typing import Any

from . import ring
from .after_import import after_import


def _offer_while_decoding(module: ModuleType) -> None:
    """Once a second, so that a recorder that was restarted gets them too."""
    with contextlib.suppress(AttributeError):
        handle, due = module.DetokenizerManager.handle_batch_token_id_out, 0.0

        @functools.wraps(handle)
        def offer_and_handle(*args: Any, **kwargs: Any) -> Any:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + 1
                ring.offer_stacks()
            return handle(*args, **kwargs)

        module.DetokenizerManager.handle_batch_token_id_out = offer_and_handle


def watch() -> None:
    if "WARPWATCH_STACKS_SOCKET" in os.environ:
        after_import("sglang.srt.managers.detokenizer_manager", _offer_while_decoding)
