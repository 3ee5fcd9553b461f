"""What members do with jobs: queue, cancel, run again, change the priority."""

from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.plans import Plan
from backend.common.broker import nudge_worker
from backend.inventory.models import Errand, HardwareModel, Image, Testbed
from backend.inventory.services import images
from backend.jobs import notices
from backend.jobs.firmware import pins
from backend.jobs.leases import end_work
from backend.jobs.models import Job
from backend.jobs.placement import Target, choose_testbed, where
from backend.jobs.quotas import require_room

Priority = Job.Priority
_RISING: list[str] = [Priority.LOW, Priority.NORMAL, Priority.HIGH]
OWNER_LEFT = "Whoever asked for it is no longer a member of the lab."
# The others only look at a device, or mend it.
_CALLED_OFF = (
    Errand.Kind.FLASH,
    Errand.Kind.INSTALL,
    Errand.Kind.INSTALL_KEY,
    Errand.Kind.REBOOT,
    Errand.Kind.POWER_CYCLE,
)


@transaction.atomic
def queue_job(
    target: Target,
    plan: Plan,
    user: User | None,
    *,
    image: Image | None = None,
    returns_to_pinned: bool = False,
    priority: str = Priority.NORMAL,
    notify: bool = False,
    baseline: Job | None = None,
) -> Job:
    """A job flashes its image first, unless the router runs it already. With no user, it is the lab's own."""
    if user and priority not in priorities_of(user):
        raise UserError("A high priority is for operators. Choose normal or low.")
    if notify:
        notices.require_reachable(user)
    testbed = choose_testbed(target, plan, image)
    require_room(user)
    if image:
        images.need(image)
    job = Job.objects.create(
        testbed=testbed,
        wanted_model=target if isinstance(target, HardwareModel) else None,
        plan=plan.model_dump(mode="json"),
        owner=user,
        priority=priority,
        notify=notify,
        case_count=len(plan.cases),
        estimate_s=plan.estimate_s,
        baseline=baseline,
        image=image,
        returns_to_pinned=returns_to_pinned and image is not None,
    )
    audit.record(user, "queued", job, f"{plan.name} on {where(job)}, with {priority} priority")
    nudge_worker(testbed.site)
    return job


@transaction.atomic
def queue_comparison(
    testbed: Testbed, plan: Plan, user: User, first: Image, second: Image, *, rounds: int, **options: Any
) -> list[Job]:
    """In turn, so that a drift of the testbed shows as a difference between rounds."""
    if first == second:
        raise UserError("Choose two different images.")
    if len({first.compat_version, second.compat_version} - {""}) > 1:
        raise UserError("These images have different compat_versions, and no flash crosses one.")
    require_room(user, 2 * rounds)
    jobs, queue = [], partial(queue_job, testbed, plan, user, returns_to_pinned=True, **options)
    for _ in range(rounds):
        baseline = queue(image=first)
        jobs += [baseline, queue(image=second, baseline=baseline)]
    return jobs


def run_again(job: Job, user: User) -> Job:
    """As it was asked for, as far as this member may ask for the same."""
    is_own = job.owner_id == user.pk
    return queue_job(
        job.wanted_model or job.testbed,
        job.bench_plan(),
        user,
        image=job.image,
        returns_to_pinned=job.returns_to_pinned,
        priority=job.priority if job.priority in priorities_of(user) else Priority.NORMAL,
        notify=(job.notify and notices.is_reachable(user)) if is_own else notices.last_choice(user),
    )


def priorities_of(user: User) -> list[str]:
    """Those that they may give a new job."""
    return _RISING if user.is_operator else _RISING[:-1]


def other_priorities(job: Job, user: User) -> list[str]:
    """Those that they may change it to. A member only lowers, or they could undo what an operator decided."""
    if job.state != Job.State.QUEUED or not may_manage(job, user):
        return []
    allowed = _RISING if user.is_operator else _RISING[: _RISING.index(job.priority)]
    return [each for each in allowed if each != job.priority]


def may_manage(job: Job, user: User) -> bool:
    return user.is_operator or job.owner_id == user.pk


def managed(job: Job, user: User) -> Job:
    if not may_manage(job, user):
        raise PermissionDenied("Only its owner or an operator may cancel or change a job.")
    return job


@transaction.atomic
def change_priority(job: Job, priority: str, user: User) -> None:
    _lock(job)
    if priority not in _RISING:
        raise UserError("A priority is low, normal or high.")
    if priority == job.priority:
        return
    if job.state != Job.State.QUEUED:
        raise UserError(f"{job} is no longer waiting, so its priority cannot change.")
    if priority not in other_priorities(job, user):
        raise UserError("You can lower the priority of your own jobs. Only an operator can raise one.")
    audit.record(user, "changed the priority", job, f"from {job.priority} to {priority}")
    job.priority = priority
    job.save(update_fields=["priority"])
    nudge_worker(job.testbed.site)


@transaction.atomic
def change_notify(job: Job, notify: bool, user: User) -> None:
    _lock(job)
    if notify == job.notify:
        return
    if job.owner_id != user.pk:
        raise UserError("Only a job's owner chooses whether they are told of its end.")
    if not job.is_open:
        raise UserError(f"{job} has ended already.")
    if notify:
        notices.require_reachable(user)
    job.notify = notify
    job.save(update_fields=["notify"])
    audit.record(user, "asked for a mail" if notify else "declined a mail", job)


@transaction.atomic
def cancel_job(job: Job, user: User | None = None) -> None:
    """A queued job ends at once, a running one once any flash is over and its devices are clean."""
    _lock(job)
    if job.state == Job.State.QUEUED:
        nudge_worker(job.testbed.site)  # later jobs may have been held back for this one
    _cancel(job, user)


@transaction.atomic
def cancel_waiting(user: User) -> int:
    """All of their own, with those that gave way. Returns how many."""
    waiting = Job.objects.queued().filter(owner=user).select_related("testbed__router")
    jobs = list(waiting.select_for_update(of=["self"], no_key=True).order_by("id"))
    for job in jobs:
        _cancel(job, user)
    for site in {job.testbed.site for job in jobs}:
        nudge_worker(site)
    return len(jobs)


def _cancel(job: Job, user: User | None) -> None:
    if not job.is_open or (job.cancel_requested and job.state == Job.State.RUNNING):
        return
    job.cancel_requested = True
    if job.state == Job.State.QUEUED:
        job.state, job.message, job.ended_at = Job.State.CANCELLED, "", timezone.now()
    if user and job.owner_id == user.pk:
        job.notified_at = timezone.now()  # they know
    job.save(update_fields=["cancel_requested", "state", "message", "ended_at", "notified_at"])
    audit.record(user, "cancelled", job)
    pins.note_end_of(job)


def _lock(job: Job) -> None:
    job.refresh_from_db(from_queryset=Job.objects.select_for_update(no_key=True))


@transaction.atomic
def stop_work_of(users: QuerySet[User]) -> None:
    """For those who have left the lab. Their bookings end by themselves, and subscriptions are the lab's.

    An errand that has begun is left to end, since half a flash or install is worse than a whole one.
    """
    jobs = Job.objects.filter(owner__in=users, cancel_requested=False)
    for job in jobs.open().order_by("id"):
        cancel_job(job)
        job.log.create(at=timezone.now(), kind="note", text=OWNER_LEFT)
        Job.objects.filter(pk=job.pk, state=Job.State.CANCELLED).update(message=OWNER_LEFT)
    waiting = Errand.objects.queued().filter(started_at=None, kind__in=_CALLED_OFF)
    for errand in waiting.filter(requested_by__in=users).select_for_update(no_key=True):
        end_work(errand, Errand.State.FAILED, OWNER_LEFT)
