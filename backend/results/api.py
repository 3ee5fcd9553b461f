"""The API's results. They are public."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import Field

from backend.bench.errors import UserError
from backend.bench.results.categories import Category
from backend.bench.results.reports import Trial
from backend.common.api import Page, Paging, declared, json_answer, refuse_unknown_filters
from backend.results.export import summary_fields, to_trial
from backend.results.filters import FILTERS, StoredSummary, matching
from backend.results.listing import MOST_SKIPPED
from backend.results.models import EPOCH, Result
from backend.results.naming import Reproducer, reproducers

router = Router(tags=["results"])
# Twice what 1,000 of the engine's results take.
PAGE_BYTES = 8 * 2**20
_TICK = timedelta(microseconds=1)
_FILTER_PARAMETERS = [
    {"in": "query", "name": name, "required": False, "schema": each.json_schema()}
    for name, each in FILTERS.items()
]


class StoredResult(StoredSummary):
    trials: list[Trial]
    reproduced_by: Reproducer | None = Field(
        description="Who else measured the same, if the submitters agree"
    )
    provisional: bool = Field(description="Its figures may still change. Lists leave such a result out.")
    may_gain_caveats: bool = Field(description="Its job is open, and may yet add a caveat or take one away")


class ResultPaging(Paging):
    offset: int = Field(default=0, ge=0, description=f"Up to {MOST_SKIPPED:,}. `cursor` reaches any depth.")
    cursor: str | None = Field(default=None, description="The `next_cursor` of the page before")


class ResultPage(Page[StoredSummary]):
    count_is_exact: bool = Field(description="If false, counting stopped at `count`")
    next_cursor: str | None = Field(description="Null on the last page")


@router.get(
    "/results",
    auth=None,
    response=ResultPage,
    openapi_extra={"parameters": _FILTER_PARAMETERS, "responses": declared(503)},
)
def list_results(request: HttpRequest, paging: Query[ResultPaging]) -> HttpResponse:
    """Newest first, undated last. A result must equal every filter that is given. Provisional ones are left out.

    A page of very large results may end before `limit`. Its `next_cursor` leads on.
    """
    listing = matching({name: request.GET.get(name, "") for name in request.GET})
    refuse_unknown_filters(request, [*ResultPaging.model_fields, *FILTERS])
    if paging.offset > MOST_SKIPPED:
        raise UserError(
            f"offset: goes up to {MOST_SKIPPED:,}. Pass each page's next_cursor as cursor instead."
        )
    if paging.cursor is None:
        rows, count = listing.window(paging.offset, paging.limit)
        has_more = not count.is_exact or count.number > paging.offset + len(rows)
    else:
        rows = listing.rows(paging.offset, paging.offset + paging.limit + 1, _after(paging.cursor))
        has_more, rows = len(rows) > paging.limit, rows[: paging.limit]
        count = listing.count(seen=max(0, len(rows) - 1))
    items, room = [], PAGE_BYTES
    for row in rows:
        items.append(StoredSummary(**_fields(row)).model_dump_json())
        if (room := room - len(items[-1])) < 0:
            break
    has_more, rows = has_more or len(items) < len(rows), rows[: len(items)]
    answer = ResultPage(
        items=[],
        count=count.number,
        count_is_exact=count.is_exact,
        next_cursor=_cursor_at(rows[-1]) if rows and has_more else None,
    )
    response = json_answer(answer)
    # They were written out to be measured, which is too slow to do twice.
    response.content = response.content.replace(b"[]", f"[{','.join(items)}]".encode(), 1)
    return response


@router.get("/results/{id}", auth=None, response=StoredResult)
def get_result(request: HttpRequest, id: UUID) -> StoredResult:
    """With its trials and their raw output."""
    row = get_object_or_404(Result.objects.visible().select_related("model", "firmware"), pk=id)
    trials = [to_trial(trial) for trial in row.trials.all()]
    return StoredResult(
        **_fields(row),
        trials=trials,
        reproduced_by=reproducers([row]).get(row.pk),
        provisional=row.is_provisional(),
        may_gain_caveats=row.may_gain_caveats(),
    )


def _cursor_at(row: Result) -> str:
    """It holds the row's place in the order, and so still works when the row has gone."""
    return f"{(row.sort_date - EPOCH) // _TICK}_{row.id.hex}"


def _after(cursor: str) -> Q:
    ticks, _, id = cursor.partition("_")
    try:
        moment, last = EPOCH + int(ticks) * _TICK, UUID(id)
    except (ValueError, OverflowError):
        raise UserError("cursor: must be the next_cursor of an earlier answer.") from None
    return Q(sort_date__lte=moment) & (Q(sort_date__lt=moment) | Q(id__gt=last))


def _fields(row: Result) -> dict[str, Any]:
    names = ("origin", "evidence", "credit", "licence", "model_id", "firmware_series", "tuned")
    category = {"key": row.category, **Category.from_key(row.category)._asdict()}
    return summary_fields(row) | {name: getattr(row, name) for name in names} | {"category": category}
