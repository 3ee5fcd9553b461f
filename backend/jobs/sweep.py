"""Makes up for lost messages and lost workers. Running it twice, or twice at once, does no harm."""

from django.db.models import QuerySet
from django.db.models.functions import Now

from backend.config.celery import nudge_worker
from backend.config.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.jobs import pinning
from backend.jobs.claims import WorkT, live_leases
from backend.jobs.endings import lose_errand, lose_job
from backend.jobs.models import Flash, Job, Lease
from backend.jobs.waiting import explain, site_of, survey

NO_FREE_WORKER = "Waiting for a free worker."
NOT_FIRST = "Waiting for earlier jobs on this testbed."


def sweep() -> None:
    with exclusively(Lock.QUEUE):
        for job in _abandoned(Job.objects.all()):
            lose_job(job)
        for errand in _abandoned(Errand.objects.all()):
            lose_errand(errand)
        _settle_abandoned_flashes()
        _clean_dirty_devices()
        _return_to_pinned()
        _explain_and_nudge()


def _abandoned(rows: QuerySet[WorkT]) -> list[WorkT]:
    # Locked before their leases are read, so that a renewal is either seen or refused.
    running = rows.filter(state=Job.State.RUNNING).select_for_update(no_key=True, skip_locked=True)
    return [work for work in running if not live_leases(work).filter(expires_at__gt=Now()).exists()]


def _settle_abandoned_flashes() -> None:
    for device in _unleased().filter(flashes__state=Flash.State.WRITING):
        start_errand(Errand.Kind.SETTLE, device=device)


def _return_to_pinned() -> None:
    """Not while a job with an image is next in line: a chain of them would be flashed back between each two."""
    for device in _unleased().filter(owes_return=True, state=Device.State.READY):
        in_line = (each.work for each in survey() if device in each.needs and not each.awaits_repair)
        job = next((work for work in in_line if isinstance(work, Job)), None)
        if not (job and job.image_id):
            pinning.start_return(device)


def _unleased() -> QuerySet[Device]:
    return Device.objects.exclude(
        pk__in=Lease.objects.filter(released_at=None).exclude(device=None).values("device")
    )


def _clean_dirty_devices() -> None:
    cleaning = Errand.objects.filter(kind=Errand.Kind.CLEAN, state__in=["queued", "running"])
    for device in Device.objects.filter(state=Device.State.DIRTY).exclude(pk__in=cleaning.values("device")):
        start_errand(Errand.Kind.CLEAN, device=device)


def _explain_and_nudge() -> None:
    surveyed = survey()
    for waiting in surveyed:
        explain(waiting.work, waiting.reason or NO_FREE_WORKER)
    firsts = [waiting.work for waiting in surveyed if isinstance(waiting.work, Job)]
    queued = Job.objects.filter(state=Job.State.QUEUED, testbed__in=[job.testbed_id for job in firsts])
    queued.exclude(pk__in=[job.pk for job in firsts]).exclude(message=NOT_FIRST).update(message=NOT_FIRST)
    # One is enough: a worker that sees more work than it takes nudges the next.
    for site in {site_of(waiting.work) for waiting in surveyed if waiting.reason is None}:
        nudge_worker(site)
