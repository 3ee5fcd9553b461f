"""What bookings keep from the queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from backend.bookings.models import Booking
from backend.inventory.models import Device, Testbed

_HOST = ("site", "address", "port", "jump_address", "jump_port")
_host_of = attrgetter(*_HOST)


@dataclass(frozen=True)
class Hold:
    """It lasts from the booking's start until it is closed, so no job gets in before the cleaning."""

    booking: Booking
    device_ids: frozenset[int]
    """With the other namespaces of their hosts, which share the holder's login and the processor."""
    resource_ids: frozenset[int]
    """Work by hand may load a shared switch, and spoil the figures of another testbed."""


def holds() -> list[Hold]:
    """Those that have begun and those to come, earliest first."""
    return holds_of(list(Booking.objects.open().in_full()))


def holds_of(bookings: Sequence[Booking]) -> list[Hold]:
    if not bookings:
        return []
    booked = [list(booking.devices.all()) for booking in bookings]
    addresses = {device.address for devices in booked for device in devices}
    neighbours = list(Device.objects.filter(address__in=addresses).values_list("pk", *_HOST))
    sharing = list(
        Testbed.resources.through.objects.values_list(
            "resource", "testbed__router", "testbed__server", "testbed__client", "testbed__target"
        )
    )
    found = []
    for booking, devices in zip(bookings, booked, strict=True):
        hosts = set(map(_host_of, devices))
        device_ids = frozenset(row[0] for row in neighbours if row[1:] in hosts)
        resource_ids = frozenset(resource for resource, *places in sharing if device_ids.intersection(places))
        found.append(Hold(booking, device_ids, resource_ids))
    return found
