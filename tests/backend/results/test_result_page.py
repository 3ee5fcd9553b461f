import re

import pytest
from django.utils.html import strip_tags

from backend.bench.results.reports import Result
from tests.support.pages import make_job
from tests.support.records import NOON, make_full_result, make_result, make_testbed, store

pytestmark = pytest.mark.usefixtures("fresh_site")


@pytest.fixture
def page_of(client):
    return lambda result: client.get(f"/results/{store(result)[0].pk}/").text


def facts(page):
    pairs = re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page, re.DOTALL)
    return {name: " ".join(strip_tags(value).split()) for name, value in pairs}


def test_every_figure_is_shown(page_of):
    page = page_of(make_full_result())
    assert (
        facts(page).items()
        >= {
            "Packet rate": "4,320 packets/s",
            "Link utilisation": "53.5%",
            "Overhead of each packet, measured": "52.4 B calculated: 52 B",
            "Jitter": "0.250 ms",
            "Loss": "0.125%",
            "Round trip under load, mean": "12.5 ms 12.0 to 13.0 ms",
            "Round trip, 99th percentile": "31.0 ms",
            "Tunnel drops": "6 in 2 trials",
            "Reconnections": "2 in 2 trials",
            "Ceiling: the cipher alone, on one core": "189 Mbit/s this direction reached 25% of it",
            "Medium": "client on Wi-Fi",
            "Temperature": "61.5 °C",
            "Tunnel run by": "OpenVPN 2.6.3",
            "Governor": "schedutil",
            "Link offloads": "GRO off",
            "firewall": "off",
        }.items()
    )
    assert "all of its cores were busy" in page
    assert re.findall(r'<rect class="(\w+)" x="([\d.]+)" width="([\d.]+)"', page) == [
        ("usr", "0.0", "11.5"),
        ("sys", "11.5", "22.0"),
        ("softirq", "33.5", "61.0"),
        ("other", "94.5", "2.5"),
    ]


def test_what_is_unknown_is_not_zero_and_what_does_not_apply_is_left_out(page_of):
    page = page_of(make_result())
    shown = facts(page)
    assert "TCP upload, size unknown" in page
    assert {shown[name] for name in ("Packet rate", "Link utilisation", "Retransmits", "Governor")} == {
        "unknown"
    }
    assert not shown.keys() & {
        "Jitter",
        "Loss",
        "Tunnel drops",
        "Cipher",
        "Round trip, median",
        "Tunnel run by",
    }


def test_a_black_hole_gives_the_mtu_that_works_and_no_figure(page_of):
    trial = {"number": 1, "started_at": NOON, "status": "failed", "tool": "ping", "working_mtu": 1450}
    failed = make_result(status="failed", throughput_bps=None).model_dump() | {"trials": [trial]}
    page = page_of(Result(**failed))
    assert "got through had 1450 B" in page
    assert "Measurements" not in page


def test_insecure_and_at_least_stand_wherever_the_figure_does(client):
    [row] = store(make_result(tunnel="pptp", bottleneck="test-host", conditions={"security": "obsolete"}))
    for url in ("/", "/results/", f"/results/{row.pk}/", f"/models/{row.model_id}/"):
        page = client.get(url).text
        assert ">Insecure<" in page, url
        assert "at least 94.0 Mbit/s" in page, url


@pytest.mark.parametrize(("state", "is_open"), [("running", True), ("finished", False)])
def test_an_ok_result_of_an_open_job_says_that_it_may_gain_a_caveat(client, state, is_open):
    pk = make_job(make_testbed(), results=[{}], state=state).job_results.get().result_id
    assert ("may still add a caveat" in client.get(f"/results/{pk}/").text) is is_open
    assert client.get(f"/api/v1/results/{pk}").json()["may_gain_caveats"] is is_open


def test_a_packet_rate_that_the_link_limited_is_a_lower_bound(page_of):
    page = page_of(make_result(packet_rate_pps=8130, bottleneck="link"))
    assert facts(page)["Packet rate"] == "at least 8,130 packets/s"


def test_a_searchs_throughput_that_the_link_limited_is_a_lower_bound(page_of):
    page = page_of(make_result(traffic="udp-search", packet_rate_pps=8130, bottleneck="link"))
    assert facts(page)["Throughput"] == "at least 94.0 Mbit/s"
