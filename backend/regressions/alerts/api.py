"""The API's regressions. They are public, and a webhook carries the same object."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Literal
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import BaseModel, Field

from backend.bench.devices import facts
from backend.bench.schema import Scalar
from backend.common.api import Page, Paging, filled, page
from backend.regressions.alerts.summaries import RegressionSummary
from backend.regressions.metrics import WATCHED
from backend.regressions.models import Regression

router = Router(tags=["regressions"])
State = Literal["suspected", "confirmed", "not-reproduced", "accepted", "fixed"]
if TYPE_CHECKING:
    Metric = str
else:
    Metric = StrEnum("Metric", [*WATCHED])


class RegressionFilters(Paging):
    state: State | None = None
    model_id: int | None = Field(default=None, ge=0, lt=2**63)
    virtual: bool | None = None
    is_improvement: bool | None = None
    version: str | None = Field(default=None, pattern=r"^[^\x00]*$", description="Of `first_after`")


class BuildOut(BaseModel, from_attributes=True):
    version: str
    revision: str


class FindingOut(BaseModel):
    tunnel: str
    options: dict[str, Scalar]
    settings: dict[str, Scalar]
    topology: str
    traffic: str
    direction: str | None
    streams: int | None
    payload_bytes: int | None
    metric: Metric = Field(description="`works` is 1 or 0")
    before: float
    after: float
    change_percent: float | None
    change_low_percent: float | None = Field(description="Of the 95% interval")
    change_high_percent: float | None
    is_confirmed: bool | None = Field(description="Null until it has been measured again")
    result_before_id: UUID
    result_after_id: UUID


class RegressionOut(BaseModel):
    id: int
    url: str
    summary: str
    state: State
    is_improvement: bool
    virtual: bool
    model_id: int
    model: facts.Model
    last_before: BuildOut
    first_after: BuildOut
    skipped: list[BuildOut] = Field(description="Builds that bisecting could not judge")
    is_bisected: bool
    fixed_in: BuildOut | None
    commit_range: str | None = Field(description="As `git log` takes it. Null for a virtual router.")
    commit_range_url: str | None
    found_at: datetime
    confirmed_at: datetime | None
    ended_at: datetime | None
    findings: list[FindingOut] = Field(description="The weightiest first")


@router.get("/regressions", auth=None, response=Page[RegressionOut])
def list_regressions(request: HttpRequest, filters: Query[RegressionFilters]) -> Page[RegressionOut]:
    """Newest first, with suspicions and improvements unless a filter leaves them out."""
    wanted = filters.model_dump(exclude={"limit", "offset"}, exclude_none=True)
    if "version" in wanted:
        wanted["first_after__version"] = wanted.pop("version")
    return page(request, filters, Regression.objects.public().filter(**wanted), described)


@router.get("/regressions/{id}", auth=None, response=RegressionOut)
def get_regression(request: HttpRequest, id: int) -> RegressionOut:
    return described(get_object_or_404(Regression.objects.public(), pk=id))


def described(regression: Regression) -> RegressionOut:
    summary = RegressionSummary(regression)
    return filled(
        RegressionOut,
        regression,
        url=summary.url,
        summary=summary.sentence,
        model=regression.model.to_facts(),
        skipped=list(regression.skipped.all()),
        commit_range=summary.commits and summary.commits.text,
        commit_range_url=summary.commits and summary.commits.url,
        findings=[vars(line.result) | vars(line.finding) for line in summary.findings],
    )
