"""The two writes of a flash: before the router is told to write, and once its fate is known."""

from collections.abc import Iterable

from django.conf import settings
from django.utils import timezone

from backend.bench.devices.facts import Facts
from backend.inventory.models import Device, Errand, Image
from backend.inventory.services.devices import quarantine
from backend.jobs.firmware import backups
from backend.jobs.firmware.compatibility import Failure, NotFlashed, running_image, why_not_flashable
from backend.jobs.leases.claims import Claim, WorkT
from backend.jobs.leases.endings import end_work
from backend.jobs.models import Flash, Job
from backend.jobs.scheduler.preemption import stop_before_booking

_STATES: dict[str, Flash.State] = {
    Failure.OLD_IMAGE: Flash.State.OLD_IMAGE,
    Failure.NEVER_RETURNED: Flash.State.NEVER_RETURNED,
}


def begin(
    claim: Claim[WorkT],
    device: Device,
    image: Image,
    leaving: Facts,
    *,
    addresses: Iterable[str],
    archive: bytes,
    packages: Iterable[str],
) -> Flash:
    with claim.fenced() as work:
        # An upload takes minutes, in which an operator may have thought better of it.
        if reason := why_not_flashable(Device.objects.select_for_update(no_key=True).get(pk=device.pk)):
            raise NotFlashed(reason)
        if not work.flashes.filter(state=Flash.State.WRITING).exists():
            stop_before_booking(work, settings.FLASH_TIMEOUT_S)
        backups.store(device, leaving, running_image(device, leaving), archive, packages)
        # The write is repeated if the database's answer to it was lost.
        return work.flashes.get_or_create(
            device=device,
            image=image,
            state=Flash.State.WRITING,
            old_boot_id=leaving.boot_id,
            defaults={"old_revision": leaving.firmware.revision or "", "addresses": list(addresses)},
        )[0]


def settle(claim: Claim[WorkT], flash: Flash, state: Flash.State, **fields: str) -> bool:
    """Return whether it was still unfinished."""
    with claim.fenced():
        unfinished = Flash.objects.filter(pk=flash.pk, state=Flash.State.WRITING)
        return bool(unfinished.update(state=state, ended_at=timezone.now(), **fields))


def failed(claim: Claim[WorkT], flash: Flash, error: NotFlashed) -> None:
    """Work that waits to resume after this flash ends here, so that it is not tried again."""
    with claim.fenced():
        job = Job.objects.select_for_update(no_key=True).filter(pk=flash.job_id or 0).first()
        errand = Errand.objects.select_for_update(no_key=True).filter(pk=flash.errand_id or 0).first()
        if not settle(claim, flash, _STATES.get(error.failure, Flash.State.NOT_WRITTEN), message=str(error)):
            return
        if error.failure == Failure.NEVER_RETURNED:
            quarantine(flash.device, f"It did not come back from a flash of {flash.image}.\n\n{error}")
        if job:
            job.flash_failure = error.failure
            job.save(update_fields=["flash_failure"])
        for work in (job, errand):
            if work and work.state == work.State.QUEUED:
                end_work(work, work.State.FAILED, str(error))
