"""Makes and extends bookings. The queue's lock keeps two of them, or one and a claim, from crossing."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bookings import limits
from backend.bookings.models import Booking
from backend.bookings.reminders import NOTICE
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, Testbed

# A start that passed while the form was being filled in means now.
LATENESS = timedelta(minutes=10)
NOT_YOURS = "Only its owner or an operator may change a booking."


def may_change(booking: Booking, user: User) -> bool:
    return user.is_operator or booking.owner_id == user.pk


def book(
    owner: User,
    devices: Collection[Device] = (),
    *,
    testbed: Testbed | None = None,
    purpose: str,
    starts_at: datetime | None = None,
    ends_at: datetime,
) -> Booking:
    """With no start, it starts now."""
    wanted = {device.pk for device in [*devices, *(testbed.places.values() if testbed else [])]}
    with exclusively(Lock.QUEUE):
        now = timezone.now()
        if starts_at and starts_at < now - LATENESS:
            raise UserError(f"The start is in the past. Times are UTC, where it is now {now:%H:%M}.")
        starts_at = max(starts_at or now, now)
        limits.require_sound(starts_at, ends_at, now)
        booking = Booking(
            owner=owner,
            purpose=purpose,
            starts_at=starts_at.astimezone(UTC),
            ends_at=ends_at.astimezone(UTC),
            start_reminded=starts_at <= now + NOTICE,
        )
        current = _usable(wanted)
        _require_unbooked(booking, current)
        limits.require_allowed(booking, owner, now)
        booking.save()
        booking.devices.set(current)
        audit.record(owner, "booked", booking, f"{_names(current)}: {booking.span}")
    return booking


def extend(booking: Booking, ends_at: datetime, user: User) -> None:
    with exclusively(Lock.QUEUE):
        now = timezone.now()
        current = Booking.objects.get(pk=booking.pk)
        if current.is_over:
            raise UserError(f"{current} is over. Make a new one.")
        if ends_at <= current.ends_at:
            raise UserError(f"The new end must be later than the present one: {current.span}.")
        limits.require_sound(current.starts_at, ends_at, now)
        current.ends_at, current.end_reminded = ends_at.astimezone(UTC), False
        _require_unbooked(current, list(current.devices.all()))
        limits.require_allowed(current, user, now)
        current.save(update_fields=["ends_at", "end_reminded"])
        audit.record(user, "extended", current, current.span)
    booking.refresh_from_db()


def _usable(device_ids: set[int]) -> list[Device]:
    devices = list(Device.objects.filter(pk__in=device_ids))
    if not device_ids:
        raise UserError("Choose a testbed, or at least one device.")
    if len(devices) < len(device_ids):
        raise UserError("One of these devices has just been deleted. Choose again.")
    for device in devices:
        device.require_usable()
    return devices


def _require_unbooked(booking: Booking, devices: list[Device]) -> None:
    others = Booking.objects.within(booking.starts_at, booking.ends_at).exclude(pk=booking.pk)
    clashes = [
        f"{_names([each for each in other.devices.all() if each in devices])}: "
        f"already booked by {other.holder}, {other.span}."
        for other in others.filter(devices__in=devices).distinct().in_full()
    ]
    if clashes:
        raise UserError("\n".join([*clashes, "The calendar shows what is free."]))


def _names(devices: list[Device]) -> str:
    return ", ".join(device.name for device in devices)
