"""What operators see and decide of members' quotas."""

from django.db import transaction
from django.db.models import Q, QuerySet

from backend.accounts import audit
from backend.accounts.models import User
from backend.jobs.models import Quota
from backend.jobs.quotas import Standing, standing

ACTION = "set the quota"
MAX_LIMIT = 1_000_000


def members() -> QuerySet[User]:
    may_use_lab = Q(is_lab_member=True) | Q(is_operator=True)
    return User.objects.filter(may_use_lab, is_active=True).select_related("quota").order_by("username")


def standings(users: list[User]) -> dict[int, Standing]:
    return {user.pk: standing(user) for user in users}


@transaction.atomic
def set_quota(member: User, *, weekly_hours: int | None, queued_jobs: int | None, by: User) -> None:
    """None stands for the lab's default. Jobs that are queued already stay."""
    limits = {"weekly_hours": weekly_hours, "queued_jobs": queued_jobs}
    if weekly_hours is None and queued_jobs is None:
        Quota.objects.filter(user=member).delete()
    else:
        Quota.objects.update_or_create(user=member, defaults=limits)
    detail = (f"{name.replace('_', ' ')}: {'default' if to is None else to}" for name, to in limits.items())
    audit.record(by, ACTION, member, "; ".join(detail))
