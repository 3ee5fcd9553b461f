"""How much of the lab one member may use, and has used. Jobs with no owner have no quota."""

from bisect import bisect_right
from collections import defaultdict
from datetime import timedelta
from itertools import accumulate
from math import inf
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import (
    Count,
    DurationField,
    F,
    FloatField,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    Value,
)
from django.db.models.functions import Cast, Coalesce, Now

from backend.accounts import audit
from backend.accounts.access import lab_members
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.units import counted
from backend.jobs.models import Job, Lease, Quota
from backend.jobs.scheduler.fairness import Member

ACTION = "set the quota"
MAX_LIMIT = 1_000_000
WEEK = timedelta(days=7)
END = Coalesce("released_at", Now())
HELD = END - F("acquired_at")


class Epoch(Func):
    """A time or a duration in seconds."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = FloatField()


class Allowance:
    """One member's hours, as the turns of the last week stop counting."""

    def __init__(self, weekly_s: int, turns: list[tuple[float, float]]) -> None:
        """The end and the length of each turn, earliest first."""
        self.weekly_s = weekly_s
        self._ends = [end for end, _ in turns]
        self._freed_s = list(accumulate(held_s for _, held_s in turns))
        self.used_s = self._freed_s[-1] if turns else 0

    def open_at(self) -> float:
        """When the member is under quota. Infinite if no past turn's lapse is enough."""
        if self.used_s < self.weekly_s:
            return 0
        index = bisect_right(self._freed_s, self.used_s - self.weekly_s)
        return self._ends[index] + WEEK.total_seconds() if index < len(self._ends) else inf


def recent_turns(*, days: int) -> QuerySet[Lease]:
    """A turn counts in full for as long as its end is recent."""
    # Given days, PostgreSQL would consult the time zone for each row.
    length = Cast(Value(f"{days * 24} hours"), DurationField())
    return Lease.objects.filter(
        Q(released_at=None) | Q(released_at__gt=Now() - length), testbed__isnull=False
    )


def used_in_last_week() -> dict[Member, float]:
    return dict(recent_turns(days=WEEK.days).values_list("member").annotate(held_s=Epoch(Sum(HELD))))


def allowances(members: set[Member], *, only_used_up: bool = False) -> dict[Member, Allowance]:
    limits = User.objects.filter(pk__in=filter(None, members)).order_by().values_list("pk", _weekly_hours())
    weekly_s = {each: hours * 3600 for each, hours in limits}
    if only_used_up:
        used_s = used_in_last_week()
        weekly_s = {each: limit for each, limit in weekly_s.items() if used_s.get(each, 0) >= limit}
    if not weekly_s:
        return {}
    turns, rows = defaultdict(list), recent_turns(days=WEEK.days).filter(member__in=weekly_s)
    for member, end, held_s in rows.values_list("member", Epoch(END), Epoch(HELD)):
        turns[member].append((end, held_s))
    return {each: Allowance(limit, sorted(turns[each])) for each, limit in weekly_s.items()}


def members() -> QuerySet[Any]:
    return _with_use(lab_members()).select_related("quota").order_by("username")


def standing(user: User) -> Any:
    return _with_use(User.objects.all()).get(pk=user.pk)


def _with_use(users: QuerySet[User]) -> QuerySet[Any]:
    """Adds each one's limits, and their use: `queued_count`, and `used_s` of testbed time in the last 7 days."""
    turns = recent_turns(days=WEEK.days).filter(member=OuterRef("pk")).values("member")
    queued = Job.objects.queued().filter(owner=OuterRef("pk")).values("owner")
    return users.annotate(
        used_s=Coalesce(Subquery(turns.annotate(held_s=Epoch(Sum(HELD))).values("held_s")), 0.0),
        queued_count=Coalesce(Subquery(queued.annotate(count=Count("pk")).values("count")), 0),
        weekly_hours=_weekly_hours(),
        max_queued_jobs=Coalesce("quota__max_queued_jobs", settings.QUOTA_QUEUED_JOBS),
        is_used_up=Q(used_s__gte=F("weekly_hours") * 3600.0),
    )


def _weekly_hours() -> Coalesce:
    return Coalesce("quota__weekly_hours", settings.QUOTA_WEEKLY_HOURS)


@transaction.atomic
def require_room(user: User | None, count: int = 1) -> None:
    """Call it in the transaction that queues the jobs."""
    if user is None:
        return
    # The lock keeps two requests at once from both taking the last place.
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    now = standing(user)
    if now.queued_count + count > now.max_queued_jobs:
        raise UserError(
            f"You may have {counted(now.max_queued_jobs, 'job')} queued. You have {now.queued_count}, and this "
            f"would add {count}. Wait for some to start, cancel some, or ask an operator for a higher quota."
        )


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
