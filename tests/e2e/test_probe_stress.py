"""Long runs, forks, containers, sudden ends and a wall clock that jumps spoil no recording."""

import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from probing import CUDA, KERNELS_A_STEP, PLAIN_PROBE, each_capture, launch, workload_of
from running import proc, wait_for

RING_TAILS_AT = 64  # in struct wire_header
HOUR_S = 3600


def records_taken(pid):
    [ring] = [
        fd for fd in Path(f"/proc/{pid}/fd").iterdir() if "warpwatch-ring" in str(fd.readlink())
    ]
    with ring.open("rb") as memory:
        memory.seek(RING_TAILS_AT)
        return sum(struct.unpack("QQ", memory.read(16)))


def container(*flags):
    command = ["unshare", "--map-root-user", *flags]
    trial = subprocess.run([*command, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"namespaces are not allowed here: {trial.stderr.strip()}")
    return command


def test_a_million_graph_nodes_are_counted_exactly_in_flat_memory(probe):
    def kibibytes_after(rounds):
        """A round fits the ring, and the next waits until it has been read."""
        assert run.stdout.readline() == "round\n"
        wait_for(lambda: records_taken(pid) >= rounds * 100 * 1003)
        size = int(re.search(r"RssAnon:\s+(\d+)", proc(pid, "status"))[1])
        print(file=run.stdin, flush=True)
        return size

    probe.env["WARPWATCH_PROBE"] = str(PLAIN_PROBE)  # the sanitizers keep freed memory
    with probe.start("soak rounds=10", "exact", program=[CUDA / "workload"]) as run:
        pid = workload_of(run)
        sizes = [kibibytes_after(rounds) for rounds in range(1, 11)]
        result = probe.finish(run)
    result.assert_exact()
    assert result.report["kernel_count"] == 1_000_000
    assert result.report["launches"] == {"graph": 1000, "eager": 0}
    assert min(sizes[5:]) < max(sizes[:5]) + 8 * 1024  # a round makes 21 MB of CUPTI's records


def test_no_child_is_forked_in_the_middle_of_a_flush(probe):
    probe.allow_leaks()
    probe.env["STANDIN_CUPTI"] = "slow"
    probe("forks ranks=0 idle=40 host_us=10000 layers=1", "exact").assert_exact()


def test_equal_pids_in_two_containers_share_a_store(probe):
    command = container("--pid", "--kill-child", "--mount-proc")
    runs = [
        subprocess.Popen(
            command + probe.warpwatch.command(*probe.arguments(f"eager steps={steps}", "exact")),
            env=probe.env,
        )
        for steps in (20, 30)
    ]
    assert [run.wait(60) for run in runs] == [0, 0]
    counts = [
        probe.warpwatch.json("report", "--recording", recording["id"])["kernel_count"]
        for recording in probe.warpwatch.json("recordings")["recordings"]
    ]
    assert sorted(counts) == [20 * KERNELS_A_STEP, 30 * KERNELS_A_STEP]


def test_sigkill_loses_only_what_cupti_held(probe):
    with probe.start("on_demand end=kill", "exact") as run:
        launch(run, "published", 100)
        wait_for(lambda: probe.live_count("published") == 100)
        launch(run, "tail", 100)
        result = probe.finish(run, -signal.SIGKILL)
    counts = result.reported("count")
    assert counts["published"] == 100
    assert counts["tail"] + result.coverage["lost_records"] == 100


def test_a_flush_that_never_ends_does_not_hold_up_the_exit(probe):
    probe.allow_leaks()
    probe.env["STANDIN_CUPTI"] = "stuck"
    result = probe("eager steps=5 status=5", "exact", status=5)
    assert result.report["kernel_count"] + result.coverage["lost_records"] == 5 * KERNELS_A_STEP


def test_with_a_read_only_disk_the_program_runs_as_bare(probe):
    store = probe.warpwatch.store
    store.mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o ro tmpfs "$0" && exec "$@"', store]
    run = probe.warpwatch.command(*probe.arguments("eager steps=5 status=5", "exact"))
    done = subprocess.run(
        [*container("--mount"), *mount, *run], env=probe.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout[:8]) == (5, "checksum")
    [line] = done.stderr.splitlines()
    assert "nothing is recorded" in line and str(store) in line


@each_capture
def test_a_wall_clock_that_steps_an_hour_each_way_bends_no_time(probe, capture, tmp_path):
    step = tmp_path / "step"
    probe.env |= {"LD_PRELOAD": str(CUDA / "libstepped_clock.so"), "STANDIN_CLOCK_STEP": str(step)}
    began = time.monotonic()
    with probe.start("on_demand kernel_us=2000", capture) as run:
        launch(run, "kernel", 100)
        wait_for(lambda: records_taken(workload_of(run)))
        for seconds in (HOUR_S, -HOUR_S):
            step.unlink(missing_ok=True)
            step.symlink_to(str(seconds))
            launch(run, "kernel", 100)
        result = probe.finish(run)
    result.assert_counts()
    assert result.report["kernel_ns"] == pytest.approx(300 * 2e6, rel=0.1)
    lasted_ns = (time.monotonic() - began) * 1e9
    assert result.coverage["observed_ns"] + result.report["unknown_ns"] < lasted_ns
