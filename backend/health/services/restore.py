"""A restored database tells of the lab as it was. Nothing may act on that until an operator has looked."""

import re
from datetime import UTC, datetime

from django.db.models import F
from django.db.models.functions import Least, Now

from backend.accounts import audit
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, Errand, Image, Worker
from backend.inventory.services import images, keys
from backend.inventory.services.devices import set_aside
from backend.inventory.services.virtual_lab import guest_ids
from backend.inventory.states import Event
from backend.jobs.leases import end_work
from backend.jobs.models import Flash, Job, Lease

RESTORED = "The site was restored from a backup"


@exclusively(Lock.QUEUE)
def hold_lab_still(made_at: datetime) -> list[str]:
    """Returns what the operator should know."""
    audit.record(None, "restored a backup", None, f"Made at {made_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
    # As of then, or the time since would count against members' quotas.
    Lease.objects.filter(released_at=None).update(released_at=Least(F("expires_at"), Now()))
    counts = {
        "Jobs cancelled, since they were under way or would flash a router": _cancel_jobs(),
        "Routers quarantined, since a flash was unfinished": _give_up_flashes(),
        "Devices put in maintenance, until you end it on each one's page": _set_devices_aside(),
        "Images no longer kept, since the backup lacks their files": _match_images(),
    }
    Errand.objects.open().update(
        state=Errand.State.FAILED, message=f"{RESTORED}.", not_before=None, ended_at=Now()
    )
    Worker.objects.filter(stopped_at=None).update(stopped_at=Now())
    # The pin may have changed since.
    Device.objects.filter(owes_return=True).update(owes_return=False)
    if keys.next_key():
        # The change may have been abandoned since, and a switch would then lock the lab out.
        Device.objects.update(key_set="")
    return [f"{what}: {count}." for what, count in counts.items() if count]


def _cancel_jobs() -> int:
    """What became of them is unknown, and trials from before and after must not be averaged."""
    jobs = Job.objects.open().exclude(state=Job.State.QUEUED, started_at=None, image=None)
    cancelled = list(jobs)
    for job in cancelled:
        end_work(job, Job.State.CANCELLED, f"{RESTORED}. Queue the job again if it is still wanted.")
    return len(cancelled)


def _give_up_flashes() -> int:
    """Watching for the router now would blame the image, or credit it, for whatever was flashed since."""
    flashes = list(Flash.objects.filter(state=Flash.State.WRITING).select_related("device"))
    reason = f"{RESTORED} that was made during a flash, whose outcome is unknown."
    for flash in flashes:
        Flash.objects.filter(pk=flash.pk).update(
            state=Flash.State.NEVER_RETURNED, message=reason, ended_at=Now()
        )
        set_aside(flash.device, Event.RESTORE_MID_FLASH, reason)
    return len(flashes)


def _set_devices_aside() -> int:
    """Since the backup, one may have been booked, rewired or lent out, or the original site may still use it."""
    reason = f"{RESTORED}, and no operator has looked at it since."
    return sum(set_aside(each, Event.RESTORE, reason) for each in Device.objects.exclude(pk__in=guest_ids()))


def _match_images() -> int:
    """Images come and go while a backup is made."""
    kept = list(Image.objects.filter(is_kept=True))
    hashes = {image.sha256 for image in kept}
    for path in images.incoming_folder().parent.iterdir():
        if re.fullmatch(r"[0-9a-f]{64}", path.name) and path.name not in hashes:
            path.unlink()
    lacking = [image for image in kept if not images.path_of(image).exists()]
    for image in lacking:
        images.give_up(image)
    images.drop_stale_feed_files()
    return len(lacking)
