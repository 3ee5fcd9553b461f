import signal
import time
from pathlib import Path

import pytest
import redis
from django.conf import settings
from django.db import connection

from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs.analysis.export import job_report
from backend.jobs.models import Job, Lease
from backend.jobs.services import cancel_job, queue_job
from tests.support.celery import Celery, swept_until
from tests.support.engine import short_plan
from tests.support.records import make_lone_router
from tests.support.services import wait_for
from tests.support.sites import with_pool
from tests.support.trials import HeldTrial
from workers.ops.launcher.processes import find_running

pytestmark = pytest.mark.slow


def ended(work):
    def has_ended():
        work.refresh_from_db()
        return not work.is_open

    wait_for(has_ended, f"{work} to end")
    return work


def trials(job):
    return [trial for result in job_report(job).results for trial in result.trials]


@pytest.fixture
def second_trial(hosts):
    return HeldTrial(hosts.client, number=2)


def job_in_mid_trial(testbed, second_trial):
    """A job with one trial saved, and the second of three under way."""
    job = queue_job(testbed, short_plan(tunnels="openvpn", repeats=3, duration_s=2), None)
    wait_for(second_trial.is_under_way, "the second trial")
    return job


def assert_resumed(job, saved):
    assert ended(job).state == "finished", job.message
    assert [(trial.number, trial.status) for trial in trials(job)] == [(1, "ok"), (2, "ok"), (3, "ok")]
    assert trials(job)[: len(saved)] == saved != []


def test_a_job_finishes_although_one_case_cannot_run(celery, testbed, hosts):
    hosts.router.hide("openvpn")
    celery.start("jobs")
    job = ended(queue_job(testbed, short_plan(tunnels=["openvpn", "none"], repeats=2), None))
    assert (job.state, job.message) == ("finished", "")
    unsupported, measured = (link.result for link in job.job_results.all())
    assert (unsupported.status, measured.status, measured.trials.count()) == ("unsupported", "ok", 2)
    assert (measured.origin, measured.credit, measured.licence) == ("lab", settings.LAB_NAME, "CC0-1.0")
    assert job.log.filter(kind="command", text__contains="iperf3").exists()
    assert not Device.objects.filter(probed_at=None).exists()
    assert not Lease.objects.filter(released_at=None).exists()

    without_figures = ended(queue_job(testbed, short_plan(tunnels="openvpn"), None))
    assert without_figures.state == "failed"
    assert unsupported.message in without_figures.message


def test_a_router_alone_is_measured_in_loopback_with_trials_that_stop_early(celery, testbed):
    celery.start("jobs")
    plan = short_plan(topology="loopback", traffic="ping", repeats=None, precision_percent=50, budget_s=8)
    job = queue_job(make_lone_router(router=testbed.router), plan, None)
    wait_for(Job.objects.filter(pk=job.pk, trials_done__gt=0, trials_left__gt=0).exists, "progress")
    assert ended(job).state == "finished", job.message
    [result] = job_report(job).results
    assert (result.topology, result.status) == ("loopback", "ok")
    assert len(result.trials) < plan.repeats_of(plan.cases[0]).most


def test_a_job_leaves_an_unconfirmed_device_that_it_does_not_use_alone(celery, testbed):
    job = queue_job(testbed, short_plan(topology="endpoint", traffic="ping"), None)
    Device.objects.filter(pk=testbed.client_id).update(state="new", host_key="")
    celery.start("jobs")
    assert ended(job).state == "finished", job.message
    assert [result.status for result in job_report(job).results] == ["ok"]
    assert not job.log.filter(place="client").exists()
    testbed.refresh_from_db()
    assert (testbed.client.state, testbed.client.probed_at) == ("new", None)


def test_a_changed_host_key_fails_the_job_and_a_rescan_finds_the_new_one(celery, testbed, hosts):
    Device.objects.filter(name="router").update(host_key=hosts.client.host_key)
    celery.start("jobs")
    job = ended(queue_job(testbed, short_plan(), None))
    assert job.state == "failed"
    assert "host key of the router (router) has changed" in job.message
    scan = ended(start_errand("scan", testbed.router, request={"rescan": True}))
    assert scan.answer == {"hop": "device", "host_key": hosts.router.host_key}


def test_a_cancelled_job_keeps_its_finished_trials(celery, testbed, second_trial):
    celery.start("jobs")
    job = job_in_mid_trial(testbed, second_trial)
    cancel_job(job)
    assert ended(job).state == "cancelled"
    assert [result.status for result in job_report(job).results] == ["partial"]
    assert not Device.objects.exclude(state="ready").exists()


def test_sigterm_hands_the_job_back_for_the_next_worker(celery, testbed, hosts, second_trial):
    before = hosts.state()
    celery.start("jobs")
    job = job_in_mid_trial(testbed, second_trial)
    assert celery.stop("jobs") == 0
    job.refresh_from_db()
    assert (job.state, job.lost_attempts, hosts.state()) == ("queued", 0, before)
    saved = trials(job)
    celery.start("jobs")
    assert_resumed(job, saved)


def test_a_killed_workers_job_is_swept_up_cleaned_and_resumed(celery, testbed, second_trial):
    celery.start("jobs", "upkeep", "beat")
    job = job_in_mid_trial(testbed, second_trial)
    pids = with_pool(celery.processes["jobs"])
    celery.stop("jobs", signal.SIGKILL)
    wait_for(lambda: not any(map(find_running, pids)), "the pool to end")
    saved = trials(job)
    celery.start("jobs")
    assert_resumed(job, saved)
    assert job.lost_attempts == 1
    assert list(Errand.objects.values_list("kind", "state")) == [("clean", "finished")] * 3


def test_a_worker_killed_as_it_forks_takes_its_pool_along(transactional_db):
    with Celery() as celery:
        celery.start("upkeep")
        main = celery.processes["upkeep"]
        # Closely watched, to come before the pool has asked to be killed with its parent.
        children = Path(f"/proc/{main.pid}/task/{main.pid}/children")
        while len(pool := children.read_text().split()) < 3:
            assert main.poll() is None
            time.sleep(0.002)
        pool = [find_running(int(pid)) for pid in pool]
        celery.stop("upkeep", signal.SIGKILL)
    try:
        wait_for(lambda: not any(each.is_running() for each in pool), "the pool to end")
    finally:
        for each in pool:
            each.send(signal.SIGKILL)


def test_a_job_outlasts_the_loss_of_its_database_connections(celery, testbed, second_trial):
    celery.start("jobs")
    job = job_in_mid_trial(testbed, second_trial)
    saved = trials(job)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    second_trial.release()
    assert_resumed(job, saved)
    assert job.attempt == 1


def test_a_worker_whose_claim_was_taken_stops_and_writes_nothing(celery, testbed, hosts, second_trial):
    celery.start("jobs")
    job = job_in_mid_trial(testbed, second_trial)
    Job.objects.update(attempt=2)
    saved = trials(job)
    wait_for(lambda: not hosts.router.run("pgrep openvpn || true"), "the tunnel to be taken down")
    celery.stop("jobs")
    assert (Job.objects.get().state, trials(job)) == ("running", saved)


def test_a_queued_job_runs_after_redis_is_wiped(celery, testbed, redis_url):
    job = queue_job(testbed, short_plan(), None)
    with redis.from_url(redis_url.replace("redis+socket", "unix")) as broker:
        assert broker.llen("jobs.main")
        broker.flushall()
    celery.start("jobs")
    swept_until(Job.objects.exclude(state="queued").exists, "the job to be offered again")
    assert ended(job).state == "finished"


def test_a_worker_outlasts_an_error_that_redis_answers(celery, testbed, redis_url):
    with redis.from_url(redis_url.replace("redis+socket", "unix")) as broker:
        broker.config_resetstat()
        broker.set("jobs.main", "no list")
        celery.start("jobs")
        wait_for(lambda: "errorstat_WRONGTYPE" in broker.info("errorstats"), "Redis to refuse the worker")
        broker.delete("jobs.main")
    job, worker = queue_job(testbed, short_plan(), None), celery.processes["jobs"]
    swept_until(lambda: worker.poll() is not None or Job.objects.exclude(state="queued").exists(), "the job")
    assert worker.poll() is None
    assert ended(job).state == "finished"


def test_a_device_is_scanned_probed_and_checked(celery, testbed, hosts):
    router = Device.objects.filter(name="router")
    router.update(state="new", host_key="")
    celery.start("jobs")
    scan = ended(start_errand("scan", testbed.router))
    assert scan.answer == {"hop": "device", "host_key": hosts.router.host_key}
    router.update(host_key=scan.answer["host_key"])
    assert ended(start_errand("probe", testbed.router)).state == "finished"
    assert (router.get().state, router.get().model.virtual) == ("ready", True)
    check = ended(start_errand("check", testbed))
    assert {"ok"} <= {finding["outcome"] for finding in check.answer["findings"]} <= {"ok", "warning"}

    router.update(jump_address=hosts.client.address, jump_host_key=hosts.server.host_key)
    rescan = ended(start_errand("scan", testbed.router, request={"rescan": True}))
    assert rescan.answer == {"hop": "jump", "host_key": hosts.client.host_key}


def test_an_unreachable_device_stays_dirty_until_it_answers(celery, testbed):
    router = Device.objects.filter(name="router")
    router.update(state="dirty", port=23)
    celery.start("jobs")
    job = queue_job(testbed, short_plan(), None)
    swept_until(Errand.objects.filter(message__contains="Cannot reach").exists, "the clean to fail")
    assert "router to be cleaned" in Job.objects.get().message
    router.update(port=22)
    swept_until(Job.objects.exclude(state="queued").exists, "the clean to be tried again")
    assert ended(job).state == "finished"
    assert Errand.objects.get().state == "finished"
