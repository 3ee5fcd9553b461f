"""Any upload with any answers is understood, or refused with a message."""

import gzip
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from backend.bench.errors import UserError
from backend.bench.results.reports import Report
from backend.bench.tunnels import tunnels
from backend.bench.uploads.detection import ACCEPTED
from backend.bench.uploads.verification import contradictions
from tests.support.interpreting import read, tcp_run, udp_run

CAPTURES = Path(__file__).parents[1] / "captures"
TABLE = "Model,Firmware,Tunnel,Throughput\nExample Box v2,OpenWrt 23.05.5,WireGuard,92.9 Mbit/s\n"
REPORT = read(tcp_run(90) + tcp_run(92, 40002) + udp_run(50, 3, 40004)).report.model_dump_json()
SAMPLES = [
    tcp_run(90) + udp_run(50, 3, 40002),
    TABLE,
    REPORT,
    *(each.read_text() for each in sorted(CAPTURES.glob("*.*"))),
]
KEYS = [
    *("model", "soc", "firmware", "tunnel", "topology", "virtual", "port_speed", "medium", "client_side"),
    *(
        "runs_differ",
        "tunnel_2",
        "tunnel_cipher",
        "tunnel_dco",
        "tunnel_transport",
        "tunnel_method",
        "unheard_of",
    ),
]
ANSWER = st.text(st.characters(), max_size=30) | st.sampled_from(
    [
        *tunnels(),
        "yes",
        "bf-cbc",
        "tcp",
        "unknown",
        "\0",
        "a\ud800",
        "9" * 200,
        "x" * 10**5,
        "<b>x</b>",
        "v1",
        "vtun bf",
    ]
)
SEEDED = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def understood_or_refused(data, **answers):
    with suppress(UserError):
        interpretation = read(data, **answers)
        if report := interpretation.report:
            assert Report.model_validate_json(report.model_dump_json()) == report
            assert set(interpretation.evidence) == {each.id for each in report.results}
            assert all(isinstance(contradictions(each), list) for each in report.results)


@pytest.mark.parametrize(
    ("text", "kind"), [(tcp_run(90), "output"), (TABLE, "table"), (REPORT, "report")], ids=range(3)
)
def test_the_kind_is_told_by_the_content_packed_or_not(text, kind):
    assert read(text).upload_kind == kind
    assert read(gzip.compress(text.encode())) == read(text.encode("utf-16")) == read(text)


def test_a_workbook_goes_to_the_table_reader():
    workbook, file = Workbook(), io.BytesIO()
    for line in TABLE.splitlines():
        workbook.active.append(line.split(","))
    workbook.save(file)

    assert read(file.getvalue()).upload_kind == "table"
    with pytest.raises(UserError, match="xlsx"):
        read(b"PK\x03\x04 and no more")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "image"),
        (b"%PDF-1.7", "PDF"),
        (b"\x7fELF" + bytes(range(32)) * 9, "binary"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"https://example.org/paste/1", "link"),
        (b"root@OpenWrt:~# iperf3 -c server", "command alone"),
        (b"-ash: iperf3: not found", "not installed"),
        (b'{"download": 92}', "JSON"),
        (b"My router does about ninety.", "No measurement was recognised"),
    ],
)
def test_a_refusal_names_the_cause_and_what_is_accepted(data, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        read(data)

    assert ACCEPTED in str(refusal.value)


@pytest.mark.slow
@SEEDED
@given(st.sampled_from(SAMPLES), st.data())
def test_no_damage_crashes_it(sample, data):
    start = data.draw(st.integers(0, len(sample)))
    end = start + data.draw(st.integers(0, 30))
    patch = data.draw(st.binary(max_size=8) | st.sampled_from([b"0", b"-1", b"9" * 40, b"1e308", b"nan"]))

    understood_or_refused(sample.encode()[:start] + patch + sample.encode()[end:])


@pytest.mark.slow
@SEEDED
@given(st.dictionaries(st.sampled_from(KEYS), ANSWER, max_size=4))
def test_no_answer_is_more_than_a_problem(answers):
    interpretation = read(SAMPLES[0], **answers)

    assert interpretation.report or any(each.problem or each.required for each in interpretation.questions)
    understood_or_refused(SAMPLES[0], **answers)


@pytest.mark.slow
@SEEDED
@given(st.data())
def test_no_value_in_a_report_crashes_it(data):
    document = json.loads(REPORT)
    result = document["results"][0]
    part = data.draw(
        st.sampled_from([document, result, result["conditions"], result["model"], *result["trials"]])
    )
    values = [None, 0, -1, 1e308, 10**400, "", "\0", "\ud800", [], {}, True, "0001-01-01T00:00:00+14:00"]
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(st.sampled_from(values))

    understood_or_refused(json.dumps(document))
