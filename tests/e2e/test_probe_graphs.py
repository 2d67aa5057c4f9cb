"""A twin does just what its graph would, or never runs. The workload fails on a wrong result."""

import pytest

BUDGET = 50  # so that a twin is due every few launches


def reasons(result):
    return " ".join(row["reason"] for row in result.coverage["unattributed"])


@pytest.mark.parametrize(
    "scenario",
    ["chain", "chain port=1", "branches", "child", "recapture", "set_params source=1"],
)
def test_graphs_that_get_twins(probe, scenario):
    result = probe(f"{scenario} twins=1", budget=BUDGET)
    result.assert_counts()
    assert result.report["launches"] == {"graph": result.total("graph_launches"), "eager": 0}
    times_ns, truth_ns = result.reported("time_ns"), result.truth("time_ns")
    assert times_ns["flash_fwd_kernel"] > 0.3 * truth_ns["flash_fwd_kernel"]
    assert times_ns["flash_fwd_kernel"] == pytest.approx(times_ns["cutlass_gemm_bf16"], rel=0.1)


@pytest.mark.parametrize(
    ("scenario", "free_mib", "reason"),
    [
        ("chain node=10", 4096, "memory nodes"),
        ("chain node=13", 4096, "conditional nodes"),
        ("chain node=99", 4096, "cannot be copied safely"),
        ("chain port=2", 4096, "cannot be copied safely"),
        ("chain flags=4", 4096, "launched from the GPU"),
        ("decode steps=200", 16, "too little GPU memory"),
    ],
)
def test_graphs_that_must_not_get_twins(probe, scenario, free_mib, reason):
    probe.env["STANDIN_FREE_MIB"] = str(free_mib)
    result = probe(scenario, budget=BUDGET)
    assert result.total("twins") == 0
    assert reason in reasons(result)
    assert result.report["kernel_count"] == result.truth("count").total()


@pytest.mark.parametrize("route", ["link", "lookup"])
@pytest.mark.parametrize("scenario", ["update", "set_params", "disable"])
def test_a_stale_twin_never_runs(probe, scenario, route):
    result = probe(f"{scenario} twins=1 route={route}", budget=BUDGET)
    assert result.report["launches"]["graph"] == result.total("graph_launches")
    assert not result.reported("count") - result.truth("count"), "launches were invented"
    assert scenario == "update" or "changed" in reasons(result)


@pytest.mark.parametrize("scenario", ["several_streams", "shifts stream=default route=per-thread"])
def test_launches_on_several_streams_stay_in_order(probe, scenario):
    result = probe(f"{scenario} twins=1 kernel_us=20", budget=BUDGET)
    result.assert_counts()
    assert "several streams" in reasons(result)


@pytest.mark.parametrize("budget", [0, 0.2])
def test_a_reused_handle_is_counted_as_its_new_graph(probe, budget):
    probe("recapture more=2", budget=budget).assert_counts()


def test_large_graphs_that_take_turns_keep_their_twins(probe):
    result = probe("batch_sizes kernel_us=1", budget=BUDGET)
    result.assert_counts()
    assert result.total("instantiations") == 2 * 7


def test_the_default_budget_soon_looks_inside_each_of_an_engine_s_graphs(probe):
    probe.env["STANDIN_INSTANTIATE_US"] = "5000"
    probe("growing_batch kernel_us=1", budget=0.2).assert_counts()


def test_a_capture_in_another_thread_is_not_spoilt(probe):
    probe("beside_capture twins=1", budget=BUDGET).assert_counts()


@pytest.mark.parametrize(("eager", "own_busy_streams"), [(0, 0), (4, 0), (7, 1), (40, 2)])
def test_stamps_bring_no_stream_to_the_count_that_slows_graphs(probe, eager, own_busy_streams):
    result = probe(f"lockstep eager={eager} kernel_us=20 twins=1", budget=BUDGET)
    result.assert_counts()
    assert result.total("busy_streams") == own_busy_streams
    assert result.total("stamps") > 2 * 62, "no stamps but the two twins'"
    times_ns, truth_ns = result.reported("time_ns"), result.truth("time_ns")
    assert times_ns["flash_fwd_kernel"] > 0.3 * truth_ns["flash_fwd_kernel"]


@pytest.mark.parametrize("collectives", [0, 1])
def test_no_twin_is_built_beside_a_capture_or_a_collective(probe, collectives):
    result = probe(f"busy_start collectives={collectives}", budget=BUDGET)
    result.assert_counts()
    assert result.total("twins") >= 2
    assert result.total("risky_builds") == 0


def test_an_update_of_grids_alone_needs_no_new_twin(probe):
    """On a busy machine the graph's time may move, which does call for one. So it gets 5 tries."""
    for _ in range(5):
        result = probe("growing_context twins=1 kernel_us=20")
        result.assert_counts()
        if result.total("instantiations") == 2:
            break
    assert result.total("instantiations") == 2, "its own, and its twin"
    assert "changed" not in reasons(result)
    times_ns, truth_ns = result.reported("time_ns"), result.truth("time_ns")
    attributed_ns = sum(times_ns[name] for name in truth_ns)
    assert attributed_ns > 0.5 * sum(truth_ns.values()), "the shares outlast the updates"
