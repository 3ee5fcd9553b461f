"""The API's leaderboard. It is public."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from backend.bench.errors import UserError
from backend.common.api import Page, Paging, json_answer, refuse_unknown_filters
from backend.public.compare.figures import MetricName
from backend.public.leaderboard.forms import BoardFilter
from backend.public.leaderboard.items import RankedModel, item_of
from backend.public.leaderboard.leaderboard import MOST_OTHER_BOARDS, leaderboard, parameters_of
from backend.public.leaderboard.wording import differences
from backend.results.aggregates.refresh import consistent_read
from backend.results.filters import CategoryFields

router = Router(tags=["results"])


class OtherBoard(BaseModel):
    parameters: dict[str, str] = Field(description="Add these to the query to open it")
    differences: list[str] = Field(description="From the board that is ranked, in words")
    models: int | None = Field(description="Null where several filters leave results out")


class LeaderboardPage(Page[RankedModel]):
    category: CategoryFields | None = Field(description="Of every item. Null if the filters leave none.")
    virtual: bool
    tuned: bool | None
    offered_bps: float | None = Field(description="Of UDP at a set rate")
    sort: MetricName | None
    notice: str | None = Field(description="Why there is no ranking, where more data would not help")
    other_boards: list[OtherBoard] = Field(
        description=f"That the filters also leave, the most alike first. Up to {MOST_OTHER_BOARDS}."
    )
    other_board_count: int


def _parameter(name: str, field: forms.Field) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string"}
    if isinstance(field, forms.ChoiceField):
        choices: Any = field.choices
        # Empty counts as not given, as it does in the page's form.
        schema["enum"] = [*(str(value) for value, _ in choices if value), ""]
    elif isinstance(field, forms.IntegerField):
        schema["type"] = "number" if isinstance(field, forms.FloatField) else "integer"
    return {"in": "query", "name": name, "required": False, "description": field.label, "schema": schema}


_PARAMETERS = [_parameter(name, field) for name, field in BoardFilter.base_fields.items()]


@router.get("/leaderboard", auth=None, response=LeaderboardPage, openapi_extra={"parameters": _PARAMETERS})
def get_leaderboard(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """Models ranked within one category. Where the filters leave several, the one with most data."""
    refuse_unknown_filters(request, [*Paging.model_fields, *BoardFilter.base_fields])
    form = BoardFilter(request.GET)
    if not form.is_valid():
        raise UserError("\n".join(form.problems()))
    with consistent_read():
        found = leaderboard(form)
        board, rows = found.board, found.rows(found.marks[paging.offset : paging.offset + paging.limit])
    answer = LeaderboardPage(
        items=[item_of(row) for row in rows],
        count=len(found.marks),
        category=CategoryFields(key=board.category.key, **board.category._asdict()) if board else None,
        virtual=found.virtual,
        tuned=board.tuned if board else None,
        offered_bps=board.offered_bps if board else None,
        sort=found.metric if board else None,
        notice=found.notice,
        other_boards=[
            OtherBoard(
                parameters=parameters_of(each.board),
                differences=differences(board, each.board) if board else [],
                models=each.models if each.is_exact else None,
            )
            for each in found.others
        ],
        other_board_count=found.other_count,
    )
    return json_answer(answer)
