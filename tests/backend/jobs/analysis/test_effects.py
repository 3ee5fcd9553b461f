import csv
import io

import pytest

from backend.common.installation.presets import presets
from tests.support.pages import make_job
from tests.support.records import NOON, make_plan

pytestmark = pytest.mark.usefixtures("fresh_site")


def measured(field, *values, **fields):
    trial = {"started_at": NOON, "status": "ok", "tool": "iperf3"}
    trials = [trial | {"number": number, field: value} for number, value in enumerate(values, start=1)]
    return {field: sum(values) / len(values), "trials": trials} | fields


@pytest.fixture
def job_with(lab):
    """make_result numbers its own trials, which have no figures."""

    def job(plan, results):
        made = make_job(lab.testbed, plan, [each | {"trials": ()} for each in results], state="finished")
        for link, result in zip(made.job_results.all(), results, strict=True):
            for trial in result.get("trials", []):
                figures = {name: value for name, value in trial.items() if name != "number"}
                link.result.trials.create(
                    number=trial["number"], figures=figures | {"started_at": NOON.isoformat()}
                )
        return f"/jobs/{made.pk}/"

    return job


def items(client, url, table):
    return client.get(url, {"format": "json", "table": table}).json()["items"]


def test_each_direction_has_its_own_effects_from_the_trials(member, job_with):
    openvpn = {
        "tunnel": "openvpn",
        "options": {"cipher": ["aes-128-gcm", "aes-256-gcm"], "transport": ["udp", "tcp"]},
    }
    plan = make_plan(tunnels=["none", openvpn], traffic=["tcp"], design={"factors": ["cipher", "transport"]})

    def result(case):
        is_slow = case.options.get("transport") == "tcp" and case.traffic.direction == "upload"
        rate = 900e6 if case.tunnel == "none" else 40e6 if is_slow else 60e6
        return measured("throughput_bps", rate - 5e6, rate + 5e6)

    url = job_with(plan, list(map(result, plan.cases)))
    rows = items(member, url, "effects")
    upload = [row for row in rows if "upload" in row["response"]]
    assert (upload[0]["factors"], upload[0]["effect"], upload[0]["percent"]) == (["transport"], -10, 80)
    assert (upload[0]["low"], upload[-1]["percent"]) == pytest.approx((-16.94, 20), abs=0.01)
    assert {row["effect"] for row in rows if "download" in row["response"]} == {0, None}
    assert "Error between replications takes 20.00%" in member.get(url).text


@pytest.mark.slow
def test_the_factorial_preset_is_analysed_as_its_study_was(member, job_with):
    plan = presets()["wrt54gl-factorial"]
    results = [
        measured("rtt_ms", 12 if case.options.get("transport") == "tcp" else 2, throughput_bps=None)
        if case.traffic.kind == "ping"
        else measured("throughput_bps", 7e6 if case.options.get("cipher") == "none" else 3e6)
        for case in plan.cases
    ]
    page = member.get(job_with(plan, results)).text
    for expected in (
        "cipher explains 100.00%",
        "transport explains 100.00%",
        "I = ABCDE",
        "their effects: digest",
    ):
        assert expected in page
    assert "Needs a figure from every case, and lacks 16 of 16." in page


def test_the_table_is_exported_without_the_figures_of_failures(member, job_with):
    plan = make_plan(tunnels=["none", "gre", "ipip"], traffic=[{"kind": "tcp", "direction": "upload"}])
    failed = {"status": "failed", "message": "=1+1"}
    url = job_with(plan, [{"bottleneck": "link"}, {"throughput_bps": 47e6}, failed])
    rows = list(csv.DictReader(io.StringIO(member.get(url, {"format": "csv"}).text)))
    assert [(row["throughput_bps"], row["message"]) for row in rows] == [
        ("94000000.0", ""),
        ("47000000.0", ""),
        ("", "'=1+1"),
    ]
    assert items(member, url, "results")[1]["percent_of_baseline"] == 50
    assert "| at least 94.0 Mbit/s |" in member.get(url, {"format": "markdown"}).text
    assert member.get(url, {"format": "pdf"}).status_code == 400


def test_a_job_offers_its_last_run_as_the_baseline(member, job_with):
    first, second = (job_with(make_plan(), [{}, {}]).split("/")[2] for _ in range(2))
    assert f'/compare/jobs/?job={second}&amp;baseline={first}"' in member.get(f"/jobs/{second}/").text
    assert f'/compare/jobs/?job={first}"' in member.get(f"/jobs/{first}/").text


def test_each_tunnel_has_its_own_effects_where_the_tunnel_is_no_factor(member, job_with):
    traffic = [{"kind": "tcp", "streams": [1, 4]}]
    plan = make_plan(
        tunnels=["none", "openvpn"], traffic=traffic, design={"factors": ["streams", "direction"]}
    )
    rates = [1e6 * case.traffic.streams * (10 if case.tunnel == "none" else 2) for case in plan.cases]
    rows = items(member, job_with(plan, [measured("throughput_bps", rate) for rate in rates]), "effects")
    assert {row["response"]: row["effect"] for row in rows if row["factors"] == ["streams"]} == {
        "Throughput: TCP, tunnel none": 15,
        "Throughput: TCP, tunnel openvpn": 3,
    }
