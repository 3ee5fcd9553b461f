import json

import pytest
from click.testing import CliRunner

from tests.support.tool_output import OUTSIDE, capture
from workers.cli.main import main

FIGURES = (
    "direction",
    "receiver_bps",
    "sender_bps",
    "streams",
    "retransmits",
    "jitter_ms",
    "loss_percent",
    "rtt_avg_ms",
)


def parse(*arguments, text=None):
    return CliRunner().invoke(main, ["parse", *map(str, arguments)], input=text)


def test_outside_samples_read_as_expected():
    if not OUTSIDE.is_dir():
        pytest.skip("no folder of outside samples")
    for name, expected in json.loads((OUTSIDE / "expected.json").read_text()).items():
        read = json.loads(parse(OUTSIDE / "files" / name, "--json").stdout)

        for key in ("tool", "protocol", "outcome"):
            assert read[key] == expected[key], name
        assert {run["tool"] for run in read["runs"]} == {expected["tool"]}, name
        assert [{key: each[key] for key in FIGURES if key in each} for each in read["measurements"]] == [
            {
                key: value if key == "direction" else pytest.approx(value, rel=1e-4)
                for key, value in each.items()
            }
            for each in expected["measurements"]
        ], name
        assert all(cell in read["openssl"] for cell in expected.get("openssl", [])), name
        assert read["wg_bench"] == bool(read["model"]) == name.startswith("wg-bench"), name


def test_of_several_tools_the_top_level_is_about_the_throughput():
    text = capture("ping-busybox.txt") + capture("iperf3-3.12-reverse.txt")

    read = json.loads(parse("-", "--json", text=text).stdout)

    assert (read["tool"], read["outcome"], len(read["measurements"])) == ("iperf3", "ok", 1)
    assert [run["tool"] for run in read["runs"]] == ["ping", "iperf3"]


def test_the_table():
    result = parse("-", text=capture("iperf3-3.12-reverse.txt") + capture("iperf3-3.12-refused.json"))

    assert result.stdout.splitlines() == [
        "Run  Tool        Outcome  Direction  Streams  Received     Sent         Retransmits",
        "1    iperf3 tcp  ok       reverse    1        20.4 Mbit/s  20.4 Mbit/s  0",
        "2    iperf3      failed   -          -        -            -            -",
        "Run 2: unable to connect to server: Connection refused",
    ]
    assert result.exit_code == 0


def test_other_text_is_refused():
    result = parse("-", "--json", text="hello")

    assert (result.exit_code, result.stdout) == (1, "")
    assert "Found no output of iperf3" in result.stderr
