"""Whether a router may be flashed, and which image it runs."""

from django.db.models import Q

from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError
from backend.bench.openwrt.versions import order_key
from backend.inventory.models import Device, Image, Testbed
from backend.jobs.models import Backup, Flash, Job

Failure = Job.FlashFailure
# Older releases know no compat_version, and do not read this one's `device` and `ports` network settings.
_FIRST_WITH_DEVICES = (21, 2)


class NotFlashed(UserError):
    """The image never came to run, or never became fit to measure."""

    def __init__(self, message: str, failure: str = Failure.REFUSED) -> None:
        super().__init__(message)
        self.failure = failure


def has_unfinished_flash(device: Device) -> bool:
    """While this holds, the router may be writing its flash: its power must not be cut."""
    return device.flashes.filter(state=Flash.State.WRITING).exists()


def running_image(device: Device, facts: Facts) -> Image | None:
    """Known only within the boot that a flash led to: a reboot looks like a flash by hand of the same revision."""
    flash = device.flashes.filter(state=Flash.State.BOOTED).select_related("image").first()
    if flash and (flash.boot_id, flash.image.revision) == (facts.boot_id, facts.firmware.revision):
        return flash.image
    return None


def with_image_hash(device: Device, facts: Facts) -> Facts:
    image = running_image(device, facts)
    firmware = facts.firmware.model_copy(update={"image_sha256": image.sha256 if image else None})
    return facts.model_copy(update={"firmware": firmware})


def latest_backup(device: Device, image: Image) -> Backup | None:
    """A build that was flashed by hand, or rebooted since its flash, is known only by its revision."""
    by_revision = Q(image=None, version=image.version, revision=image.revision)
    return device.backups.filter(Q(image=image) | by_revision).defer("encrypted_archive").first()


def require_one_firmware(job: Job, facts: Facts) -> None:
    """Two builds may report the same revision, so the facts alone cannot show that a job would span both."""
    router = job.testbed.router
    if job.image and running_image(router, facts) != job.image:
        raise UserError(f"{router} rebooted, and may no longer run {job.image}. Run the job again.")
    since = router.flashes.filter(started_at__gt=job.started_at).exclude(state=Flash.State.NOT_WRITTEN)
    if not job.image and job.job_results.exists() and since.exists():
        raise UserError(
            f"{router} was flashed since this job's first trials, and one result cannot span two firmwares. "
            "Run the job again."
        )


def require_may_go_to(device: Device, image: Image) -> None:
    """As far as is known without asking the router."""
    if reason := why_not_flashable(device):
        raise NotFlashed(reason)
    if not image.is_kept:
        raise NotFlashed(f"The image {image} is no longer kept.")
    if facts := device.probed:
        _require_fit(device, facts, image)


def why_not_flashable(device: Device) -> str | None:
    if reason := why_never_flashable(device):
        return reason
    if not device.is_flashable:
        return f"{device} is not marked as flashable. An operator can allow it on the device's page."
    return None


def why_never_flashable(device: Device) -> str | None:
    if device.namespace:
        return f"{device} is a network namespace, so a flash would overwrite its host."
    guests = Device.objects.filter(**device.host).exclude(namespace="").exclude(state=Device.State.RETIRED)
    if guest := guests.first():
        return f"{device} holds the namespace {guest}, which a flash would remove."
    if testbed := Testbed.objects.with_device(device).exclude(router=device).first():
        place = next(place for place, each in testbed.places.items() if each == device)
        return f"{device} is the {place} of the testbed {testbed}, and only routers are flashed."
    return None


def _require_fit(device: Device, facts: Facts, image: Image) -> None:
    board = facts.model.board_name
    if board and image.board_names and board not in image.board_names:
        raise NotFlashed(
            f"The image {image} is for the board {', '.join(image.board_names)}, and {device} is a {board}."
        )
    # A backup brings its compat_version back with the rest of the configuration.
    backup = latest_backup(device, image)
    for wanted in (image.compat_version, backup.compat_version if backup else ""):
        if wanted and facts.compat_version and wanted != facts.compat_version:
            raise NotFlashed(
                f"{device} has the compat_version {facts.compat_version}, and the build {image} has {wanted}. "
                "No configuration can cross that, so it must be installed by hand.",
                Failure.COMPAT_VERSION,
            )
    running_series, wanted_series = (
        order_key(each or "")[:2] for each in (facts.firmware.version, image.version)
    )
    if not backup and (0, 0) < wanted_series < _FIRST_WITH_DEVICES <= running_series:
        raise NotFlashed(
            f"{image.version} cannot read the network settings of {facts.firmware.version}, which {device} "
            "runs, so it must be installed by hand.",
            Failure.COMPAT_VERSION,
        )
