"""The API's plans, jobs and quotas."""

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from ninja.errors import HttpError

from backend.accounts.api import OPERATORS, MemberRequest
from backend.bench.measure.progress import LogEntry
from backend.bench.results.reports import Report
from backend.common.api import Page, Paging, page
from backend.inventory.api import find
from backend.inventory.models import HardwareModel, Image, Testbed
from backend.inventory.services.redaction import Redactor
from backend.jobs import quotas, services
from backend.jobs.analysis.export import job_report
from backend.jobs.models import Job, LogLine, Plan
from backend.jobs.placement import on_testbed
from backend.jobs.plans.services import save_plan
from backend.jobs.scheduler.forecast import LazyForecast
from backend.jobs.schemas import (
    Cancelled,
    ImageOut,
    JobChange,
    JobIn,
    JobOut,
    JobState,
    PlanIn,
    PlanOut,
    QuotaIn,
    QuotaOut,
)

router = Router()


class JobQuery(Paging):
    state: JobState | None = None
    testbed_id: int | None = None
    mine: bool = False


@router.get("/plans", response=Page[PlanOut], tags=["plans"])
def list_plans(request: MemberRequest, paging: Query[Paging]) -> Page[PlanOut]:
    return page(request, paging, Plan.objects.select_related("author"), PlanOut.of)


@router.post("/plans", response={201: PlanOut}, tags=["plans"])
def create_plan(request: MemberRequest, body: PlanIn) -> Status[PlanOut]:
    return Status(201, PlanOut.of(save_plan(body.source, request.auth)))


@router.get("/plans/{id}", response=PlanOut, tags=["plans"])
def get_plan(request: MemberRequest, id: int) -> PlanOut:
    return PlanOut.of(get_object_or_404(Plan, pk=id))


@router.get("/images", response=Page[ImageOut], tags=["jobs"])
def list_images(request: MemberRequest, paging: Query[Paging]) -> Page[ImageOut]:
    """Those that are kept, newest first."""
    return page(request, paging, Image.objects.filter(is_kept=True), ImageOut.of)


@router.get("/jobs", response=Page[JobOut], tags=["jobs"])
def list_jobs(request: MemberRequest, query: Query[JobQuery]) -> Page[JobOut]:
    """Newest first."""
    jobs, forecast, redactor = _jobs(), LazyForecast(), Redactor(request.auth)
    if query.state:
        jobs = jobs.filter(state=query.state)
    if query.testbed_id is not None:
        jobs = jobs.filter(on_testbed(find(Testbed, query.testbed_id)))
    if query.mine:
        jobs = jobs.filter(owner=request.auth)
    return page(request, query, jobs, lambda job: JobOut.of(job, forecast.of(job), redactor))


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
    return _job_out(request, get_object_or_404(_jobs(), pk=id))


@router.patch("/jobs/{id}", response=JobOut, tags=["jobs"])
def change_job(request: MemberRequest, id: int, body: JobChange) -> JobOut:
    job = _job_to_manage(request, id)
    with transaction.atomic():
        if body.priority is not None:
            services.change_priority(job, body.priority, request.auth)
        if body.notify is not None:
            services.change_notify(job, body.notify, request.auth)
    return _job_out(request, job)


@router.post("/jobs/{id}/cancel", response=JobOut, tags=["jobs"])
def cancel_job(request: MemberRequest, id: int) -> JobOut:
    """A running job stays `running` until its devices are clean. An ended one is left as it is."""
    job = _job_to_manage(request, id)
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
    return QuotaOut.of(request.auth, quotas.standing(request.auth))


@router.get("/quotas", response=Page[QuotaOut], auth=OPERATORS, tags=["quotas"])
def list_quotas(request: MemberRequest, paging: Query[Paging]) -> Page[QuotaOut]:
    """Every member's use and limits, by user name."""
    standings = quotas.standings(list(quotas.members()))
    members = quotas.members().filter(pk__in=standings)
    return page(request, paging, members, lambda each: QuotaOut.of(each, standings[each.pk]))


@router.put("/quotas/{id}", response=QuotaOut, auth=OPERATORS, tags=["quotas"])
def set_member_quota(request: MemberRequest, id: int, body: QuotaIn) -> QuotaOut:
    member = get_object_or_404(quotas.members(), pk=id)
    quotas.set_quota(
        member, weekly_hours=body.weekly_hours, max_queued_jobs=body.max_queued_jobs, by=request.auth
    )
    return QuotaOut.of(member, quotas.standing(member))


def _jobs() -> QuerySet[Job]:
    jobs = Job.objects.select_related("testbed", "wanted_model", "owner", "image")
    return jobs.prefetch_related("job_results")


def _job_out(request: MemberRequest, job: Job) -> JobOut:
    return JobOut.of(job, LazyForecast().of(job), Redactor(request.auth))


def _job_to_manage(request: MemberRequest, id: int) -> Job:
    job = get_object_or_404(Job, pk=id)
    if not services.may_manage(job, request.auth):
        raise HttpError(403, "Only its owner or an operator may cancel or change a job.")
    return job


def _log_entry(line: LogLine, redactor: Redactor) -> LogEntry:
    text, output = redactor.apply(line.text), redactor.apply(line.output)
    return LogEntry(at=line.at, place=line.place or None, kind=line.kind, text=text, output=output)
