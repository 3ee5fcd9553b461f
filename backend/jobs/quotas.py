"""How much of the lab one member may use, and has used. Jobs with no owner have no quota."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Self

from django.conf import settings
from django.db import transaction
from django.db.models import Count, DurationField, F, FloatField, Func, Max, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast, Coalesce, Now

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.units import counted
from backend.common.queries import fixed_query
from backend.inventory.needs import Equipment
from backend.jobs.models import Job, Lease, Quota
from backend.jobs.scheduler.fairness import Ledger, Member

_weekly_hours = fixed_query(lambda: Quota.objects.values_list("user", "weekly_hours"))
ACTION = "set the quota"
MAX_LIMIT = 1_000_000
DAY = timedelta(days=1)
WEEK = timedelta(days=7)
_END = Coalesce("released_at", Now())
_HELD = _END - F("acquired_at")


@dataclass(frozen=True)
class Standing:
    used_s: float
    """For how long the member's jobs held a testbed in the last 7 days."""
    weekly_s: int
    queued: int
    max_queued_jobs: int

    @classmethod
    def under(cls, quota: Quota, used_s: float, queued: int) -> Self:
        weekly_s = _or_default(quota.weekly_hours, settings.QUOTA_WEEKLY_HOURS) * 3600
        return cls(used_s, weekly_s, queued, _or_default(quota.max_queued_jobs, settings.QUOTA_QUEUED_JOBS))


class Allowance:
    """One member's hours, as the turns of the last week stop counting."""

    def __init__(self, weekly_s: int, turns: list[tuple[float, float]]) -> None:
        self.weekly_s = weekly_s
        self._ends = [end for end, _ in turns]
        self._freed_s = list(accumulate(held_s for _, held_s in turns))
        self._used_s = self._freed_s[-1] if turns else 0

    def open_at(self, planned_s: float = 0) -> float | None:
        """When the member is under quota, after `planned_s` more. None if no past turn's lapse is enough."""
        excess_s = self._used_s + planned_s - self.weekly_s
        if excess_s < 0:
            return 0
        index = bisect_right(self._freed_s, excess_s)
        return self._ends[index] + WEEK.total_seconds() if index < len(self._ends) else None

    def why_closed(self) -> str:
        if (open_at := self.open_at()) is None:
            return "Waiting for an operator to raise its owner's quota, which is 0 hours."
        when = datetime.fromtimestamp(open_at, UTC)
        return (
            f"Waiting until {when.day} {when:%b, %H:%M} UTC, as its owner has used their quota of "
            f"{self.weekly_s // 3600} h in 7 days."
        )


class Hours:
    """Every member's use and limit."""

    def __init__(self) -> None:
        self._used_s = used_in_last_week()
        self._limits: dict[int, int | None] = dict(_weekly_hours())

    def allowances(self, members: set[Member]) -> dict[Member, Allowance]:
        turns = turns_of_last_week([each for each in members if each is not None])
        return {member: Allowance(self._weekly_s(member), turns[member]) for member in turns}

    def used_up(self, members: set[Member]) -> dict[Member, str]:
        """Why the jobs of those who are over quota wait."""
        over: set[Member] = {
            each for each in members if each is not None and self._used_s.get(each, 0) >= self._weekly_s(each)
        }
        return {member: each.why_closed() for member, each in self.allowances(over).items()} if over else {}

    def _weekly_s(self, member: int) -> int:
        return _or_default(self._limits.get(member), settings.QUOTA_WEEKLY_HOURS) * 3600


def standing(user: User) -> Standing:
    quota = Quota.objects.filter(user=user).first() or Quota()
    queued = Job.objects.filter(owner=user, state=Job.State.QUEUED).count()
    return Standing.under(quota, used_in_last_week().get(user.pk, 0), queued)


@transaction.atomic
def require_room(user: User | None, count: int = 1) -> None:
    """Call it in the transaction that queues the jobs."""
    if user is None:
        return
    # The lock keeps two requests at once from both taking the last place.
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    now = standing(user)
    if now.queued + count > now.max_queued_jobs:
        raise UserError(
            f"You may have {counted(now.max_queued_jobs, 'job')} queued. You have {now.queued}, and this would "
            f"add {count}. Wait for some to start, cancel some, or ask an operator for a higher quota."
        )


def _or_default(limit: int | None, default: int) -> int:
    return default if limit is None else limit


def members() -> QuerySet[User]:
    may_use_lab = Q(is_lab_member=True) | Q(is_operator=True)
    return User.objects.filter(may_use_lab, is_active=True).select_related("quota").order_by("username")


def standings(users: list[User]) -> dict[int, Standing]:
    """As `quotas.standing`, in two queries for all of these rows of `members()`."""
    used_s = used_in_last_week()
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


class Epoch(Func):
    """A time or a duration in seconds."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = FloatField()


def _turns(period: timedelta) -> QuerySet[Lease]:
    # Given days, PostgreSQL would consult the time zone for each row.
    length = Cast(Value(f"{period.total_seconds()} seconds"), DurationField())
    is_recent = Q(released_at=None) | Q(released_at__gt=Now() - length)
    return Lease.objects.filter(is_recent, testbed__isnull=False)


_last_day = fixed_query(
    lambda: (
        _turns(DAY)
        .values_list("member", "priority", "testbed")
        .annotate(held_s=Epoch(Sum(_HELD)), until=Epoch(Max(_END)), since=Epoch(Max("acquired_at")))
    )
)
_last_week = fixed_query(lambda: _turns(WEEK).values_list("member").annotate(held_s=Epoch(Sum(_HELD))))


def ledger_of_last_day(equipment: Equipment) -> Ledger:
    ledger = Ledger()
    for member, priority, testbed_id, held_s, until, since in _last_day():
        if needs := equipment.testbeds.get(testbed_id):
            ledger.charge(member, priority, needs.contested, held_s, until)
        if since > ledger.started_at[member]:
            ledger.started_at[member] = since
    return ledger


def used_in_last_week() -> dict[Member, float]:
    return dict(_last_week())


def turns_of_last_week(members: Collection[int]) -> dict[int, list[tuple[float, float]]]:
    """The end and the length of each, earliest first."""
    found = defaultdict(list)
    turns = _turns(WEEK).filter(member__in=members)
    for member, end, held_s in turns.values_list("member", Epoch(_END), Epoch(_HELD)):
        found[member].append((end, held_s))
    return {member: sorted(found[member]) for member in members}
