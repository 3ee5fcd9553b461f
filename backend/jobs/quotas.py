"""How much of the lab one member may use."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q, Sum, Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.jobs.models import Job, Lease, Quota

WEEK = timedelta(days=7)


@dataclass(frozen=True)
class Standing:
    used_s: float
    """For how long the member's jobs held a testbed in the last 7 days."""
    weekly_s: int
    queued: int
    queued_limit: int


def standing(user: User) -> Standing:
    quota = Quota.objects.filter(user=user).first() or Quota()
    hours = settings.QUOTA_WEEKLY_HOURS if quota.weekly_hours is None else quota.weekly_hours
    now = timezone.now()
    leases = Lease.objects.filter(
        Q(released_at=None) | Q(released_at__gt=now - WEEK), job__owner=user, device=F("job__testbed__router")
    )
    held = Coalesce("released_at", Value(now)) - Greatest("acquired_at", Value(now - WEEK))
    return Standing(
        used_s=leases.aggregate(held=Sum(held, default=timedelta()))["held"].total_seconds(),
        weekly_s=hours * 3600,
        queued=Job.objects.filter(owner=user, state=Job.State.QUEUED).count(),
        queued_limit=settings.QUOTA_QUEUED_JOBS if quota.queued_jobs is None else quota.queued_jobs,
    )


def require_room(user: User | None, count: int = 1) -> None:
    """Call it in the transaction that queues the jobs. The lab's own jobs, with no user, have no quota."""
    if user is None:
        return
    # The lock keeps two requests at once from both taking the last place.
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    now = standing(user)
    if now.queued + count > now.queued_limit:
        raise UserError(
            f"You may have {now.queued_limit} jobs queued. You have {now.queued}, and this would add {count}. "
            "Wait for some to start, cancel some, or ask an operator for a higher quota."
        )
