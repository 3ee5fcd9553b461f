"""Keeps the tables that pages read in place of the results themselves, which are too many.

A group is one model's results in one category, on one firmware series. Triggers mark each group that changes.
Every keeper then replaces what it holds of that group, reading the results afresh, so no error can add up.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pglock
from django.db import connection, transaction
from django.db.models import BooleanField, Count
from django.db.models.expressions import RawSQL

from backend.common.locks import Lock, exclusively
from backend.common.queries import fixed_query, rows_of
from backend.results.aggregates.triggers import marking
from backend.results.models import DerivedVersion, Result, StaleGroup

# Raise it when a keeper's rules change, and the next start derives everything again.
DERIVED_VERSION = 3
MARKS_AT_ONCE = 2000
# They are held in memory, and a new result waits for them. A larger group goes alone.
RESULTS_AT_ONCE = 4000
# As much as a page may stop to work off. The upkeep worker does the rest.
MARKS_FOR_A_PAGE = 1000
RESULTS_FOR_A_PAGE = 3000
_COUNTED_AT_ONCE = 200


class Group(NamedTuple):
    model_id: int
    category: str
    firmware_series: str


Keeper = Callable[[Collection[Group]], None]
_keepers: list[Keeper] = []
_next_marks = fixed_query(
    lambda: StaleGroup.objects.order_by("-is_urgent", "-id").values_list(*Group._fields)[:MARKS_AT_ONCE]
)


def register_builder(keeper: Keeper) -> None:
    """It is called in a transaction, by one process at a time. A group may have lost all of its results."""
    _keepers.append(keeper)


def in_groups(groups: Collection[Group], table: str = Result._meta.db_table) -> RawSQL:
    """A filter for results, or for any table that has a group's three columns."""
    columns = ", ".join(f'"{table}"."{name}"' for name in Group._fields)
    return RawSQL(
        f"({columns}) IN (SELECT * FROM unnest(%s::bigint[], %s::text[], %s::text[]))",
        [[group[index] for group in groups] for index in range(len(Group._fields))],
        output_field=BooleanField(),
    )


def catch_up() -> bool:
    """Call it before reading a derived table. A small change then shows at once, even with no worker.

    Returns whether the tables are up to date.
    """
    if not (marks := _next_marks()):
        return True
    if len(marks) > MARKS_FOR_A_PAGE:
        return False
    groups = {Group(*each) for each in marks}
    touched = Result.objects.filter(in_groups(groups)).order_by()
    if touched[: RESULTS_FOR_A_PAGE + 1].count() > RESULTS_FOR_A_PAGE:
        return False
    _derive_next()
    return True


@contextmanager
def consistent_read() -> Iterator[None]:
    """Catches up. A page is then read in steps, and none sees a keeper's next change before the others."""
    catch_up()
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def refresh_all() -> None:
    """Until nothing is stale. Removals go first and then the newest changes, so that a bulk import holds up neither."""
    with pglock.advisory(Lock.WORKING_OFF, timeout=0) as is_ours:
        while is_ours and _derive_next():
            pass


def backlog() -> int:
    return StaleGroup.objects.count()


def mark_everything() -> None:
    with connection.cursor() as cursor:
        cursor.execute(marking(Result._meta.db_table))


@exclusively(Lock.DERIVING)
def adopt_current_rules() -> None:
    if not DerivedVersion.objects.filter(version=DERIVED_VERSION).exists():
        mark_everything()
        DerivedVersion.objects.update_or_create(pk=1, defaults={"version": DERIVED_VERSION})


@exclusively(Lock.DERIVING)
def _derive_next() -> bool:
    if groups := _one_batch([Group(*each) for each in dict.fromkeys(_next_marks())]):
        # Before the reading, so that a change which the keepers miss keeps its mark.
        StaleGroup.objects.filter(in_groups(groups, StaleGroup._meta.db_table)).delete()
        for keeper in _keepers:
            keeper(groups)
    return bool(groups)


def _one_batch(groups: list[Group]) -> set[Group]:
    """The first of them. They are counted a few at a time, as one large group may fill it."""
    batch: set[Group] = set()
    total = 0
    for start in range(0, len(groups), _COUNTED_AT_ONCE):
        some = groups[start : start + _COUNTED_AT_ONCE]
        counted = Result.objects.filter(in_groups(some)).order_by().values_list(*Group._fields)
        sizes = {row[:-1]: row[-1] for row in rows_of(counted.annotate(size=Count("*")))}
        for group in some:
            total += sizes.get(group, 0)
            if batch and total > RESULTS_AT_ONCE:
                return batch
            batch.add(group)
    return batch
