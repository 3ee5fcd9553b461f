"""For how long members' jobs have held testbeds. A turn counts in full for as long as its end is recent."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from django.db.models import DurationField, F, FloatField, Func, Max, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast, Coalesce, Now

from backend.common.queries import fixed_query
from backend.inventory.needs import Equipment
from backend.jobs.fairness import Ledger, Member
from backend.jobs.models import Lease

DAY = timedelta(days=1)
WEEK = timedelta(days=7)
_END = Coalesce("released_at", Now())
_HELD = _END - F("acquired_at")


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
