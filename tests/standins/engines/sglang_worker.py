"""Loads SGLang's plugins and spawns a tokenizer worker, in which one request ends.

With an argument, the worker loads the plugins too, as it does in SGLang 1.0.
"""

import asyncio
import dataclasses
import multiprocessing
import sys
import time

from real_parts import Blank

# isort: split
import sglang.srt.server_args
from sglang.srt.plugins import load_plugins

asyncio.set_event_loop_policy = lambda policy: None  # uvloop is a stand-in
sys.modules["sglang.srt.server_args"].ServerArgs = dataclasses.make_dataclass("ServerArgs", [])
sglang.srt.server_args.PortArgs = object


def work():
    if sys.argv[1:]:
        load_plugins()
    from sglang.srt.managers.tokenizer_manager import ReqState

    now = time.monotonic()
    times = Blank(created_time=now - 0.2, first_token_time=now - 0.1, finished_time=now)
    ReqState([], True, None, Blank(log_metrics=True), times, output_ids=[1, 1, 1])
    time.sleep(0.5)


if __name__ == "__main__":
    load_plugins()
    multiprocessing.get_context("spawn").Process(target=work).start()
