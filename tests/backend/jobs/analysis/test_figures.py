import re

import pytest
from django.utils.html import strip_tags

from backend.bench.tunnels import tunnels
from tests.support.pages import charts_of, make_job
from tests.support.records import make_plan

pytestmark = pytest.mark.usefixtures("fresh_site")

UPLOAD = {"kind": "tcp", "direction": "upload"}
SIZES = [None, 1288, 1088, 888, 688, 488, 288, 88]
OPENVPN = {
    "tunnel": "openvpn",
    "options": {"cipher": ["aes-128-gcm", "aes-256-gcm"], "transport": ["udp", "tcp"]},
}
PLANS = {
    "every tunnel": {"tunnels": list(tunnels())},
    "sizes": {"tunnels": ["none", "gre"], "traffic": {"kind": "tcp", "payload_bytes": SIZES}},
    "directions": {"traffic": {"kind": "tcp", "direction": ["upload", "download", "simultaneous"]}},
    "settings": {
        "tunnels": ["none", "gre"],
        "settings": {"link_gro": [True, False], "tunnel_mtu": [1300, None]},
    },
    "topologies": {"topology": ["forwarding", "endpoint"], "traffic": {"kind": "tcp", "streams": [1, 4]}},
    "kinds": {
        "traffic": [
            {"kind": "tcp", "with_ping": [False, True]},
            {"kind": "udp", "rate_bps": [10**6, 10**7]},
            "udp-search",
            "ping",
        ]
    },
    "fraction": {
        "tunnels": ["none", OPENVPN],
        "traffic": [UPLOAD | {"payload": ["random", "compressible"]}, "ping"],
        "design": {"factors": ["cipher", "transport", "payload"], "fraction": 2},
    },
}


@pytest.fixture
def job_page(lab, member):
    def page(plan, results, state="finished"):
        return member.get(f"/jobs/{make_job(lab.testbed, plan, results, state=state).pk}/").text

    return page


def own_figure(case):
    """The case's number, in the unit of its chart."""
    if case.traffic.kind == "ping":
        return {"throughput_bps": None, "rtt_ms": case.number}
    size = case.traffic.payload_bytes or 1448
    return {"throughput_bps": case.number * 1e6, "packet_rate_pps": case.number, "payload_bytes": size}


@pytest.mark.parametrize("name", PLANS)
def test_each_case_has_a_cell_and_a_bar_of_its_own(job_page, name):
    plan = make_plan(repeats=1, **PLANS[name])
    page = job_page(plan, map(own_figure, plan.cases))

    found = []
    for table in re.findall(r'<table class="folding cases">(.*?)</table>', page, re.DOTALL):
        columns = re.findall(r'<th class="number">(.*?)</th>', table)
        for line in table.split('<th scope="row">')[1:]:
            heading, *cells = line.split("<td")
            for column, cell in zip(columns, cells, strict=True):
                for number in re.findall(r'id="case-(\d+)"', cell):
                    case = plan.cases[int(number) - 1]
                    assert column.lower() == str(case.traffic).lower()
                    assert f">{case.label}<" in heading.replace(" <span", "<")
                    found.append(case.number)
    assert sorted(found) == [case.number for case in plan.cases]

    charts, drawn = charts_of(page), []
    assert len({chart["title"] for chart in charts}) == len(charts)
    for chart in charts:
        names = [
            (group["label"], point["name"], point["x"])
            for group in chart["groups"]
            for point in group["points"]
        ]
        assert len(set(names)) == len(names)
        drawn += [
            (each["value"], group["label"].split(" · ")[0], each["caption"].split(";")[0])
            for group in chart["groups"]
            for each in group["points"]
            if each["value"]
        ]
    assert sorted(drawn) == [(case.number, case.label, str(case.traffic)) for case in plan.cases]


def test_a_size_sweep_is_drawn_against_the_payload_really_sent(job_page):
    plan = make_plan(tunnels=["none", "gre"], traffic=UPLOAD | {"payload_bytes": [None, 1448, 88]})
    sent = [1448, 1448, 88, 1424, 1424, 88]
    page = job_page(plan, [{"payload_bytes": size} for size in sent])
    [chart] = charts_of(page)
    assert chart["type"] == "lines"
    assert [[each["x"] for each in group["points"]] for group in chart["groups"]] == [
        [88, 1448, 1448],
        [88, 1424, 1424],
    ]
    assert page.count("really sent as 1424 B") == 1


def test_a_bar_that_differs_only_by_a_default_is_named_for_it(job_page):
    [chart] = charts_of(job_page(make_plan(traffic=UPLOAD | {"streams": [1, 4]}), []))
    assert [bar["name"] for bar in chart["groups"][0]["points"]] == ["1 stream", "4 streams"]


def test_a_search_is_given_in_packets_with_its_interval(job_page):
    found = {"throughput_bps": 10.24e6, "throughput_low_bps": 9.216e6, "throughput_high_bps": 11.264e6}
    plan = make_plan(traffic={"kind": "udp-search", "direction": "upload"})
    page = job_page(plan, [found | {"packet_rate_pps": 20_000, "bottleneck": "test-host"}])
    for text in (">at least 20,000 packets/s<", ">18,000 to 22,000 packets/s<", ">limit: a test host<"):
        assert text in page


def test_udp_shows_jitter_loss_and_the_round_trip_under_load(job_page):
    plan = make_plan(traffic={"kind": "udp", "rate_bps": 10**6, "with_ping": True})
    page = job_page(
        plan, [{"jitter_ms": 0.25, "loss_percent": 0, "rtt_ms": 14}, {"bottleneck": "router-core"}]
    )
    assert "jitter 0.250 ms, loss 0%" in strip_tags(page)
    assert "round trip under load 14.0 ms" in strip_tags(page)
    assert "at least 94" not in page
    by_axis = {
        chart["axis"]: [bar["text"] for bar in chart["groups"][0]["points"]] for chart in charts_of(page)
    }
    assert by_axis["Loss (%)"] == ["0%", "unknown"]
    assert by_axis["Round trip (ms)"] == ["14.0 ms", "unknown"]


def test_an_obsolete_cipher_is_labelled_in_table_and_chart(job_page):
    choice = {"tunnel": "openvpn", "options": {"cipher": ["aes-256-gcm", "bf-cbc"]}}
    page = job_page(make_plan(tunnels=choice, traffic=UPLOAD), [{}, {}])
    assert page.count(">Insecure<") == 1
    assert ["insecure" in group["label"] for group in charts_of(page)[0]["groups"]] == [False, True]


def test_cases_that_wait_for_their_next_turn_are_no_problem(job_page):
    partial = {"status": "partial", "message": "Too few trials."}
    page = job_page(make_plan(), [partial, partial], state="running")
    assert page.count("1 trial so far") == 2
    assert "Too few trials." not in page
