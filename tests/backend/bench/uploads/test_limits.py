"""All that a stranger sends is bounded, above what our own tools write."""

import json
import re

import pytest

from backend.bench import messages
from backend.bench.errors import UserError
from backend.bench.measure import generators
from backend.bench.plans import Plan
from backend.bench.plans.plan import MAX_REPEATS
from backend.bench.plans.sweeps import MAX_CASES
from backend.bench.readers.kernel import MAX_CORES
from backend.bench.results import caveats
from backend.bench.results.report_limits import check_sizes
from backend.bench.results.reports import Report
from backend.bench.tunnels import tunnels
from backend.bench.uploads import limits, redaction
from tests.support.costly_uploads import (
    MEASURED,
    RELEASE,
    SHEET,
    largest_plan,
    packed,
    report_of,
    trial,
    typed_result,
    workbook_with,
)
from tests.support.interpreting import read, results, tcp_run
from tests.support.records import make_result
from tests.support.tool_output import capture

SCHEMA = Report.model_json_schema()
MOST = {"array": limits.LINES, "object": 2000, "string": limits.UPLOAD_BYTES}
"""No field's limit is higher."""


def fields(schema, path=()):
    """The path and the type of each list, free object and text."""
    schema = SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for each in schema.get("anyOf", ()):
        yield from fields(each, path)
    for name, each in schema.get("properties", {}).items():
        yield from fields(each, (*path, name))
    if "items" in schema:
        yield from fields(schema["items"], (*path, 0))
    if isinstance(schema.get("additionalProperties"), dict):
        yield from fields(schema["additionalProperties"], (*path, "router"))
    if schema.get("type") in MOST and "properties" not in schema:
        yield path, schema["type"]


def holding(path, value):
    for part in reversed(path):
        value = [value] if part == 0 else {part: value}
    return value


def test_every_list_object_and_text_of_the_schema_has_a_limit():
    too_large = {
        "array": [0] * (MOST["array"] + 1),
        "object": dict.fromkeys(map(str, range(MOST["object"] + 1))),
        "string": "a" * (MOST["string"] + 1),
    }
    found = set(fields(SCHEMA))
    assert (("results", 0, "trials", 0, "load", "router", "cores"), "array") in found
    for path, kind in found:
        with pytest.raises(UserError, match=r"the limit is \d|more than 2000 results"):
            check_sizes(holding(path, too_large[kind]))


def entries(count):
    return {f"name {each}": "1" for each in range(count)}


@pytest.mark.parametrize(
    ("most", "make"),
    [
        (1024, lambda count: {"load": {"router": {"cores": [{"busy_percent": 1}] * count}}}),
        (30, lambda count: {"caveats": [{"code": "odd", "text": "Odd."}] * count}),
        (2000, lambda count: {"caveats": [{"code": "odd", "text": "a" * count}]}),
        (21_000, lambda count: {"message": "a" * count}),
        (2000, lambda count: {"trials": [trial(each + 1) for each in range(count)]}),
        (100_000, lambda count: {"trials": [trial(rtt_samples_ms=[1] * count)]}),
        (100, lambda count: {"options": entries(count)}),
        (100, lambda count: {"settings": entries(count)}),
        (100, lambda count: {"conditions": {"devices": {"router": {"tools": entries(count)}}}}),
        (20, lambda count: {"conditions": {"other": entries(count)}}),
        (200, lambda count: {"conditions": {"cipher": "a" * count}}),
        (2000, lambda count: {"firmware": {"distribution": "OpenWrt", "packages": entries(count)}}),
    ],
)
def test_a_field_is_taken_at_its_limit_and_refused_past_it(most, make):
    assert results(report_of([typed_result(**make(most))]))
    with pytest.raises(UserError, match=f"results, item 1, .*: {most + 1:,} .*, and the limit is {most:,}"):
        read(report_of([typed_result(**make(most + 1))]))


@pytest.mark.parametrize(
    ("said", "make"),
    [
        (
            "outside its trials, and the limit is 50,000",
            lambda: report_of([typed_result(caveats=[{"code": "odd", "text": "a" * 2000}] * 25)]),
        ),
        ("5,000 trials", lambda: report_of([typed_result(trials=[0] * 1667)] * 3)),
        (
            "100,000 JSON objects",
            lambda: report_of([typed_result(load={"router": {"cores": [{}] * 1000}})] * 100),
        ),
        (
            "50,000 values in its plan",
            lambda: report_of([typed_result()], plan={"tunnels": [[0] * 500] * 101}),
        ),
        (
            "characters of text",
            lambda: packed(report_of([typed_result(trials=[trial(raw_output="é" * 6_000_000)])])),
        ),
        (
            "500,000 characters",
            lambda: report_of([typed_result(trials=[trial(raw_output="a" * 500_001)])]),
        ),
        ("1,500,000 names and values", lambda: report_of([typed_result(cores=[0] * 1_500_000)])),
        ("800,000 names and values", lambda: '{"metadata":{"FLENT_VERSION":[' + "0," * 800_000 + "0]}}"),
        ("only ASCII", lambda: packed(tcp_run(94) + "\u0416{" + " " * 2**24)),
        ("no emoji", lambda: packed("\U0001f600" + " " * limits.UPLOAD_BYTES)),
        ("8 MiB", lambda: packed("Model,Mbit/s\nAcme R1,94\n" + "," * limits.UPLOAD_BYTES)),
        ("too many cells", lambda: workbook_with(SHEET, "</sheetData>", "<row/>" * 300_000, "utf-16")),
        (
            "beside its cells",
            lambda: workbook_with("xl/workbook.xml", "</bookViews>", "<workbookView/>" * 60_000),
        ),
    ],
)
def test_an_upload_past_a_total_is_refused_by_its_name(said, make):
    with pytest.raises(UserError, match=said):
        read(make())


def test_a_list_of_bad_entries_gives_one_error():
    with pytest.raises(UserError) as refusal:
        read(report_of([typed_result(trials=[trial(rtt_samples_ms=[-1] * 1000)] * 2)] * 2))
    assert str(refusal.value).count("\n- ") == 1


def test_text_that_redaction_makes_too_long_is_refused():
    with pytest.raises(UserError, match="the limit is 2,000"):
        read(report_of([typed_result(caveats=[{"code": "odd", "text": "a@b " * 500}])]))


def test_other_conditions_are_redacted_with_their_names():
    (result,) = results(
        report_of([typed_result(conditions={"other": {"via 10.9.8.7": "a@b", "id": "10.9.8.7"}})])
    )
    assert result.conditions.other == {"via [address]": "[user]@[host]", "id": "[address]"}


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(MEASURED),
        tcp_run(94),
        capture("iperf3-3.12-download.json"),
        (RELEASE / "transcript.txt").read_text(),
        "Model,Throughput (Mbit/s)\nAcme R1,94\n",
        workbook_with(SHEET, "</sheetData>", ""),
    ],
    ids=["report", "text", "json", "transcript", "csv", "xlsx"],
)
def test_every_reader_stops_when_its_time_is_up(data, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(limits, "READING_CPU_S", -1)
        with pytest.raises(UserError, match="of CPU time"):
            read(data)
    assert read(data).description


def test_the_most_that_the_engine_writes_is_within_the_limits():
    plan = Plan.model_validate(largest_plan())
    load = {
        key: {"cores": [{"busy_percent": 1}] * MAX_CORES} for key in ("client", "router", "server", "target")
    }
    message = messages.harmless("a " * 10**5)
    trials = [
        trial(each + 1, message=message, rtt_samples_ms=[1] * generators.MAX_PINGS)
        for each in range(MAX_REPEATS)
    ]
    trials[0] |= {"load": load, "raw_output": "a\n" * 2**21}
    fullest = make_result(load=load, message=f"99 of 100 trials gave a figure. {message}").model_dump(
        mode="json"
    )
    failed = caveats.with_caveat(make_result(), caveats.NO_CIPHER_SPEED, message).model_dump(mode="json")
    each_tunnel = [
        typed_result(options=each.options().model_dump(mode="json")) for each in tunnels().values()
    ]
    usual = MEASURED["results"][:1] * MAX_CASES

    assert len(plan.cases) > 0.99 * MAX_CASES
    check_sizes(
        {
            "plan": plan.model_dump(mode="json"),
            "results": [fullest | {"trials": trials}, failed, *each_tunnel, *usual],
        }
    )


def test_redaction_tries_no_pattern_on_a_line_of_figures():
    """That is what makes it fast."""
    output = capture("iperf3-3.12-download.json").partition('"intervals"')[2].partition("cpu_utilization")[0]
    shapes = re.sub(
        "[0-9]", "0", output + tcp_run(94).partition("[ ID]")[2].partition("iperf")[0]
    ).splitlines()
    assert len(shapes) > 50
    assert not [each for each in shapes if redaction._rules_for(each.encode())]


@pytest.mark.parametrize("before", ["", "a" * 300 + " ", "a\n" * 32_766, "\u0416 "], ids=len)
def test_redaction_is_the_same_wherever_a_line_stands(before):
    key = "-----BEGIN A-----\nA1b2\n-----END A-----"
    private = f'at 10.9.8.7\n"hostname":\n\t"attic"\nSer\u0131al: 7\n{key}\nat fd00::7'
    public = 'at [address]\n"hostname": "[host]"\nSer\u0131al: [serial]\n[key]\nat [address]'
    assert redaction.public_text(before + private) == before + public
