"""An SGLang plugin, which the API server and the schedulers load.

The API server records each request when it is answered or dropped, or else when its state is freed.
The scheduler records its load, its steps, and each request's queue and prefill times, which the
recorder joins by a hash of the request's id. Nothing here reads a tensor, since that could wait for
the GPU.
"""

from __future__ import annotations

import functools
import time
import zlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import ring, sglang_detokenizer
from .after_import import after_import
from .in_children import in_children
from .ring import ABSENT, COUNTS, LOAD, PREFILL, REQUEST, STEP_WITH_GAPS

MANAGERS = "sglang.srt.managers."
WRITE_PERIOD_S = 0.02


def _key(request_id: object) -> int:
    return zlib.crc32(str(request_id).encode(errors="replace"))


def _between(start: float, end: float) -> float:
    """SGLang leaves a time that has not come at 0."""
    return end - start if start and end else ABSENT


def _is_abort(output: Any) -> bool:
    reason = output["meta_info"].get("finish_reason")
    return isinstance(reason, dict) and reason.get("type") == "abort"


@ring.guarded
def _record_answered(_: object, out: Any, state: Any, *__: object, **___: object) -> None:
    """A cycle of references can keep the state until the next garbage collection."""
    _record_request(state, out)


@ring.guarded
def _record_request(state: Any, *taken: Any) -> None:
    """The state no longer holds the outputs that its client has taken."""
    if hasattr(state, "_warpwatch_recorded"):
        return
    state._warpwatch_recorded = True
    times, now = state.time_stats, time.monotonic()
    # The state that only groups the samples of one prompt has a time of dispatch, but is not sent.
    reached_scheduler = state.finished or times.first_token_time or state.dispatched
    if not reached_scheduler or not state.obj.log_metrics:  # refused, or a health check
        return
    end, counts = times.finished_time or now, getattr(state, "request_stats", None)
    generated, write = len(state.output_ids), ring.current().write
    write(COUNTS, 0, now, 0, generated, 0, 0, 0)
    write(
        REQUEST,
        0,
        end,
        _key(state.obj.rid),
        end - times.created_time,
        _between(times.created_time, times.first_token_time),
        ABSENT,
        ABSENT,
        ABSENT,
        counts.prompt_tokens if counts else ABSENT,
        generated,
        counts.cached_tokens if counts else ABSENT,
        not state.finished or any(map(_is_abort, taken or state.out_list)),
    )


class _Scheduler:
    """What is kept between the steps of this process's scheduler.

    A host-bound engine waits for each microsecond spent here, and most of that goes on code and
    data that its step pushed out of the CPU's caches. So a decode step is only noted, and the notes
    are written together: before each load, which an idle scheduler publishes too, or when due.
    """

    def __init__(self) -> None:
        self.index = 0
        self.load = (ABSENT, ABSENT, ABSENT)
        self.cached_tokens = self.load_time = self.decode_time = self.write_at = 0.0
        self.decoding = 0
        # Time, requests, prompt tokens, decoding requests, and the tokens of the oldest of those.
        self.steps: list[tuple[float, int, float, int, int]] = []

    def record_load(self, _: object, snapshot: Any) -> None:
        load = (snapshot.num_running_reqs, snapshot.num_waiting_reqs, snapshot.token_usage)
        now = time.monotonic()
        if self.steps:
            self.write_steps(now)
        self.index, self.cached_tokens = snapshot.dp_rank, snapshot.num_used_tokens
        if load != self.load or now > self.load_time + 1:  # an idle scheduler publishes in a loop
            self.load, self.load_time = load, now
            ring.current().write(LOAD, self.index, now, *load)

    def record_step(self, scheduler: Any, batch: Any) -> None:
        requests = batch.reqs
        if scheduler.load_snapshot_writer is None or not requests:  # other ranks repeat rank 0
            return
        now, size = time.monotonic(), len(requests)
        if batch.forward_mode.is_decode():
            self.steps.append((now, size, 0, size, len(requests[0].output_ids)))
            if now < self.write_at:
                return
        else:
            decoding, tokens = batch.decoding_reqs or (), batch.extend_num_tokens
            prompt = tokens - len(decoding) if type(tokens) is int else ABSENT
            oldest = len(decoding[0].output_ids) if decoding else 0
            self.steps.append((now, size, prompt, len(decoding), oldest))
            self.record_prefills(requests, now)
        self.write_steps(now)

    def write_steps(self, now: float) -> None:
        write, context, use = ring.current().write, self.cached_tokens, self.load[2]
        for end, size, prompt, decoding, oldest in self.steps:
            # Past its second token, the oldest request was in the last decode.
            gap, gaps = end - self.decode_time, min(self.decoding, decoding) if oldest > 2 else 0
            write(STEP_WITH_GAPS, self.index, end, size, prompt, ABSENT, context, use, gap, gaps)
            if decoding:
                self.decode_time, self.decoding = end, decoding
        self.steps.clear()
        self.write_at = now + WRITE_PERIOD_S

    def record_prefills(self, requests: list[Any], now: float) -> None:
        write = ring.current().write
        for request in requests:
            times = request.time_stats
            # A decode server gets its prompts computed.
            done = times.prefill_finished_time or times.decode_prebuilt_finish_time
            if not done or str(request.rid).startswith("HEALTH_CHECK"):
                continue
            seen = getattr(request, "_warpwatch_retractions", None)
            request._warpwatch_retractions = retractions = request.retraction_count
            if seen is not None:  # it decodes beside a prefill, or was retracted and runs again
                if retractions > seen:
                    write(COUNTS, self.index, now, 0, 0, retractions - seen, 0, 0)
                continue
            prompt, cached = len(request.origin_input_ids), request.cached_tokens
            queue = _between(times.wait_queue_entry_time, times.forward_entry_time)
            prefill = _between(times.forward_entry_time, done)
            write(COUNTS, self.index, now, prompt, 0, 0, cached, prompt)
            write(
                PREFILL, self.index, done, _key(request.rid), ABSENT, queue, prefill, prompt, cached
            )


def _call_after(owner: type, name: str, observe: Callable[[Any, Any], None]) -> None:
    """Shows `observe` the object and first argument of each call. It is guarded in place, to save
    the scheduler a call."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        if ring.working:
            try:
                observe(args[0], args[1])
            except Exception:
                ring.stop()
        return result

    setattr(owner, name, call)


_scheduler = _Scheduler()


@ring.guarded
def _watch_requests(module: ModuleType) -> None:
    finaliser = getattr(module.ReqState, "__del__", None)
    if finaliser is _record_request:  # a spawned process may load the plugins too
        return
    if finaliser:
        raise TypeError("ReqState has a finaliser of its own")
    manager = module.TokenizerManager
    handle = manager._handle_abort_finish_reason  # it sees every answer
    remove: Any = getattr(manager, "_remove_req_state", None)

    @functools.wraps(handle)
    def record_and_handle(*args: Any, **kwargs: Any) -> Any:
        _record_answered(*args, **kwargs)
        return handle(*args, **kwargs)

    def remove_and_record(*args: Any, **kwargs: Any) -> Any:
        state = remove(*args, **kwargs)
        if not getattr(state, "finished", True):  # dropped, and SGLang notes no time for that
            _record_request(state)
        return state

    manager._handle_abort_finish_reason = record_and_handle
    if remove:
        manager._remove_req_state = functools.wraps(remove)(remove_and_record)
    module.ReqState.__del__ = _record_request


@ring.guarded
def _watch_load(module: ModuleType) -> None:
    _call_after(module.ShmLoadSnapshotWriter, "write", _scheduler.record_load)
    _call_after(module.ZmqLoadSnapshotWriter, "write", _scheduler.record_load)


@ring.guarded
def _watch_steps(module: ModuleType) -> None:
    _call_after(module.Scheduler, "process_batch_result", _scheduler.record_step)


def watch_front_end() -> None:
    """SGLang 0.5 spawns its detokenizer and its tokenizer workers, and they load no plugins."""
    after_import(MANAGERS + "tokenizer_manager", _watch_requests)
    sglang_detokenizer.watch()


@ring.guarded
def install() -> None:
    from sglang.srt.environ import envs

    # No request would be seen to end, and 0 tokens would take the place of the scraped count.
    if hasattr(envs, "SGLANG_RUST_SERVER") and envs.SGLANG_RUST_SERVER.get():
        return
    after_import(MANAGERS + "tokenizer_manager", _watch_requests)
    after_import(MANAGERS + "load_snapshot", _watch_load)
    after_import(MANAGERS + "scheduler", _watch_steps)
    in_children(watch_front_end)
