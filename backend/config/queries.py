"""For hot paths, where Django takes longer to write a small query than PostgreSQL takes to answer it."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.db import connection
from django.db.models import BooleanField, Model, QuerySet
from django.db.models.expressions import RawSQL

Rows = list[tuple[Any, ...]]
RowT = TypeVar("RowT", bound=Model)
_IDS = object()


def rows_of(values: QuerySet[Any, Any]) -> Rows:
    """Of a `values_list`, as the driver gives them. JSON stays text."""
    return _fetch(*_sql(values))


def fixed_query(build: Callable[[], QuerySet[Any, Any]]) -> Callable[..., Rows]:
    """As `rows_of`, with SQL that is written once. So `build` must read no clock or setting."""
    written = cache(lambda: _sql(build()))

    def fetch(ids: list[int] | None = None) -> Rows:
        sql, parameters = written()
        return _fetch(sql, tuple(ids if each is _IDS else each for each in parameters))

    return fetch


def one_of(column: str) -> RawSQL:
    """A condition for `fixed_query`: the column holds one of the ids that each call passes."""
    return RawSQL(f"{column} = ANY(%s)", [_IDS], output_field=BooleanField())


def fixed_objects(build: Callable[[], QuerySet[RowT]]) -> Callable[[], list[RowT]]:
    """As `fixed_query`, for whole rows with their annotations."""
    written = cache(lambda: (build().model, _sql(build())))

    def fetch() -> list[RowT]:
        model, (sql, parameters) = written()
        return list(model._default_manager.raw(sql, parameters))

    return fetch


def by_ids(model: type[RowT], ids: list[int]) -> dict[int, RowT]:
    """As `in_bulk`."""
    rows = model._default_manager.raw(f'SELECT * FROM "{model._meta.db_table}" WHERE id = ANY(%s)', [ids])
    return {row.pk: row for row in rows}


def _sql(values: QuerySet[Any, Any]) -> tuple[str, tuple[Any, ...]]:
    # Writing it changes the query, which other threads may share.
    return values.all().query.sql_with_params()


def _fetch(sql: str, parameters: tuple[Any, ...]) -> Rows:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
