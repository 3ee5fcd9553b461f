"""What bookings keep from the queue."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.contrib.postgres.aggregates import ArrayAgg

from backend.bookings.models import Booking
from backend.common.queries import fixed_objects
from backend.inventory.needs import Equipment, resource_key

_open_bookings = fixed_objects(
    lambda: Booking.objects.open().order_by("starts_at", "id").annotate(device_ids=ArrayAgg("devices"))
)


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


def holds(equipment: Equipment) -> list[Hold]:
    """Those that have begun and those to come, earliest first."""
    return [_hold(booking, booking.device_ids, equipment) for booking in _open_bookings()]  # type: ignore[attr-defined]


def hold_of(booking: Booking) -> Hold:
    return _hold(booking, [device.pk for device in booking.devices.all()], Equipment())


def _hold(booking: Booking, device_ids: Iterable[int], equipment: Equipment) -> Hold:
    booked = [equipment.devices[pk] for pk in device_ids if pk in equipment.devices]
    resource_ids = frozenset(equipment.resources_around(booked))
    return Hold(
        booking,
        frozenset(each.pk for each in equipment.on_hosts_of(booked)),
        resource_ids,
        frozenset([*(each.key for each in booked), *map(resource_key, resource_ids)]),
        booking.starts_at.timestamp(),
        booking.ends_at.timestamp(),
    )
