"""Keeps waiting jobs from piling up for a testbed that will not run them."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.units import counted
from backend.common.broker import nudge_worker
from backend.common.locks import Lock, exclusively
from backend.inventory.models import PLACES, Device, Testbed
from backend.jobs.leases import end_work
from backend.jobs.models import Job
from backend.jobs.placement import able_testbeds, devices_in, open_model

# The queue's lock is held meanwhile.
JOBS_AT_ONCE = 50


def fail_stranded_jobs() -> None:
    """A job that wants a model moves on, if another testbed can take it."""
    cutoff = timezone.now() - timedelta(days=settings.QUARANTINE_WAIT_DAYS)
    if not _stranded(cutoff).exists():
        return
    with exclusively(Lock.QUEUE):
        locked = _stranded(cutoff).select_for_update(of=["self"], no_key=True, skip_locked=True)
        for job in locked.order_by("id")[:JOBS_AT_ONCE]:
            if other := next((each for each in _alternatives(job) if not _cause(job, each, cutoff)), None):
                _move(job, other)
            elif cause := _cause(job, job.testbed, cutoff):
                end_work(job, Job.State.FAILED, cause)


def vacate(testbed: Testbed) -> None:
    """Before it is deleted, under the queue's lock: a job that never got as far as it need not keep it."""
    others = Testbed.objects.exclude(pk=testbed.pk)
    provisional = testbed.jobs.filter(wanted_model__isnull=False, started_at=None)
    for job in provisional.select_for_update(no_key=True):
        if not job.is_open:
            # Nobody is shown its testbed, but it must have one.
            spare = others.filter(router__model=job.wanted_model).first() or others.first()
            Job.objects.filter(pk=job.pk).update(testbed=spare or testbed)
        elif other := next((each for each in _alternatives(job) if each != testbed), None):
            _move(job, other)
        else:
            raise UserError(
                f"{job} waits for any {job.wanted_model}, and no other testbed can take it. Cancel it first."
            )


def _stranded(cutoff: datetime) -> QuerySet[Job]:
    def with_any(devices: QuerySet[Device]) -> Q:
        return Q(*((f"testbed__{place}__in", devices) for place in PLACES), _connector=Q.OR)

    retired = Device.objects.filter(state=Device.State.RETIRED)
    quarantined = Device.objects.filter(state=Device.State.QUARANTINED, quarantined_at__lt=cutoff)
    has_other_model = Q(wanted_model__isnull=False, started_at=None) & (
        Q(wanted_model__lt=F("testbed__router__model")) | Q(wanted_model__gt=F("testbed__router__model"))
    )
    return Job.objects.queued().filter(
        with_any(retired) | (with_any(quarantined) & Q(queued_at__lt=cutoff)) | has_other_model
    )


def _alternatives(job: Job) -> list[Testbed]:
    model = open_model(job)
    return able_testbeds(model, job.bench_plan(), job.image) if model else []


def _cause(job: Job, testbed: Testbed, cutoff: datetime) -> str | None:
    """Why the job should wait no longer for this testbed."""
    model = open_model(job)
    cure = f"No other testbed with a {model} can take it." if model else "Queue it on another testbed."
    if model and testbed.router.model_id != model.pk:
        return f"No testbed that can take this job has a {model} any more. Queue it on another model."
    if retired := devices_in(testbed, Device.State.RETIRED):
        return f"{retired[0]} was retired while this job waited for it. {cure}"
    for device in devices_in(testbed, Device.State.QUARANTINED):
        if device.quarantined_at and max(device.quarantined_at, job.queued_at) < cutoff:
            days = counted(settings.QUARANTINE_WAIT_DAYS, "day")
            return f"This job waited more than {days} for {device}, which is quarantined. {cure}"
    return None


def _move(job: Job, testbed: Testbed) -> None:
    Job.objects.filter(pk=job.pk).update(testbed=testbed, message="")
    nudge_worker(testbed.site)
