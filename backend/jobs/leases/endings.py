"""The ways in which an attempt ends. Each takes a row that the caller has locked."""

from collections.abc import Collection
from datetime import timedelta

from django.utils import timezone

from backend.inventory.models import Device, Errand
from backend.jobs.firmware import pins
from backend.jobs.leases.claims import live_leases, release
from backend.jobs.models import Flash, Job, LogLine

MAX_LOST_ATTEMPTS = 3
FIRST_RETRY_S = 5
LONGEST_RETRY_S = 300


def end_job(job: Job, state: Job.State, message: str, dirty_ids: Collection[int] = ()) -> None:
    """QUEUED hands the job back, to be resumed from its saved trials."""
    if state == Job.State.QUEUED and job.cancel_requested:
        state, message = Job.State.CANCELLED, ""
    if state == Job.State.QUEUED and (flash := _failed_flash(job)):
        state, message = Job.State.FAILED, flash.message
    job.state, job.message = state, message
    if state == Job.State.QUEUED and not (job.image_id or job.job_results.exists()):
        job.started_at = None  # as half done, it would go before its router's return to pinned firmware
    if job.expected_end_at:
        job.left_s = max(round((job.expected_end_at - timezone.now()).total_seconds()), 1)
    job.current_case = job.current_trial = job.trials_done = job.trials_left = job.expected_end_at = None
    job.ended_at = None if job.is_open else timezone.now()
    job.save()
    if message:
        kind = "error" if state == Job.State.FAILED else "note"
        LogLine.objects.create(job=job, at=timezone.now(), kind=kind, text=message)
    pins.note_end_of(job)
    release(job, dirty_ids)


def end_errand(errand: Errand, state: Errand.State, message: str, dirty_ids: Collection[int] = ()) -> None:
    """QUEUED hands the errand back. A failed clean of a dirty device is tried again, in the same row."""
    errand.not_before = None
    if state == Errand.State.QUEUED and (flash := _failed_flash(errand)):
        state, message = Errand.State.FAILED, flash.message
    is_still_dirty = Device.objects.filter(pk=errand.device_id or 0, state=Device.State.DIRTY).exists()
    if state == Errand.State.FAILED and errand.kind == Errand.Kind.CLEAN and is_still_dirty:
        delay_s = min(FIRST_RETRY_S * 2 ** (errand.attempt - 1), LONGEST_RETRY_S)
        errand.not_before = timezone.now() + timedelta(seconds=delay_s)
        state = Errand.State.QUEUED
    errand.state, errand.message = state, message
    errand.ended_at = None if errand.is_open else timezone.now()
    errand.save()
    if state == Errand.State.FAILED and errand.request == pins.RETURN:
        pins.report_failed_return(errand)
    if is_still_dirty and errand.request == pins.RETURN:
        dirty_ids = [*dirty_ids, errand.subject.pk]  # so that it is checked again at once
    release(errand, dirty_ids)


def lose_job(job: Job) -> None:
    job.lost_attempts += 1
    if job.lost_attempts < MAX_LOST_ATTEMPTS or job.cancel_requested:
        state, message = Job.State.QUEUED, "The worker vanished. The job resumes once its devices are clean."
    else:
        state, message = (
            Job.State.FAILED,
            f"The worker vanished {job.lost_attempts} times while running this job. Its finished trials are "
            "saved. An operator can look for the cause in the log of the jobs worker.",
        )
    end_job(job, state, message, _leased_device_ids(job))


def lose_errand(errand: Errand) -> None:
    dirty_ids = _leased_device_ids(errand) if errand.changes_devices else []
    resumes = errand.kind == Errand.Kind.FLASH and errand.attempt < MAX_LOST_ATTEMPTS
    state = Errand.State.QUEUED if resumes else Errand.State.FAILED
    end_errand(errand, state, "The worker vanished before it had finished.", dirty_ids)


def _failed_flash(work: Job | Errand) -> Flash | None:
    """Work that stopped just after its flash had failed must not resume, and flash again."""
    return work.flashes.filter(state__in=[Flash.State.OLD_IMAGE, Flash.State.NEVER_RETURNED]).first()


def _leased_device_ids(work: Job | Errand) -> list[int]:
    return [lease.device_id for lease in live_leases(work) if lease.device_id]
