"""Host stacks, from real interpreters on the stand-in driver to the answers."""

import contextlib
import glob
import gzip
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import RELEASE, ROOT, Warpwatch
from probing import PLAIN_PROBE
from running import (
    RECORD,
    RECORDER,
    SERVER,
    STANDIN,
    answer_so_far,
    children,
    decode,
    helper,
    proc,
    report,
    started,
    use_standin_gpu,
    wait_for,
    wait_for_kernels_after,
)
from test_engine_signals import MARKER, stored_bytes
from test_tap import PYTHONS, SGLANG, VLLM, engine

ENGINE = ROOT / "tests/e2e/planted_engine.py"
STREAM = ENGINE.with_name("standin_stream.py")
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--bounding-set=-all"]
ON_CPU = {"running", "waiting_for_cpu"}
PLANTED = {
    "spin": ON_CPU,
    "sleep": {"sleeping"},
    "lock": {"sleeping"},
    "collection": {"collecting"},
    "gil_hog": {"waiting_for_gil"},
    "python_hog": {"waiting_for_gil"},
}
STARVED_S = 0.05


def stacks(warpwatch, *flags):
    return answer_so_far(warpwatch, "stacks", "--top", 100, *flags)


def functions(profile):
    return {frame["function"] for frame in profile.get("frames", [])}


def findings(warpwatch, kind):
    found = answer_so_far(warpwatch, "explain").get("findings", [])
    return [finding for finding in found if finding["kind"] == kind]


def begin(warpwatch, run):
    wait_for(lambda: "step_for" in functions(stacks(warpwatch, "--during", "all")))
    threads = Path(f"/proc/{helper(run.pid, RECORDER)}/task").iterdir()
    sampler = next(thread for thread in threads if proc(thread.name, "comm") == "stacks\n")
    print(sampler, file=run.stdin, flush=True)


@contextlib.contextmanager
def planting(warpwatch, kind):
    """Plants one kind of stall for as long as the block lasts."""
    use_standin_gpu(warpwatch)
    with started(warpwatch, *RECORD, "--", sys.executable, ENGINE, 1000, kind) as run:
        begin(warpwatch, run)
        yield run
        run.terminate()
        run.log = run.communicate(timeout=60)[1]


def ask_through_mcp(warpwatch, windows):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test"}}
    calls = [("initialize", hello)] + [
        ("tools/call", {"name": "stacks", "arguments": {"from": start, "to": end, "top": 1}})
        for start, end in windows
    ]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters})
        for number, (method, parameters) in enumerate(calls)
    ]
    replies = warpwatch("mcp", input="\n".join(lines) + "\n").stdout.splitlines()[1:]
    return [json.loads(json.loads(reply)["result"]["content"][0]["text"]) for reply in replies]


@contextlib.contextmanager
def copies_for_all(program):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for file in (program, PLAIN_PROBE, STANDIN / "libcuda.so.1", ENGINE, STREAM):
            shutil.copy(file, name)
        yield Path(name)


def without_rights(folder, name):
    """A warpwatch that runs as a user without capabilities, from a copy that this user can read."""
    warpwatch = Warpwatch(folder / name)
    (folder / name).mkdir(mode=0o777)
    (folder / name).chmod(0o777)
    warpwatch.program = folder / "warpwatch"
    warpwatch.env |= {"LD_LIBRARY_PATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    warpwatch.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    plain = warpwatch.command
    warpwatch.command = lambda *args: (NOBODY if os.geteuid() == 0 else []) + plain(*args)
    return warpwatch


def can_run(python):
    command = [*(NOBODY if os.geteuid() == 0 else []), python, "-c", "import ctypes"]
    return Path(python).exists() and subprocess.run(command, capture_output=True).returncode == 0


def test_planted_stalls_are_named_on_each_python_without_any_rights():
    """The interpreters run side by side, since each takes 30 s. The sampler has a budget of CPU
    time, so this is the release build. A miss does not count if the machine starved that try."""
    pythons = [python for python in PYTHONS if can_run(python)]
    with copies_for_all(RELEASE / "warpwatch") as folder, contextlib.ExitStack() as stack:
        runs = []
        for number, python in enumerate(pythons):
            warpwatch = without_rights(folder, str(number))
            command = ["run", "--listen", "off", "--", python, folder / ENGINE.name]
            runs.append(
                (warpwatch, stack.enter_context(started(warpwatch, *command, 20, *PLANTED)))
            )
        for warpwatch, run in runs:
            begin(warpwatch, run)
            # The kernel gives the /proc files of a process that cannot dump core to root.
            assert os.stat(f"/proc/{helper(run.pid, RECORDER)}/fd").st_uid == 0

        for python, (warpwatch, run) in zip(pythons, runs, strict=True):
            out, log = run.communicate(timeout=180)
            assert run.returncode == 0, log
            stalls = [line.split() for line in out.splitlines()[1:]]
            answers = ask_through_mcp(warpwatch, [stall[1:3] for stall in stalls])
            right, wrong = Counter(), Counter()
            for (kind, _, _, starved_s), found in zip(stalls, answers, strict=True):
                named = any(
                    top["function"] == f"planted_{kind}" and top["state"] in PLANTED[kind]
                    for top in found["functions"]
                )
                right[kind] += named
                wrong[kind] += not named and float(starved_s) < STARVED_S
            print(python, dict(right))
            assert all(right[kind] and wrong[kind] <= 1 for kind in PLANTED), (python, right, wrong)
    if missing := set(PYTHONS) - set(pythons):
        pytest.skip(f"no {sorted(map(str, missing))} for this user; installing needs micromamba")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may become another user")
def test_an_engine_that_became_another_user_under_a_container_s_root_is_sampled(warpwatch):
    """As under Yama, the kernel then does not show which thread waits for the GIL."""
    plain = warpwatch.command
    warpwatch.command = lambda *args: ["setpriv", "--bounding-set=-sys_ptrace", *plain(*args)]
    warpwatch.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    with copies_for_all(warpwatch.program) as folder:
        warpwatch.program = folder / "warpwatch"
        warpwatch.env["LD_LIBRARY_PATH"] = str(folder)
        command = [*NOBODY, "/usr/bin/python3", folder / ENGINE.name, 1000, "python_hog"]
        with started(warpwatch, *RECORD, "--", *command) as run:
            begin(warpwatch, run)
            wait_for(lambda: "planted_python_hog" in functions(stacks(warpwatch)))


def test_findings_name_collections_and_functions_and_pprof_has_them(warpwatch, tmp_path):
    def long_pause():
        pauses = findings(warpwatch, "gc_pause")
        return next((pause for pause in pauses if pause["time_lost_ns"] >= 0.5e9), None)

    with planting(warpwatch, "collection"):
        found = wait_for(long_pause)
    assert "garbage collection, begun in planted_collection" in found["summary"]
    assert found["stacks"][0]["frames"][-1] == {"function": "[garbage collection]"}
    text = " ".join(warpwatch("explain").stdout.split())
    assert "[garbage collection] < planted_collection" in text
    ways = warpwatch.json("context")["drill_down"]
    assert any(way["command"].startswith("warpwatch stacks") for way in ways)

    file = tmp_path / "host.pb.gz"
    warpwatch("export", "--output", file)
    assert b"planted_collection" in gzip.decompress(file.read_bytes())
    if shutil.which("go"):
        command = ["go", "tool", "pprof", "-top", "-cum", "-sample_index=gpu_waiting_time", file]
        assert "planted_collection" in subprocess.check_output(command, text=True)


def test_a_hang_keeps_each_rank_s_last_stack_through_sigkill(warpwatch, tmp_path):
    use_standin_gpu(warpwatch)
    os.mkfifo(go := tmp_path / "go")
    rank = shlex.join([sys.executable, str(ENGINE), "1"])
    script = f"RANK=0 {rank} hang <{go} & RANK=1 {rank} wedge <{go}"

    def has_both_stacks():
        return any(
            {(stack.get("rank"), stack["function"]) for stack in hang["stacks"]}
            == {(0, "Stream.call"), (1, "planted_wedge")}
            for hang in findings(warpwatch, "hang")
        )

    with started(warpwatch, *RECORD, "--", "sh", "-c", script) as run:
        with open(os.open(go, os.O_RDWR)):  # both ranks begin when it closes
            for number in "01":
                flags = ("--during", "all", "--rank", number)
                wait_for(lambda flags=flags: "step_for" in functions(stacks(warpwatch, *flags)))
        wait_for(has_both_stacks)
        os.killpg(run.pid, signal.SIGKILL)
    [hang] = findings(warpwatch, "hang")
    assert "rank 1 was last in planted_wedge (planted_engine.py:" in hang["summary"]
    frames = [frame["function"] for frame in hang["stacks"][1]["frames"]]
    assert "planted_hang" in frames and "cuStreamSynchronize" in frames


def test_no_local_argument_or_chosen_name_is_stored(warpwatch):
    warpwatch.env["PLANTED_SECRET"] = MARKER
    sampled = {"holds_secrets", "[generated code]", "[standard library]"}
    with planting(warpwatch, "secrets") as run:
        next(line for line in run.stdout if line.startswith("secrets"))
        wait_for(lambda: sampled <= functions(stacks(warpwatch, "--during", "all")))
    answers = [stacks(warpwatch, "--during", "all"), warpwatch.json("context")]
    assert MARKER not in json.dumps(answers) + run.log
    assert MARKER.encode() not in stored_bytes(warpwatch)


def link_of(descriptor):
    try:
        return os.readlink(descriptor)
    except OSError:  # it was closed meanwhile
        return ""


def memory_descriptors(pid):
    return [fd for fd in glob.glob(f"/proc/{pid}/fd/*") if link_of(fd).endswith("/mem")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may list the recorder's descriptors")
@pytest.mark.parametrize("switch", ["on", "off"])
def test_only_the_recorder_holds_the_descriptor_and_only_if_wanted(warpwatch, switch):
    use_standin_gpu(warpwatch)
    command = decode("steps=100000")
    with started(warpwatch, *RECORD, "--host-stacks", switch, "--", *command) as run:
        recorder = helper(run.pid, RECORDER)
        helper(run.pid, SERVER)
        if switch == "on":
            wait_for(lambda: stacks(warpwatch).get("samples"))
        else:
            wait_for(lambda: "--host-stacks off" in stacks(warpwatch).get("why_empty", ""))
            wait_for_kernels_after(warpwatch, time.time() + 0.2)  # the probe offers every 0.1 s
        holders = [pid for pid in [run.pid, *children(run.pid)] if memory_descriptors(pid)]
        assert holders == [recorder] * (switch == "on")


@pytest.mark.parametrize("named", [os.getpid, os.getppid], ids=["its_run", "another"])
def test_the_descriptor_goes_only_to_the_process_that_the_address_names(named):
    name = f"warpwatch-test-{os.getpid()}-{named()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        listener.listen()
        listener.settimeout(60)
        environment = {
            "LD_PRELOAD": str(PLAIN_PROBE),
            "WARPWATCH_SOCKET": f"@{name}-unused",
            "WARPWATCH_STACKS_SOCKET": f"@{name}",
        }
        offer = "import ctypes; ctypes.pythonapi.warpwatch_offer_stacks()"
        subprocess.run([sys.executable, "-c", offer], env=environment, check=True)
        with listener.accept()[0] as link:
            _, descriptors, _, _ = socket.recv_fds(link, 4096, 1)
    assert len(descriptors) == (named is os.getpid)
    for descriptor in descriptors:
        with pytest.raises(OSError, match="Bad file descriptor"):
            os.write(descriptor, b"x")
        os.close(descriptor)


def shows_registers_of_siblings():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    allowed = os.geteuid() == 0 or not scope.exists() or scope.read_text() == "0\n"
    return allowed and Path("/proc/self/syscall").exists() and os.uname().machine == "x86_64"


@pytest.mark.skipif(not shows_registers_of_siblings(), reason="the system hides the registers")
def test_a_blocked_thread_without_python_has_native_frames(warpwatch):
    use_standin_gpu(warpwatch)

    def sleeps_under_main():
        found = functions(stacks(warpwatch))
        return "main" in found and any("nanosleep" in name for name in found)

    with started(warpwatch, *RECORD, "--", *decode("steps=100000")):
        wait_for(sleeps_under_main)


def test_a_program_that_only_embeds_python_costs_one_line_of_coverage(warpwatch, tmp_path):
    use_standin_gpu(warpwatch)
    program = shutil.copy("/usr/bin/python3", tmp_path / "embedder")

    def limits(*flags):
        return json.dumps(report(warpwatch, *flags).get("coverage"))

    with started(warpwatch, *RECORD, "--", program, ENGINE, 0) as run:
        wait_for(lambda: "Python stacks are not recorded" in limits())
        later = f"{time.time():.3f}"
        wait_for(lambda: "Python stacks are not recorded" in limits("--from", later))
        run.communicate("\n", timeout=60)
    assert run.returncode == 0
    assert limits().count("Python stacks are not recorded") == 1
    assert warpwatch.json("report")["kernel_count"] > 0


def front_end(warpwatch):
    return stacks(warpwatch, "--during", "all").get("api_server", {})


def test_the_api_server_is_sampled_though_it_never_uses_the_gpu(warpwatch):
    use_standin_gpu(warpwatch)
    command, needed = engine(VLLM[-1], "--linger", "600")
    with started(warpwatch, *RECORD, "--", *command, env=needed):
        wait_for(lambda: "vllm_parts.py" in json.dumps(front_end(warpwatch)))


@pytest.mark.parametrize("release", SGLANG)
def test_sglang_s_detokenizer_is_sampled_though_it_loads_no_plugins(warpwatch, release):
    use_standin_gpu(warpwatch)
    (python, script), needed = engine(release)

    def activities():
        return {activity["name"] for activity in front_end(warpwatch).get("activities", [])}

    command = [python, script.with_name("sglang_detokenizer.py")]
    with started(warpwatch, *RECORD, "--", *command, env=needed):
        wait_for(lambda: {"detokenizing", "idle"} <= activities())
    assert "API server and detokenizer, while busy" in warpwatch("stacks").stdout


def test_wrong_values_are_wrong_usage(warpwatch):
    assert "on or off" in warpwatch("run", "--host-stacks", "no", "--", "true", status=2).stderr
