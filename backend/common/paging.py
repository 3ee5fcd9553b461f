"""How every list of the API is paged."""

from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from pydantic import BaseModel, Field

from backend.bench.documents import suggest
from backend.bench.errors import UserError

ItemT = TypeVar("ItemT")
RowT = TypeVar("RowT", bound=Model)


class Paging(BaseModel):
    limit: int = Field(default=100, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, lt=2**31)


class Page(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    count: int = Field(description="Of all pages together")


def page(
    request: HttpRequest,
    paging: Paging,
    rows: QuerySet[RowT],
    convert: Callable[[RowT], ItemT],
    filters: Collection[str] = (),
) -> Page[ItemT]:
    refuse_unknown_filters(request, [*type(paging).model_fields, *filters])
    chosen = rows[paging.offset : paging.offset + paging.limit]
    return Page(items=[convert(row) for row in chosen], count=rows.count())


def refuse_unknown_filters(request: HttpRequest, known: Collection[str]) -> None:
    """Ignoring one would give a wrong answer."""
    for name, values in request.GET.lists():
        if name not in known:
            raise UserError(f"There is no filter {name[:40]!r}. {suggest(name[:40], known)}")
        if len(values) > 1:
            raise UserError(f"{name} is given more than once.")
