"""Reads rows by many keys at once, which Django would write out one by one."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db.models import BooleanField, Model
from django.db.models.expressions import RawSQL
from pydantic_core import to_json

from backend.common.queries import Rows, fetch, fixed_query
from backend.inventory.models import HardwareModel

_unconfirmed = fixed_query(lambda: HardwareModel.objects.filter(confirmed=False).order_by().values_list("pk"))


def digest(value: object) -> int:
    """A key that can be worked out without asking the database."""
    return int.from_bytes(hashlib.blake2b(to_json(value), digest_size=8).digest(), "big", signed=True)


def rows_by_id(table: type[Model], columns: Sequence[str], ids: Iterable[int]) -> Rows:
    """Each starts with its id."""
    sql = f"SELECT id, {', '.join(columns)} FROM {table._meta.db_table} WHERE id = ANY(%s::bigint[])"
    return fetch(sql, [numbers(set(ids))])


def unconfirmed_models() -> set[int]:
    """Read for each page, since confirming a model changes none of its results."""
    return {pk for (pk,) in _unconfirmed()}


def among(columns: Sequence[str], keys: Collection[Sequence[Any]]) -> RawSQL:
    """A filter: the columns together hold one of the keys. Those that end in `id` are numbers, the rest text."""
    arrays = ", ".join("%s::bigint[]" if name.endswith("id") else "%s::text[]" for name in columns)
    values = {name: [key[index] for key in keys] for index, name in enumerate(columns)}
    return RawSQL(
        f"({', '.join(columns)}) IN (SELECT * FROM unnest({arrays}))",
        [numbers(own) if name.endswith("id") else own for name, own in values.items()],
        output_field=BooleanField(),
    )


def numbers(values: Iterable[int]) -> str:
    """The driver takes ten times as long over a list."""
    return f"{{{','.join(map(str, values))}}}"
