"""What bookings keep from the queue."""

from dataclasses import dataclass

from backend.bookings.models import Booking
from backend.inventory.models import Testbed


@dataclass(frozen=True)
class Hold:
    """It lasts from the booking's start until it is closed, so no job gets in before the cleaning."""

    booking: Booking
    device_ids: frozenset[int]
    resource_ids: frozenset[int]
    """Work by hand may load a shared switch, and spoil the figures of another testbed."""


def holds() -> list[Hold]:
    """Those that have begun and those to come, earliest first."""
    bookings = list(
        Booking.objects.filter(closed_at=None).select_related("owner").prefetch_related("devices")
    )
    if not bookings:
        return []
    sharing = list(
        Testbed.resources.through.objects.values_list(
            "resource", "testbed__router", "testbed__server", "testbed__client", "testbed__target"
        )
    )
    found = []
    for booking in bookings:
        device_ids = frozenset(device.pk for device in booking.devices.all())
        resource_ids = frozenset(
            resource for resource, *devices in sharing if device_ids.intersection(devices)
        )
        found.append(Hold(booking, device_ids, resource_ids))
    return found
