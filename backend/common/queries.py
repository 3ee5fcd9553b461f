"""For hot paths, where Django takes longer to write a small query than PostgreSQL takes to answer it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

Rows = list[tuple[Any, ...]]
RowT = TypeVar("RowT", bound=Model)


def fetch(sql: str, parameters: Sequence[Any] | Mapping[str, Any]) -> Rows:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def rows_of(values: QuerySet[Any, Any]) -> Rows:
    """Of a `values_list`, as the driver gives them. JSON stays text."""
    return fetch(*_sql(values))


def fixed_query(build: Callable[[], QuerySet[Any, Any]]) -> Callable[[], Rows]:
    """As `rows_of`, with SQL that is written once. So `build` must read no clock or setting."""
    written = cache(lambda: _sql(build()))
    return lambda: fetch(*written())


def fixed_objects(build: Callable[[], QuerySet[RowT]]) -> Callable[[], list[RowT]]:
    """As `fixed_query`, for whole rows with their annotations."""
    built = cache(build)
    written = cache(lambda: _sql(built()))
    return lambda: list(built().model._default_manager.raw(*written()))


def by_ids(model: type[RowT], ids: list[int]) -> dict[int, RowT]:
    """As `in_bulk`."""
    rows = model._default_manager.raw(f'SELECT * FROM "{model._meta.db_table}" WHERE id = ANY(%s)', [ids])
    return {row.pk: row for row in rows}


def _sql(values: QuerySet[Any, Any]) -> tuple[str, tuple[Any, ...]]:
    # Writing it changes the query, which other threads may share.
    return values.all().query.sql_with_params()
