"""Every change of a device's state. Busy, flashing and booked are not states: see `with_status`."""

from enum import Enum, unique

from django.db.models import QuerySet
from django.utils import timezone

from backend.inventory.models import Device

State = Device.State
IN_USE = {State.READY, State.DIRTY}
IN_SERVICE = IN_USE | {State.QUARANTINED, State.MAINTENANCE}


@unique
class Event(Enum):
    """Each leads from some states to one. In any other state, it changes nothing."""

    CONFIRM = {State.NEW}, State.READY  # a probe worked, or the virtual lab logged in to its own guest
    CHANGE_ACCESS = {State.READY}, State.NEW  # another address or user may lead to another machine
    MARK_DIRTY = {State.READY}, State.DIRTY  # work or a booking may have left something, or a check failed
    CLEAN = {State.DIRTY}, State.READY
    QUARANTINE = IN_USE | {State.NEW, State.MAINTENANCE}, State.QUARANTINED
    RELEASE = {State.QUARANTINED}, State.DIRTY
    START_MAINTENANCE = IN_SERVICE, State.MAINTENANCE
    END_MAINTENANCE = {State.MAINTENANCE}, State.DIRTY
    RETIRE = IN_SERVICE | {State.NEW}, State.RETIRED
    BRING_BACK = {State.RETIRED}, State.NEW
    BRING_BACK_DIRTY = {State.RETIRED}, State.DIRTY
    RESTORE = IN_USE, State.MAINTENANCE  # the site was restored from a backup
    RESTORE_MID_FLASH = IN_SERVICE | {State.NEW}, State.QUARANTINED


def transition(devices: Device | QuerySet[Device], event: Event, reason: str = "") -> int:
    """Returns how many it changed. The stored state decides, so a stale instance can undo nothing."""
    sources, target = event.value
    values: dict[str, object] = {"state": target, "state_reason": reason}
    # These two keep the time of a quarantine, or they would be ways out of it that need no probe.
    if target not in (State.MAINTENANCE, State.RETIRED):
        values["quarantined_at"] = timezone.now() if target == State.QUARANTINED else None
    rows = Device.objects.filter(pk=devices.pk) if isinstance(devices, Device) else devices
    count = rows.filter(state__in=sources).update(**values)
    if isinstance(devices, Device):
        devices.refresh_from_db(fields=list(values))
    return count


def mark_dirty(devices: QuerySet[Device]) -> None:
    """One that is out of use stays so, and is cleaned when it comes back or is confirmed."""
    # First, as it waits for a confirmation that is under way.
    devices.filter(state__in=[State.NEW, State.RETIRED]).update(retired_dirty=True)
    transition(devices, Event.MARK_DIRTY)


def confirm(device: Device) -> None:
    """In a transaction, so that no job sees it ready while it is still to be cleaned."""
    row = Device.objects.filter(pk=device.pk)
    if transition(device, Event.CONFIRM) and row.filter(retired_dirty=True).update(retired_dirty=False):
        transition(device, Event.MARK_DIRTY)
