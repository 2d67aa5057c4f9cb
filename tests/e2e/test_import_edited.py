"""Traces that a person or a tool has edited: each reads right, or a warning names the value."""

import json

import pytest
from traces import START_S, decode_loop

BASE = f'"baseTimeNanoseconds": {START_S * 10**9}'
EVENTS = [event | {"ts": event["ts"] - START_S * 10**6 + 1} for event in decode_loop(3)]
TEXT = f'{{{BASE}, "distributedInfo": {{"rank": 3}}, "traceEvents": {json.dumps(EVENTS)}}}'


@pytest.fixture
def report(warpwatch):
    """The report and the warnings, with the first `old` of the trace replaced by `new`."""

    def run(old="", new=""):
        assert old in TEXT
        done = warpwatch("report", "--json", "-", input=TEXT.replace(old, new, 1))
        return json.loads(done.stdout), done.stderr

    return run


def with_value(member, value):
    return member, f"{member.split(':')[0]}: {value}"


@pytest.mark.parametrize(
    "member, values",
    [
        ('"dur": 6000', ['" 6000 "', "+6000", ".6e4", "6000."]),
        ('"device": 0', ['" 0"', "0.00", "0e0", '"00"', "+0", "null"]),
        ('"correlation": 2', ['" 2 "', "+2", "2.0", "0.2e1"]),
        ('"rank": 3', ['" 3"', "3.0"]),
        (BASE, [f'" {START_S}000000000"', "1.75e+18"]),
        ('"cat": "kernel"', ['" kernel "', '"KERNEL"']),
    ],
)
def test_other_spellings_of_a_value_change_nothing(report, member, values):
    expected, _ = report()
    for value in values:
        assert report(*with_value(member, value)) == (expected, ""), value


@pytest.mark.parametrize(
    "member, value, kernels",
    [
        ('"dur": 6000', '"6,000"', 8),
        ('"dur": 6000', '"."', 8),
        ('"ts": 6001', '"6 ms"', 8),
        ('"device": 0', '"NaN"', 9),
        ('"device": 0', '"0.5"', 9),
        ('"correlation": 2', '"0x2"', 9),
        ('"rank": 3', '"2.5"', 9),
        (BASE, '"1,750,000,000,000,000,000"', 9),
        ('"cat": "kernel"', '"kernel."', 8),
        ('"cat": "kernel"', '"\uff4b\uff45\uff52\uff4e\uff45\uff4c"', 8),
        ('"cat": "cuda_runtime"', '"xpu_runtime"', 9),
    ],
)
def test_a_value_that_cannot_be_read_is_quoted(report, member, value, kernels):
    old, new = with_value(member, value)
    answer, warnings = report(old, new)
    assert new in warnings and warnings.count("\n") == 1
    assert (answer["kernel_count"], [gpu["id"] for gpu in answer["gpus"]]) == (kernels, ["0"])


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ('"ph": "X", "cat": "kernel"', '"ph": "B", "cat": "kernel"', '"ph": "B"'),
        ('"ph": "X", "cat": "kernel"', '"cat": "kernel"', 'no "ph"'),
        ('"cat": "kernel", ', "", 'no "cat"'),
        ('"ts": 6001', '"ts": 0', 'no "ts" above 0'),
        ('"dur": 6000', '"dur": -1', 'no "dur" between'),
    ],
)
def test_a_kernel_that_is_left_out_is_counted(report, old, new, cause):
    answer, warnings = report(old, new)
    assert f"skipped 1, of which the first has {cause}" in warnings
    assert answer["kernel_count"] == 8


def test_a_time_that_is_days_off_is_pointed_out(report):
    assert "69 days apart" in report('"ts": 6001', '"ts": 6001000000000')[1]


def test_times_in_nanoseconds_are_not_blamed_on_the_profiler(warpwatch):
    events = [event | {"ts": event["ts"] * 1000} for event in decode_loop(3)]
    warnings = warpwatch("report", "-", input=json.dumps(events)).stderr
    assert "µs; skipped 18" in warnings and "ProfilerActivity" not in warnings
