import csv
import io
import json

import pytest

from backend.bench.units import format_rate
from backend.common.tables import Column, Table, exported

COLUMNS = [Column("model", "Model"), Column("throughput_bps", "Throughput", format_rate), Column("tuned")]


def export(rf, wanted, *rows, table=""):
    request = rf.get("/leaderboard/", {"format": wanted, "tunnel": "gre", "table": table})
    return exported(request, Table("leaderboard", COLUMNS, rows))


def cells(response, **dialect):
    return list(csv.reader(io.StringIO(response.content.decode("utf-8-sig"), newline=""), **dialect))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\uff1d1", "a;=1+1"])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_text_that_a_spreadsheet_would_run_stays_text(rf, text, delimiter):
    _, row = cells(export(rf, "csv", {"model": text}), delimiter=delimiter)

    assert not any(cell.strip().startswith(("=", "+", "-", "@", "\uff1d")) for cell in row)
    assert text[-2:] in "".join(row)


def test_numbers_stay_numbers_and_unknown_stays_empty(rf):
    rows = [{"model": "Café", "throughput_bps": -2.5, "tuned": False}, {"model": "B"}]

    assert cells(export(rf, "csv", *rows))[1:] == [["Café", "-2.5", "false"], ["B", "", ""]]
    assert json.loads(export(rf, "json", *rows).content)["items"][1] == {
        "model": "B",
        "throughput_bps": None,
        "tuned": None,
    }


def test_markdown_holds_no_markup_of_a_submitters(rf):
    response = export(rf, "markdown", {"model": "A | [b](x)\n<i>", "throughput_bps": 94.2e6})

    assert response.content.decode().splitlines() == [
        "| Model | Throughput |",
        "| --- | --- |",
        r"| A \| \[b\](x) \<i\> | 94.2 Mbit/s |",
        "",
        "Source: <http://testserver/leaderboard/?tunnel=gre>",
    ]


def test_a_wrong_format_or_table_gets_a_message(rf):
    assert export(rf, "") is None
    assert b"Choose from: csv" in export(rf, "xls").content
    assert b"Did you mean 'leaderboard'" in export(rf, "csv", table="leaderbord").content
