from datetime import timedelta

import pytest
from allauth.account.models import EmailAddress
from django.utils import timezone

from backend.jobs.leases import claim_next
from backend.jobs.notices import mail_ended_jobs
from backend.jobs.services import cancel_job, queue_job
from tests.support.pages import MANAGEMENT_ADDRESS, make_job
from tests.support.queueing import add_job, finish, pass_time
from tests.support.records import make_plan, make_testbed, make_user
from tests.support.threads import all_at_once
from workers.tasks.housekeeping import tend_lab

pytestmark = pytest.mark.django_db


@pytest.fixture
def owner():
    user = make_user()
    EmailAddress.objects.create(user=user, email="owner@lab.test", verified=True, primary=True)
    return user


def ended_job(owner, **fields):
    now = timezone.now()
    usual = {"state": "finished", "notify": True, "started_at": now - timedelta(minutes=5), "ended_at": now}
    return make_job(make_testbed(), owner=owner, **usual | fields)


def test_the_mail_has_the_outcome_the_figures_and_a_link(owner, mailoutbox, settings):
    plan = make_plan(tunnels=["none", "wireguard"], traffic=[{"kind": "tcp", "direction": "upload"}])
    results = [{"bottleneck": "link", "virtual": True}, {"status": "failed", "message": MANAGEMENT_ADDRESS}]
    job = ended_job(owner, plan=plan, results=results)
    ended_job(owner, notify=False)
    ended_job(owner, state="running", ended_at=None)
    for _ in range(2):
        mail_ended_jobs()
    [mail] = mailoutbox
    assert (mail.to, mail.subject) == (["owner@lab.test"], f"[tunnelbench] {job} finished: trial-run")
    for text in ("1 ok, 1 failed", "at least 94.0 Mbit/s", "was virtual"):
        assert text in mail.body
    assert f"{settings.SITE_URL}/jobs/{job.pk}/" in mail.body
    assert (mail.body.count("Mbit/s"), MANAGEMENT_ADDRESS in mail.body) == (1, False)


def test_a_failure_is_told_without_what_ssh_said(owner, mailoutbox):
    ended_job(owner, state="failed", message=f"Could not reach {MANAGEMENT_ADDRESS}.")
    router = queue_job(make_testbed(), make_plan(), owner, notify=True).testbed.router
    router.state = "retired"
    router.save()
    tend_lab()
    unreachable, stranded = mailoutbox
    assert "failed" in unreachable.subject
    assert MANAGEMENT_ADDRESS not in unreachable.body
    assert f"{router} was retired" in stranded.body


def test_the_mail_says_for_how_long_the_job_held_its_testbed(owner, mailoutbox):
    job = add_job(make_testbed(), owner, notify=True)
    pass_time(60)
    claim = claim_next()
    pass_time(5)
    finish(claim)
    mail_ended_jobs()
    assert f"on {job.testbed}, finished after 5 min" in mailoutbox[0].body


def test_only_somebody_elses_cancelling_is_told(owner, mailoutbox):
    for user in (owner, make_user(username="olga", is_operator=True)):
        cancel_job(queue_job(make_testbed(), make_plan(), owner, notify=True), user)
    mail_ended_jobs()
    [mail] = mailoutbox
    assert "olga cancelled it." in mail.body


def test_a_job_that_ended_while_nothing_ran_is_still_told_of(owner, mailoutbox):
    job = ended_job(owner, ended_at=timezone.now() - timedelta(days=3))
    mail_ended_jobs()
    assert [str(job) in each.subject for each in mailoutbox] == [True]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_workers_at_once_send_one_mail(owner, mailoutbox):
    ended_job(owner)
    all_at_once(mail_ended_jobs, 4)
    assert len(mailoutbox) == 1
