"""Plans and jobs as the API takes and gives them."""

from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator

from backend.accounts.models import User
from backend.bench import plans
from backend.bench.schema import Strict
from backend.inventory.api import IdOrName, Reference, reference
from backend.inventory.models import Image
from backend.inventory.services.redaction import Redactor
from backend.jobs.models import Job, Plan
from backend.jobs.placement import open_model
from backend.jobs.quotas import MAX_LIMIT, Standing
from backend.jobs.scheduler.forecast import Expected

JobState = Literal["queued", "running", "finished", "failed", "cancelled"]
Priority = Literal["low", "normal", "high"]
FlashFailure = Literal["refused", "compat-version", "old-image", "never-returned", "packages"]


class PlanIn(Strict):
    source: str = Field(description="The plan, as YAML or JSON text")


class PlanOut(BaseModel):
    id: int
    name: str
    preset: bool
    author: str | None
    created_at: datetime
    source: str
    content: plans.Plan
    case_count: int
    shortest_s: int = Field(description="If every case settles at once")
    estimate_s: int = Field(description="If no case settles early")

    @classmethod
    def of(cls, plan: Plan) -> Self:
        content = plan.to_bench()
        return cls(
            id=plan.pk,
            name=plan.name,
            preset=plan.preset,
            author=plan.author.username if plan.author else None,
            created_at=plan.created_at,
            source=plan.source,
            content=content,
            case_count=len(content.cases),
            shortest_s=content.shortest_s,
            estimate_s=content.estimate_s,
        )


class JobIn(Strict):
    testbed: IdOrName | None = Field(default=None, description="A number is an id, and a string is a name")
    model_id: StrictInt | None = Field(
        default=None, description="In place of `testbed`: any testbed whose router is of this model"
    )
    plan: IdOrName = Field(description="A number is an id, and a string is a name")
    image: StrictInt | None = Field(
        default=None, description="The id of an image to flash first, unless the router runs it already"
    )
    returns_to_pinned: bool = Field(
        default=True, description="Whether the router goes back to its pinned image after a job with an image"
    )
    priority: Priority = Field(default="normal", description="High is for operators")
    notify: StrictBool = Field(default=False, description="Whether you get a mail when it ends")

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.testbed is None) == (self.model_id is None):
            raise ValueError("Give either testbed or model_id")
        return self


class JobChange(Strict):
    priority: Priority | None = Field(default=None, description="While it waits. Only operators raise it.")
    notify: StrictBool | None = Field(default=None, description="For its owner, until it ends")


class Cancelled(BaseModel):
    count: int


class QuotaIn(Strict):
    weekly_hours: StrictInt | None = Field(ge=0, le=MAX_LIMIT, description="Null for the lab's default")
    max_queued_jobs: StrictInt | None = Field(ge=0, le=MAX_LIMIT, description="Null for the lab's default")


class QuotaOut(BaseModel):
    id: int = Field(description="The member's")
    username: str
    used_s: int = Field(description="Testbed time in the last 7 days")
    weekly_hours: int
    queued_count: int = Field(description="Jobs that wait now")
    max_queued_jobs: int = Field(description="How many may wait at once")

    @classmethod
    def of(cls, user: User, standing: Standing) -> Self:
        return cls(
            id=user.pk,
            username=user.username,
            used_s=round(standing.used_s),
            weekly_hours=standing.weekly_s // 3600,
            queued_count=standing.queued,
            max_queued_jobs=standing.max_queued_jobs,
        )


class ImageOut(BaseModel):
    id: int
    sha256: str
    source: Literal["official", "asu", "upload"]
    version: str
    revision: str
    target: str
    board_names: list[str] = Field(description="Empty for a generic image, as on x86")
    note: str | None
    size_bytes: int
    stored_at: datetime

    @classmethod
    def of(cls, image: Image) -> Self:
        return cls(**vars(image) | {"note": image.note or None})


class JobOut(BaseModel):
    id: int
    state: JobState
    message: str | None = Field(description="Why it waits or failed, and the cure")
    position: int | None = Field(description="While it waits: 1 if it is next on the equipment that it needs")
    expected_start_at: datetime | None = Field(
        description="While it waits, to the minute, if it can be known"
    )
    testbed: Reference | None = Field(description="Null until a job that wants a model has started")
    wanted_model: Reference | None
    priority: Priority
    notify: bool
    plan: plans.Plan = Field(description="As it was when the job was queued")
    owner: str | None
    image: ImageOut | None
    returns_to_pinned: bool
    flash_failure: FlashFailure | None = Field(description="Why its image was never measured")
    cancel_requested: bool
    case_count: int
    current_case: int | None = Field(description="Cases take turns, so this shows no progress")
    current_trial: int | None
    trials_done: int | None = Field(description="While it runs")
    trials_left: int | None = Field(description="While it runs, as expected: cases may settle early")
    queued_at: datetime
    started_at: datetime | None
    expected_end_at: datetime | None
    ended_at: datetime | None
    log_removed_at: datetime | None = Field(description="When retention removed its log. Its results stay.")
    result_ids: list[UUID] = Field(description="Of the cases measured so far, in the plan's order")

    @classmethod
    def of(cls, job: Job, expected: Expected | None, redactor: Redactor) -> Self:
        model = job.wanted_model
        worked_out = {
            "message": expected.reason if expected else redactor.apply(job.message) or None,
            "position": expected.position if expected else None,
            "expected_start_at": expected.starts_at if expected else None,
            "testbed": None if open_model(job) else reference(job.testbed),
            "wanted_model": Reference(id=model.pk, name=str(model)) if model else None,
            "plan": job.bench_plan(),
            "owner": job.owner.username if job.owner else None,
            "image": ImageOut.of(job.image) if job.image else None,
            "flash_failure": job.flash_failure or None,
            "result_ids": [link.result_id for link in job.job_results.all()],
        }
        return cls(**vars(job) | worked_out)
