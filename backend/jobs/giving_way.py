"""When running work must let go of its equipment, to be resumed later."""

from django.conf import settings
from django.utils import timezone

from backend.bookings.holds import holds
from backend.inventory.models import Device, Errand
from backend.jobs.booked import CLEARING_S, Calendar
from backend.jobs.claims import ClaimLost
from backend.jobs.lines import QueuedJob
from backend.jobs.models import Job
from backend.jobs.needs import Equipment
from backend.jobs.waiting import Survey, Waiting, Work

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
    until = timezone.now().timestamp() + within_s
    if not (due := [hold for hold in holds() if hold.booking.starts_at.timestamp() < until]):
        return
    equipment = Equipment()
    calendar = Calendar(due, equipment)
    if isinstance(work, Job):
        testbed = equipment.testbeds[work.testbed_id]
        block = calendar.against_job(testbed, work.owner_id, work.queued_at.timestamp(), until)
    else:
        needs = equipment.for_errand(work)
        block = calendar.against_errand(needs, work, until) if needs else None
    if block:
        raise GiveWay("It gave way to a booking.")


def offer_turn(job: Job) -> None:
    """Raises GiveWay if the job, were it queued now, would not be the next to get its testbed."""
    site = job.testbed.site
    survey = Survey(site, without=job.pk)
    own = next(each for each in survey.jobs if each.work.pk == job.pk)
    if own.needs is None:
        if isinstance(own.work, QueuedJob) and survey.obstacles.is_over_quota(own.work):
            raise GiveWay("It gave way, as its owner has used their quota.")
        return
    for each in (*filter(_is_pressing, survey.errands), *survey.jobs[: survey.jobs.index(own)]):
        if each.needs and not each.needs.names.keys().isdisjoint(own.needs.names):
            to = f"job {each.work.pk}" if isinstance(each.work, QueuedJob) else "an errand"
            raise GiveWay(f"It gave way to {to}.")
    rival = survey.next_at(site)
    if (
        rival
        and isinstance(rival.work, QueuedJob)
        and rival.work.member != job.owner_id
        and _is_full(survey, site)
    ):
        raise GiveWay(f"It gave its worker to job {rival.work.pk}.")


def _is_pressing(waiting: Waiting) -> bool:
    """The lab's periodic checks can wait for the job's end."""
    errand = waiting.work
    return isinstance(errand, Errand) and (
        errand.requested_by_id is not None or errand.kind == Errand.Kind.CLEAN
    )


def _is_full(survey: Survey, site: str) -> bool:
    devices = survey.equipment.devices
    running = {(job, errand) for pk, _, job, errand, _ in survey.leases if pk and devices[pk].site == site}
    return 0 < survey.obstacles.sites[site].slots <= len(running)
