import itertools
import json

import pytest
from click.testing import CliRunner

from workers.cli.main import main

PLAIN = "cipher,mtu,rate\naes,1500,30.5\nnone,1500,70.5\naes,1280,20.5\nnone,1280,60.5\n"
SPELLINGS = {
    "plain": PLAIN,
    "excel in Europe": "\ufeffsep=;\r\n" + PLAIN.replace(",", ";").replace(".", ",").replace("\n", ";;\r\n"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "title, gaps and total": "Runs of rate, again\n\n" + PLAIN.replace("\n", "\n\n") + "Total,,182\nBy me\n",
    "units row": PLAIN.replace("rate\n", "rate\n-,(B),Mbit/s\n"),
    "units in cells": PLAIN.replace(".5", ".5 Mbit/s"),
    "case and spaces": PLAIN.replace("rate", " Rate ").replace("aes,1280", "AES , 1280.0"),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in PLAIN.replace("rate", "rate\n-,-,-").split()
    ),
}


@pytest.fixture
def effects(tmp_path):
    def run(content, *arguments):
        (file := tmp_path / "runs.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, ["effects", str(file), "--response", "rate", *arguments])

    return run


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_file_is_read_however_it_was_saved(effects, name):
    assert json.loads(effects(SPELLINGS[name], "--json").stdout) == {
        "mean": 45.5,
        "effects": [
            {"factors": ["cipher"], "effect": -20, "percent": pytest.approx(1600 / 17)},
            {"factors": ["mtu"], "effect": 5, "percent": pytest.approx(100 / 17)},
            {"factors": ["cipher", "mtu"], "effect": 0, "percent": 0},
        ],
    }


@pytest.mark.parametrize(
    ("content", "arguments", "effect"),
    [
        ('size,rate\n"1,400",30.5\n64,10.5\n', [], 10),
        ("size;rate\n1.400;30,5\n64;10,5\n", [], 10),
        ("size;rate\n1 400;30\n64;10\n", [], 10),
        ("size;rate\n1.400;30\n64;10\n", ["--decimal-mark", ","], 10),
        ("size;rate\n1.400;30\n64;10\n", ["--decimal-mark", "."], -10),
        ("size;rate\n2.500;30\n1.500;10\n", [], 10),
        ("size,rate\n1.400,30\n64,10\n", [], -10),
    ],
)
def test_a_level_with_thousands_does_not_turn_its_effect_round(effects, content, arguments, effect):
    assert json.loads(effects(content, "--json", *arguments).stdout)["effects"][0]["effect"] == effect


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", [], "holds no table"),
        (b"PK\3\4", [], "save it as CSV"),
        (PLAIN.replace("rate", "rates"), [], "Did you mean 'rates'"),
        (PLAIN.replace("70.5", "n/a"), [], "Line 3, column rate: 'n/a' is not a number"),
        (PLAIN.replace("70.5", "1e999"), [], "Line 3, column rate"),
        (PLAIN.replace("70.5", "70,5"), [], "Line 3 has more cells"),
        (PLAIN.replace("70.5", '"70,5"'), [], "Use one decimal mark"),
        (PLAIN.replace(".5", " Mbit/s").replace("70 M", "1 G"), [], "another unit"),
        ("a;rate\nx;1.200\ny;950\n", [], "--decimal-mark"),
        ("size;rate\n64;10\n1.400;30\n", [], "column size: '1.400' may have decimals or thousands"),
        (PLAIN + "aes,1500,31\nnoen,1500,70\n", [], "'noen' (line 7)"),
        (PLAIN.replace("none,1280,60.5\n", ""), [], "Missing: none, 1280"),
        (PLAIN, ["--factors", "cipher,mut"], "There is no column 'mut'"),
        (PLAIN, ["--factors", "cipher,rate"], "leave the response out"),
    ],
)
def test_bad_input_gets_its_cause(effects, content, arguments, message):
    result = effects(content, *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(("mark", "mean"), [(",", 1075), (".", 475.6)])
def test_the_decimal_mark_settles_a_doubt(effects, mark, mean):
    assert (
        json.loads(effects("a;rate\nx;1.200\ny;950\n", "--decimal-mark", mark, "--json").stdout)["mean"]
        == mean
    )


def test_a_count_of_replications_is_no_factor(effects):
    content = "replicate,cipher,rate\n1,none,9\n2,none,11\n1,aes,3\n2,aes,5\n"
    answer = json.loads(effects(content, "--json", "--details").stdout)
    assert answer["factors"] == [{"name": "cipher", "low": "none", "high": "aes"}]
    assert answer["error_percent"] == pytest.approx(10)
    assert "-6.042 to +0.04243" in effects(content).stdout


def test_the_full_design_of_the_most_factors_is_analysed(effects):
    """Its sign table would have a billion entries."""
    runs = itertools.product((-1, 1), repeat=15)
    rows = (f"{','.join(map(str, run))},{100 + 7 * run[0] - 2 * run[3] * run[14]}\n" for run in runs)
    lines = effects(",".join("abcdefghijklmno") + ",rate\n" + "".join(rows)).stdout.splitlines()

    assert [line.split()[-2] for line in lines[18:21]] == ["+7", "-2", "+0"]
    assert lines[19].startswith("DO ")
    assert "These are the largest 1023 of 32767 effects. --json has all." in lines
