"""A vLLM stat logger. vLLM makes one for each data-parallel engine, in each API server."""

from __future__ import annotations

import os
import time
from collections import Counter
from typing import Any

from vllm.v1.metrics.loggers import StatLoggerBase

from . import ring
from .ring import ABSENT, COUNTS, GAPS, LOAD, PREFILL, REQUEST, STEP


class StatLogger(StatLoggerBase):  # type: ignore[misc]
    def __init__(self, vllm_config: Any = None, engine_index: int = 0, **_: Any) -> None:
        self.scheduler = engine_index
        self.start(vllm_config)

    def log_engine_initialized(self) -> None:
        pass

    @ring.guarded
    def log(self) -> None:
        """vLLM calls this every 10 s, so a restarted recorder finds an idle server too."""
        ring.current().keep_connected()

    @ring.guarded
    def start(self, config: Any) -> None:
        parallel = getattr(config, "parallel_config", None)
        cache = getattr(config, "cache_config", None)
        shared = _number(parallel, "_api_process_count") > 1
        self.write = ring.current(os.getppid() if shared else 0).write
        # The API server knows only the sum of its engines' caches.
        alone = _number(parallel, "data_parallel_size") == 1
        blocks = _number(cache, "num_gpu_blocks") if alone else ABSENT
        self.cache_tokens = blocks * _number(cache, "block_size")
        self.write(LOAD, self.scheduler, time.monotonic(), 0, 0, 0)

    @ring.guarded
    def record(
        self, scheduler_stats: Any = None, iteration_stats: Any = None, *_: Any, **__: Any
    ) -> None:
        load, step, write, index = scheduler_stats, iteration_stats, self.write, self.scheduler
        now = time.monotonic()
        if step is not None:  # it was made when the outputs came, before they were detokenized
            now -= min(max(time.time() - step.iteration_timestamp, 0), 10)

        running = use = ABSENT
        hits = queries = 0
        preempted = getattr(load, "num_preempted_reqs", 0) or getattr(step, "num_preempted_reqs", 0)
        if load is not None:
            running, use = load.num_running_reqs, load.kv_cache_usage
            waiting = load.num_waiting_reqs + getattr(load, "num_skipped_waiting_reqs", 0)
            hits, queries = load.prefix_cache_stats.hits, load.prefix_cache_stats.queries
            write(LOAD, index, now, running, waiting, use)
        if step is None:
            write(COUNTS, index, now, 0, 0, preempted, hits, queries)
            if running > 0:  # a chunk of a prompt, and no token for anyone
                write(STEP, index, now, running, ABSENT, 0, use * self.cache_tokens, use)
            return

        prompt, generated = step.num_prompt_tokens, step.num_generation_tokens
        write(COUNTS, index, now, prompt, generated, preempted, hits, queries)
        self.record_tokens(step, now)
        for request in step.finished_requests:
            self.record_request(request, step.iteration_timestamp, now)
        if load is None:  # another API server has the rest of this step
            return

        answered: float = len(step.inter_token_latencies_iter) + len(step.time_to_first_tokens_iter)
        computed = getattr(getattr(step, "prompt_token_stats", None), "computed", prompt - hits)
        if computed <= 0 and running + len(step.finished_requests) > answered:
            answered = computed = ABSENT  # some request may be in the middle of its prompt
        write(STEP, index, now, answered, computed, generated, use * self.cache_tokens, use)

    def record_tokens(self, step: Any, now: float) -> None:
        gaps = step.inter_token_latencies_iter
        if gaps and gaps.count(gaps[0]) == len(gaps):
            self.write(GAPS, self.scheduler, now, gaps[0], len(gaps))
        elif gaps:
            for gap, count in Counter(gaps).items():
                self.write(GAPS, self.scheduler, now, gap, count)
        for wait in step.time_to_first_tokens_iter:
            arrival = step.iteration_timestamp - wait
            self.write(PREFILL, self.scheduler, now, arrival, wait, ABSENT, ABSENT, ABSENT, ABSENT)

    def record_request(self, request: Any, wall_time: float, now: float) -> None:
        """Its arrival time is the key that joins it to its first token's record."""
        duration, reason = request.e2e_latency, getattr(request, "finish_reason", None)
        failed = getattr(reason, "name", "") in ("ABORT", "ERROR")
        key, decode = wall_time - duration, request.decode_time
        queue, prefill = request.queued_time, request.prefill_time
        if failed and not request.num_generation_tokens:
            # vLLM takes its end for a first token, and subtracts times that were never set.
            key = queue = prefill = decode = ABSENT
        self.write(
            REQUEST,
            self.scheduler,
            now,
            key,
            duration,
            duration - decode,
            queue,
            prefill,
            decode,
            request.num_prompt_tokens,
            request.num_generation_tokens,
            getattr(request, "num_cached_tokens", ABSENT),
            failed,
        )


def _number(config: object, name: str) -> float:
    value = getattr(config, name, None)
    return value if type(value) is int else ABSENT
