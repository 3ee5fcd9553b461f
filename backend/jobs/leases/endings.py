"""The ways in which an attempt ends. Each takes a row that the caller has locked."""

from collections.abc import Collection
from datetime import timedelta

from django.db.models.functions import Now
from django.utils import timezone

from backend.common.broker import nudge_worker
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Work
from backend.inventory.states import Event, transition
from backend.jobs.firmware import pins
from backend.jobs.leases.claims import live_leases
from backend.jobs.models import Flash, Job

MAX_LOST_ATTEMPTS = 3
FIRST_RETRY_S = 5
LONGEST_RETRY_S = 300
_FAILED_FLASHES = (Flash.State.OLD_IMAGE, Flash.State.NEVER_RETURNED)

State = Work.State


def end_work(work: Job | Errand, state: Work.State, message: str, dirty_ids: Collection[int] = ()) -> None:
    """QUEUED hands it back. A job then resumes from its saved trials."""
    if state == State.QUEUED and isinstance(work, Job) and work.cancel_requested:
        state, message = State.CANCELLED, ""
    # Work that stopped just after its flash had failed must not resume, and flash again.
    if state == State.QUEUED and (flash := work.flashes.filter(state__in=_FAILED_FLASHES).first()):
        state, message = State.FAILED, flash.message
    work.state, work.message = state, message
    if isinstance(work, Job):
        _close_job(work)
    else:
        dirty_ids = [*dirty_ids, *_close_errand(work)]
    work.ended_at = None if work.is_open else timezone.now()
    work.save()
    # In the same transaction, so that no job gets in before the cleaning.
    dirty = Device.objects.filter(pk__in=dirty_ids)
    transition(dirty, Event.MARK_DIRTY)
    if not (isinstance(work, Errand) and work.kind == Errand.Kind.CLEAN):
        for device in dirty.filter(state=Device.State.DIRTY):
            start_errand(Errand.Kind.CLEAN, device)
    live_leases(work).update(released_at=Now())
    nudge_worker(work.subject.site)


def end_abandoned(work: Job | Errand) -> None:
    """Its leases have expired."""
    if isinstance(work, Errand):
        resumes = work.kind == Errand.Kind.FLASH and work.attempt < MAX_LOST_ATTEMPTS
        message = "The worker vanished before it had finished."
    else:
        work.lost_attempts += 1
        if resumes := work.lost_attempts < MAX_LOST_ATTEMPTS or work.cancel_requested:
            message = "The worker vanished. The job resumes once its devices are clean."
        else:
            message = (
                f"The worker vanished {work.lost_attempts} times while running this job. Its finished trials "
                "are saved. An operator can look for the cause in the log of the jobs worker."
            )
    leased = [lease.device_id for lease in live_leases(work) if lease.device_id]
    end_work(work, State.QUEUED if resumes else State.FAILED, message, leased if work.changes_devices else [])


def _close_job(job: Job) -> None:
    if job.state == State.QUEUED and not (job.image_id or job.job_results.exists()):
        job.started_at = None  # as half done, it would go before its router's return to pinned firmware
    if job.expected_end_at:
        job.left_s = max(round((job.expected_end_at - timezone.now()).total_seconds()), 1)
    job.current_case = job.current_trial = job.trials_done = job.trials_left = job.expected_end_at = None
    if job.message:
        kind = "error" if job.state == State.FAILED else "note"
        job.log.create(at=timezone.now(), kind=kind, text=job.message)
    pins.note_end_of(job)


def _close_errand(errand: Errand) -> list[int]:
    """A failed clean of a dirty device is tried again, in the same row. Returns the devices to check at once."""
    errand.not_before = None
    is_still_dirty = Device.objects.filter(pk=errand.device_id or 0, state=Device.State.DIRTY).exists()
    if errand.state == State.FAILED and errand.kind == Errand.Kind.CLEAN and is_still_dirty:
        delay_s = min(FIRST_RETRY_S * 2 ** (errand.attempt - 1), LONGEST_RETRY_S)
        errand.state, errand.not_before = State.QUEUED, timezone.now() + timedelta(seconds=delay_s)
    if errand.state == State.FAILED and errand.request == pins.RETURN:
        pins.report_failed_return(errand)
    return [errand.subject.pk] if is_still_dirty and errand.request == pins.RETURN else []
