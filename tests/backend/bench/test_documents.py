import json

import pytest

from backend.bench.devices import testbeds
from backend.bench.documents import decode, read_document
from backend.bench.errors import UserError
from backend.bench.plans import Plan

WIRING = """\
router: {address: 198.18.2.1, wan_address: 198.18.2.1}
server: {address: 198.18.2.2, test_address: 198.18.2.2, namespace: 007}
"""


def read_testbed(source):
    return read_document(testbeds.Testbed, source, "The testbed file")


@pytest.mark.parametrize("name", ["24.10", "007", "1e3", "1_000", "1:30.5", "no", "Off", ".inf"])
def test_a_name_that_looks_like_a_number_or_a_switch_keeps_its_spelling(name):
    assert read_document(Plan, f"name: {name}\ntunnels: none", "The plan").name == name


@pytest.mark.parametrize(
    ("written", "read"), [("Büro 🔧", "Büro 🔧"), ("half \ud83d", "half ?")], ids=range(2)
)
def test_text_that_json_has_escaped_reads_as_it_was_written(written, read):
    source = json.dumps({"name": "Lab 🔧", "description": written, "tunnels": "none"})
    plan = read_document(Plan, source, "The plan")
    assert (plan.name, plan.description) == ("Lab 🔧", read)


def test_a_namespace_keeps_its_leading_zeros():
    assert read_testbed(WIRING).server.namespace == "007"


@pytest.mark.parametrize("speed", ["1e9", "1.0e+9", "1_000_000_000", "1000000000"])
def test_a_link_speed_may_be_written_as_people_write_large_numbers(speed):
    speed_bps = read_testbed(f"{WIRING}link_speed_bps: {speed}").link_speed_bps
    assert (speed_bps, str(speed_bps)) == (10**9, "1000000000")


def test_a_number_loses_its_spelling_where_a_number_is_wanted():
    plan = read_document(Plan, "name: a\ntunnels: none\nduration_s: 010", "The plan")
    assert str(plan.duration_s) == "10"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("link_speed_bps: 1 Gbit/s", "without quotes, separators or a unit"),
        ("link_speed_bps: 100,000,000", "without quotes, separators or a unit"),
        ("link_speed_bps: yes", "should be a valid integer"),
        ("name:", "name: has no value"),
        ("name: a\u200db", "Remove character 2 (U+200D)"),
        ("name: desk: left", "line 3: a ':' is out of place"),
        ("name:desk\nformat: 1", "line 3: expected 'name: value', with a space"),
        ("name: 'desk\nformat: 1\n", "line 3: a bracket or a quote is not closed"),
        ("client: {address: a\nformat: 1\n", "line 3: a bracket or a quote is not closed"),
        ("client:\n    port: 1\n  user: a", "line 5: this does not fit the lines above"),
        ("---\nname: b", "line 3: a second document"),
        ('key_file: "C:\\keys"', "Use single quotes"),
        ("// by the window\nname: desk", "line 3: a comment starts with '#'"),
    ],
)
def test_a_slip_is_placed_and_given_its_cure(lines, message):
    with pytest.raises(UserError) as refusal:
        read_testbed(WIRING + lines)
    assert message in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["Büro;€\n", "é", "<?xml encoding='koi8-r'?>Gerät"])
def test_a_short_text_is_decoded_without_guessing(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(("data", "text"), [(b"", ""), (b"\xef\xbb\xbf", ""), (b"B\xfcro\x81", "Büro\x81")])
def test_any_bytes_are_decoded_without_a_word(data, text, caplog):
    assert (decode(data), caplog.text) == (text, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_file_is_read_as_its_mark_says(encoding):
    assert decode("\ufeffBüro;€".encode(encoding)) == "Büro;€"
    assert decode("\ufeff".encode(encoding)) == ""
