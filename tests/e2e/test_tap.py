"""The tap inside the real statistics and plugin code of the oldest and newest engines."""

import json
import os
import signal
import sys

import pytest
from harness import RELEASE, ROOT
from running import RECORD, RECORDER, events, helper, labels, proc, started, wait_for

RELEASES = (ROOT / "scripts/packages/engines.txt").read_text().replace("==", "-").split()
VLLM = [release for release in RELEASES if release.startswith("vllm")]
SGLANG = [release for release in RELEASES if release.startswith("sglang")]
PYTHONS = os.environ.get("TEST_PYTHONS", "").split() or [
    RELEASE / "pythons/3.10/bin/python",
    "/usr/bin/python3",
    RELEASE / "pythons/3.14/bin/python",
]


def engine(release, *words):
    """Gives a command that serves a few requests, and its environment."""
    sources = RELEASE / "engines" / release
    if not sources.exists():
        pytest.skip(f"no sources of {release}: run scripts/unpack-engines")
    script = ROOT / "tests/standins/engines" / f"{release.split('-')[0]}_parts.py"
    return [sys.executable, script, *words], {"ENGINE_SOURCES": str(sources)}


def serve(warpwatch, release, *words, flags=(), env=None):
    command, needed = engine(release, *words)
    return warpwatch(*RECORD, *flags, "--", *command, env=needed | (env or {}))


def engine_metrics(warpwatch):
    return warpwatch.json("metrics")["metrics"]["engine"]


def requests(warpwatch):
    return warpwatch.json("requests")["requests"]


def holds_no_text(warpwatch):
    return all(b"SECRET" not in file.read_bytes() for file in warpwatch.store.iterdir())


@pytest.mark.parametrize("release", VLLM)
def test_vllm_gives_every_request_and_its_gauges(warpwatch, release):
    done = serve(warpwatch, release, "--linger", "0.5")
    assert json.loads(done.stdout)["platforms"] == [None]
    slowest = requests(warpwatch)["slowest"]
    assert len(slowest) == 4
    for request in slowest:
        assert (request["prompt_tokens"], request["completion_tokens"]) == (7, 5)
        assert request["queue_ns"] == pytest.approx(125e6)
        assert request["decode_ns"] == pytest.approx(48e6)
        # As measured when the token came, which is before the four sleeps that follow it.
        assert 200e6 <= request["first_token_ns"] <= request["duration_ns"] - 48e6

    metrics = engine_metrics(warpwatch)
    totals = {"requests": 4, "prompt_tokens": 28, "generated_tokens": 20, "cache_queries": 28}
    assert {name: metrics[name]["total"] for name in totals} == totals
    highest = {"running": 4, "waiting": 2, "kv_use_ratio": 0.75}
    assert {name: metrics[name]["max"] for name in highest} == highest
    gaps = metrics["token_latency_seconds"]
    assert (gaps["count"], gaps["mean"]) == (16, pytest.approx(0.012))
    assert 0.010 <= gaps["p50"] <= 0.015
    assert metrics["time_to_first_token_seconds"]["count"] == metrics["prefills"]["total"] == 4
    assert holds_no_text(warpwatch)


@pytest.mark.parametrize("release", VLLM)
def test_a_request_that_vllm_aborts_in_its_queue_has_no_stages(warpwatch, release):
    serve(warpwatch, release, "--abort", "--linger", "0.5")
    (aborted,) = (request for request in requests(warpwatch)["slowest"] if request["failed"])
    assert not {"queue_ns", "prefill_ns", "decode_ns", "first_token_ns"} & aborted.keys()


@pytest.mark.parametrize("release", SGLANG)
def test_sglang_gives_every_request_and_its_gauges(warpwatch, release):
    serve(warpwatch, release)
    slowest = sorted(requests(warpwatch)["slowest"], key=lambda request: request["start"])
    assert [(r["completion_tokens"], r["failed"]) for r in slowest] == [
        (5, False),
        (6, False),
        (3, True),
    ]
    for request in slowest:
        assert (request["prompt_tokens"], request["cached_tokens"]) == (7, 2)
        assert request["queue_ns"] == pytest.approx(125e6)
        assert min(request[part] for part in ("prefill_ns", "decode_ns", "first_token_ns")) >= 20e6

    metrics = engine_metrics(warpwatch)
    totals = {"requests": 3, "prompt_tokens": 21, "generated_tokens": 14, "cache_hits": 6}
    assert {name: metrics[name]["total"] for name in totals} == totals
    assert metrics["prefills"]["total"] == 3
    highest = {"running": 1, "waiting": 3, "kv_use_ratio": 0.5}
    assert {name: metrics[name]["max"] for name in highest} == highest
    assert metrics["token_latency_seconds"]["count"] == 8
    assert metrics["token_latency_seconds"]["mean"] >= 0.02
    assert holds_no_text(warpwatch)


@pytest.mark.parametrize("release", SGLANG)
def test_a_request_that_sglang_s_scheduler_aborts_has_failed(warpwatch, release):
    serve(warpwatch, release, env={"ABORT": "1"})
    assert [request["failed"] for request in requests(warpwatch)["slowest"]] == [True] * 3


@pytest.mark.parametrize(("release", "count"), [(SGLANG[0], 3), (SGLANG[-1], 2)])
def test_a_request_does_not_wait_for_sglang_s_collector(warpwatch, release, count):
    """The newer release keeps a dropped request until its scheduler has aborted it."""
    serve(warpwatch, release, env={"KEEP": "1"})
    assert requests(warpwatch)["count"] == count


def test_sglang_s_quick_steps_are_all_written_by_the_time_it_is_idle(warpwatch):
    serve(warpwatch, SGLANG[0], "0")
    assert engine_metrics(warpwatch)["token_latency_seconds"]["count"] == 8


@pytest.mark.parametrize("release", SGLANG)
@pytest.mark.parametrize("words", [[], ["load-plugins"]])
def test_sglang_s_tokenizer_workers_give_their_requests(warpwatch, release, words):
    (python, script), env = engine(release)
    warpwatch(*RECORD, "--", python, script.with_name("sglang_worker.py"), *words, env=env)
    assert requests(warpwatch)["count"] == 1
    assert engine_metrics(warpwatch)["generated_tokens"]["total"] == 3


@pytest.mark.parametrize("release", SGLANG)
def test_the_tap_stays_out_of_sglang_s_rust_server(warpwatch, release):
    serve(warpwatch, release, env={"SGLANG_RUST_SERVER": "1"})
    assert "tap" not in labels(warpwatch)


def test_data_parallel_engines_add_up(warpwatch):
    serve(warpwatch, VLLM[-1], "--engines", "2", "--linger", "0.5")
    metrics = engine_metrics(warpwatch)
    assert (metrics["running"]["max"], metrics["kv_use_ratio"]["max"]) == (8, 0.5)
    assert metrics["requests"]["total"] == 8


def test_what_comes_in_two_ways_counts_once(warpwatch, reserve_port):
    scraped, traces = reserve_port(), reserve_port()
    flags = ("--metrics-url", f"http://127.0.0.1:{scraped}/metrics", "--otlp-listen", traces)
    url = f"http://127.0.0.1:{traces}/v1/traces"
    serve(warpwatch, VLLM[-1], "--port", scraped, "--traces", url, "--linger", 3, flags=flags)
    assert requests(warpwatch)["count"] == 4
    metrics = engine_metrics(warpwatch)
    assert metrics["generated_tokens"]["total"] == 20
    assert metrics["token_latency_seconds"]["count"] == 16
    assert "vllm:generation_tokens_total" in warpwatch("metrics", "--series", "vllm:").stdout


@pytest.mark.parametrize("choice", ["1", "auto"])
def test_the_tap_does_not_keep_the_rust_front_end_out(warpwatch, choice):
    done = serve(warpwatch, VLLM[-1], env={"VLLM_USE_RUST_FRONTEND": choice})
    assert json.loads(done.stdout)["keeps_rust_out"] is None


@pytest.mark.parametrize("release", VLLM)
def test_statistics_that_were_turned_off_stay_off(warpwatch, release):
    assert json.loads(serve(warpwatch, release, "--no-stats").stdout)["collects"] is False


@pytest.mark.parametrize("allowed", ["", "other"])
def test_a_list_of_allowed_plugins_takes_ours(warpwatch, allowed):
    serve(warpwatch, VLLM[-1], env={"VLLM_PLUGINS": allowed})
    assert requests(warpwatch)["count"] == 4


def test_an_unknown_release_runs_on_and_the_coverage_says_so(warpwatch):
    done = serve(warpwatch, VLLM[-1], "--rename", "--linger", "0.5")
    assert "Traceback" not in done.stderr
    assert "does not know this release" in " ".join(warpwatch("report").stdout.split())


def notices(warpwatch):
    return " ".join(detail for _, detail in events(warpwatch, "notice"))


@pytest.mark.parametrize("release", [VLLM[-1], SGLANG[-1]])
def test_a_tap_that_cannot_make_its_ring_says_so(warpwatch, release):
    command, env = engine(release)
    done = warpwatch(*RECORD, "--", "prlimit", "--fsize=1000000", *command, env=env)
    assert "Traceback" not in done.stderr
    assert "could not make its ring" in notices(warpwatch)


LISTENS = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
time.sleep(120)
"""
LOSES_THE_RECORDER = """
import os
from warpwatch_tap import ring
os.environ["WARPWATCH_TAP_SOCKET"] += "-elsewhere"
ring.current().keep_connected()
"""


@pytest.mark.parametrize(
    ("start", "cause"),
    [("", "did not load"), (LOSES_THE_RECORDER, "has not connected")],
    ids=["absent", "unconnected"],
)
def test_a_silent_tap_is_told_from_one_that_did_not_load(warpwatch, tmp_path, start, cause):
    (tmp_path / "vllm").write_text(start + LISTENS)
    command = (sys.executable, tmp_path / "vllm", "serve", "model")
    with started(warpwatch, *RECORD, "--metrics-url", "off", "--", *command):
        wait_for(lambda: "The tap" in notices(warpwatch))
    assert cause in notices(warpwatch)
    ending = "unless the recorder is root." if start else "see --engine-traces."
    assert ending in " ".join(warpwatch("events").stdout.split())


def test_a_restarted_recorder_goes_on_with_the_same_ring(warpwatch, tmp_path):
    go = tmp_path / "go"
    command, env = engine(VLLM[-1], "--pause-for", go)
    with started(warpwatch, *RECORD, "--", *command, env=env) as run:
        assert run.stdout.readline() == "paused\n"
        wait_for(lambda: requests(warpwatch).get("count") == 4)
        first = helper(run.pid, RECORDER)
        os.kill(first, signal.SIGKILL)
        while "started again" not in run.stderr.readline():
            assert run.poll() is None
        wait_for(lambda: "warpwatch-tap" in proc(helper(run.pid, RECORDER, first), "maps"))
        go.touch()
        assert run.wait(60) == 0
    assert requests(warpwatch)["count"] == 8


WRITES_A_LOAD = """
import time
from warpwatch_tap import ring
ring.current().write(ring.LOAD, 0, time.monotonic(), 3, 2, 0.5)
time.sleep(1.5)
"""


TWO_API_SERVERS = """
import time
from warpwatch_tap import ring
first, second, now = ring.Ring(1), ring.Ring(1), time.monotonic()
first.write(ring.LOAD, 0, now, 0, 0, 0)
second.write(ring.LOAD, 0, now - 0.01, 3, 2, 0.5)
time.sleep(1.5)
"""


def test_the_latest_load_holds_whichever_api_server_got_it(warpwatch):
    warpwatch(*RECORD, "--", sys.executable, "-c", TWO_API_SERVERS)
    assert engine_metrics(warpwatch)["running"]["max"] == 0


@pytest.mark.parametrize("python", PYTHONS)
def test_the_ring_needs_nothing_that_a_build_of_python_may_lack(warpwatch, python):
    if not os.path.exists(python):
        pytest.skip(f"no {python}; installing it needs micromamba")
    warpwatch(*RECORD, "--", python, "-c", WRITES_A_LOAD)
    assert engine_metrics(warpwatch)["running"]["max"] == 3


OFFERS_WITHOUT_CTYPES = """
import os, sys
from warpwatch_tap import ring
os.environ["WARPWATCH_STACKS_SOCKET"], sys.modules["ctypes"] = "@nowhere", None
ring.offer_stacks()
print("serves on")
"""


def test_offering_stacks_raises_nothing_in_a_python_without_ctypes(warpwatch):
    """SGLang's detokenizer does it with no guard."""
    done = warpwatch(*RECORD, "--", sys.executable, "-c", OFFERS_WITHOUT_CTYPES)
    assert done.stdout == "serves on\n"


@pytest.mark.parametrize("before", [None, "", "/a::/b", "/a:/tmp/0-warpwatch-tap.zip"])
def test_pythonpath_gains_one_entry_at_its_end(warpwatch, before):
    warpwatch.env.pop("PYTHONPATH", None)
    env = {} if before is None else {"PYTHONPATH": before}
    *kept, ours = warpwatch(*RECORD, "--", "printenv", "PYTHONPATH", env=env).stdout.split(":")
    assert kept == [part for part in (before.split(":") if before else []) if "tap" not in part]
    assert ours.endswith("-warpwatch-tap.zip\n")


def test_no_engine_flags_offers_no_tap(warpwatch):
    environment = warpwatch(*RECORD, "--no-engine-flags", "--", "env").stdout
    assert "warpwatch-tap" not in environment
