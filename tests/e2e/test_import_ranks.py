"""The files that engines leave in a profile's folder: replicas, copies and merged traces."""

import json

import pytest
from traces import decode_loop, write_trace


def gpus(report):
    return [(gpu.get("rank"), gpu["id"], gpu["busy_ns"]) for gpu in report["gpus"]]


def rank_events(rank):
    """Ranks differ in their times, and have the same correlations, pids and device."""
    events = decode_loop(10, attention_us=2000 + 100 * rank)
    wait = events[0] | {"name": "cudaDeviceSynchronize", "ts": events[0]["ts"] - 9, "args": {}}
    return [event | {"ts": event["ts"] + 300 * rank} for event in [wait, *events]]


@pytest.fixture
def ranks(tmp_path):
    return [write_trace(tmp_path / f"1-TP-{rank}.json", rank_events(rank)) for rank in (0, 1)]


def merge(path, labels):
    events = [
        event | {"pid": f"[{label}] {event['pid']}"}
        for rank, label in enumerate(labels)
        for event in rank_events(rank)
    ]
    path.write_text(json.dumps({"traceEvents": events, "distributedInfo": {"rank": 0}}))
    return path


@pytest.mark.parametrize("labels", [["TP00", "TP01"], ["TP00-PP00", "TP00-PP01"]])
def test_a_merged_trace_reads_like_its_ranks_files(warpwatch, ranks, tmp_path, labels):
    merged = merge(tmp_path / "merged-1.json", labels)
    for rank in (0, 1):
        one, other = (warpwatch.json("report", "--rank", rank, *f) for f in ([merged], ranks))
        for field in ("gpus", "host_waits", "kernels"):
            assert one[field] == other[field]
        assert one["kernel_count"] == 30


def test_a_merged_trace_beside_its_ranks_files_counts_once(warpwatch, ranks, tmp_path):
    merged = merge(tmp_path / "merged-1.json", ["TP00", "TP01"])
    for paths in ([*ranks, merged], [merged, *ranks]):
        assert warpwatch.json("report", *paths)["kernel_count"] == 60
    assert "leave one of them out" in warpwatch("report", ranks[0], merged, status=1).stderr


def test_a_merged_trace_has_a_limit(warpwatch, tmp_path):
    merged = merge(tmp_path / "merged-1.json", [f"TP{rank}" for rank in range(65)])
    assert "more than 64 ranks" in warpwatch("report", merged, status=1).stderr


def test_a_cut_copy_beside_the_whole_does_not_count_twice(warpwatch, ranks):
    whole, cut = ranks[0], ranks[0].with_suffix(".json.tmp")
    cut.write_bytes(whole.read_bytes()[:-1000])
    assert f"same trace as {whole.name}" in warpwatch("import", whole, cut).stderr
    assert warpwatch.json("report")["kernel_count"] == 30
    assert f"the work of {cut.name} and more" in warpwatch("import", cut, whole, status=1).stderr


def test_replicas_with_one_rank_and_device_are_two_gpus(warpwatch, tmp_path):
    paths = [write_trace(tmp_path / f"dp{i}_rank0.json", rank_events(i)) for i in (0, 1)]
    assert "took it as rank 1" in warpwatch("import", *paths).stderr
    assert gpus(warpwatch.json("report")) == [(0, "0", 95_000_000), (1, "0", 96_000_000)]


def test_a_rank_that_was_profiled_twice_is_one_gpu(warpwatch, ranks, tmp_path):
    later = write_trace(tmp_path / "2-TP-0.json", decode_loop(10, first_step=100))
    assert warpwatch("import", ranks[0], later).stderr == ""
    assert gpus(warpwatch.json("report")) == [(0, "0", 190_000_000)]


def test_files_without_a_rank_take_free_ones_and_only_for_gpus(warpwatch, tmp_path):
    host = [event for event in decode_loop(3) if event["cat"] == "cuda_runtime"]
    files = {"front": host, "a": rank_events(0), "rank2": rank_events(1), "b": rank_events(2)}
    paths = [write_trace(tmp_path / name, events) for name, events in files.items()]
    assert [rank for rank, _, _ in gpus(warpwatch.json("report", *paths))] == [0, 2, 3]
