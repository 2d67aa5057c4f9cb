"""Serves made-up requests through vLLM's real plugin loader, statistics and loggers.

Prints what it did as JSON. Each engine answers 4 requests of 7 prompt tokens with 5 tokens.
"""

import argparse
import enum
import json
import os
import time
from unittest.mock import MagicMock

import prometheus_client
from real_parts import Blank, call

parser = argparse.ArgumentParser()
parser.add_argument("--engines", type=int, default=1)
parser.add_argument("--no-stats", action="store_true")
parser.add_argument("--rename", action="store_true", help="as a later release might, a field")
parser.add_argument("--abort", action="store_true", help="one more request, in the queue")
parser.add_argument("--port", type=int, help="serve /metrics here")
parser.add_argument("--traces", help="also send each request here, over OTLP/HTTP")
parser.add_argument("--pause-for", help="between two rounds of requests, until this file exists")
parser.add_argument("--linger", type=float, default=0)
options = parser.parse_args()

import vllm.v1.engine  # noqa: E402

vllm.v1.engine.FinishReason = Reason = enum.Enum("Reason", "STOP LENGTH ABORT ERROR")

from vllm import plugins  # noqa: E402
from vllm.v1.metrics import loggers, stats  # noqa: E402

config = MagicMock(lora_config=None, watermark_config=None, speculative_config=None)
config.model_config.configure_mock(served_model_name="SECRET", max_model_len=4096)
config.observability_config.configure_mock(kv_cache_metrics=False, custom_histogram_buckets=None)
config.cache_config.configure_mock(num_gpu_blocks=100, block_size=16)
config.parallel_config.data_parallel_size = options.engines


class Engine:
    """Makes its loggers as AsyncLLM does."""

    def __init__(self, log_stats):
        factories = loggers.load_stat_logger_plugin_factories()
        self.manager = None
        if log_stats or factories:
            indexes = list(range(options.engines))
            self.manager = loggers.StatLoggerManager(config, indexes, factories, False)


def send_span(request):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider, export

    provider = TracerProvider()
    provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter(options.traces)))
    span = provider.get_tracer("vllm").start_span(
        "llm_request", start_time=int(request.arrival_time * 1e9)
    )
    span.set_attribute("gen_ai.usage.completion_tokens", request.num_generation_tokens)
    span.end()


def take_output(step, request, output, timestamp, is_first, reason):
    """With a reason, it is the request's last."""
    common = dict(req_stats=request, lora_states=None, lora_name=None)
    call(
        step.update_from_output,
        output=output,
        engine_core_timestamp=timestamp,
        is_prefilling=is_first,
        prompt_len=7,
        **common,
    )
    if reason is not None:
        call(
            step.update_from_finished_request,
            finish_reason=reason,
            request_id="SECRET",
            num_prompt_tokens=7,
            max_tokens_param=5,
            **common,
        )


def serve(manager, index):
    requests = [stats.RequestStateStats(arrival_time=time.time() - 0.2) for _ in range(4)]
    for request in requests:
        request.scheduled_ts = time.monotonic()
        request.queued_ts = request.scheduled_ts - 0.125
    prefill = Blank(num_prompt_tokens=7, num_computed_tokens=7, num_cached_tokens=0)
    prefill.num_local_cached_tokens = prefill.num_external_cached_tokens = 0
    output = Blank(new_token_ids=[1], prefill_stats=prefill, num_nans_in_logits=0)
    start = time.monotonic()
    for token in range(5):
        step = stats.IterationStats()
        reason = Reason.LENGTH if token == 4 else None
        for request in requests:
            take_output(step, request, output, start + 0.012 * token, token == 0, reason)
        load = stats.SchedulerStats(num_running_reqs=4, num_waiting_reqs=2)
        load.kv_cache_usage = 0.75 if index == 0 else 0.25
        load.prefix_cache_stats.queries, load.prefix_cache_stats.hits = (
            (28, 0) if not token else (0, 0)
        )
        if options.rename:
            step.finished_requests = [Blank(e2e_latency="renamed")] * (token == 4)
            manager.stat_loggers[0].record(load, step, engine_idx=index)
        else:
            manager.record(load, step, engine_idx=index)
        time.sleep(0.012)
    for request in requests if options.traces else ():
        send_span(request)


def abort_in_queue(manager):
    step, request = stats.IterationStats(), stats.RequestStateStats(arrival_time=time.time() - 1)
    output = Blank(new_token_ids=[], num_nans_in_logits=0)
    take_output(step, request, output, 3000.0, True, Reason.ABORT)
    manager.record(None, step, engine_idx=0)


platforms = [load() for load in plugins.load_plugins_by_group("vllm.platform_plugins").values()]
found = {"platforms": platforms}
if hasattr(plugins, "plugins_to_load"):
    from vllm.entrypoints.launchers import frontend_selection

    facts = frontend_selection.ModelFacts("generate", False, False, False)
    found["keeps_rust_out"] = frontend_selection.python_only_feature(Blank(), facts)
manager = Engine(not options.no_stats).manager
found["collects"] = manager is not None
if options.port:
    prometheus_client.start_http_server(options.port, "127.0.0.1")
    time.sleep(1.5)
for round_ in range(2 if options.pause_for else 1) if manager else ():
    if round_:
        print("paused", flush=True)
        while not os.path.exists(options.pause_for):
            time.sleep(0.05)
            manager.log()
        time.sleep(1)
    for index in range(options.engines):
        serve(manager, index)
if options.abort:
    abort_in_queue(manager)
time.sleep(options.linger)
print(json.dumps(found))
