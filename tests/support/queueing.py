"""Jobs, turns and bookings for tests of the queue's order."""

from datetime import timedelta

from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone

from backend.bookings.models import Booking
from backend.inventory.models import HardwareModel, Worker
from backend.jobs.leases import claim_next, end_work, save_result
from backend.jobs.models import Job, Lease
from tests.support.records import make_plan, make_result

PLAN = make_plan().model_dump(mode="json")


def in_minutes(minutes):
    return timezone.now() + timedelta(minutes=minutes)


def unsaved_job(testbed, owner=None, minutes=10, **fields):
    return Job(
        testbed=testbed, owner=owner, case_count=1, estimate_s=round(minutes * 60), **{"plan": PLAN} | fields
    )


def add_job(*args, **fields):
    [job] = Job.objects.bulk_create([unsaved_job(*args, **fields)])
    return job


def add_past_turn(testbed, owner, hours, ended_hours_ago=0.0):
    end = in_minutes(-60 * ended_hours_ago)
    job = add_job(testbed, owner, state="finished", started_at=end)
    turn = [Lease(job=job, device=each, expires_at=end, released_at=end) for each in testbed.places.values()]
    turn[0].charge_to(job)
    Lease.objects.bulk_create(turn)
    job.leases.update(acquired_at=end - timedelta(hours=hours))


def pass_time(minutes):
    """Moves all that has happened into the past."""
    step = timedelta(minutes=minutes)
    Lease.objects.update(acquired_at=F("acquired_at") - step, released_at=F("released_at") - step)
    Job.objects.update(queued_at=F("queued_at") - step)


def finish(claim, state=Job.State.FINISHED):
    """A job that is queued again has a trial, and so is half done."""
    if state == Job.State.QUEUED and not claim.work.job_results.exists():
        save_result(claim, 1, make_result())
    with claim.fenced() as job:
        end_work(job, state, "")
    return job


def run_in_turn(count):
    """Claims jobs one after another, each for as long as its estimate."""
    jobs = []
    for _ in range(count):
        claim = claim_next()
        pass_time(claim.work.estimate_s / 60)
        jobs.append(finish(claim))
    return jobs


def book(device, owner, start_minutes, end_minutes):
    booking = Booking.objects.create(
        owner=owner, purpose="Soldering", starts_at=in_minutes(start_minutes), ends_at=in_minutes(end_minutes)
    )
    booking.devices.add(device)
    return booking


def add_model(name="WR841N"):
    return HardwareModel.objects.create(vendor="TP-Link", name=name)


def add_worker(site="main", slots=4, **fields):
    times = {"started_at": Now(), "seen_at": Now(), "heard_at": Now()}
    return Worker.objects.create(name=f"worker at {site}", site=site, slots=slots, **times | fields)


def message_of(work):
    return type(work).objects.get(pk=work.pk).message
