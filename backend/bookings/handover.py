"""Whether a running booking's devices are really free, and how its holder reaches them."""

import shlex
from dataclasses import dataclass

from django.db.models import Q

from backend.accounts.models import User
from backend.bookings.holds import hold_of
from backend.bookings.models import Booking
from backend.inventory.models import Device, Resource

_WITHHELD = (Device.State.NEW, Device.State.QUARANTINED, Device.State.MAINTENANCE, Device.State.RETIRED)
_LEASED = Q(leases__isnull=False, leases__released_at=None)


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
