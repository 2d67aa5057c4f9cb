"""`report` and the other reading commands, on traces, as a user runs them."""

import json
import os
import pty
import re
import subprocess

import pytest
from harness import FORMAT_1, shared, unpack
from traces import START_S, decode_loop, write_trace

MS = 1_000_000


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "loop.json", decode_loop(steps=40))


def test_the_parts_add_up(warpwatch, trace):
    report = warpwatch.json("report", trace, "--top", 1)
    assert (report["kernel_count"], report["kernel_ns"]) == (120, 40 * 9 * MS)
    [top] = report["kernels"]
    assert (top["category"], top["count"], top["time_ns"]) == ("matmul", 40, 40 * 6 * MS)
    assert report["other_kernels"] == {"time_ns": 40 * 3 * MS, "count": 80, "names": 2}
    assert report["copies"]["count"] == 40
    all_work = report["kernel_ns"] + report["copies"]["time_ns"]
    assert sum(c["time_ns"] for c in report["categories"]) == all_work
    assert sum(c["share"] for c in report["categories"]) == pytest.approx(1)
    assert report["gpus"][0]["busy_ns"] == all_work
    assert report["bound"] == "gpu"
    assert report["coverage"]["observed_share"] == 1
    assert not warpwatch.store.exists()


@pytest.mark.parametrize(
    "name, bound, busy", [("gpu-bound", "gpu", 0.90), ("host-bound", "host", 0.13)]
)
def test_known_causes(warpwatch, name, bound, busy):
    report = warpwatch.json("report", shared(f"data/known-cause/{name}.json.gz"))
    assert report["bound"] == bound
    assert report["busy_share"] == pytest.approx(busy, abs=0.01)


@pytest.mark.parametrize("name", ["vllm-gptoss-b200-prefill", "nccl-a100", "cpu-only"])
def test_public_traces_give_their_expected_figures(warpwatch, name):
    expected = json.loads(shared("data/kineto/expected.json").read_text())[f"{name}.json.gz"]
    report = warpwatch.json("report", shared(f"data/kineto/{name}.json.gz"), "--top", 3)
    assert report["kernel_count"] == expected["kernel_count"]
    assert report["kernel_ns"] == expected["kernel_sum_ns"]
    assert {g["id"]: (g["busy_ns"], g["span_ns"]) for g in report["gpus"]} == {
        gpu: (d["busy_ns"], d["span_ns"]) for gpu, d in expected["devices"].items()
    }
    assert [k["name"] for k in report["kernels"]] == [k["name"] for k in expected["top_kernels"]]


def test_adjoining_windows_add_up(warpwatch, trace):
    first = warpwatch.json("report", trace, "--to", "+123ms")
    second = warpwatch.json("report", trace, "--from", f"{START_S}.123")
    assert first["window"]["to"] == second["window"]["from"]
    assert 0 < first["kernel_count"] < second["kernel_count"]
    assert first["kernel_ns"] + second["kernel_ns"] == 40 * 9 * MS


def test_last_on_an_ended_recording_gives_its_end_and_says_so(warpwatch, trace):
    report = warpwatch.json("report", trace, "--last", "100ms")
    assert report["kernel_count"] == 30
    assert "this is its last 100 ms" in report["notes"][0]


def test_an_unobserved_window_is_unknown_and_points_at_the_data(warpwatch, trace):
    report = warpwatch.json("report", trace, "--from", "2020-01-01", "--to", "2020-01-02")
    assert (report["bound"], report["kernel_count"], report["idle_ns"]) == ("unknown", 0, 0)
    assert report["coverage"]["observed_share"] == 0
    assert "covers 2025-" in report["notes"][0]


@pytest.mark.parametrize(
    "flags, status, message",
    [
        (["--last", "10"], 2, "'10' is not a duration"),
        (["--from", "yesterday"], 2, "'yesterday' is not a time"),
        (["--from", "+2s", "--to", "+1s"], 2, "--to must be after --from"),
        (["--from", "+0s", "--last", "1s"], 2, "use one of them"),
        (["--top", "-1"], 2, "--top takes a whole number"),
        (["--category", "gemm"], 2, "attention matmul"),
        (["--label", "team"], 2, "KEY=VALUE"),
        (["--recording", ""], 2, "cannot be empty"),
        (["--gpu", "7"], 1, "there is gpu 0"),
        (["--recording", "nope"], 1, "no recording 'nope'"),
    ],
)
def test_mistakes_are_named(warpwatch, trace, flags, status, message):
    assert message in warpwatch("report", trace, *flags, status=status).stderr


def test_no_store_tells_how_to_make_one(warpwatch):
    assert "warpwatch import FILE" in warpwatch("report", status=1).stderr
    assert not warpwatch.store.exists()


def test_own_rules_apply(warpwatch, trace, tmp_path):
    (tmp_path / "rules.txt").write_text("moe: gemm\n")
    report = warpwatch.json("report", trace, "--rules", tmp_path / "rules.txt")
    assert report["categories"][0]["name"] == "moe"


@pytest.mark.parametrize("columns, locale", [(80, "C"), (100, "C.UTF-8")])
def test_text_fits_and_stays_text(warpwatch, tmp_path, columns, locale):
    name = "gemm\x1b[2J\u202e名" + "x" * 300
    path = write_trace(tmp_path / "odd.json", decode_loop(steps=40, matmul=name))
    text = warpwatch(
        "report", path, "--full", env={"COLUMNS": str(columns), "LC_ALL": locale}
    ).stdout
    assert text.startswith("GPU-bound: busy 9")
    assert all(line.isprintable() and len(line) <= columns for line in text.split("\n"))
    assert text.isascii() == (locale == "C")
    assert re.search(r"matmul +[#█]{20}", text)


def test_the_report_fits_one_screen_and_ends_with_its_verdict(warpwatch):
    unpack(FORMAT_1, warpwatch.store)
    report = warpwatch.json("report")
    text = warpwatch("report", env={"COLUMNS": "80"}).stdout
    assert len(text.splitlines()) <= 30 and max(map(len, text.splitlines())) <= 80
    assert " ".join(text.split()).endswith(report["summary"])
    for word in ("TTFT", "ITL", "TPOT", "Decode", "Prefill", "tokens/s", "--full"):
        assert word in text
    shares = re.findall(r"([\d.]+)%", text.split("\n\n")[1])
    assert len(shares) == 5 and sum(map(float, shares)) == pytest.approx(100, abs=1.5)
    usual = warpwatch("report", "--from", "+60s", "--to", "+100s", env={"COLUMNS": "80"}).stdout
    assert len(usual.splitlines()) <= 24
    for lines in (20, 24):
        short = warpwatch("report", env={"COLUMNS": "80", "LINES": str(lines)}).stdout
        assert len(short.splitlines()) < lines and "TTFT" in short and "attention" in short
        assert " ".join(short.split()).endswith(report["summary"])
    assert "Host waits" not in text and "Host waits" in warpwatch("report", "--full").stdout
    assert warpwatch.json("report", "--full") == report


@pytest.mark.parametrize("no_color, coloured", [("", True), ("1", False)])
def test_colour_is_for_terminals_that_want_it(warpwatch, trace, no_color, coloured):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm-256color", "NO_COLOR": no_color}
    with warpwatch.start("timeline", trace, stdout=theirs, env=env):
        first_line = os.read(ours, 100)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[" in first_line) == coloured


def test_mangled_names_are_spelled_out(warpwatch, tmp_path):
    symbol, name = "_ZN4blas4gemmIfEEvPT_", "void blas::gemm<float>(float*)"
    path = write_trace(tmp_path / "mangled.json", decode_loop(steps=4, matmul=symbol))
    mangled, plain, _ = warpwatch.json("report", path)["kernels"]
    assert (mangled["name"], mangled["symbol"]) == (name, symbol)
    assert "symbol" not in plain
    for text, found in [("gemm<float>", [mangled]), (symbol, [mangled]), ("IfEE", [])]:
        assert warpwatch.json("report", path, "--kernel", text)["kernels"] == found
    assert name in warpwatch("export", path, "--format", "csv").stdout


def doubling(first):
    """Template arguments, each of which holds the one before it twice."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[first:])


@pytest.mark.parametrize(
    "symbol",
    [
        f"_Z1fI1AIiE{doubling(first=1)}Evv",  # a vast name
        f"_Z1fIiEDp1BI1AIiE{doubling(first=2)}Ev",  # a vast search, with no output
        "_Z1f" + "P" * 16_000 + "i",
        "_Z1fI" + "1AI" * 5_000,
        "_Z",
    ],
    ids=["vast", "slow", "deep", "cut-off", "empty"],
)
def test_a_hostile_symbol_stays_mangled_and_spoils_no_other(warpwatch, tmp_path, symbol):
    events = decode_loop(steps=4, matmul=symbol)
    for event in events:
        event["name"] = event["name"].replace("rms_norm", "_Z8rms_normPf")
    kernels = warpwatch.json("report", write_trace(tmp_path / "odd.json", events))["kernels"]
    assert [k["name"] for k in kernels] == [symbol, "flash_fwd_kernel", "rms_norm(float*)"]


def test_a_trace_gives_the_same_answer_each_time_under_its_own_name(warpwatch, trace):
    first, second = (warpwatch.json("report", trace) for _ in range(2))
    assert first == second
    assert "recording loop.json" in warpwatch("report", trace).stdout
    assert "recording stdin" in warpwatch("diff", trace, "-", input=trace.read_text()).stdout


@pytest.mark.parametrize("command", ["explain", "export"])
def test_a_full_disk_is_named_once(warpwatch, trace, command):
    with open("/dev/full", "w") as full:
        done = warpwatch(
            command, trace, status=1, capture_output=False, stdout=full, stderr=subprocess.PIPE
        )
    assert done.stderr == "warpwatch: cannot write the answer: No space left on device\n"


def test_the_verdict_tells_of_work_that_was_queued_and_held_up(warpwatch, tmp_path):
    events = decode_loop(steps=10)
    for event in events:
        if event["name"] == "sm90_gemm_bf16":
            event["dur"] = 1000  # of the 6 ms before the graph's next kernel
    summary = warpwatch.json("report", write_trace(tmp_path / "held.json", events))["summary"]
    assert re.search(r"for 5\d% of it, work was queued but did not start", summary)
