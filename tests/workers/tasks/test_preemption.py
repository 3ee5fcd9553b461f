import pytest

from backend.inventory.models import Device
from backend.jobs.analysis.export import job_report
from backend.jobs.models import Job
from backend.jobs.scheduler.sweep import sweep
from backend.jobs.services import queue_job
from tests.support.celery import Celery
from tests.support.engine import short_plan
from tests.support.queueing import book
from tests.support.records import make_user
from tests.support.services import wait_for
from tests.support.trials import HeldTrial

pytestmark = pytest.mark.slow


def trials(job):
    return [trial for result in job_report(job).results for trial in result.trials]


def wait_until(job, **conditions):
    wait_for(Job.objects.filter(pk=job.pk, **conditions).exists, f"{job} to have {conditions}")
    job.refresh_from_db()


def test_a_job_gives_way_to_a_member_a_booking_and_maintenance_and_loses_no_trial(testbed, hosts):
    # Each turn is one trial, and the second of all is the short job's.
    second_turn, third_turn = (HeldTrial(hosts.client, number) for number in (3, 4))
    with Celery(TUNNELBENCH_SHORTEST_TURN_S="0") as celery:
        long = queue_job(testbed, short_plan(repeats=4), make_user())
        short = queue_job(testbed, short_plan(), make_user())
        celery.start("jobs")
        wait_until(short, state="finished")
        saved = trials(long)

        wait_for(second_turn.is_under_way, "its second turn")
        booking = book(testbed.server, make_user(), 0, 60)
        second_turn.release()
        wait_until(long, state="queued")
        booking.delete()
        sweep()

        wait_for(third_turn.is_under_way, "its third turn")
        Device.objects.filter(pk=testbed.client_id).update(state="maintenance")
        third_turn.release()
        wait_until(long, state="queued")
        Device.objects.filter(pk=testbed.client_id).update(state="ready")
        sweep()
        wait_until(long, state="finished")

    assert (long.attempt, long.lost_attempts) == (4, 0)
    assert [(trial.number, trial.status) for trial in trials(long)] == [(n, "ok") for n in range(1, 5)]
    assert trials(long)[: len(saved)] == saved != []
    notes = " ".join(long.log.filter(kind="note").values_list("text", flat=True))
    assert all(why in notes for why in (f"gave way to job {short.pk}", "a booking", "in maintenance"))
    assert not Device.objects.exclude(state="ready").exists()
