"""When running work must let go of its equipment, to be resumed later, and what pages say of it meanwhile."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from backend.bookings.holds import holds
from backend.bookings.models import Booking
from backend.inventory.models import Device, Errand
from backend.inventory.needs import Equipment
from backend.jobs.leases import ClaimLost
from backend.jobs.models import Job
from backend.jobs.scheduler import obstacles
from backend.jobs.scheduler.schedule import Decision, Schedule
from backend.jobs.scheduler.state import QueuedJob, read_lab

_Rival = Decision[QueuedJob | Errand]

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
    stop_before_booking(job, min(trial_s, settings.SHORTEST_TURN_S) + obstacles.CLEARING_S)


def stop_before_booking(work: Job | Errand, within_s: float) -> None:
    """Raises GiveWay. The booking may have been made since the claim."""
    now = timezone.now()
    if not Booking.objects.open().filter(starts_at__lt=now + timedelta(seconds=within_s)).exists():
        return
    equipment, errand = Equipment(), work if isinstance(work, Errand) else None
    needs = equipment.for_errand(errand) if errand else equipment.testbeds[work.subject.pk]
    if needs and obstacles.booking(holds(equipment), needs, now.timestamp(), within_s, errand):
        raise GiveWay("It gave way to a booking.")


def offer_turn(job: Job) -> None:
    """Raises GiveWay if the job, were it queued now, would not be the next to get its testbed."""
    site = job.testbed.site
    lab = read_lab(site)
    is_full = not lab.has_free_slot(site)
    lab.jobs += [each.job for each in lab.running if each.job and each.job.pk == job.pk]
    lab.running = [each for each in lab.running if not (each.job and each.job.pk == job.pk)]
    schedule = Schedule(lab)
    own = next((each for each in schedule.jobs if each.work.pk == job.pk), None)
    if own and schedule.quota_obstacle(own.work, lab.now):
        raise GiveWay("It gave way, as its owner has used their quota.")
    if own is None or own.needs is None:
        return
    elsewhere = [
        each for each in schedule.jobs if not _overlap(each, own) and each.work.member != job.owner_id
    ]
    pressing: list[_Rival] = [each for each in schedule.errands if _is_pressing(each, elsewhere)]
    for each in (*pressing, *schedule.jobs[: schedule.jobs.index(own)]):
        if _overlap(each, own):
            raise GiveWay(f"It gave way to {_name(each)}.")
    if (rival := schedule.next_job_at(site)) and rival.work.member != job.owner_id:
        pressing.append(rival)
    for each in pressing:
        if is_full and each.may_start_at(site):
            raise GiveWay(f"It gave its worker to {_name(each)}.")


def _is_pressing(errand: Decision[Errand], jobs: list[Decision[QueuedJob]]) -> bool:
    """The lab's routine work can wait for a job's end, unless it keeps equipment from one of `jobs` meanwhile."""
    is_routine = errand.work.kind in _ROUTINE and errand.work.requested_by_id is None
    return not is_routine or any(_overlap(errand, each) for each in jobs)


def _overlap(one: _Rival, other: _Rival) -> bool:
    return bool(one.needs and other.needs and not one.needs.names.keys().isdisjoint(other.needs.names))


def _name(rival: _Rival) -> str:
    return f"job {rival.work.pk}" if isinstance(rival.work, QueuedJob) else "an errand"


@dataclass(frozen=True)
class Pause:
    why: str
    trials_saved: int


def pause_of(job: Job) -> Pause | None:
    """If it has started, and waits to resume."""
    if job.state != Job.State.QUEUED or not job.started_at:
        return None
    # An attempt's ending is the last line that it logs. The job's message is by now the reason for its wait.
    why = job.log.filter(kind="note").values_list("text", flat=True).last()
    counts = dict(job.job_results.order_by().values_list("case_number").annotate(Count("result__trials")))
    # The two directions of a run in both at once are two cases that share their trials.
    trials = {case.trial_key: counts[case.number] for case in job.bench_plan().cases if case.number in counts}
    return Pause(why or "It stopped, and will resume.", sum(trials.values()))
