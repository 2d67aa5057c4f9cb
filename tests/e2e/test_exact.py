"""Exact capture finds CUPTI, lends it to the program's own profiler, and trusts no record."""

import shutil

import pytest
from probing import CUDA, CUPTI, KERNELS_A_STEP, launch, workload_of
from running import proc, wait_for

LOST = "CUPTI dropped a record, or gave it no valid times"


def notices(result):
    return [notice["text"] for notice in result.coverage["notices"]]


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ("missing", "was found"),
        ("future", "neither CUDA 12 nor CUDA 13"),
        ("old", "driver is older"),
        ("taken", "another profiler"),
        ("refuses", "error 14"),
    ],
)
def test_without_cupti_one_notice_and_sampled_capture(probe, quirk, cause):
    probe.env["STANDIN_CUPTI"] = quirk
    if quirk == "missing":
        probe.env["LD_LIBRARY_PATH"] = str(CUDA)
    result = probe("eager steps=5", "exact")
    result.assert_counts()
    assert result.coverage["capture"] == "sampled"
    assert result.total("stamps") > 0
    [notice] = notices(result)
    assert cause in notice or (quirk == "missing" and "CUPTI" in notice)  # the system may have one
    assert result.stderr.count(notice) == 1


def install(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, folder)


@pytest.mark.parametrize(
    ("runtime", "place"),
    [
        ("nvidia/cuda_runtime/lib", "nvidia/cuda_cupti/lib"),
        ("nvidia/cu12/lib", "nvidia/cu12/lib"),
        ("cuda/targets/x86_64-linux/lib", "cuda/extras/CUPTI/lib64"),
    ],
)
def test_the_cupti_beside_the_program_s_runtime_comes_first(probe, tmp_path, runtime, place):
    probe.env["LD_PRELOAD"] = install(CUPTI / "libcudart.so.12", tmp_path / runtime)
    wanted = install(CUPTI / "12/libcupti.so.12", tmp_path / place)
    assert_uses(probe, wanted)


def test_a_cupti_that_is_loaded_is_the_only_one(probe):
    probe.env["LD_PRELOAD"] = str(CUPTI / "12/libcupti.so.12")
    assert_uses(probe, CUPTI / "12/libcupti.so.12")


def assert_uses(probe, wanted):
    with probe.start("on_demand", "exact") as run:
        launch(run, "kernel", 10)
        maps = proc(workload_of(run), "maps").split()
        assert {word for word in maps if "libcupti" in word} == {str(wanted)}
        probe.finish(run).assert_exact()


@pytest.mark.parametrize("quirk", ["shuffled", "uncorrelated", "wraps", "spare"])
@pytest.mark.parametrize("version", ["12", "13"])
def test_the_same_totals_however_records_come(probe, version, quirk):
    probe.env |= {"STANDIN_CUPTI": quirk, "LD_PRELOAD": str(next((CUPTI / version).glob("*.so")))}
    result = probe("branches", "exact")
    result.assert_exact()
    assert result.report["launches"] == {"graph": result.total("graph_launches"), "eager": 0}
    assert result.report["busy_ns"] < result.coverage["observed_ns"]


@pytest.mark.parametrize("scenario", ["child", "disable", "several_streams", "chain node=13"])
def test_graphs_that_sampling_cannot_see_into(probe, scenario):
    result = probe(scenario, "exact")
    result.assert_exact()
    assert result.report["launches"]["graph"] == result.total("graph_launches")


@pytest.mark.parametrize("quirk", ["bad_times", "drops"])
def test_bad_records_are_counted_and_their_time_is_unknown(probe, quirk):
    probe.env["STANDIN_CUPTI"] = quirk
    result = probe("eager steps=100 host_us=3000", "exact")  # 0.3 s in which nothing is seen to run
    assert [(loss["reason"], loss["count"]) for loss in result.coverage["losses"]] == [(LOST, 61)]
    assert result.report["kernel_count"] == 100 * KERNELS_A_STEP - 61
    assert result.report["kernel_ns"] < result.truth("time_ns").total()
    assert result.report["unknown_ns"] > 0.2e9


def test_after_a_fatal_error_cupti_is_left_alone(probe):
    probe.env["STANDIN_CUPTI"] = "fatal"
    result = probe("eager steps=200", "exact")
    assert notices(result) == [
        "GPU time is unknown from here on: CUPTI stopped after a fatal error"
    ]
    assert result.report["kernel_count"] + result.coverage["lost_records"] == 200 * KERNELS_A_STEP
    assert result.report["unknown_ns"] > 0.4e9


def run_with_profiler(probe, options, capture="exact", before=None, after=None):
    """100 launches of 2 ms in each of two profiles, and as many afterwards. Before and after the
    profiles, it can wait until a kernel is in the store."""

    def say_when_seen(kernel):
        if kernel:
            wait_for(lambda: probe.live_count(kernel))
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "seen\n"

    with probe.start(f"profiler {options}", capture) as run:
        say_when_seen(before)
        say_when_seen(after)
        return probe.finish(run)


@pytest.mark.parametrize(
    "options", ["subscribe=1", "subscribe=1 disable=0", "clock=0 flush=0", "flush=0 chained=1"]
)
def test_the_program_s_own_profiler_works_and_recording_resumes(probe, options):
    result = run_with_profiler(probe, options, after="act_and_mul_kernel")
    assert result.reported("count")["rms_norm_kernel"] == result.truth("count")["rms_norm_kernel"]
    assert result.reported("count")["cutlass_gemm_bf16"] == 0
    assert result.reported("time_ns")["flash_fwd_kernel"] == 100 * 2_000_000
    assert result.report["unknown_ns"] >= 0.4e9
    assert notices(result) == ["GPU time is unknown while the program's own profiler runs"]


@pytest.mark.parametrize(("options", "capture"), [("first=1", "exact"), ("subscribe=1", "sampled")])
def test_sampled_capture_runs_beside_a_profiler_that_has_cupti_to_itself(probe, options, capture):
    result = run_with_profiler(probe, options, capture)
    result.assert_counts()
    assert result.coverage["capture"] == "sampled"
    assert ["another profiler" in text for text in notices(result)] == [True] * (capture == "exact")


@pytest.mark.parametrize("clock", [1, 0])
def test_displaced_by_a_profiler_that_the_probe_cannot_see(probe, clock):
    probe.allow_leaks()  # the buffer that was out is never returned
    result = run_with_profiler(probe, f"by_handle=1 clock={clock}", before="rms_norm_kernel")
    assert set(result.reported("count")) == {"rms_norm_kernel"}
    assert result.report["unknown_ns"] >= 0.6e9
    assert result.coverage["lost_records"] >= 300
    assert not clock or "another profiler took CUPTI over" in notices(result)[0]
