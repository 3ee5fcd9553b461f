"""Keeps the lab's own work off a device while an operator works on it."""

from backend.accounts import audit
from backend.accounts.models import User
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.inventory.quarantine import checked_reason, lock_in_service, set_aside

ENDED = "ended maintenance"


@exclusively(Lock.QUEUE)
def start(device: Device, reason: str, user: User) -> None:
    """A running job stops before its next trial."""
    reason = checked_reason(reason)
    lock_in_service(device)
    if (device.state, device.state_reason) != (Device.State.MAINTENANCE, reason):
        set_aside(device, Device.State.MAINTENANCE, reason)
        audit.record(user, "started maintenance", device, reason)


@exclusively(Lock.QUEUE)
def end(device: Device, user: User) -> None:
    """It is cleaned and checked first, as nothing is known of what was done to it."""
    if Device.objects.filter(pk=device.pk, state=Device.State.MAINTENANCE).update(
        state=Device.State.DIRTY, state_reason=""
    ):
        audit.record(user, ENDED, device)
        start_errand(Errand.Kind.CLEAN, device=device, user=user)
