"""The page in real Chromium. Any error or warning on its console fails a test."""

import json
import os
import re
import subprocess
from urllib.parse import urlsplit

import pytest
from browsing import Reader, launch, shown
from harness import BUILD, FORMAT_1, Warpwatch, seconds, shared, unpack
from incident import HOSTILE, MARKUP, SECONDS, record_incident
from playwright.sync_api import expect, sync_playwright
from running import RECORD, decode, started, use_standin_gpu
from test_api import serving
from traces import decode_loop, slowing_loop, write_trace

pytestmark = pytest.mark.xdist_group("chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()


@pytest.fixture
def reader(browser):
    with browser.new_context(
        viewport={"width": 1440, "height": 900},
        reduced_motion="reduce",
        timezone_id="Asia/Kolkata",
        permissions=["clipboard-read", "clipboard-write"],
    ) as context:
        reader = Reader(context.new_page())
        yield reader
        assert reader.complaints == []
        if reader.page.url != "about:blank":  # as after a test that was skipped
            assert {urlsplit(url).hostname for url in reader.requested} == {"127.0.0.1"}


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    warpwatch = Warpwatch(tmp_path_factory.mktemp("incident"))
    record_incident(warpwatch)
    with serving(warpwatch) as api:
        api.warpwatch = warpwatch
        yield api


def assert_amounts(rows, amounts):
    assert len(rows) == len(amounts) > 0
    for (_, share, calls, _, time), amount in zip(rows, amounts, strict=True):
        assert (amount["count"], amount.get("wall_ns", amount["time_ns"])) == (
            shown(calls),
            shown(time),
        )
        assert "share" not in amount or amount["share"] == shown(share)


def assert_page_agrees(reader, api):
    """The verdict, the figures and every row of GPU time are the API's, for the page's address."""
    report = api.json("report", **reader.scope)
    ((headline, reason),) = reader.rows(".sentence")
    assert f"{headline}: {reason.removesuffix('Skip start-up')}" == report["summary"]
    figures = dict(reader.rows(".figures div"))
    assert report["busy_share"] == shown(figures["GPU busy"])
    assert report["coverage"]["observed_share"] == shown(figures["observed"])
    if report["requests"]["count"]:
        assert report["requests"]["duration_ns"]["p99"] == shown(figures["request p99"])
    categories = reader.rows("tr.category")
    assert [row[0] for row in categories] == [category["name"] for category in report["categories"]]
    assert_amounts(categories, report["categories"])
    for category in reader.query.get("open", []):
        listed = api.json("report", category=category, top=10, **reader.scope)
        assert_amounts(reader.rows("tr.kernel"), listed["kernels"])
        if listed["other_kernels"]["names"]:
            assert_amounts(reader.rows("tr.tail"), [listed["other_kernels"]])


def test_from_tail_latency_to_attention_to_nvlink(reader, incident):
    page, findings = reader.page, incident.json("explain")["findings"]
    reader.open(incident.port)
    assert_page_agrees(reader, incident)
    assert page.locator(".finding .summary").all_inner_texts() == [f["summary"] for f in findings]

    latencies = incident.json("timeline", columns=SECONDS)["requests"]["p99_ns"]
    for second in (100, 160):
        reader.point((second + 0.5) / SECONDS)
        assert latencies[second] == shown(reader.legend("requests")["p99"])
    assert latencies[160] > 1.2 * latencies[100]
    assert reader.text("#cursor-time") == "20:39:40"

    reader.click(".finding:has-text('attention grew')")
    grew = next(finding for finding in findings if finding["kind"] == "category_grew")
    assert reader.span == pytest.approx(
        (seconds(grew["since"]) - 60, seconds(grew["until"])), abs=2
    )
    assert_page_agrees(reader, incident)
    expect(page.locator("#lane-gpu.evidence .stressed")).to_have_text("attention")
    expect(page.locator("#lane-requests.evidence")).to_be_visible()
    expect(page.locator("#evidence")).to_contain_text(grew["evidence"][0]["text"])
    band, plot = (page.locator(name).bounding_box() for name in ("#finding-band", "#overlay"))
    assert band["x"] == pytest.approx(plot["x"] + plot["width"] / 2, abs=plot["width"] / 50)

    reader.click(".finding:has-text('NVLink')")
    expect(page.locator("#lane-nvlink.evidence")).to_be_visible()
    reader.point(0.9)
    assert reader.legend("nvlink") == dict(
        sent="405 GB/s", received="405 GB/s", capacity="450 GB/s"
    )

    reader.navigate(page.go_back)
    page.reload()
    reader.settle()
    expect(page.locator(".finding[aria-pressed=true]")).to_contain_text("attention grew")

    reader.click("text=Compare with before")
    baseline = {name: value for name, value in reader.query.items() if name.startswith("baseline")}
    diff = incident.json("diff", **reader.scope, **baseline)
    rows = {row[0]: row[1:] for row in reader.rows("#comparison tbody tr")}
    assert diff["categories"][0]["name"] == "attention"
    assert diff["categories"][0]["before_ns"] == shown(rows["attention"][0])
    assert diff["categories"][0]["after_ns"] == shown(rows["attention"][1])
    assert diff["categories"][0]["change"] == shown(rows["attention"][2].lstrip("+"))


def test_a_recording_of_real_vllm_from_its_slowest_request_to_its_kernels(reader, warpwatch):
    unpack(FORMAT_1, warpwatch.store)
    with serving(warpwatch) as api:
        reader.open(api.port)
        assert "vLLM" in reader.text("#filters-title")
        assert_page_agrees(reader, api)
        findings = [finding["summary"] for finding in api.json("explain")["findings"]]
        assert reader.page.locator(".finding .summary").all_inner_texts() == findings

        reader.open_tab("Requests")
        reader.click("#requests tbody button >> nth=0")
        reader.open_tab("Kernels")
        reader.click("tr.category button:has-text('attention')")
        reader.click("#more")
        assert_page_agrees(reader, api)
        reader.open_tab("Coverage")
        cost = api.json("report", **reader.scope)["coverage"]["cost"]["probe_share"]
        assert cost == shown(re.search(r"(\S+) of its time", reader.text("#coverage"))[1])
        assert "of timing alone" in reader.text("#coverage")

        metrics = api.json("timeline", **reader.scope)["metrics"]
        middle = int((sum(reader.span) / 2 * 1000 - metrics["start_ms"]) // metrics["step_ms"])
        reader.point(0.5)
        for lane, line, name in [
            ("load", "running", "engine.running"),
            ("power", "drawn", "gpu.power_watts"),
        ]:
            assert metrics["series"][name]["values"][middle] == shown(reader.legend(lane)[line])


def test_a_real_vllm_trace_down_to_its_buckets(reader, warpwatch):
    warpwatch("import", shared("data/vllm/trace.json.gz"))
    with serving(warpwatch) as api:
        reader.open(api.port)
        reader.click("tr.category button:has-text('matmul')")
        assert_page_agrees(reader, api)
        reader.drag(0.3, 0.7)
        assert_page_agrees(reader, api)
        assert reader.text("#axis-note") == "10 ms a column"

        timeline = api.json("timeline", **reader.scope)
        reader.point(2.5 / timeline["count"])
        legend = reader.legend("gpu")
        for name, times in timeline["categories"].items():
            assert times[2] / 10e6 == shown(legend[name])


def test_a_real_change_is_found_and_shown(reader, warpwatch):
    warpwatch("import", shared("data/known-cause/attention-grows.json.gz"))
    with serving(warpwatch) as api:
        reader.open(api.port)
        reader.press("f")
        expect(reader.page.locator(".finding[aria-pressed=true]")).to_contain_text("attention grew")
        assert_page_agrees(reader, api)


def test_idle_and_unknown_time_differ_in_both_themes(reader, incident):
    reader.open(incident.port)
    reader.point(35 / SECONDS)
    assert reader.legend("gpu").items() >= {"unknown": "100%", "idle": "\N{EN DASH}"}.items()
    assert reader.legend("load") == {"running": "\N{EN DASH}"}
    reader.point(55 / SECONDS)
    assert reader.legend("gpu").items() >= {"unknown": "0%", "idle": "100%"}.items()

    idle_colours = set()
    for theme in ("dark", "light"):
        reader.page.keyboard.press("t")
        expect(reader.page.locator("html")).to_have_attribute("data-theme", theme)
        assert reader.colour("gpu", 55 / SECONDS, 0.5) == reader.theme("idle")
        assert reader.colour("gpu", 35 / SECONDS, 0.5) != reader.theme("idle")
        assert reader.colour("gpu", 0.51, 0.9) == reader.theme("attention")
        idle_colours.add(reader.theme("idle"))
    assert len(idle_colours) == 2


def test_the_odd_one_out_is_marked_and_leads_to_its_own_profile(reader, incident):
    reader.open(incident.port)
    assert [row[0] for row in reader.rows("#lane-heat .stressed")] == ["rank 2"]
    height = reader.page.locator("#lane-heat canvas").bounding_box()["height"]
    cells = [reader.colour("heat", 0.9, (31 + 15 * rank) / height) for rank in range(4)]
    assert cells == [reader.theme(name) for name in ("idle", "idle", "above", "idle")]

    reader.click("#lane-heat .stressed")
    assert reader.query["rank"] == ["2"]
    assert_page_agrees(reader, incident)
    reader.click("#chips button:has-text('rank 2')")
    assert "rank" not in reader.query


def test_a_slow_request_zooms_to_its_span(reader, incident):
    reader.open(incident.port)
    reader.open_tab("Requests")
    slowest = incident.json("requests", top=6)["requests"]["slowest"]
    for row, request in zip(reader.rows("#requests tbody tr"), slowest, strict=True):
        assert request["duration_ns"] == shown(row[-1])
    reader.click("#requests tbody button >> nth=0")
    assert reader.span == tuple(seconds(slowest[0]["window"][end]) for end in ("from", "to"))
    assert_page_agrees(reader, incident)


def test_kernels_are_sorted_and_searched(reader, incident):
    reader.open(incident.port)
    reader.click("th button:text-is('name')")
    names = [row[0] for row in reader.rows("tr.category")]
    assert names == sorted(names)
    reader.click("th button:text-is('name')")
    assert [row[0] for row in reader.rows("tr.category")] == names[::-1]

    reader.click("th button:text-is('time')")
    reader.page.keyboard.press("/")
    reader.navigate(reader.page.keyboard.insert_text, "ALLREDUCE")
    found = incident.json("report", kernel="allreduce")["kernels"]
    assert_amounts(reader.rows("tr.kernel"), found)
    assert len({row[0] for row in reader.rows("tr.kernel")}) == len(found)
    reader.navigate(reader.page.keyboard.type, "s")
    assert reader.query["kernel"] == ["ALLREDUCEs"]
    assert "No kernel" in reader.text("#kernels")


def test_keys_and_gestures_move_the_window(reader, incident):
    page, start = reader.page, seconds(incident.json("report")["window"]["from"])

    def span():
        return pytest.approx([time - start for time in reader.span], abs=1)

    reader.open(incident.port)
    reader.drag(100 / SECONDS, 20 / SECONDS)
    assert span() == [20, 100]
    page.mouse.move(0, 0)
    for key, expected in [("w", [40, 80]), ("d", [50, 90]), ("s", [30, 110])]:
        reader.press(key)
        assert span() == expected
    page.keyboard.press("ArrowRight")
    assert reader.legend("load") == {"running": "32"}
    reader.point(0.5)
    reader.navigate(page.mouse.wheel, page.locator("#overlay").bounding_box()["width"] / 4, 0)
    assert span() == [50, 130]

    page.keyboard.down("Shift")
    reader.drag(0.25, 0.5)
    page.keyboard.up("Shift")
    assert span() == [50, 130]
    assert seconds(reader.query["baseline-from"][0]) - start == pytest.approx(70, abs=1)
    expect(page.locator("#baseline-band")).to_be_visible()

    page.click("#range summary")
    page.fill("#range-from", "2025-06-15 20:38:10")
    page.fill("#range-to", "+100s")
    reader.press("Enter")
    assert "20:38:10 \N{EN DASH} 20:38:40" in reader.text("#range-title")
    reader.press("0")
    assert "3 min" in reader.text("#range-title")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Zoom in")


def test_hostile_names_stay_text_also_in_the_copied_command(reader, incident):
    page = reader.page
    reader.open(incident.port, "?open=other&group-by=model")
    page.click("#filters summary")
    reader.click("#filters .chip:has-text('model=')")
    page.keyboard.press("Escape")
    reader.point(150.2 / SECONDS, "events")
    for place in ("#filters-title", "#chips", "#kernels", "#incidents", "#lane-heat", "#tooltip"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1

    page.keyboard.press("c")
    expect(page.locator("#toast")).to_contain_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    assert not re.search(r"[\x00-\x1f\x7f-\x9f]", command)
    env = incident.warpwatch.env | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    done = subprocess.check_output(["bash", "-c", f"{command} --json"], env=env)
    assert reader.query["label"] == [f"model={HOSTILE}"]
    assert json.loads(done)["profile"]["window"] == incident.json("report")["window"]


def test_an_empty_store_then_two_recordings_compared(reader, warpwatch, tmp_path):
    page = reader.page
    with serving(warpwatch) as api:
        reader.open(api.port)
        expect(page.get_by_role("alert")).to_contain_text("Nothing has been recorded yet")
        warpwatch("import", write_trace(tmp_path / "old.json", decode_loop(60)))
        expect(page.locator(".sentence")).to_contain_text("GPU-bound")
        reader.excuse("status of 404")

        warpwatch("import", write_trace(tmp_path / "new.json", decode_loop(60, attention_us=4000)))
        reader.open(api.port)
        reader.drag(0.1, 0.9)
        assert "1 GPU" in reader.text("#filters-title")
        page.click("#compare summary")
        reader.click("#compare .choice:has-text('old.json')")
        rows = {row[0]: row[1:] for row in reader.rows("#comparison tbody tr")}
        assert rows["attention"][0] == "2 ms"
        assert float(rows["attention"][1].removesuffix(" ms")) == pytest.approx(4, rel=0.02)


def test_a_token_a_wrong_address_and_a_server_that_is_gone(reader, warpwatch, tmp_path):
    page, alert = reader.page, reader.page.get_by_role("alert")
    warpwatch("import", write_trace(tmp_path / "trace.json", slowing_loop()))
    with serving(warpwatch, env={"WARPWATCH_TOKEN": "sesame"}) as api:
        reader.open(api.port, f"?from={MARKUP}")
        for token, answer in [("barley", "refused"), ("sesame", MARKUP)]:
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(alert).to_contain_text(answer)
        reader.click("text=Show the newest recording")
        expect(page.locator(".finding")).to_contain_text("attention grew")
        assert not any("sesame" in url for url in reader.requested)
    reader.press("w")
    expect(alert).to_contain_text("does not answer")
    expect(page.locator("#lane-gpu")).to_be_visible()
    page.close()
    reader.excuse("status of 40[01]|ERR_CONNECTION")


def test_it_follows_a_run_until_the_reader_moves_away(reader, warpwatch):
    page, live = reader.page, reader.page.locator("#live")
    use_standin_gpu(warpwatch)
    with started(warpwatch, *RECORD, "--", *decode("steps=100000")) as run:
        reader.open(re.search(r"the page is at http://\S+:(\d+)", run.stderr.readline())[1])
        expect(page.locator("tr.category").first).to_be_visible()
        expect(live).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#range-title")).not_to_have_text(
            page.locator("#range-title").text_content()
        )
        for following in ("false", "true"):
            reader.press("l")
            expect(live).to_have_attribute("aria-pressed", following)
        page.close()
    reader.excuse("status of 404")
