"""What operators see and decide of members' quotas."""

from django.db import transaction
from django.db.models import Count, Q, QuerySet

from backend.accounts import audit
from backend.accounts.models import User
from backend.jobs import usage
from backend.jobs.models import Job, Quota
from backend.jobs.quotas import Standing

ACTION = "set the quota"
MAX_LIMIT = 1_000_000


def members() -> QuerySet[User]:
    may_use_lab = Q(is_lab_member=True) | Q(is_operator=True)
    return User.objects.filter(may_use_lab, is_active=True).select_related("quota").order_by("username")


def standings(users: list[User]) -> dict[int, Standing]:
    """As `quotas.standing`, in two queries for all of these rows of `members()`."""
    used_s = usage.used_in_last_week()
    waiting = Job.objects.filter(owner__in=users, state=Job.State.QUEUED)
    queued = dict(waiting.values_list("owner").annotate(count=Count("pk")))
    return {
        user.pk: Standing.under(
            getattr(user, "quota", Quota()), used_s.get(user.pk, 0), queued.get(user.pk, 0)
        )
        for user in users
    }


@transaction.atomic
def set_quota(member: User, *, weekly_hours: int | None, max_queued_jobs: int | None, by: User) -> None:
    """None stands for the lab's default. Jobs that are queued already stay."""
    limits = {"weekly_hours": weekly_hours, "max_queued_jobs": max_queued_jobs}
    if weekly_hours is None and max_queued_jobs is None:
        Quota.objects.filter(user=member).delete()
    else:
        Quota.objects.update_or_create(user=member, defaults=limits)
    detail = (f"{name.replace('_', ' ')}: {'default' if to is None else to}" for name, to in limits.items())
    audit.record(by, ACTION, member, "; ".join(detail))
