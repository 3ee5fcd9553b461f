"""What operators decide about a router's firmware, and its return to the image that they pinned."""

from django.db import transaction
from django.db.models import QuerySet

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.devices.inspection import LEFTOVERS, SSH
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, Image, Testbed
from backend.inventory.services import images
from backend.inventory.services.devices import tell_operators
from backend.jobs.firmware.compatibility import require_may_go_to, why_never_flashable
from backend.jobs.models import Job

RETURN = {"is_return": True}


@transaction.atomic
def allow_flashing(device: Device, is_allowed: bool, user: User) -> None:
    if is_allowed and (reason := why_never_flashable(device)):
        raise UserError(reason)
    Device.objects.filter(pk=device.pk).update(is_flashable=is_allowed, was_flashable=False)
    audit.record(user, "allowed flashing" if is_allowed else "forbade flashing", device)


@transaction.atomic
def pin(device: Device, image: Image | None, user: User) -> None:
    """Flashes nothing by itself."""
    if image:
        require_may_go_to(device, image)
        images.need(image)
    Device.objects.filter(pk=device.pk).update(pinned_image=image)
    audit.record(user, "pinned" if image else "unpinned", device, str(image or ""))


def flash_now(device: Device, image: Image, user: User) -> Errand:
    with exclusively(Lock.QUEUE):
        require_may_go_to(device, image)
        for testbed in Testbed.objects.with_device(device):
            testbed.require_no_paused_job()
        images.need(image)
        # A return that is still due would undo this at once.
        Device.objects.filter(pk=device.pk).update(owes_return=False)
        audit.record(user, "asked for a flash", device, str(image))
        return start_errand(Errand.Kind.FLASH, device, user=user, request={"image": image.pk})


def note_end_of(job: Job) -> None:
    """Call it in the transaction that ends the job, so that no plain job gets in before the return."""
    if job.returns_to_pinned and not job.is_open:
        pinned = Device.objects.filter(pk=job.testbed.router_id).exclude(pinned_image=None)
        pinned.exclude(state=Device.State.RETIRED).update(owes_return=True)


def unfit_routers() -> QuerySet[Device]:
    """Dirty ones that answer and have nothing left to undo, but fail their checks, as on a faulty image."""
    failing = Device.objects.filter(state=Device.State.DIRTY, problems__outcome="failed")
    return failing.exclude(problems__key__in=[SSH, LEFTOVERS])


def is_return_queued(device: Device) -> bool:
    return device.errands.filter(request=RETURN, ended_at=None).exists()


def start_return(device: Device) -> None:
    """One errand settles the debt, whatever becomes of it."""
    Device.objects.filter(pk=device.pk).update(owes_return=False)
    if device.pinned_image_id:
        start_errand(Errand.Kind.FLASH, device, request=RETURN)


def report_failed_return(errand: Errand) -> None:
    # Of a quarantine they have been told already.
    for device in Device.objects.filter(pk=errand.device_id or 0).exclude(state=Device.State.QUARANTINED):
        tell_operators(
            device,
            f"{device} did not return to its pinned firmware",
            f"{errand.message}\n\nJobs go on with the firmware that it has now. This return is not tried "
            "again, but you can flash it on its page:",
        )
