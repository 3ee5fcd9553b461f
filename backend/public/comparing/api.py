"""The API's comparisons. They are public."""

from uuid import UUID

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field

from backend.bench.differences import Bound, Verdict
from backend.bench.errors import UserError
from backend.public.comparing.comparison import Row, compare
from backend.public.comparing.figures import MetricName, credits_of
from backend.public.comparing.query import Question, Varying

router = Router(tags=["comparisons"])


class HeldEqual(BaseModel):
    key: str
    label: str
    choices: dict[str, str] = Field(description="What this parameter could be: each key with its label")


class BaselineDifference(BaseModel):
    percent: float
    low_percent: float | None = Field(description="Null unless both figures have an interval")
    high_percent: float | None
    bound: Bound = Field(description="What lower bounds make of the true difference; `open` if both are")
    verdict: Verdict


class ComparedRow(BaseModel):
    key: str
    label: str
    category: str
    median: float = Field(description="In the answer's `unit`, with one vote for each submitter")
    low: float | None
    high: float | None
    is_lower_bound: bool
    measured_by_sender: bool
    submitters: int
    result_ids: list[UUID]
    credits: list[str]
    caveats: list[str]
    difference: BaselineDifference | None = Field(description="Null for the baseline, or if that is zero")


class ComparisonAnswer(BaseModel):
    vary: Varying
    held: dict[str, HeldEqual]
    virtual: bool | None
    metric: MetricName
    unit: str
    baseline: str | None
    items: list[ComparedRow]
    also_differs: dict[str, dict[str, list[str]]] = Field(
        description="Each condition that differs too, with each of its values and the rows that have it"
    )
    unrecorded: list[str] = Field(description="Weighty conditions that none of the results states")


@router.get("/compare", auth=None, response=ComparisonAnswer)
def get_comparison(request: HttpRequest, question: Query[Question]) -> ComparisonAnswer:
    """Figures that differ in one thing, each against a baseline. A choice that no result fits is refused."""
    if unknown := sorted(request.GET.keys() - Question.model_fields.keys()):
        raise UserError(
            f"There is no parameter {unknown[0][:40]!r}. Use: {', '.join(Question.model_fields)}."
        )
    comparison = compare(question)
    if comparison.problems:
        raise UserError("\n".join(comparison.problems))
    held = {each.name: each for each in comparison.held}
    idle = [name for name in ("model", "firmware", "series", "tunnel") if name not in held]
    if held and (ignored := [name for name in idle if getattr(question, name)]):
        raise UserError(f"With vary={question.vary}, {ignored[0]} is not held equal. Use: {', '.join(held)}.")
    return ComparisonAnswer(
        vary=comparison.vary,
        held={
            name: HeldEqual(key=each.key, label=each.label, choices=dict(each.options))
            for name, each in held.items()
        },
        virtual=comparison.workload.virtual if comparison.workload else None,
        metric=comparison.metric.name,
        unit=comparison.metric.unit,
        baseline=comparison.baseline.key if comparison.baseline else None,
        items=[_item(row) for row in comparison.rows],
        also_differs={each.name: each.values for each in comparison.confounders},
        unrecorded=comparison.unrecorded,
    )


def _item(row: Row) -> ComparedRow:
    found, gap = row.figure.standing, row.change.difference if row.change else None
    return ComparedRow(
        key=row.key,
        label=row.label,
        category=row.result.category,
        median=found.median,
        low=found.low,
        high=found.high,
        is_lower_bound=found.is_lower_bound,
        measured_by_sender=row.figure.is_senders,
        submitters=found.voters,
        result_ids=[each.pk for each in row.figure.results],
        credits=credits_of([row.figure]),
        caveats=row.figure.caveats,
        difference=BaselineDifference(**gap._asdict(), verdict=gap.verdict) if gap else None,
    )
