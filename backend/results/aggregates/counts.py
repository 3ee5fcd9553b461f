"""Counts of settled results: by model, by firmware, by submitter, and by kind.

A changed group is counted afresh. Each sum then moves by the difference from the group's last count.
"""

from collections.abc import Collection, Mapping
from typing import Any

from django.db import connection
from django.db.models import Count, OuterRef, Subquery, Sum, Value
from django.db.models.functions import Coalesce

from backend.results.aggregates.refresh import Group, in_groups
from backend.results.models import (
    IS_USABLE,
    FirmwareTally,
    GroupTally,
    KindTally,
    ModelTally,
    Result,
    SubmitterTally,
    Tally,
)

_KEYS: dict[type[Tally], tuple[str, ...]] = {
    KindTally: KindTally.KEY,
    ModelTally: ("model_id",),
    FirmwareTally: ("firmware_id",),
    SubmitterTally: ("submitter_id",),
}
_TALLIED = ("category", "firmware_series", *(name for key in _KEYS.values() for name in key))


def tallied(equal_to: Mapping[str, Any]) -> int | None:
    """How many settled results have these values, or None if no tally tells. Call `catch_up` first."""
    for table, key in _KEYS.items():
        if set(equal_to) <= set(key):
            rows = table._default_manager.filter(**equal_to)
            return int(rows.aggregate(total=Sum("results", default=0))["total"])
    return None


def result_count(table: type[ModelTally | FirmwareTally], counted: str = "results") -> Coalesce:
    """An annotation for models or firmware. `counted` may also be "usable". Call `catch_up` first."""
    return Coalesce(Subquery(table._default_manager.filter(pk=OuterRef("pk")).values(counted)), 0)


def retally(groups: Collection[Group]) -> None:
    values = [Coalesce(name, Value("")) if name == "direction" else name for name in _TALLIED]
    counts = Result.objects.settled().filter(in_groups(groups)).order_by().values_list(*values)
    counts = counts.annotate(results=Count("*"), usable=Count("status", filter=IS_USABLE))
    counting, parameters = counts.query.sql_with_params()
    table, columns = GroupTally._meta.db_table, ", ".join(_TALLIED)
    stale = in_groups(groups, table)
    sums = ", ".join(f"{each._meta.model_name} AS ({_adding(each, key)})" for each, key in _KEYS.items())
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH gone AS (DELETE FROM {table} WHERE {stale.sql} RETURNING {columns}, -results, -usable),
            counted AS (
                INSERT INTO {table} ({columns}, results, usable) {counting} RETURNING {columns}, results, usable
            ),
            changes AS (TABLE counted UNION ALL TABLE gone),
            {sums}
            SELECT
            """,
            [*stale.params, *parameters],
        )


def _adding(table: type[Tally], key: tuple[str, ...]) -> str:
    columns = ", ".join(key)
    return f"""
        INSERT INTO {table._meta.db_table} AS tally ({columns}, results, usable)
        SELECT {columns}, sum(results), sum(usable) FROM changes WHERE {key[0]} IS NOT NULL
        GROUP BY {columns} HAVING (sum(results), sum(usable)) != (0, 0)
        ON CONFLICT ({columns}) DO UPDATE
        SET results = tally.results + excluded.results, usable = tally.usable + excluded.usable
    """
