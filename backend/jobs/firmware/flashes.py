"""What is stored of a flash: its beginning, its fate, and a backup of the configuration that the router left."""

from collections.abc import Iterable

from django.conf import settings
from django.utils import timezone

from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError
from backend.common.encryption import cipher, decrypt
from backend.inventory.models import Device, Errand, Image
from backend.inventory.services.devices import quarantine
from backend.inventory.services.keys import key_change
from backend.jobs.firmware.compatibility import Failure, NotFlashed, running_image, why_not_flashable
from backend.jobs.leases import Claim, WorkT, end_work
from backend.jobs.models import Backup, Flash, Job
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
        store_backup(device, leaving, running_image(device, leaving), archive, packages)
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


def store_backup(
    device: Device, facts: Facts, image: Image | None, archive: bytes, packages: Iterable[str]
) -> None:
    """Encrypted as the lab's key is. `image` is the one that the router runs, if the lab flashed it."""
    Backup.objects.update_or_create(
        device=device,
        image=image,
        version=facts.firmware.version or "",
        revision=facts.firmware.revision or "",
        defaults={
            "compat_version": facts.compat_version or "",
            "encrypted_archive": cipher().encrypt(archive),
            "packages": sorted(packages),
        },
    )


def archive_of(backup: Backup) -> bytes:
    """With the lab's keys of today in it."""
    lost = UserError(
        f"The backup of {backup.device} on {backup.revision} cannot be decrypted. Restore "
        "secrets/encryption-keys in TUNNELBENCH_HOME, or flash that build by hand."
    )
    archive = decrypt(backup.encrypted_archive, lost)
    change = key_change()
    return change.of_backup(archive) if len(change.wanted + change.unwanted) > 1 else archive
