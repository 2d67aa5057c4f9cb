"""agent, pause, resume, doctor and overhead."""

import json
import os
import shlex
import signal
import subprocess

import pytest
from harness import BUILD
from running import (
    NVML,
    PATIENCE_S,
    PYTHON,
    RECORDER,
    coverage_from_now,
    decode,
    events,
    has_real_gpu,
    helper,
    labels,
    report,
    started,
    use_standin_gpu,
    wait_for,
)


@pytest.fixture(autouse=True)
def gpu(warpwatch):
    use_standin_gpu(warpwatch)


def test_the_agent_records_processes_that_have_its_environment(warpwatch, tmp_path):
    flags = ["--socket", "it's.sock", "--budget", "1", "--label", "pod=p"]
    with started(warpwatch, "agent", *flags, cwd=tmp_path) as agent:
        assignments = [agent.stdout.readline().strip() for _ in range(4)]
        script = " ".join([*assignments, shlex.join(decode("steps=5"))])
        subprocess.run(script, shell=True, env=warpwatch.env, cwd="/", check=True)
        agent.terminate()
        assert agent.wait(PATIENCE_S) == 0
    assert report(warpwatch)["kernel_count"] > 0
    assert labels(warpwatch)["replica"] == "p"
    assert "by 'warpwatch agent'" in warpwatch.json("stacks")["why_empty"]
    assert "stacks are not recorded by 'warpwatch agent'" in json.dumps(
        report(warpwatch)["coverage"]
    )


def test_a_second_agent_on_one_socket_fails_and_the_first_goes_on(warpwatch, tmp_path):
    flags = ["agent", "--json", "--socket", tmp_path / "s"]
    with started(warpwatch, *flags) as agent:
        environment = json.loads(agent.stdout.readline())["environment"]
        assert "cannot listen for probes" in warpwatch(*flags, status=1).stderr
        subprocess.run(decode("steps=5"), env=warpwatch.env | environment, check=True)
        wait_for(lambda: report(warpwatch).get("kernel_count"))
    assert warpwatch.json("recordings")["count"] == 1


def test_a_pause_stops_timing_and_outlasts_the_recorder(warpwatch, tmp_path):
    def twins_of_a_new_worker():
        print(file=run.stdin, flush=True)
        run.stdout.readline(), run.stdout.readline()
        return json.loads((tmp_path / "truth").read_text().splitlines()[-1])["twins"]

    warpwatch.env["STANDIN_TRUTH"] = str(tmp_path / "truth")
    script = 'echo; while read x; do "$@"; echo; done'
    with started(warpwatch, "run", "--", "sh", "-c", script, "sh", *decode("steps=80")) as run:
        run.stdout.readline()
        [recording] = warpwatch.json("pause")["recordings"]
        wait_for(lambda: events(warpwatch, "notice"))
        os.kill(helper(run.pid, RECORDER), signal.SIGKILL)
        wait_for(lambda: len(events(warpwatch, "notice")) == 2)
        # A worker may get ahead of the recorder's first look at it.
        wait_for(lambda: twins_of_a_new_worker() == 0)
        wait_for(lambda: report(warpwatch).get("kernel_count"))
        assert recording in warpwatch("resume", "--recording", recording).stdout
        wait_for(twins_of_a_new_worker)
        run.communicate(timeout=PATIENCE_S)
    assert "is running on this host" in warpwatch("pause", status=1).stderr


def test_the_coverage_tells_of_a_pause_for_as_long_as_it_lasts(warpwatch):
    with started(warpwatch, "run", "--", *decode("seconds=600")) as run:
        run.stderr.readline()
        warpwatch("pause")
        [notice] = coverage_from_now(warpwatch)["notices"]
        assert "paused" in notice["text"]
        warpwatch("resume")
        assert coverage_from_now(warpwatch)["notices"] == []


def test_pause_says_that_exact_capture_goes_on(probe):
    with probe.start("decode seconds=600 host_us=5000", "exact"):
        wait_for(lambda: (probe.live_report() or {}).get("kernel_count"))
        assert "exact capture cannot be paused" in probe.warpwatch("pause").stderr


def checks(warpwatch, **options):
    done = warpwatch("doctor", "--json", "--seconds", 0, **options)
    assert "CUPTI" not in done.stderr.upper()
    answer = json.loads(done.stdout)
    assert answer["ok"] == (options.get("status", 0) == 0)
    for check in answer["checks"]:
        assert ("remedy" in check) == (check["status"] in ("failed", "warning"))
    return {check["name"]: check["status"] for check in answer["checks"]}


def test_doctor_sees_a_stamp_run(warpwatch):
    found = checks(warpwatch, env=NVML)
    found.pop("cupti")
    assert found.pop("cost") == "skipped"
    assert found == dict.fromkeys(("driver", "gpus", "probe", "stamp", "nvml", "store"), "ok")


@pytest.mark.parametrize(
    ("env", "failed", "skipped"),
    [
        ({"LD_LIBRARY_PATH": ""}, {"driver"}, {"gpus", "stamp", "cupti"}),
        ({"STANDIN_CUDA": "12020"}, {"driver"}, {"gpus", "stamp", "cupti"}),
        (
            {"STANDIN_GPUS": "0", "WARPWATCH_STORE": "/dev/null/x"},
            {"gpus", "store"},
            {"stamp", "cupti"},
        ),
        ({"WARPWATCH_PROBE": "/no/such.so"}, {"probe"}, {"stamp", "cupti"}),
        ({"WARPWATCH_PROBE": str(BUILD / "tests/standins/cuda/libcuda.so.1")}, {"stamp"}, set()),
    ],
)
def test_doctor_names_each_failure(warpwatch, env, failed, skipped):
    if "LD_LIBRARY_PATH" in env and has_real_gpu():
        pytest.skip("this machine has a GPU")
    found = checks(warpwatch, env=env, status=1)
    assert {name for name, status in found.items() if status == "failed"} == failed
    assert {name for name, status in found.items() if status == "skipped"} == skipped | {"cost"}


def test_doctor_measures_the_cost_and_warns_of_one_that_outlasts_its_cause(warpwatch):
    """This driver slows every graph by 50 us a node for good, once any stamp has run."""
    answer = warpwatch.json("doctor", "--seconds", 0.1, env={"STANDIN_STAMPED_GAP_US": "50"})
    [check] = [check for check in answer["checks"] if check["name"] == "cost"]
    cost, interval = answer["cost"], answer["cost"]["interval"]
    assert answer["ok"] and cost["runs"] == 3
    assert interval["low_percent"] < cost["overhead_percent"] < interval["high_percent"]
    assert cost["overhead_percent"] > 100
    assert check["status"] == ("warning" if interval["low_percent"] > 1 else "ok")
    # Both are rounded from one number: the text to two decimals, the JSON to seven digits.
    said = float(check["detail"].partition("%")[0])
    assert abs(said - cost["overhead_percent"]) <= 0.005 + 1e-6 * said
    warpwatch("report", status=1)  # none of its recordings is kept


def test_overhead_alternates_runs_and_compares_their_output(warpwatch, tmp_path):
    script = (
        "import os; on = 'WARPWATCH_SOCKET' in os.environ\n"
        f"open('{tmp_path}/order', 'a').write('BR'[on])\n"
        "print('7 steps; p99', 2.1 if on else 2.0, 'ms on gpu0')"
    )
    flags = ["--runs", 3, "--measure", "output"]
    cost = warpwatch.json("overhead", *flags, "--", *PYTHON, script, env={"TMPDIR": str(tmp_path)})
    assert (tmp_path / "order").read_text() == "B" + "BRRBBR"
    assert cost["overhead_percent"] == pytest.approx(5)
    assert cost["interval"]["low_percent"] == pytest.approx(cost["interval"]["high_percent"])
    assert not cost["gpu_work_recorded"]
    assert not warpwatch.store.exists()
    assert [path.suffix for path in tmp_path.glob("warpwatch-*/*")] == [".zip"]  # only the tap


@pytest.mark.parametrize(
    ("printed", "value"),
    [("1,234.5 us", 1234.5), ("2,000,001", 2_000_001), ("3, 4", 4), ("12,5", 0), ("0.5,100", 0)],
)
def test_overhead_reads_commas_between_thousands_and_refuses_others(warpwatch, printed, value):
    command = ["overhead", "--runs", 2, "--measure", "output", "--", "echo", printed]
    if value:
        assert warpwatch.json(*command)["bare"] == [value, value]
    else:
        assert "such as 8.5 or 1,250" in warpwatch(*command, status=1).stderr


def test_overhead_times_a_gpu_program(warpwatch):
    cost = warpwatch.json("overhead", "--runs", 2, "--", *decode("steps=3"))
    assert cost["gpu_work_recorded"]
    assert cost["interval"]["low_percent"] < cost["interval"]["high_percent"]
    assert min(cost["bare"] + cost["recorded"]) > 3 * 0.005


def test_overhead_gives_no_figure_for_a_command_that_fails(warpwatch):
    done = warpwatch("overhead", "--", "sh", "-c", 'test -z "$WARPWATCH_SOCKET"', status=1)
    assert done.stdout == "" and "a recorded run of sh exited with status 1" in done.stderr
    assert "number" in warpwatch("overhead", "--measure", "output", "--", "true", status=1).stderr
    warpwatch("overhead", "--runs", 1, "--", "true", status=2)


def test_overhead_stops_at_ctrl_c_even_if_the_command_takes_it_well(warpwatch):
    script = "trap 'exit 0' INT; echo started >&2; for i in 1 2 3 4 5; do sleep 1; done"
    with started(warpwatch, "overhead", "--runs", 2, "--", "sh", "-c", script) as overhead:
        overhead.stderr.readline()
        os.killpg(overhead.pid, signal.SIGINT)
        assert "interrupted" in overhead.stderr.readline()
        assert (overhead.wait(PATIENCE_S), overhead.stdout.read()) == (1, "")
