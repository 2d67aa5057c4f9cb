"""Serves made-up requests through SGLang's real plugin loader, output handler, scheduler's result
handler, time statistics and load snapshots, all in one process and with the cycle collector off.

Three requests of 7 prompt tokens, 2 of them cached, get 5, 6 and 3 tokens; the client drops the
last. A health check comes beside them, and the state that groups the samples of a prompt. An
argument gives the seconds that a step takes. With $ABORT, the scheduler aborts the first two, and
the second's client has gone by then. With $KEEP, no state is ever freed.
"""

import asyncio
import dataclasses
import gc
import os
import sys
import tempfile
import time
from unittest.mock import MagicMock

from real_parts import Blank, call

# isort: split
import sglang.srt.server_args
from sglang.srt.plugins import load_plugins

asyncio.set_event_loop_policy = lambda policy: None  # uvloop is a stand-in
sys.modules["sglang.srt.server_args"].ServerArgs = dataclasses.make_dataclass("ServerArgs", [])
sglang.srt.server_args.PortArgs = object
load_plugins()

from sglang.srt.managers import load_snapshot, scheduler, tokenizer_manager  # noqa: E402
from sglang.srt.observability import req_time_stats  # noqa: E402

STEP_S = float(sys.argv[1]) if len(sys.argv) > 1 else 0.02
ENDING = "abort" if "ABORT" in os.environ else "length"
kept = []


def nothing(*args, **kwargs):
    return None


class Manager(tokenizer_manager.TokenizerManager):
    __init__, __getattr__, config_value = object.__init__, Blank.__getattr__, nothing


class Scheduler(scheduler.Scheduler):
    __init__, _record_step_counters, _maybe_clear_mm_inputs = object.__init__, nothing, nothing

    def __getattr__(self, name):
        return MagicMock()


for name in ("BatchStrOutput", "BatchTokenIDOutput", "BatchEmbeddingOutput", "GenerateReqInput"):
    setattr(tokenizer_manager, name, type(name, (Blank,), {}))
tokenizer_manager.unwrap_from_pickle = tokenizer_manager.try_build_beam_search_out_dict = nothing
tokenizer_manager.row_output_ids = lambda output, row: [1]
tokenizer_manager.get_serving = tokenizer_manager.get_spec = lambda: Blank(batch_notify_size=16)
manager = Manager()
manager.rid_to_state, manager.request_logger = {}, Blank(log_finished_request=nothing)
manager.server_args, manager.child_rid_to_logical_rid = Blank(batch_notify_size=16), {}
manager.request_metrics_exporter_manager = Blank(exporter_enabled=nothing)

folder = tempfile.TemporaryDirectory()
engine = Scheduler()
engine.load_snapshot_writer = call(
    lambda path, dp_size, dp_rank: load_snapshot.ShmLoadSnapshotWriter(path, dp_size, dp_rank),
    path=f"{folder.name}/loads",
    dp_size=1,
    dp_rank=0,
)
load = load_snapshot.LoadSnapshot(num_running_reqs=1, num_waiting_reqs=3, token_usage=0.5)
engine.load_inquirer = Blank(get_loads=lambda: load)


def run_step(request, first):
    time.sleep(STEP_S)
    if first:
        request.time_stats.set_prefill_finished_time()
    request.output_ids.append(1)
    mode = MagicMock(is_decode=lambda: not first, is_extend=lambda: first, is_idle=lambda: False)
    batch = MagicMock(reqs=[request], forward_mode=mode, extend_num_tokens=5, decoding_reqs=None)
    engine.process_batch_result(batch, MagicMock())


async def client(request):
    async for _ in manager._wait_one_response(request):
        pass


async def serve(rid, stream, tokens, dropped=False):
    request = Blank(rid=rid, stream=stream, log_metrics=not rid.startswith("HEALTH_CHECK"))
    times = req_time_stats.APIServerReqTimeStats()
    times.set_created_time()
    manager.rid_to_state[rid] = tokenizer_manager.ReqState(
        [], False, asyncio.Event(), request, times
    )
    if "KEEP" in os.environ:
        kept.append(manager.rid_to_state[rid])
    gone = ENDING == "abort" and not stream
    task = asyncio.create_task(asyncio.sleep(0) if gone else client(request))

    queued = Blank(rid=rid, origin_input_ids=[1] * 7, output_ids=[], cached_tokens=2)
    queued.retraction_count, queued.time_stats = 0, req_time_stats.SchedulerReqTimeStats()
    queued.time_stats.set_wait_queue_entry_time(time.perf_counter() - 0.125)
    queued.time_stats.set_forward_entry_time(queued.time_stats.wait_queue_entry_time + 0.125)
    for n in range(1, tokens + 1):
        run_step(queued, n == 1)
        await asyncio.sleep(0)
        output = tokenizer_manager.BatchStrOutput(
            rids=[rid],
            request_stats=[Blank(prompt_tokens=7, cached_tokens=2)],
            output_strs=["SECRET"],
            output_ids=[[1]],
            finished_reasons=[{"type": ENDING} if n == tokens and not dropped else None],
            reasoning_tokens=[0],
            completion_tokens=[n],
            prompt_tokens=[7],
            cached_tokens=[2],
            retraction_counts=[0],
        )
        await manager._handle_batch_output(output)
    if dropped:
        await asyncio.sleep(0.01)
        task.cancel()
        (manager._remove_req_state or manager.rid_to_state.pop)(rid)
    await asyncio.wait([task], timeout=5)
    assert dropped or task.result() is None


def group_samples():
    """It lends its times to the request that fills the cache."""
    times = req_time_stats.APIServerReqTimeStats()
    times.set_created_time()
    times.set_api_server_dispatch_time()
    times.set_finished_time()
    tokenizer_manager.ReqState([], False, None, Blank(rid="SECRET-0", log_metrics=True), times)


async def main():
    gc.disable()
    group_samples()
    await serve("SECRET-1", True, 5)
    await serve("SECRET-2", False, 6)
    await serve("HEALTH_CHECK_1", False, 1)
    await serve("SECRET-3", True, 3, dropped=True)
    engine.publish_load_snapshot(force=True)  # as an idle scheduler does
    await asyncio.sleep(0.3)


asyncio.run(main())
if kept:
    folder.cleanup()
    os._exit(0)  # as SGLang ends, with no finalisers
