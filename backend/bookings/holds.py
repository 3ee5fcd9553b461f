"""What a booking keeps from the queue, whether the lab has let go of it, and how its holder logs in."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from time import time

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Q

from backend.accounts.models import User
from backend.bookings.models import Booking
from backend.inventory.models import Device, Resource
from backend.inventory.needs import Equipment, resource_key

_WITHHELD = (Device.State.NEW, Device.State.QUARANTINED, Device.State.MAINTENANCE, Device.State.RETIRED)
_LEASED = Q(leases__isnull=False, leases__released_at=None)


@dataclass(frozen=True)
class Hold:
    """It lasts from the booking's start until it is closed, so no job gets in before the cleaning."""

    booking: Booking
    device_ids: frozenset[int]
    """With the other namespaces of their hosts, which share the holder's login and the processor."""
    resource_ids: frozenset[int]
    """Work by hand may load a shared switch, and spoil the figures of another testbed."""
    keys: frozenset[str]
    start: float
    end: float
    """Still to come: one that is overdue is about to be closed."""


def holds(equipment: Equipment) -> list[Hold]:
    """Those that have begun and those to come, earliest first."""
    bookings = Booking.objects.open().order_by("starts_at", "id").annotate(device_ids=ArrayAgg("devices"))
    return [_hold(booking, booking.device_ids, equipment) for booking in bookings]  # type: ignore[attr-defined]


def hold_of(booking: Booking) -> Hold:
    return _hold(booking, [device.pk for device in booking.devices.all()], Equipment())


def _hold(booking: Booking, device_ids: Iterable[int], equipment: Equipment) -> Hold:
    booked = [equipment.devices[pk] for pk in device_ids if pk in equipment.devices]
    resource_ids = frozenset(equipment.resources_around(booked))
    return Hold(
        booking,
        frozenset(each.pk for each in equipment.on_hosts_of(booked)),
        resource_ids,
        frozenset([*(each.machine for each in booked), *map(resource_key, resource_ids)]),
        booking.starts_at.timestamp(),
        max(booking.ends_at.timestamp(), time() + 1),
    )


@dataclass(frozen=True)
class Login:
    device: Device

    @property
    def command(self) -> str:
        device = self.device
        jump = f"[{device.jump_address}]" if ":" in device.jump_address else device.jump_address
        through = ["-J", f"{device.jump_user}@{jump}:{device.jump_port}"] if jump else []
        if jump and device.jump_namespace:
            sudo = "" if device.jump_user == "root" else "sudo "
            hop = f"ssh -p {device.jump_port} {device.jump_user}@{device.jump_address}"
            through = ["-o", f"ProxyCommand={hop} {sudo}ip netns exec {device.jump_namespace} nc %h %p"]
        return shlex.join(["ssh", *through, "-p", str(device.port), f"{device.user}@{device.address}"])

    @property
    def fingerprint(self) -> str:
        return " or ".join(self.device.to_access().fingerprints)

    @property
    def jump_fingerprint(self) -> str:
        jump = self.device.to_access().jump
        return " or ".join(jump.fingerprints if jump else [])


@dataclass(frozen=True)
class Handover:
    obstacles: list[str]
    """While there is one, the holder must keep off all of the devices."""
    notes: list[str]
    logins: list[Login]
    """Empty for all but the holder."""
    is_free: bool


def handover(booking: Booking, reader: User) -> Handover:
    if booking.is_over:
        return Handover([], [], [], is_free=False)
    devices = list(booking.devices.all())
    # An operator may have booked a device in order to mend it.
    is_mender = bool(booking.owner and booking.owner.is_operator)
    withheld = [each for each in devices if each.state in _WITHHELD and not is_mender]
    notes = [
        f"{each} is {each.get_state_display().lower()}. Keep off it until an operator has put it back in service."
        for each in withheld
    ]
    if booking.state == "upcoming":
        return Handover([], notes, [], is_free=False)
    notes += [
        f"{each} has not been cleaned since its last use, so you may find tunnels or settings left on it."
        for each in devices
        if each.state == Device.State.DIRTY
    ]
    obstacles = _obstacles(booking)
    free = [] if obstacles else [each for each in devices if each not in withheld]
    logins = [Login(each) for each in free] if reader == booking.owner else []
    return Handover(obstacles, notes, logins, is_free=bool(free))


def _obstacles(booking: Booking) -> list[str]:
    hold = hold_of(booking)
    held = Device.objects.filter(pk__in=hold.device_ids)
    # Leases come first: a flash is begun only under one, so none can slip between the two readings.
    leased = list(held.filter(_LEASED))
    shared = list(Resource.objects.filter(_LEASED, pk__in=hold.resource_ids))
    flashing = list(held.filter(flashes__state="writing").distinct())
    return [
        *(f"{each} is being flashed. Cutting its power now can ruin it." for each in flashing),
        *(f"The lab is at work on {each}." for each in leased if each not in flashing),
        *(f"The lab is at work over {each}, which these devices share." for each in shared),
    ]
