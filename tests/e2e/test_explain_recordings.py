"""`explain`, the verdict and request breakdowns on recordings of real vLLM with incidents."""

import pytest
from harness import FORMAT_1, FORMAT_2, ROOT, seconds, shared, unpack

START = 1798699000
FIXTURES = {
    "fixture": FORMAT_1,
    "host-bound": FORMAT_2,
    "small-cache": ROOT / "tests/fixtures/vllm-small-cache.db.xz",
    "gil": ROOT / "tests/fixtures/vllm-gil.db.xz",
}


@pytest.fixture(scope="module")
def store_of(tmp_path_factory):
    unpacked = {}

    def store(name):
        if name not in unpacked:
            packed = FIXTURES.get(name) or shared(f"data/incidents/{name}/store.db.xz")
            unpacked[name] = tmp_path_factory.mktemp(name)
            unpack(packed, unpacked[name])
        return unpacked[name]

    return store


@pytest.fixture
def ask(warpwatch, store_of):
    def answer(command, name, window=(), *flags):
        ends = ("--from", START + window[0], "--to", START + window[1]) if window else ()
        return warpwatch.json(command, "--store", store_of(name), *ends, *flags)

    return answer


def causes(answer):
    """The kind and start of each change that nothing else explains, in time order."""
    found = [f for f in answer["findings"] if f["changed"] and "caused_by" not in f]
    return sorted((seconds(f["since"]) - START, f["kind"]) for f in found)


PROMPTS, COLLECTIONS = (336, "traffic_changed"), (360, "host_stall")
NEIGHBOUR, STOPS, STARVED = (
    (391, "gpu_shared"),
    (416.9, "front_end_slow"),
    (440.4, "front_end_slow"),
)


@pytest.mark.parametrize(
    "name, window, expected",
    [
        ("seven-in-a-row", (325, 349), [PROMPTS]),
        ("seven-in-a-row", (350, 410), [COLLECTIONS, NEIGHBOUR]),
        ("seven-in-a-row", (394, 399), [NEIGHBOUR]),
        ("seven-in-a-row", (430.5, 451.4), [STARVED]),
        ("seven-in-a-row", (324, 459.5), [PROMPTS, COLLECTIONS, NEIGHBOUR, STOPS, STARVED]),
        ("seven-in-a-row", (253, 335), []),
        *[("seven-in-a-row", (start, start + 10), []) for start in range(256, 320, 5)],
        ("vllm-tp2", (755.4, 767.4), []),
        ("vllm-tp2", (756.4, 779.4), [(767.4, "straggler")]),
        ("vllm-tp2", (780, 794.4), [(786.4, "hang")]),
        ("vllm-tp2", (760, 770), [(767.9, "host_stall")]),
        ("vllm-tp2", (758.6, 768.6), [(767.9, "host_stall")]),
        ("vllm-tp2", (780, 787), [(786.4, "hang")]),
        ("ngram", (), []),
        ("two-ranks-healthy", (), []),
        ("fixture", (), []),
        ("host-bound", (57800, 57822), []),
        ("host-bound", (57832, 57841), [(57824.8, "gc_pause"), (57828.6, "gpu_shared")]),
        ("small-cache", (76096.3, 76114.3), [(76103.8, "traffic_changed")]),
        ("gil", (82614.6, 82623.8), [(82620.8, "host_bound")]),
        ("gil", (82614.6, 82631.3), [(82620.8, "host_bound")]),
    ],
)
def test_each_incident_is_one_cause_with_its_start(ask, name, window, expected):
    found = causes(ask("explain", name, window))
    assert [kind for _, kind in found] == [kind for _, kind in expected]
    assert [start for start, _ in found] == pytest.approx([start for start, _ in expected], abs=1)


def test_a_cache_that_long_answers_fill_is_not_laid_to_attention(ask):
    cache, queue, attention = ask("explain", "small-cache", (76117.3, 76138.9))["findings"]
    assert cache["kind"] == "kv_pressure" and "caused_by" not in cache
    assert seconds(cache["since"]) - START == pytest.approx(76128.4, abs=1)
    assert (queue["kind"], queue["caused_by"]) == ("queueing", 0)
    assert attention["category"] == "attention"
    assert attention["time_lost_ns"] < cache["time_lost_ns"] / 5


def test_power_capping_is_an_effect_of_long_prompts(ask):
    cause, effect = ask("explain", "seven-in-a-row", (325, 349))["findings"]
    assert (effect["kind"], effect["caused_by"]) == ("throttled", 0)
    assert "raise" not in effect["action"] and "prefill" in cause["action"]


@pytest.mark.parametrize(
    "window, starts, length",
    [
        ((349, 379.5), [360.02, 364.84, 371.86, 375.78], 0.7),
        ((406, 429.4), [416.88, 421.39, 425.39], 1),
    ],
)
def test_each_pause_is_dated(ask, window, starts, length):
    (finding,) = ask("explain", "seven-in-a-row", window)["findings"]
    pauses = [
        (seconds(pause["since"]) - START, seconds(pause["until"]) - START)
        for pause in finding["pauses"]
    ]
    assert [start for start, _ in pauses] == pytest.approx(starts, abs=0.1)
    assert [end - start for start, end in pauses] == pytest.approx([length] * len(starts), abs=0.1)


def test_no_one_of_several_listed_processes_is_blamed(ask):
    findings = ask("explain", "host-bound", (57832, 57841))["findings"]
    (summary,) = [f["summary"] for f in findings if f["kind"] == "gpu_shared"]
    assert "one or more of VLLM::" in summary and summary.endswith(" and 1 more")


def test_time_that_no_sample_explains_points_to_the_other_processes(ask):
    findings = ask("explain", "host-bound", (57826, 57836))["findings"]
    (finding,) = [f for f in findings if f.get("category") == "unattributed"]
    assert "nvidia-smi pmon" in finding["action"]
    assert any("also open to VLLM::" in clue["text"] for clue in finding["evidence"])


def test_a_ramp_of_attention_is_laid_to_contexts(ask):
    (finding,) = ask("explain", "seven-in-a-row", (465.5, 505.5))["findings"]
    assert finding["category"] == "attention" and "ramped" in finding["summary"]
    assert "contexts grew" in finding["action"]
    assert not any("fell" in clue["text"] for clue in finding["evidence"])


def test_hangs_name_the_ranks_and_are_the_verdict(ask):
    (finding,) = ask("explain", "vllm-tp2-start-hang")["findings"]
    assert "rank 1 waits in ncclDevKernel_AllReduce" in finding["summary"]
    assert ask("report", "vllm-tp2-start-hang")["bound"] == "stalled"
    assert ask("report", "seven-in-a-row", (359.9, 360.8))["bound"] == "stalled"
    report = ask("report", "vllm-tp2", (787, 790))
    assert report["bound"] == report["gpus"][0]["bound"] == "stalled"
    assert "waits for rank 1" in report["summary"] and not report["steps"].get("step_ns")


def test_the_verdict_leaves_start_up_out_and_there_is_one_request_rate(ask):
    report = ask("report", "fixture")
    assert report["bound"] == report["gpus"][0]["bound"] == "gpu"
    assert "Start-up" in report["summary"] and "died" not in report["summary"]
    assert report["requests"]["per_second"] == report["metrics"]["engine"]["requests"]["per_second"]


@pytest.mark.parametrize(
    "window, sort, largest",
    [
        ((330, 350), "duration", "other_prefill_ns"),
        ((359, 366), "first_token", "stall_ns"),
        ((430, 460), "first_token", "front_end_ns"),
        ((300, 320), "duration", "decode_ns"),
    ],
)
def test_a_slow_requests_parts_add_up(ask, window, sort, largest):
    slowest = ask("requests", "seven-in-a-row", window, "--sort", sort, "--top", 25)["requests"][
        "slowest"
    ]
    keys = [request[f"{sort}_ns"] for request in slowest]
    assert keys == sorted(keys, reverse=True) and len(keys) == 25
    for request in slowest:
        assert sum(request["breakdown"].values()) == request["duration_ns"]
        assert min(request["breakdown"].values()) >= 0
        assert (
            request["breakdown"]["decode_ns"]
            <= request["duration_ns"] - request["first_token_ns"] + 1e5
        )
    assert max(slowest[0]["breakdown"], key=slowest[0]["breakdown"].get) == largest


def test_steps_say_that_start_up_is_among_them(ask):
    (note,) = ask("steps", "host-bound")["notes"]
    start = seconds(note.split("--from ")[1].rstrip(".")) - START
    serving = ask("steps", "host-bound", (start, start + 60))
    assert not serving["notes"] and "unknown" not in [row["phase"] for row in serving["phases"]]


def test_unknown_sorts_and_labels_are_refused(warpwatch, store_of):
    store = ("--store", store_of("fixture"))
    assert (
        "duration or first_token" in warpwatch("requests", *store, "--sort", "x", status=2).stderr
    )
    assert "replica" in warpwatch("report", *store, "--group-by", "zone", status=2).stderr
