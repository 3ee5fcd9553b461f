"""What a holder writes while it works. Every write raises ClaimLost once its attempt is over."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Sum
from django.db.models.functions import Length
from django.utils import timezone

from backend.bench.devices.facts import Facts
from backend.bench.measure.progress import LogEntry, Progress
from backend.bench.results.reports import Report, Result
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, Errand
from backend.inventory.services.catalogue import store_facts
from backend.inventory.states import confirm
from backend.jobs.firmware.compatibility import with_image_hash
from backend.jobs.leases.claims import Claim, WorkT
from backend.jobs.models import Job, JobResult, LogLine
from backend.results.ingest import ingest
from backend.results.models import Result as StoredResult

LAB_LICENCE = "CC0-1.0"


def save_result(claim: Claim[Job], case_number: int, result: Result) -> None:
    report = Report(created_at=timezone.now(), results=[result])
    with claim.fenced() as job:
        [row] = ingest(report, origin=StoredResult.Origin.LAB, credit=settings.LAB_NAME, licence=LAB_LICENCE)
        JobResult.objects.get_or_create(job=job, case_number=case_number, result=row)


def save_progress(claim: Claim[Job], progress: Progress) -> None:
    with claim.fenced() as job:
        job.current_case, job.current_trial = progress.case.number, progress.trial_number
        job.trials_done, job.trials_left = progress.trials_done, progress.trials_left
        job.expected_end_at = timezone.now() + timedelta(seconds=progress.remaining_s)
        job.save(
            update_fields=["current_case", "current_trial", "trials_done", "trials_left", "expected_end_at"]
        )


def save_facts(claim: Claim[WorkT], device: Device, facts: Facts) -> None:
    """A probe that worked is what confirms a new device."""
    # The catalogue's lock comes before the device's, as it does in a merge.
    with claim.fenced(), exclusively(Lock.CATALOGUE):
        current = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
        if not current.is_reached_as(device):
            return  # edited meanwhile, so these may be another machine's facts
        store_facts(current, with_image_hash(current, facts))
        confirm(current)


def save_log(claim: Claim[WorkT], entries: list[LogEntry]) -> None:
    with claim.fenced() as work:
        if isinstance(work, Errand):
            work.log += "".join(map(_as_text, entries))
            work.save(update_fields=["log"])
        else:
            LogLine.objects.bulk_create(
                LogLine(job=work, **entry.model_dump() | {"place": entry.place or ""}) for entry in entries
            )


def log_size(work: Job | Errand) -> tuple[int, int]:
    """The lines and characters that earlier attempts logged. An errand keeps only its last attempt's."""
    if isinstance(work, Errand):
        return 0, 0
    size = work.log.aggregate(lines=Count("id"), characters=Sum(Length("text") + Length("output"), default=0))
    return size["lines"], size["characters"]


def _as_text(entry: LogEntry) -> str:
    place = f" {entry.place}:" if entry.place else ""
    output = "".join(f"    {line}\n" for line in entry.output.splitlines())
    return f"{entry.at:%H:%M:%S}{place} {entry.text}\n{output}"
