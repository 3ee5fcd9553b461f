"""The API's plans, jobs and quotas."""

from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from django.db import transaction
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator

from backend.accounts.api import OPERATORS, MemberRequest
from backend.bench import plans
from backend.bench.measure.progress import LogEntry
from backend.bench.results.reports import Report
from backend.bench.schema import Strict
from backend.common.api import Page, Paging, filled, page
from backend.inventory.api import IdOrName, Reference, find
from backend.inventory.models import HardwareModel, Image, Testbed
from backend.inventory.services.redaction import Redactor
from backend.jobs import quotas, services
from backend.jobs.analysis.export import job_report
from backend.jobs.models import Job, LogLine, Plan
from backend.jobs.placement import open_model
from backend.jobs.plans.services import save_plan
from backend.jobs.quotas import MAX_LIMIT
from backend.jobs.scheduler.forecast import LazyForecast

JobState = Literal["queued", "running", "finished", "failed", "cancelled"]
Priority = Literal["low", "normal", "high"]
FlashFailure = Literal["refused", "compat-version", "old-image", "never-returned", "packages"]
router = Router()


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


class JobQuery(Paging):
    state: JobState | None = None
    testbed_id: int | None = None
    mine: bool = False


@router.get("/plans", response=Page[PlanOut], tags=["plans"])
def list_plans(request: MemberRequest, paging: Query[Paging]) -> Page[PlanOut]:
    return page(request, paging, Plan.objects.select_related("author"), _plan_out)


@router.post("/plans", response={201: PlanOut}, tags=["plans"])
def create_plan(request: MemberRequest, body: PlanIn) -> Status[PlanOut]:
    return Status(201, _plan_out(save_plan(body.source, request.auth)))


@router.get("/plans/{id}", response=PlanOut, tags=["plans"])
def get_plan(request: MemberRequest, id: int) -> PlanOut:
    return _plan_out(get_object_or_404(Plan, pk=id))


@router.get("/images", response=Page[ImageOut], tags=["jobs"])
def list_images(request: MemberRequest, paging: Query[Paging]) -> Page[ImageOut]:
    """Those that are kept, newest first."""
    return page(request, paging, Image.objects.filter(is_kept=True), _image_out)


@router.get("/jobs", response=Page[JobOut], tags=["jobs"])
def list_jobs(request: MemberRequest, query: Query[JobQuery]) -> Page[JobOut]:
    """Newest first."""
    testbed = None if query.testbed_id is None else find(Testbed, query.testbed_id)
    jobs = Job.objects.matching(
        state=query.state, testbed=testbed, owner=request.auth if query.mine else None
    )
    jobs = jobs.select_related("testbed", "wanted_model", "owner", "image").prefetch_related("job_results")
    forecast, redactor = LazyForecast(), Redactor(request.auth)
    return page(request, query, jobs, lambda job: _described(job, forecast, redactor))


@router.post("/jobs", response={201: JobOut}, tags=["jobs"])
def queue_job(request: MemberRequest, body: JobIn) -> Status[JobOut]:
    job = services.queue_job(
        find(HardwareModel, body.model_id or 0) if body.testbed is None else find(Testbed, body.testbed),
        find(Plan, body.plan).to_bench(),
        request.auth,
        image=None if body.image is None else find(Image, body.image),
        returns_to_pinned=body.returns_to_pinned,
        priority=body.priority,
        notify=body.notify,
    )
    return Status(201, _job_out(request, job))


@router.post("/jobs/cancel-waiting", response=Cancelled, tags=["jobs"])
def cancel_waiting_jobs(request: MemberRequest) -> Cancelled:
    """Cancels all of your own jobs that are queued. Running ones go on."""
    return Cancelled(count=services.cancel_waiting(request.auth))


@router.get("/jobs/{id}", response=JobOut, tags=["jobs"])
def get_job(request: MemberRequest, id: int) -> JobOut:
    return _job_out(request, get_object_or_404(Job, pk=id))


@router.patch("/jobs/{id}", response=JobOut, tags=["jobs"])
def change_job(request: MemberRequest, id: int, body: JobChange) -> JobOut:
    job = services.managed(get_object_or_404(Job, pk=id), request.auth)
    with transaction.atomic():
        if body.priority is not None:
            services.change_priority(job, body.priority, request.auth)
        if body.notify is not None:
            services.change_notify(job, body.notify, request.auth)
    return _job_out(request, job)


@router.post("/jobs/{id}/cancel", response=JobOut, tags=["jobs"])
def cancel_job(request: MemberRequest, id: int) -> JobOut:
    """A running job stays `running` until its devices are clean. An ended one is left as it is."""
    job = services.managed(get_object_or_404(Job, pk=id), request.auth)
    services.cancel_job(job, request.auth)
    return _job_out(request, job)


@router.post("/jobs/{id}/run-again", response={201: JobOut}, tags=["jobs"])
def run_job_again(request: MemberRequest, id: int) -> Status[JobOut]:
    """Queues a new job with the same plan, testbed or model, image and priority."""
    return Status(201, _job_out(request, services.run_again(get_object_or_404(Job, pk=id), request.auth)))


@router.get("/jobs/{id}/log", response=Page[LogEntry], tags=["jobs"])
def get_job_log(request: MemberRequest, id: int, paging: Query[Paging]) -> Page[LogEntry]:
    """Oldest first. To follow it, set `offset` to the number of lines read so far."""
    lines, redactor = get_object_or_404(Job, pk=id).log.all(), Redactor(request.auth)
    return page(request, paging, lines, lambda line: _log_entry(line, redactor))


@router.get("/jobs/{id}/report", response=Report, tags=["jobs"])
def get_job_report(request: MemberRequest, id: int) -> Report:
    """What has been measured so far, with trials and raw output."""
    return job_report(get_object_or_404(Job, pk=id))


@router.get("/quota", response=QuotaOut, tags=["quotas"])
def get_own_quota(request: MemberRequest) -> QuotaOut:
    return _quota_out(quotas.standing(request.auth))


@router.get("/quotas", response=Page[QuotaOut], auth=OPERATORS, tags=["quotas"])
def list_quotas(request: MemberRequest, paging: Query[Paging]) -> Page[QuotaOut]:
    """Every member's use and limits, by user name."""
    return page(request, paging, quotas.members(), _quota_out)


@router.put("/quotas/{id}", response=QuotaOut, auth=OPERATORS, tags=["quotas"])
def set_member_quota(request: MemberRequest, id: int, body: QuotaIn) -> QuotaOut:
    member = get_object_or_404(quotas.members(), pk=id)
    quotas.set_quota(member, by=request.auth, **dict(body))
    return _quota_out(quotas.standing(member))


def _plan_out(plan: Plan) -> PlanOut:
    content = plan.to_bench()
    size = {
        "case_count": len(content.cases),
        "shortest_s": content.shortest_s,
        "estimate_s": content.estimate_s,
    }
    return filled(PlanOut, plan, author=plan.author and plan.author.username, content=content, **size)


def _image_out(image: Image) -> ImageOut:
    return filled(ImageOut, image, note=image.note or None)


def _quota_out(standing: Any) -> QuotaOut:
    return filled(QuotaOut, standing, used_s=round(standing.used_s))


def _job_out(request: MemberRequest, job: Job) -> JobOut:
    return _described(job, LazyForecast(), Redactor(request.auth))


def _described(job: Job, forecast: LazyForecast, redactor: Redactor) -> JobOut:
    expected, model = forecast.of(job), job.wanted_model
    return filled(
        JobOut,
        job,
        message=expected.reason if expected else redactor.apply(job.message) or None,
        position=expected and expected.position,
        expected_start_at=expected and expected.starts_at,
        testbed=None if open_model(job) else job.testbed,
        wanted_model=model and Reference(id=model.pk, name=str(model)),
        plan=job.bench_plan(),
        owner=job.owner and job.owner.username,
        image=job.image and _image_out(job.image),
        flash_failure=job.flash_failure or None,
        result_ids=[link.result_id for link in job.job_results.all()],
    )


def _log_entry(line: LogLine, redactor: Redactor) -> LogEntry:
    text, output = redactor.apply(line.text), redactor.apply(line.output)
    return LogEntry(at=line.at, place=line.place or None, kind=line.kind, text=text, output=output)
