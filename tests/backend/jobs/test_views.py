import html
import re

import pytest

from backend.bench.results.reports import Report
from backend.bench.units import format_duration
from backend.inventory.models import Device
from backend.jobs.models import Job
from tests.support.pages import charts_of, make_job
from tests.support.records import NOON, make_plan, make_testbed, make_user

pytestmark = pytest.mark.usefixtures("fresh_site")

PLAN = make_plan(tunnels=["none", "wireguard"], traffic=[{"kind": "tcp", "direction": "upload"}, "ping"])


def next_poll(page):
    match = re.search(r'id="poller"[^>]* hx-get="([^"]+)"', page)
    return match and html.unescape(match[1])


def bar_values(page):
    return [bar["value"] for group in charts_of(page)[0]["groups"] for bar in group["points"]]


def test_the_estimate_is_shown_before_anything_is_queued(lab, member):
    choice = {"testbed": lab.testbed.pk, "plan": lab.plan.pk}
    for response in (
        member.get("/jobs/estimate/", choice),
        member.post("/jobs/add/", choice | {"estimate": ""}),
    ):
        assert format_duration(lab.plan.to_bench().estimate_s) in response.text
        assert "wait for 1 job " in response.text
    assert Job.objects.count() == 1
    assert member.post("/jobs/add/", choice).url == f"/jobs/{Job.objects.get(state='queued').pk}/"


def test_a_plan_that_the_testbed_cannot_run_is_refused_with_the_reason(lab, member):
    choice = {"testbed": make_testbed(client=None, client_address=None).pk, "plan": lab.plan.pk}
    assert member.post("/jobs/add/", choice).text.count("needs a client") == 1
    assert Job.objects.count() == 1


def test_each_tunnel_is_set_against_the_baseline(lab, member):
    results = [
        {"throughput_bps": 94e6, "bottleneck": "link"},
        {"throughput_bps": None, "rtt_ms": 1.0},
        {"throughput_bps": 47e6, "throughput_low_bps": 45e6, "throughput_high_bps": 49e6},
        {"throughput_bps": None, "rtt_ms": 2.5},
    ]
    page = member.get(f"/jobs/{make_job(lab.testbed, PLAN, results, state='finished').pk}/").text
    for text in (
        "at least 94.0 Mbit/s",
        "45.0 to 49.0 Mbit/s",
        "50% of no tunnel",
        "1.50 ms more than no tunnel",
    ):
        assert text in page
    assert bar_values(page) == [94, 47]


def test_a_failed_case_gets_its_message_and_no_bar(lab, member):
    failed = {"status": "failed", "path_verified": False, "message": "Run `a && <b>` there."}
    page = member.get(f"/jobs/{make_job(lab.testbed, PLAN, [failed], state='failed').pk}/").text
    assert "Run <code>a &amp;&amp; &lt;b&gt;</code> there." in page
    assert "94.0" not in page
    assert bar_values(page) == [None, None]


def test_a_job_says_why_it_waits_and_where_it_is(lab, member):
    job = make_job(lab.testbed, PLAN)
    Device.objects.filter(pk=lab.router.pk).update(state="maintenance")
    assert "which is in maintenance" in member.get(f"/jobs/{job.pk}/").text
    Job.objects.update(
        state="running", message="", current_case=3, trials_done=7, trials_left=13, current_trial=2
    )
    page = member.get(f"/jobs/{job.pk}/").text
    assert "Trial 8 of about 20" in page
    assert '<progress max="20" value="7"' in page


def test_the_case_under_way_is_not_reported_as_a_problem(lab, member):
    partial = {"status": "partial", "message": "Too few trials."}
    job = make_job(lab.testbed, PLAN, [partial], state="running", current_case=1)
    assert "Too few trials." not in member.get(f"/jobs/{job.pk}/").text
    Job.objects.update(state="cancelled")
    assert "Too few trials." in member.get(f"/jobs/{job.pk}/").text


def test_polling_sends_only_what_is_new_and_stops_with_the_job(lab, member):
    lab.job.log.create(at=NOON, kind="command", text="first command")
    poll = next_poll(member.get(f"/jobs/{lab.job.pk}/").text)
    lab.job.log.create(at=NOON, kind="command", text="second command")
    update = member.get(poll).text
    assert "second command" in update
    assert not re.search('first command|id="figures"|id="actions"', update)
    Job.objects.update(state="finished")
    last = member.get(next_poll(update)).text
    assert "Run again" in last
    assert "second command" not in last
    assert next_poll(last) is None


def test_a_long_log_arrives_whole(lab, member, monkeypatch):
    monkeypatch.setattr("backend.jobs.views.jobs.LOG_LINES_AT_ONCE", 2)
    poll, received = next_poll(member.get(f"/jobs/{lab.job.pk}/").text), ""
    for number in range(5):
        lab.job.log.create(at=NOON, kind="command", text=f"step {number}")
    Job.objects.update(state="finished")
    while poll:
        update = member.get(poll).text
        poll, received = next_poll(update), received + update
    as_text = member.get(f"/jobs/{lab.job.pk}/log.txt").getvalue().decode()
    assert re.findall(r"step (\d)", received) == re.findall(r"step (\d)", as_text) == list("01234")


def test_a_job_is_cancelled_by_its_owner_and_run_again_by_anyone(lab, member, logged_in):
    colleague = make_user()
    assert logged_in(colleague).post(f"/jobs/{lab.job.pk}/cancel/").status_code == 403
    assert "Cancelling" in member.post(f"/jobs/{lab.job.pk}/cancel/", follow=True).text
    logged_in(colleague).post(f"/jobs/{lab.job.pk}/run-again/")
    assert Job.objects.get(owner=colleague).plan == lab.job.plan


def test_the_download_is_a_report(lab, member):
    report = Report.model_validate_json(member.get(f"/jobs/{lab.job.pk}/report.json").content)
    assert report.results[0].id == lab.result.pk


def test_a_virtual_job_keeps_its_label_when_the_testbed_gets_a_hardware_router(lab, member):
    urls = ["/jobs/", f"/testbeds/{lab.testbed.pk}/"]
    assert not any("badge virtual" in member.get(url).text for url in urls)
    job = make_job(lab.testbed, results=[{"virtual": True}], state="finished")
    assert all("badge virtual" in member.get(url).text for url in [*urls, f"/jobs/{job.pk}/"])
