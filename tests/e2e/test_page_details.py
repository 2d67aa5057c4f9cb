"""The page's tabs for steps, requests, stacks and tuning, served and saved; and a small screen."""

import subprocess

import pytest
from browsing import shown
from harness import BUILD, FORMAT_1, Warpwatch, seconds, shared, unpack
from incident import HOSTILE, MARKUP
from playwright.sync_api import expect
from test_api import serving
from test_page import browser, reader  # noqa: F401
from traces import decode_loop, write_trace

# ruff: noqa: F811
pytestmark = pytest.mark.xdist_group("chromium")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    warpwatch = Warpwatch(tmp_path_factory.mktemp("serving"))
    subprocess.run([BUILD / "record_serving", warpwatch.store, HOSTILE], check=True)
    with serving(warpwatch) as api:
        api.warpwatch = warpwatch
        yield api


def width_of(reader, selector):
    return reader.page.locator(selector).first.bounding_box()["width"]


def assert_steps_agree(reader, steps):
    for phase in ("decode", "prefill"):
        loads = [load for load in steps["by_load"] if load["phase"] == phase]
        assert reader.page.locator(f"circle.mean.{phase}").count() == len(loads) > 0
    for row, step in zip(reader.rows("tr.step"), steps["slowest"][:5], strict=True):
        assert (step["tokens"], step["duration_ns"]) == (shown(row[3]), shown(row[-1]))


def assert_flame_agrees(reader):
    whole = width_of(reader, ".flame")
    for name, share in [(MARKUP, 0.6), ("Scheduler.schedule", 0.4), ("garbage collection", 0.1)]:
        width = width_of(reader, f".frame:has-text('{name}')")
        assert width / whole == pytest.approx(share, abs=0.02)
    assert reader.page.locator("img").count() == 1


def assert_tuning_agrees(reader, tuning):
    assert tuning["advice"][0]["kind"] == "graphs_off"
    assert reader.text(".advice code >> nth=0") == tuning["advice"][0]["change"]
    legend = {row[1]: row[2] for row in reader.rows("#tab-tuning .parts-legend > span")}
    for part in tuning["gpu_time"]["parts"]:
        assert part["share"] == shown(legend[part["meaning"]])
    decode = reader.rows("tr.distance")[0]
    assert tuning["efficiency"]["decode"]["share_of_limit"] == shown(decode[2])
    dashed = sum(point["extrapolated"] for point in tuning["room"]["curve"][1:])
    assert reader.page.locator("line.curve.extrapolated").count() == dashed > 0


def test_steps_stacks_and_tuning_are_the_apis_and_follow_the_window(reader, engine):
    reader.open(engine.port)
    assert not any("advise" in url or "stacks?" in url for url in reader.requested)
    reader.open_tab("Steps")
    assert_steps_agree(reader, engine.json("steps"))
    reader.open_tab("Tuning")
    assert_tuning_agrees(reader, engine.json("advise"))

    reader.open_tab("Host")
    assert_flame_agrees(reader)
    expect(reader.page.locator(".frame.folded")).to_have_text("⋯ 5 frames")
    assert "from 300 samples" in reader.text("#stacks .heading")
    reader.drag(0.2, 0.6)
    samples = engine.json("stacks", **reader.scope)["samples"]
    assert samples < 150 and f"from {samples} samples" in reader.text("#stacks .heading")
    reader.click(".frame:has-text('Scheduler.schedule')")
    frames = reader.page.locator(".frame").all_inner_texts()
    assert frames == ["Scheduler.schedule", "[garbage collection]"]


def test_a_finding_shows_its_stacks_and_opens_the_flame_graph(reader, engine):
    reader.open(engine.port)
    reader.click(".finding:has-text('the host is the limit')")
    assert reader.text(".finding-stack summary >> nth=0").startswith(f"60.0% in {MARKUP}")
    reader.page.click(".finding-stack summary >> nth=0")
    assert reader.text(".finding-stack li >> nth=1") == "apply_grammar_bitmask utils.py:88"
    assert_flame_agrees(reader)


def test_a_saved_page_has_every_tab(reader, engine, tmp_path):
    saved = tmp_path / "window.html"
    engine.warpwatch("export", "--output", saved)
    assert saved.stat().st_size < 2e6
    reader.page.goto(saved.as_uri())
    reader.settle()
    reader.open_tab("Tuning")
    assert_tuning_agrees(reader, engine.json("advise"))
    reader.open_tab("Host")
    assert_flame_agrees(reader)
    reader.open_tab("Steps")
    steps = engine.json("steps")
    assert_steps_agree(reader, steps)
    reader.click("tr.step >> nth=1")
    figures = dict(reader.rows(".small-figures div"))
    assert steps["slowest"][1]["duration_ns"] == shown(figures["time"])
    assert not any(url.startswith("http") for url in reader.requested)
    reader.page.goto("about:blank")


def test_a_step_opens_into_its_kernels_in_order(reader, warpwatch, tmp_path):
    warpwatch("import", write_trace(tmp_path / "trace.json", decode_loop(40)))
    with serving(warpwatch) as api:
        reader.open(api.port, "?tab=steps")
        reader.click("tr.step >> nth=0")
        step = api.json("steps", at=reader.query["step"][0])["step"]
        kernels = [kernel for run in step["runs"] for kernel in run["kernels"]]
        assert len(kernels) > 1
        for row, kernel in zip(reader.rows("tr.operation"), kernels, strict=True):
            assert (kernel["short_name"], kernel["each_ns"]) == (row[0], shown(row[2]))
        reader.click("text=Zoom to it")
        assert reader.span[0] <= seconds(step["start"]) < reader.span[1]
        reader.click("text=All steps")
        expect(reader.page.locator("tr.step").first).to_be_visible()


def test_an_old_recording_breaks_requests_down_and_says_what_it_lacks(reader, warpwatch):
    unpack(FORMAT_1, warpwatch.store)
    with serving(warpwatch) as api:
        reader.open(api.port, "?tab=requests")
        engine = api.json("report")["metrics"]["engine"]
        ttft = dict(reader.rows(".figures div"))["TTFT"].split(" p99")[0]
        assert engine["time_to_first_token_seconds"]["mean"] * 1e9 == shown(ttft)

        reader.click("text=By TTFT")
        slowest = api.json("requests", top=6, sort="first_token")["requests"]["slowest"]
        for row, request in zip(reader.rows("#requests tbody tr"), slowest, strict=True):
            assert request["first_token_ns"] == shown(row[3])
        decode = width_of(reader, ".breakdown i[title^=decode]") / width_of(reader, ".breakdown")
        expected = slowest[0]["breakdown"]["decode_ns"] / slowest[0]["duration_ns"]
        assert decode == pytest.approx(expected, abs=0.01)

        for tab, absence in [("Steps", "not known"), ("Host", "No stacks were sampled")]:
            reader.open_tab(tab)
            expect(reader.page.locator(".tab:visible .absent")).to_contain_text(absence)

        reader.click("text=Skip start-up")
        assert reader.query["from"] == [api.json("report")["startup_until"]]


def test_findings_and_the_main_lanes_fit_a_small_screen(reader, warpwatch):
    unpack(shared("data/incidents/seven-in-a-row/store.db.xz"), warpwatch.store)
    page = reader.page
    page.set_viewport_size({"width": 1366, "height": 700})
    with serving(warpwatch) as api:
        reader.open(api.port)
        for index, finding in enumerate(api.json("explain")["findings"][:3]):
            row = page.locator(".finding").nth(index)
            expect(row).to_be_in_viewport(ratio=1)
            expect(row.locator(".badge")).to_have_text(finding["severity"])
        for lane in ("first-token", "token-latency", "tokens", "load", "gpu"):
            expect(page.locator(f"#lane-{lane}")).to_be_in_viewport(ratio=0.9)
        assert reader.rows("#lane-gpu .levels") == [["100%", "50%", "0%"]]
        assert page.evaluate("document.documentElement.scrollWidth") <= 1366
        expect(page.locator(".finding").nth(3)).not_to_be_in_viewport(ratio=0.1)
        page.click("#all-findings")
        expect(page.locator(".finding").last).to_be_in_viewport(ratio=1)


def test_a_hang_is_red_wherever_it_shows(reader, warpwatch):
    unpack(shared("data/incidents/vllm-tp2-start-hang/store.db.xz"), warpwatch.store)
    with serving(warpwatch) as api:
        reader.open(api.port)
        reader.click("#episodes .critical")
        red = "rgb({}, {}, {})".format(*bytes.fromhex(reader.theme("bad")[1:]))
        for place in (".finding .badge", "#evidence .badge", "#episodes .critical"):
            expect(reader.page.locator(place).first).to_have_css("background-color", red)
        expect(reader.page.locator(".sentence strong")).to_have_css("color", red)
