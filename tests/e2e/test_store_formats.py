"""A store that a release wrote opens whole, and says how far back it goes."""

import contextlib
import re
import sqlite3

import pytest
from harness import FORMAT_1, FORMAT_2, seconds, unpack
from running import rows
from traces import decode_loop, write_trace

QUESTIONS = ("report", "requests", "metrics", "events", "explain")


@pytest.fixture
def format_1(warpwatch):
    return unpack(FORMAT_1, warpwatch.store)


def test_reading_changes_nothing_and_an_upgrade_changes_no_answer(warpwatch, format_1, tmp_path):
    [recording] = warpwatch.json("recordings")["recordings"]
    before = [warpwatch.json(question, recording["id"]) for question in QUESTIONS]
    assert before[0]["kernel_count"] > 100_000
    assert (warpwatch.store / "store.db").read_bytes() == format_1

    # However old the recording is by now, an import does not know the limits that it had.
    warpwatch("import", write_trace(tmp_path / "trace.json", decode_loop(20)))
    assert rows(warpwatch, "PRAGMA user_version") == [(2,)]
    assert [warpwatch.json(question, recording["id"]) for question in QUESTIONS] == before


def test_format_2_opens_with_its_steps_requests_and_stacks(warpwatch):
    unpack(FORMAT_2, warpwatch.store)
    report, stacks = warpwatch.json("report"), warpwatch.json("stacks", "--during", "all")
    assert (report["kernel_count"], report["requests"]["count"]) == (6_542_132, 424)
    assert warpwatch.json("steps")["count"] == 21_450
    assert (stacks["samples"], stacks["api_server"]["samples"]) == (3320, 1028)


def test_recordings_says_how_far_back_each_resolution_goes(warpwatch, format_1):
    assert "kept at 10 ms throughout" in warpwatch("recordings").stdout
    with contextlib.closing(sqlite3.connect(warpwatch.store / "store.db")) as db, db:
        db.execute("UPDATE recordings SET fine_from_ns = to_ns - to_ns % 1000000000 - 20000000000")
    [recording] = warpwatch.json("recordings")["recordings"]
    fine, seconds, _ = recording["resolutions"]
    assert (fine["resolution_ns"], fine["duration_ns"] // 10**9) == (10**7, 20)
    assert (seconds["resolution_ns"], seconds["from"]) == (10**9, recording["window"]["from"])
    assert re.search(
        r"at 10 ms for the last 2\S+ s, at 1 s throughout", warpwatch("recordings").stdout
    )


def test_a_bundle_of_real_vllm_is_small_and_holds_only_its_window(warpwatch, format_1, tmp_path):
    bundle = tmp_path / "window.warpwatch"
    end = seconds(warpwatch.json("report")["window"]["to"])
    window = ["--from", f"{end - 70:.2f}", "--to", f"{end - 10:.2f}"]
    warpwatch("export", *window, "--output", bundle)
    assert bundle.stat().st_size < 2_000_000
    [recording] = warpwatch.json("recordings", bundle)["recordings"]
    assert recording["window"] == warpwatch.json("report", *window)["window"]
    assert warpwatch.json("report", bundle, "--from", f"{end - 9:.2f}")["kernel_count"] == 0
    assert "is a bundle" in warpwatch("import", bundle, status=2).stderr


def test_a_bundle_of_a_trace_keeps_its_steps(warpwatch, tmp_path):
    trace, bundle = write_trace(tmp_path / "node7.json", decode_loop(200)), tmp_path / "a.warpwatch"
    warpwatch("export", trace, "--anonymous", "--output", bundle)
    assert warpwatch.json("steps", bundle)["steps"] == warpwatch.json("steps", trace)["steps"] != []
    assert "node7" not in warpwatch("recordings", bundle).stdout
