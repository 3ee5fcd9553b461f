"""When running work must let go of its equipment, to be resumed later."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from backend.bookings.models import Booking
from backend.inventory.models import Device, Errand
from backend.inventory.needs import Equipment
from backend.jobs.leases.claims import ClaimLost
from backend.jobs.models import Job
from backend.jobs.scheduler.booked import CLEARING_S, Calendar
from backend.jobs.scheduler.queue import QueuedJob
from backend.jobs.scheduler.rules import Survey, Waiting, Work

_ROUTINE = (Errand.Kind.INSPECT, Errand.Kind.BASELINE, Errand.Kind.REKEY)
_TAKEN_OUT = {Device.State.MAINTENANCE: "is in maintenance", Device.State.QUARANTINED: "is quarantined"}


class GiveWay(ClaimLost):
    """The attempt is over and the work is queued again, but its holder still cleans up and writes the ending."""


def stop_before_trial(job: Job, trial_s: float) -> None:
    """Raises GiveWay, however short the job's turn has been."""
    leased = Device.objects.filter(leases__job=job, leases__released_at=None)
    if device := leased.filter(state__in=_TAKEN_OUT).only("name", "state").first():
        raise GiveWay(f"It stopped, as {device} {_TAKEN_OUT[Device.State(device.state)]}.")
    # No further than a claim looks ahead, or the job would be claimed again at once.
    stop_before_booking(job, min(trial_s, settings.SHORTEST_TURN_S) + CLEARING_S)


def stop_before_booking(work: Work, within_s: float) -> None:
    """Raises GiveWay. The booking may have been made since the claim."""
    until = timezone.now() + timedelta(seconds=within_s)
    if not Booking.objects.open().filter(starts_at__lt=until).exists():
        return
    equipment = Equipment()
    calendar = Calendar(equipment)
    if isinstance(work, Job):
        hold = calendar.against_job(equipment.testbeds[work.testbed_id], until.timestamp())
    else:
        needs = equipment.for_errand(work)
        hold = calendar.against_errand(needs, work, until.timestamp()) if needs else None
    if hold:
        raise GiveWay("It gave way to a booking.")


def offer_turn(job: Job) -> None:
    """Raises GiveWay if the job, were it queued now, would not be the next to get its testbed."""
    site = job.testbed.site
    survey = Survey(site, without=job.pk)
    jobs = list(survey.jobs())
    own = next(each for each in jobs if each.work.pk == job.pk)
    if own.needs is None:
        if isinstance(own.work, QueuedJob) and survey.obstacles.is_over_quota(own.work):
            raise GiveWay("It gave way, as its owner has used their quota.")
        return
    elsewhere = [each for each in jobs if not _overlap(each, own) and _is_anothers(each, job)]
    pressing = [each for each in survey.errands if _is_pressing(each, elsewhere)]
    for each in (*pressing, *jobs[: jobs.index(own)]):
        if _overlap(each, own):
            raise GiveWay(f"It gave way to {_name(each)}.")
    if _is_full(survey, site):
        rival = survey.next_job_at(site)
        for each in (*pressing, *([rival] if rival and _is_anothers(rival, job) else [])):
            if each.may_start_at(site):
                raise GiveWay(f"It gave its worker to {_name(each)}.")


def _is_pressing(waiting: Waiting, jobs: list[Waiting]) -> bool:
    """The lab's routine work can wait for a job's end, unless it keeps equipment from one of `jobs` meanwhile."""
    errand = waiting.work
    is_routine = isinstance(errand, Errand) and errand.kind in _ROUTINE and errand.requested_by_id is None
    return not is_routine or any(_overlap(waiting, each) for each in jobs)


def _is_anothers(waiting: Waiting, job: Job) -> bool:
    return isinstance(waiting.work, QueuedJob) and waiting.work.member != job.owner_id


def _overlap(one: Waiting, other: Waiting) -> bool:
    return bool(one.needs and other.needs and not one.needs.names.keys().isdisjoint(other.needs.names))


def _name(waiting: Waiting) -> str:
    return f"job {waiting.work.pk}" if isinstance(waiting.work, QueuedJob) else "an errand"


def _is_full(survey: Survey, site: str) -> bool:
    devices = survey.equipment.devices
    running = {(job, errand) for pk, _, job, errand, _ in survey.leases if pk and devices[pk].site == site}
    return 0 < survey.obstacles.sites[site].slots <= len(running)
