"""Writes derived rows by the thousand."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection
from django.db.models import Model
from django.db.models.expressions import RawSQL

from backend.common.queries import Rows, fetch


def copy_into(table: type[Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    sql = f"COPY {table._meta.db_table} ({', '.join(columns)}) FROM STDIN"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql) as copy:
        for row in rows:
            copy.write_row(row)


def take_out(table: type[Model], where: RawSQL, columns: Sequence[str]) -> Rows:
    """Deletes rows, and returns what they held."""
    sql = f"DELETE FROM {table._meta.db_table} WHERE {where.sql} RETURNING {', '.join(columns)}"
    return fetch(sql, where.params)
