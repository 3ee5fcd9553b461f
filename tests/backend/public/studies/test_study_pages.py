import html
import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backend.public.models import ModelSummary
from backend.public.studies.predictions import predictions_for
from backend.public.studies.transcripts import studies
from backend.results.aggregates.refresh import refresh_all
from backend.results.models import Result
from tests.support.records import make_result, make_user, store

V9 = "/studies/wr841n-v9-tunnels/"
CONCLUSIONS = {
    "wr841n-v9-tunnels": ["OpenVPN takes 333 µs", "17 results beat no tunnel, IPIP by 2.1 times"],
    "wr841n-v8-forwarding": ["88.6 to 93.0 Mbit/s", "18,803 packets/s", "4,411 through"],
    "wrt54gl-factorial": ["explains 84.41%", "falls by 3.54 Mbit/s", "explains 86.16%", "I = ABCDE"],
    "openvpn-gigabit": ["80% with Blowfish, 25% with AES-128, 22% with AES-256"],
    "ovs-overlays": ["1.08 to 1.15 Gbit/s", "black hole: 759 bit/s"],
}


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(strip_tags(response.text)).split())


@pytest.mark.slow
def test_each_page_has_its_results_conclusions_exports_and_preset(client, published):
    listed = client.get("/studies/").text
    for slug, study in studies().items():
        url = f"/studies/{slug}/"
        assert url in listed
        with CaptureQueriesContext(connection) as queries:
            page = client.get(url)
        # Its results, and their samples for the predictions and for the conclusions.
        assert len(queries) <= 3
        assert all(str(entry.result.id) in page.text for entry in study.entries)
        for expected in [*CONCLUSIONS[slug], f"tunnelbench measure {slug} --testbed", "tunnels: - none"]:
            assert expected in words(page)
        assert len(client.get(url, {"format": "json"}).json()["items"]) == len(study.entries)
        for table in re.findall(r"format=csv&amp;table=([\w-]+)", page.text):
            for kind in ("csv", "markdown"):
                assert client.get(url, {"format": kind, "table": table}).text.count("\n") > 3


@pytest.mark.slow
def test_a_page_is_drawn_from_the_database(client, published):
    Result.objects.filter(tunnel="pptp", payload_bytes=88).update(throughput_bps=4.44e6)
    Result.objects.filter(tunnel="pptp", payload_bytes=288).update(visibility="withdrawn")
    page = client.get(V9)
    chart = json.loads(html.unescape(re.search(r'data-chart="([^"]+)"', page.text)[1]))
    [pptp] = [group for group in chart["groups"] if group["tunnel"] == "pptp"]
    assert [(point["x"], point["value"]) for point in pptp["points"][:2]] == [(88, 4.44), (488, 22.4)]
    assert "4.44 Mbit/s" in words(page)
    assert "13.9 Mbit/s" not in words(page)
    Result.objects.filter(jitter_ms=7).update(visibility="withdrawn")
    assert "no conclusions are drawn" in words(client.get("/studies/wrt54gl-factorial/"))


def test_an_empty_site_says_how_to_load_them(client, db):
    for url in ["/studies/", *(f"/studies/{slug}/" for slug in studies())]:
        assert "tunnelbench prepare" in words(client.get(url))
    assert client.get("/studies/other/").status_code == 404


@pytest.mark.slow
def test_any_size_is_predicted_or_refused(client, published):
    rows = client.get(V9, {"payload_bytes": 1000, "format": "json", "table": "predictions"}).json()["items"]
    [openvpn] = [row for row in rows if row["tunnel"].startswith("OpenVPN")]
    assert openvpn["asked_predicted_bps"] == pytest.approx(8000 / (333e-6 + 58.7e-6), rel=0.002)
    assert "At 1000 B" in words(client.get(V9, {"payload_bytes": 1000}))
    assert "outside the measured sizes" in words(client.get(V9, {"payload_bytes": 10}))
    assert "does not fit one packet" in words(client.get(V9, {"payload_bytes": 5000}))

    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["0", "-1", "nan", "9" * 5000, "\0"]) | st.text().map("x{}".format))
    def refuses(text):
        assert "errorlist" in client.get(V9, {"payload_bytes": text}).text
        assert client.get(V9, {"payload_bytes": text, "format": "csv"}).status_code == 400

    refuses()


def sweep(packet_s=100e-6, **fields):
    return [
        make_result(payload_bytes=size, throughput_bps=8 * size / packet_s, **fields)
        for size in (100, 400, 800, 1200)
    ]


def test_a_sweep_never_mixes_set_ups(db, django_assert_num_queries):
    model = store(
        *sweep(), *sweep(200e-6, direction="download"), *sweep(300e-6, firmware={"distribution": "Other"})
    )[0].model
    store(*sweep(1e-6, traffic="udp"), *sweep(1e-6, bottleneck="test-host"), *sweep(1e-6, status="failed"))
    store(*sweep(1e-6, tunnel="gre")[:3])
    refresh_all()
    with django_assert_num_queries(2):
        found = [
            (round(each.per_packet_us), str(each.example.firmware))
            for each in predictions_for(ModelSummary.objects.get(model=model))
        ]
    assert [cost_us for cost_us, _ in found] == [100, 200, 300]
    assert found[-1][1] == "Other"


def test_one_submitter_has_one_vote_in_a_sweep(db):
    for _ in range(2):
        model = store(*sweep(), submitter=make_user())[0].model
    store(*sweep(1e-6), *sweep(1e-6), *sweep(1e-6), submitter=make_user())
    refresh_all()
    assert [round(each.per_packet_us) for each in predictions_for(ModelSummary.objects.get(model=model))] == [
        100
    ]


def test_a_link_of_unknown_speed_does_not_pass_for_the_routers_cost(db):
    model = store(*sweep(), make_result(payload_bytes=1400, throughput_bps=94e6, bottleneck="link"))[0].model
    refresh_all()
    [found] = predictions_for(ModelSummary.objects.get(model=model))
    assert (found.per_packet_us, found.per_byte_ns) == pytest.approx((100, 0), abs=1e-6)
    assert found.forecast(1400).is_outside_the_sweep


@pytest.mark.slow
def test_a_study_says_which_rates_are_the_senders(client, published):
    url = "/studies/ovs-overlays/"
    assert "two virtual machines (as the sender saw it)" in words(client.get(url))
    assert {each["measured_by"] for each in client.get(url, {"format": "json"}).json()["items"]} == {"sender"}
    assert "segment size (partly as the sender saw it)" in words(client.get(V9))
    assert "sender saw it" not in words(client.get("/studies/wr841n-v8-forwarding/"))
