"""`steps` and `report --phase`, on traces, on live recordings and on a store of format 1."""

import gzip
import json
import re
import sys
from pathlib import Path

import pytest
from harness import FORMAT_1, shared, unpack
from running import use_standin_gpu

ANNOTATION = re.compile(r"execute_.*context_(\d+)\((?:sq)?(\d+).*generation_(\d+)\((?:sq)?(\d+)")
MS = 1_000_000


@pytest.mark.parametrize(
    "name",
    [
        "vllm/trace",
        "kineto/vllm-gptoss-b200-prefill",
        "kineto/vllm-gptoss-rocm-decode",
        "kineto/vllm-gptoss-rocm-piecewise",
        "kineto/sglang-qwen3-rocm-decode",
    ],
)
def test_loads_are_those_of_the_annotations_without_them(warpwatch, tmp_path, name):
    trace = json.loads(gzip.decompress(shared(f"data/{name}.json.gz").read_bytes()))
    events = trace["traceEvents"]
    marks = sorted((e for e in events if e.get("cat") == "user_annotation"), key=lambda e: e["ts"])
    truths = [[*map(int, m.groups())] for e in marks if (m := ANNOTATION.match(e["name"]))]
    trace["traceEvents"] = [e for e in events if "annotation" not in e.get("cat", "")]
    (tmp_path / "bare.json").write_text(json.dumps(trace))

    steps = warpwatch.json("steps", tmp_path / "bare.json")["steps"]
    assert len(steps) == len(truths)
    for step, (prompts, prompt_tokens, decodes, decode_tokens) in zip(steps, truths, strict=True):
        tokens = prompt_tokens + decode_tokens
        assert step["phase"] == ("prefill" if prompts else "decode")
        assert step["tokens"] == {6: 8, 7: 8, 306: 320}.get(tokens, tokens)
        assert step.get("requests") == (None if "b200" in name else prompts + decodes)


@pytest.mark.parametrize("name, count, step_ms", [("leading", 1, 490), ("inner-wait", 6, 10.7)])
def test_waits_make_no_steps_of_their_own(warpwatch, name, count, step_ms):
    steps = warpwatch.json("steps", shared(f"cases/inputs/steps-{name}.json.gz"))["steps"]
    assert [s["duration_ns"] for s in steps] == [pytest.approx(step_ms * MS, rel=0.01)] * count
    assert not any("tokens" in step for step in steps)


def test_the_phases_add_up_to_the_report(warpwatch):
    trace = shared("data/vllm/trace.json.gz")
    whole = warpwatch.json("report", trace)
    parts = [warpwatch.json("report", trace, "--phase", p["phase"]) for p in whole["phases"]]
    assert [part["steps"]["count"] for part in parts] == [17, 3]
    for field in ("kernel_count", "kernel_ns"):
        assert sum(part[field] for part in parts) == whole[field]
    for part, phase in zip(parts, whole["phases"], strict=True):
        assert part["busy_share"] == pytest.approx(phase["busy_share"], abs=0.005)
        assert (part["unknown_ns"], part["host_waits"]) == (0, [])
    assert "decode or prefill" in warpwatch("report", trace, "--phase", "both", status=2).stderr


@pytest.mark.parametrize("capture", ["sampled", "exact"])
def test_a_live_rank_that_never_waits(warpwatch, capture):
    use_standin_gpu(warpwatch)
    cupti = Path(warpwatch.program).parent / "tests/standins/cupti/13"
    warpwatch.env["LD_LIBRARY_PATH"] += f":{cupti}"
    engine = Path(__file__).with_name("standin_traffic.py")
    warpwatch("run", "--listen", "off", "--capture", capture, "--", sys.executable, engine)
    assert warpwatch.json("report")["coverage"]["capture"] == capture

    # A loaded machine can stop the engine for long enough to split a step.
    steps = warpwatch.json("steps")["steps"]
    assert 60 <= len(steps) <= 62
    loads = [(s["phase"], s["form"], s.get("tokens"), s.get("requests")) for s in steps]
    for load in [("decode", "graph", 8, 5), ("prefill", "eager", 1406, 8)]:
        assert loads.count(load) >= 9

    prompts = [step for step in steps if step.get("tokens") == 707]
    opened = [warpwatch.json("steps", "--at", step["start"])["step"] for step in prompts[2:4]]
    layers = [4, ["normalization", "attention", "matmul"]]
    runs = [run for step in opened for run in step["runs"]]
    assert layers in [[run["repeats"], [k["category"] for k in run["kernels"]]] for run in runs]


def test_a_store_of_format_1_says_what_it_lacks(warpwatch):
    unpack(FORMAT_1, warpwatch.store)
    answer = warpwatch.json("steps")
    assert answer["steps"] == answer["by_load"] == []
    assert any("format 1" in note for note in answer["notes"])
    decode = answer["phases"][0]
    assert decode["by_form"] and "tokens" not in decode
    report = warpwatch.json("report", "--phase", "decode")
    assert report["steps"]["count"] == pytest.approx(decode["count"], abs=1)
    assert [form["form"] for form in report["steps"]["forms"]] == ["graph"]
