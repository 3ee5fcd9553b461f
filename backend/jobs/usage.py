"""For how long members' jobs have held testbeds. A turn counts in full for as long as its end is recent."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, FloatField, Func, Max, Q, QuerySet, Sum, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce

from backend.inventory.needs import Equipment
from backend.jobs.fairness import Ledger, Member
from backend.jobs.models import Lease

DAY = timedelta(days=1)
WEEK = timedelta(days=7)


class Epoch(Func):
    """A time or a duration in seconds."""

    template = "date_part('epoch', %(expressions)s)"
    output_field = FloatField()

    def get_db_converters(self, connection: object) -> list[Any]:
        """It comes as a float. Django would make it one again, row by row."""
        return []


def ledger_of_last_day(equipment: Equipment, now: datetime) -> Ledger:
    ledger = Ledger()
    rows = (
        _turns(now, DAY)
        .values_list("member", "priority", "testbed")
        .annotate(held_s=Epoch(Sum(_held(now))), until=Epoch(Max(_end(now))), since=Epoch(Max("acquired_at")))
    )
    for member, priority, testbed_id, held_s, until, since in rows:
        if needs := equipment.testbeds.get(testbed_id):
            ledger.charge(member, priority, needs.contested, held_s, until)
        ledger.started_at[member] = max(ledger.started_at[member], since)
    return ledger


def used_in_last_week(now: datetime, **conditions: object) -> dict[Member, float]:
    turns = _turns(now, WEEK).filter(**conditions)
    return dict(turns.values_list("member").annotate(held_s=Epoch(Sum(_held(now)))))


def turns_of_last_week(members: Collection[int], now: datetime) -> dict[int, list[tuple[float, float]]]:
    """The end and the length of each, earliest first."""
    found = defaultdict(list)
    turns = _turns(now, WEEK).filter(member__in=members)
    for member, end, held_s in turns.values_list("member", Epoch(_end(now)), Epoch(_held(now))):
        found[member].append((end, held_s))
    return {member: sorted(found[member]) for member in members}


def _turns(now: datetime, period: timedelta) -> QuerySet[Lease]:
    is_recent = Q(released_at=None) | Q(released_at__gt=now - period)
    return Lease.objects.filter(is_recent, testbed__isnull=False)


def _end(now: datetime) -> Coalesce:
    return Coalesce("released_at", Value(now))


def _held(now: datetime) -> Combinable:
    return _end(now) - F("acquired_at")
