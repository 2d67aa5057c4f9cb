"""A bundle and a saved page answer as their store does, even from the middle of an incident."""

import json
import re

import pytest
from harness import FORMAT_1, RELEASE, ROOT, shared, unpack

QUESTIONS = [
    *("report", "explain", "steps", "stacks", "advise"),
    *("requests", "metrics", "events", "timeline", "context"),
    "requests --sort first_token --top 1000",
    "report --phase decode",
]
IN_THE_PAUSES = ["--from", "2026-12-31T09:06:52.306Z", "--to", "2026-12-31T09:06:57.2Z"]


@pytest.fixture
def warpwatch(warpwatch):
    """These ask many questions, and other tests read bundles under the sanitizers."""
    warpwatch.program = RELEASE / "warpwatch"
    return warpwatch


def assert_same_answers(warpwatch, window, folder):
    """Gives the kinds of the findings."""
    bundle = folder / "window.warpwatch"
    warpwatch("export", *window, "--output", bundle)
    for question in map(str.split, QUESTIONS):
        got = warpwatch(*question, "--json", bundle).stdout.replace(f" {bundle}", "")
        assert json.loads(got) == warpwatch.json(*question, *window), question
    assert warpwatch("explain", bundle, *window).stdout == warpwatch("explain", *window).stdout
    for form in ("csv", "chrome"):
        files = [warpwatch("export", "--format", form, *s).stdout for s in ([bundle], window)]
        assert files[0].splitlines() == files[1].splitlines(), form

    findings = warpwatch.json("explain", *window)["findings"]
    dated = [(finding["kind"], finding["since"], finding["summary"]) for finding in findings]
    for source in (window, [bundle], [*window, "--anonymous"]):
        page = warpwatch("export", "--format", "html", *source).stdout
        saved = json.loads(re.search(r'id="saved-answers">(.*?)</script>', page, re.S)[1])
        shown = saved["once"]["answers"]["explain"]["findings"]
        assert [
            (finding["kind"], finding["since"], finding["summary"]) for finding in shown
        ] == dated
        slowest = saved["views"][0]["answers"]["slowest"]["requests"]
        assert slowest == warpwatch.json("requests", "--top", 6, *window)["requests"]
    return [finding["kind"] for finding in findings]


def test_steps_stacks_and_taps(warpwatch, tmp_path):
    warpwatch.env["WARPWATCH_STORE"] = str(ROOT / "demo/pauses.warpwatch")
    assert "gc_pause" in assert_same_answers(warpwatch, IN_THE_PAUSES, tmp_path)


def test_a_store_of_the_first_release(warpwatch, tmp_path):
    unpack(FORMAT_1, warpwatch.store)
    window = ["--from", "2026-12-25T13:16:40.004Z", "--to", "2026-12-25T13:16:50.5Z"]
    assert_same_answers(warpwatch, window, tmp_path)


def test_a_window_that_begins_in_start_up(warpwatch, tmp_path):
    unpack(FORMAT_1, warpwatch.store)
    window, bundle = ["--from", "+20s", "--to", "2026-12-25T13:16:50.5Z"], tmp_path / "a.warpwatch"
    warpwatch("export", *window, "--output", bundle)
    answer = warpwatch.json("advise", bundle)
    assert "start-up is left out" in str(answer)
    assert answer == warpwatch.json("advise", *window)


def test_a_straggler_that_began_before_the_window(warpwatch, tmp_path):
    unpack(shared("data/incidents/vllm-tp2/store.db.xz"), warpwatch.store)
    window = ["--from", "1798699770", "--to", "1798699779.4"]
    assert assert_same_answers(warpwatch, window, tmp_path)[0] == "straggler"


def test_a_short_saved_page_has_no_readings_from_outside(warpwatch):
    window = [ROOT / "demo/pauses.warpwatch", "--from", "2026-12-31T09:06:48.1Z"]
    window += ["--to", "2026-12-31T09:06:48.4Z"]
    assert warpwatch.json("timeline", *window)["metrics"]["count"] == 3
    page = warpwatch("export", "--format", "html", *window).stdout
    saved = json.loads(re.search(r'id="saved-answers">(.*?)</script>', page, re.S)[1])
    assert {view["answers"]["timeline"]["metrics"]["count"] for view in saved["views"]} == {1}


def test_a_part_of_a_bundle_says_what_it_lacks(warpwatch, tmp_path):
    bundle = tmp_path / "window.warpwatch"
    warpwatch("export", ROOT / "demo/pauses.warpwatch", *IN_THE_PAUSES, "--output", bundle)
    missing = warpwatch.json("explain", bundle, "--last", "2s")["missing"]
    assert any("nothing from before 09:06:52" in sentence for sentence in missing)
    earlier = warpwatch.json("report", bundle, "--last", "5s", "--to", IN_THE_PAUSES[1])
    assert earlier["kernel_count"] == 0
