"""Every change of a device's state. Busy, flashing and booked are not states: see `with_status`."""

from enum import Enum, auto

from django.db.models import QuerySet
from django.utils import timezone

from backend.inventory.models import Device

State = Device.State


class Event(Enum):
    CONFIRM = auto()  # a probe worked, or the virtual lab logged in to its own guest
    CHANGE_ACCESS = auto()  # another address or user may lead to another machine
    MARK_DIRTY = auto()  # work may have left something on it, a check failed, or a booking ended
    CLEAN = auto()
    QUARANTINE = auto()
    RELEASE = auto()
    START_MAINTENANCE = auto()
    END_MAINTENANCE = auto()
    RETIRE = auto()
    BRING_BACK = auto()
    BRING_BACK_DIRTY = auto()
    RESTORE = auto()  # the site was restored from a backup
    RESTORE_MID_FLASH = auto()


IN_USE = {State.READY, State.DIRTY}
IN_SERVICE = IN_USE | {State.QUARANTINED, State.MAINTENANCE}

# From, event, to. In any other state, an event changes nothing.
TRANSITIONS: list[tuple[set[State], Event, State]] = [
    ({State.NEW}, Event.CONFIRM, State.READY),
    ({State.READY}, Event.CHANGE_ACCESS, State.NEW),
    ({State.READY}, Event.MARK_DIRTY, State.DIRTY),
    ({State.DIRTY}, Event.CLEAN, State.READY),
    (IN_USE | {State.NEW, State.MAINTENANCE}, Event.QUARANTINE, State.QUARANTINED),
    ({State.QUARANTINED}, Event.RELEASE, State.DIRTY),
    (IN_SERVICE, Event.START_MAINTENANCE, State.MAINTENANCE),
    ({State.MAINTENANCE}, Event.END_MAINTENANCE, State.DIRTY),
    (IN_SERVICE | {State.NEW}, Event.RETIRE, State.RETIRED),
    ({State.RETIRED}, Event.BRING_BACK, State.NEW),
    ({State.RETIRED}, Event.BRING_BACK_DIRTY, State.DIRTY),
    (IN_USE, Event.RESTORE, State.MAINTENANCE),
    (IN_SERVICE | {State.NEW}, Event.RESTORE_MID_FLASH, State.QUARANTINED),
]


def transition(devices: Device | QuerySet[Device], event: Event, reason: str = "") -> int:
    """Returns how many it changed. The stored state decides, so a stale instance can undo nothing."""
    [(sources, target)] = [(sources, target) for sources, each, target in TRANSITIONS if each is event]
    values = {
        "state": target,
        "state_reason": reason,
        "quarantined_at": timezone.now() if target == State.QUARANTINED else None,
    }
    rows = Device.objects.filter(pk=devices.pk) if isinstance(devices, Device) else devices
    count = rows.filter(state__in=sources).update(**values)
    if isinstance(devices, Device):
        devices.refresh_from_db(fields=list(values))
    return count
