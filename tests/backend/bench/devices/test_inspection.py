"""What a device's diagnostics mean. The outputs here are made up."""

from ipaddress import IPv4Address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import (
    Expectation,
    ExpectedPort,
    Usual,
    judge_baseline,
    judge_device,
    read_diagnostics,
)
from backend.bench.devices.sections import Sections

GIGABIT = 10**9
BUSY = "cpu  0 0 0 0 0 0 0 0 0 0\ncpu  70 0 10 15 5 0 0 0 70 0"


def verdicts(sections=None, *, up=True, addresses=("198.18.2.1/24",), tmp=10**7, is_router=True, **port):
    facts = Facts(
        model={"name": "model"},
        firmware={"distribution": "OpenWrt"},
        interfaces=[{"name": "wan", "up": up, "addresses": addresses}],
        tmp_free_bytes=tmp,
    )
    expected = Expectation([ExpectedPort(IPv4Address("198.18.2.1"), ("server",), **port)], is_router, "lab")
    findings = judge_device(read_diagnostics(Sections(sections or {}), facts), expected)
    return [
        (
            each.key.split()[0],
            "quarantine" if each.quarantines else "excused" if each.is_excused else each.outcome,
        )
        for each in findings
        if each.outcome != "ok"
    ]


@pytest.mark.parametrize(
    ("hardware", "port", "verdict"),
    [
        ("wan 1000 full", {"speed_bps": GIGABIT, "duplex": "full"}, None),
        ("wan 100 full", {}, None),
        ("wan 100 full", {"speed_bps": GIGABIT}, "quarantine"),
        ("wan 1000 full\nwan 100 half", {"speed_bps": GIGABIT, "duplex": "full"}, None),
        ("wan 10 half", {"speed_bps": GIGABIT, "peers_are_ready": False}, "excused"),
        ("wan 54 half", {"speed_bps": GIGABIT, "is_wifi": True}, None),
        ("wan 100 half", {"duplex": "full"}, "quarantine"),
        ("wan 100 half", {}, "warning"),
        ("wan 100 half", {"duplex": "half"}, None),
        *(
            (f"wan {unknown} unknown", {"speed_bps": 100 * GIGABIT}, None)
            for unknown in (-1, 0, 65535, 2**32 - 1)
        ),
        ("", {"up": False}, "warning"),
        ("", {"up": False, "peers_are_ready": False}, "excused"),
        ("", {"up": False, "addresses": [], "interface": "wan"}, "warning"),
        ("", {"addresses": [], "interface": "wan"}, "failed"),
        ("", {"addresses": []}, "warning"),
        ("", {"addresses": ["198.18.2.77/24"], "interface": "wan"}, "warning"),
    ],
)
def test_a_port(hardware, port, verdict):
    assert verdicts({"hardware": hardware}, **port) == ([("port", verdict)] if verdict else [])


@pytest.mark.parametrize(
    ("sections", "options", "expected"),
    [
        ({"switched_off": "wan"}, {"up": False, "peers_are_ready": False}, [("port", "failed")]),
        ({"iperf": "7 iperf3 -s -D"}, {}, []),
        ({"iperf": "7 iperf3 -uc host"}, {}, [("load", "failed")]),
        ({"iperf": "7 iperf3 --client host"}, {"is_router": False}, [("load", "warning")]),
        ({"load": BUSY}, {}, [("load", "failed")]),
        ({"load": BUSY.replace(" 15 ", " 900 ")}, {}, []),
        ({}, {"tmp": 10**6}, [("tmp", "warning")]),
        ({}, {"tmp": 0}, [("tmp", "failed")]),
        ({}, {"tmp": None}, []),
        ({"names": 'accept comment "tb0123abcd"'}, {}, [("leftovers", "failed")]),
        ({"names": "mytb0123abcd\ntb0123abcd9"}, {}, []),
        (
            {"routes": "198.19.0.0/16 dev eth0\nlocal 198.19.0.1 dev eth0\ndefault via 198.19.0.9 dev eth0"},
            {},
            [],
        ),
        ({"processes": "7 sleep 90\n8 -ash"}, {}, []),
        ({"folder": "/tmp/tunnelbench-1", "holder": "lab-3-ab"}, {}, [("leftovers", "failed")]),
        (
            {"folder": "/tmp/tunnelbench-1", "holder": "other-3-ab", "load": BUSY},
            {},
            [("leftovers", "warning")],
        ),
    ],
)
def test_the_rest_of_a_device(sections, options, expected):
    assert verdicts(sections, **options) == expected


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text())
def test_any_answer_can_be_judged(text):
    names = ["hardware", "folder", "names", "routes", "processes", "iperf", "load"]
    assert {key for key, _ in verdicts(dict.fromkeys(names, text))} <= {"leftovers", "load"}


@pytest.mark.parametrize(
    ("rate_mbps", "is_steady", "outcome"),
    [(90, True, "ok"), (80, True, "warning"), (60, True, "failed"), (30, False, "ok"), (1, False, "warning")],
)
def test_a_baseline_is_compared_with_the_median(rate_mbps, is_steady, outcome):
    usual = Usual([{"upload": each * 1e6} for each in (95, 100, 900)], is_steady)
    [finding] = judge_baseline({"upload": rate_mbps * 1e6}, usual)
    assert (finding.outcome, finding.quarantines) == (outcome, outcome == "failed")
