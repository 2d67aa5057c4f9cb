"""Overlapped time is counted once, in every answer and store."""

import csv

import pytest
from harness import FORMAT_1, shared, unpack
from probing import column
from traces import overlapping_loop, write_trace

STEPS = 30


def a_step_us(rows, value, key="name"):
    return {name: ns / STEPS / 1000 for name, ns in column(rows, value, key).items()}


def assert_adds_up(report):
    assert sum(row["wall_ns"] for row in report["categories"]) == report["busy_ns"]
    for row in report["categories"] + report["kernels"]:
        assert row["share"] == pytest.approx(row["wall_ns"] / report["busy_ns"], abs=1e-4)
        assert 0 <= row["wall_ns"] <= row["time_ns"]


def test_a_stored_recording_has_both_times(warpwatch, tmp_path):
    warpwatch("import", write_trace(tmp_path / "trace.json", overlapping_loop(STEPS)))
    report = warpwatch.json("report")
    wall = {"matmul": 600, "attention": 150, "communication": 150}
    assert a_step_us(report["categories"], "wall_ns") == wall
    assert a_step_us(report["kernels"], "wall_ns", "category") == wall
    assert a_step_us(report["categories"], "time_ns")["attention"] == 700
    assert report["kernel_ns"] == STEPS * 1_500_000
    assert report["categories"][0]["name"] == "matmul"
    assert_adds_up(report)

    rows = csv.DictReader(warpwatch("export", "--format", "csv").stdout.splitlines())
    assert sum(int(row["wall_ns"]) for row in rows) == report["busy_ns"]
    [line, *_] = [line for line in warpwatch("report").stdout.splitlines() if "matmul" in line]
    assert "67%" in line


@pytest.mark.parametrize("name", ["vllm-gptoss-b200-prefill", "nccl-a100", "graphs-polling-a100"])
def test_real_traces_add_up_to_their_busy_time(warpwatch, name):
    report = warpwatch.json("report", shared(f"data/kineto/{name}.json.gz"))
    assert sum(row["time_ns"] for row in report["categories"]) > report["busy_ns"]
    assert_adds_up(report)


def test_format_1_shares_its_overlap_out_by_time(warpwatch):
    unpack(FORMAT_1, warpwatch.store)
    assert_adds_up(warpwatch.json("report"))
