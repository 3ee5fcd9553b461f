"""Stops the work of those who have left the lab. Their bookings end by themselves, and subscriptions are the lab's."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.accounts.models import User
from backend.inventory.models import Errand
from backend.jobs.endings import end_errand
from backend.jobs.models import Job
from backend.jobs.queue import cancel_job

OWNER_LEFT = "Whoever asked for it is no longer a member of the lab."
# The others only look at a device, or mend it.
_CALLED_OFF = (
    Errand.Kind.FLASH,
    Errand.Kind.INSTALL,
    Errand.Kind.INSTALL_KEY,
    Errand.Kind.REBOOT,
    Errand.Kind.POWER_CYCLE,
)


def former_members() -> QuerySet[User]:
    return User.objects.filter(Q(is_active=False) | Q(is_lab_member=False, is_operator=False))


@transaction.atomic
def stop_work_of(users: QuerySet[User]) -> None:
    """An errand that has begun is left to end, since half a flash or install is worse than a whole one."""
    jobs = Job.objects.filter(owner__in=users, cancel_requested=False)
    for job in jobs.filter(state__in=[Job.State.QUEUED, Job.State.RUNNING]).order_by("id"):
        cancel_job(job)
        job.log.create(at=timezone.now(), kind="note", text=OWNER_LEFT)
        Job.objects.filter(pk=job.pk, state=Job.State.CANCELLED).update(message=OWNER_LEFT)
    waiting = Errand.objects.filter(state=Errand.State.QUEUED, started_at=None, kind__in=_CALLED_OFF)
    for errand in waiting.filter(requested_by__in=users).select_for_update(no_key=True):
        end_errand(errand, Errand.State.FAILED, OWNER_LEFT)
