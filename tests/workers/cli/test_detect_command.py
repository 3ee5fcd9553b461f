import json
import os
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from workers.cli.main import main

SHARED = Path(os.environ.get("TUNNELBENCH_SAMPLES", Path(__file__).parents[4] / "shared")) / "regressions"
HEADER = "series,run,value\n"


def halving(names, series="wg"):
    """From the fourth run on, in shuffled rows."""
    rows = [f'{series},"{name}",{200.4 if at < 3 else 100.2}\n' for at, name in enumerate(names)]
    random.Random(1).shuffle(rows)
    return "".join(rows)


@pytest.fixture
def detect(tmp_path):
    def run(content, *arguments):
        (file := tmp_path / "runs.csv").write_text(content)
        return CliRunner().invoke(main, ["detect", str(file), *arguments])

    return run


@pytest.mark.parametrize(
    "names",
    [
        [7, 8, 9, 10, 25, 100],
        ["007", "008", "009", "010", "011"],
        ["2024-12-29", "2024-12-30", "2024-12-31", "2025-01-01", "2025-01-05"],
        [
            "2024-01-01T01:00Z",
            "2024-01-01T02:00Z",
            "2024-01-01T06:00+03:00",
            "2024-01-01T04:00Z",
            "2024-01-02",
        ],
        ["30.12.2024", "31.12.2024", "01.01.2025", "02.01.2025", "01.02.2025"],
        ["12/30/24", "12/31/24", "1/1/25 2:00 AM", "1/2/25", "2/1/25"],
        ["30 Mar 2024", "31 March 2024", "1 Apr 2024", "2 Apr 2024", "1 May 2024"],
        ["22.03.9", "22.03.10", "23.05.0-rc2", "23.05.0", "23.05.1"],
        ["r998-6df0e3d02a", "r999-0df0e3d02a", "r1000-fdf0e3d02a", "r1001-1df0e3d02a", "r1002-2df0e3d02a"],
        ["night-8", "night-9", "night-10", "night-11", "night-12"],
    ],
)
def test_runs_are_ordered_and_named_as_the_file_names_them(detect, names):
    [change] = json.loads(detect(HEADER + halving(names), "--json").stdout)["wg"]
    assert (change["run"], change["before"], change["change_percent"]) == (names[3], 200.4, -50)


def test_every_series_is_a_key(detect):
    rows = "short,1,5\nfailed,1,\nfailed,2,NaN\n" + "".join(
        f"zero,{run},0\nsame,{run},7\n" for run in range(9)
    )
    result = detect(HEADER + rows + halving(range(6), "total") + "Total,,99\n", "--json")
    counts = {series: len(changes) for series, changes in json.loads(result.stdout).items()}
    assert counts == {"short": 0, "failed": 0, "zero": 0, "same": 0, "total": 1}
    assert "line 3, 4, 29." in result.stderr


def test_a_rise_from_zero_has_no_percentage(detect):
    content = HEADER + halving(range(6)).replace("200.4", "0")
    assert json.loads(detect(content, "--json").stdout)["wg"][0]["change_percent"] is None
    assert "from zero" in detect(content).stdout


def test_series_spelt_alike_are_pointed_out(detect):
    assert "'wg' and 'WG' are taken as two series" in detect(HEADER + "wg,1,5\nWG,2,5\n").stderr


def test_the_table(detect):
    lines = detect(HEADER + halving(range(6), "[red]wg") + "gre,1,5\n").stdout.splitlines()
    assert lines[1].split()[:5] == ["[red]wg", "3", "200.4", "100.2", "-50.0%"]
    assert lines[-1].startswith("1 of 2 series changed")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("series,night,value\na,1,2\n", "no column 'run'. Choose from: series, night"),
        (HEADER + "a,1,fast\n", "Line 2, column value: 'fast' is not a number"),
        (HEADER + "a,1,-1\n", "Line 2, column value: -1 is negative"),
        (HEADER + "a,,1\n", "Line 2, column run: the cell is empty"),
        (HEADER + "a,01/02/2024,1\na,02/01/2024,1\n", "could be the earlier"),
        (HEADER + "a,1.9,1\na,1.10,1\n", "could be the earlier"),
        (HEADER + "a,1,1\na,6df0e3d,1\n", "Series 'a': The run '6df0e3d' has no place"),
        (HEADER + "a,1,1\na,2024-01-01,1\n", "named in several ways"),
    ],
)
def test_a_wrong_file_is_explained(detect, content, message):
    result = detect(content)
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the histories with known changes")
def test_the_score_on_histories_with_known_changes():
    found = json.loads(CliRunner().invoke(main, ["detect", str(SHARED / "histories.csv"), "--json"]).stdout)
    truth = json.loads((SHARED / "truth.json").read_text())
    known = [(series, run) for series, each in truth.items() for run in each["changes"]]
    hits = sum(any(abs(change["run"] - run) <= 1 for change in found[series]) for series, run in known)
    reported = sum(map(len, found.values()))
    assert reported - hits <= 5
    assert 2 * hits / (reported + len(known)) >= 0.96


@pytest.mark.parametrize(
    ("said", "make"),
    [
        ("500,000 lines", lambda: HEADER + "wg,1,94\n" * 500_000),
        ("500,000 lines", lambda: HEADER + "wg,1,94\r" * 500_001),
        ("3,000,000 cells", lambda: HEADER + ("wg,1,94" + "," * 1000 + "\n") * 3000),
        ("3,000,000 cells", lambda: "series,run,value" + ",a" * 10_000 + "\n" + "wg,1,94\n" * 1000),
        ("100,000 runs", lambda: HEADER + "".join(f"{each % 2},{each // 2},9\n" for each in range(100_001))),
        ("Line 3: a quote is not closed", lambda: HEADER + 'wg,1,94\nwg,2,"' + "9" * 200_000),
    ],
)
def test_a_file_past_a_limit_is_refused_by_its_name(detect, said, make):
    result = detect(make())
    assert (result.exit_code, said in result.stderr) == (1, True)


def test_a_quote_that_swallows_rows_is_refused(detect):
    result = detect('series,run,value,note\nwg,1,94,"cold\nwg,2,94,\nwg,3,50,\n')
    assert (result.exit_code, "Line 2: a quote is not closed" in result.stderr) == (1, True)
