"""The ways in which a booking ends. Its devices become dirty as its hold goes, so no job gets in between."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.mail import notify
from backend.accounts.models import User
from backend.bookings.holds import hold_of
from backend.bookings.models import Booking
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device

STOP_WORK = "Stop work on it now: the lab cleans and checks its devices, and then uses them again."


def cancel(booking: Booking, user: User, reason: str = "") -> None:
    """Ends it early if it has begun. One that is over is left as it is."""
    with exclusively(Lock.QUEUE):
        booking.refresh_from_db()
        if not booking.is_over:
            _cut_short(
                booking, user, f"By {'its owner' if user == booking.owner else 'an operator'}. {reason}"
            )


def close_due_bookings() -> None:
    if not (_expired().exists() or _orphaned().exists() or _retired().exists()):
        return
    with exclusively(Lock.QUEUE):
        for booking in _expired():
            booking.closed_at = timezone.now()
            booking.save(update_fields=["closed_at"])
            _hand_back(booking)
            audit.record(None, "expired", booking)
        for booking in _orphaned():
            _cut_short(booking, None, "Its owner is no longer a member of the lab.")
        for device in _retired():
            withdraw(device, "retired")


def withdraw(device: Device, fate: str) -> None:
    """Takes a device out of its bookings. They go on if they have others."""
    with exclusively(Lock.QUEUE):
        for booking in Booking.objects.open().filter(devices=device, ends_at__gt=timezone.now()):
            reason = f"{device} was {fate}."
            if booking.devices.count() == 1:
                _cut_short(booking, None, reason)
                continue
            if booking.state == "running":
                _mark_dirty(Device.objects.filter(pk=device.pk))
            booking.devices.remove(device)
            audit.record(None, "lost a device", booking, reason)
            notify(
                booking.owner,
                f"{booking} has lost {device}",
                f"{reason} You keep the other devices, {booking.span}.\n{booking.url}",
            )


def _expired() -> QuerySet[Booking]:
    return Booking.objects.open().filter(ends_at__lte=timezone.now())


def _orphaned() -> QuerySet[Booking]:
    members = User.objects.filter(Q(is_lab_member=True) | Q(is_operator=True), is_active=True)
    return Booking.objects.open().filter(Q(owner=None) | ~Q(owner__in=members))


def _retired() -> QuerySet[Device]:
    booked = Booking.objects.open().values("devices")
    return Device.objects.filter(state=Device.State.RETIRED, pk__in=booked)


def _cut_short(booking: Booking, user: User | None, reason: str) -> None:
    booking.closed_at, booking.closing_reason = timezone.now(), reason.strip()
    has_begun = booking.starts_at < booking.closed_at
    if has_begun:
        booking.ends_at = min(booking.ends_at, booking.closed_at)
        _hand_back(booking)
    booking.save(update_fields=["closed_at", "closing_reason", "ends_at"])
    action = "ended early" if has_begun else "cancelled"
    audit.record(user, action, booking, booking.closing_reason)
    if user != booking.owner:
        lines = [f"{booking}, {booking.span}, was {action}.", booking.closing_reason]
        lines += [STOP_WORK] if has_begun else []
        notify(booking.owner, f"{booking} was {action}", "\n".join([*lines, booking.url]))


def _hand_back(booking: Booking) -> None:
    """The sweep then starts the cleaning, and any return to the pinned firmware."""
    hold = hold_of(booking)
    _mark_dirty(Device.objects.filter(pk__in=hold.device_ids))
    # The return flashes nothing if the router still runs its pinned image.
    pinned = Device.objects.filter(bookings=booking, is_flashable=True).exclude(pinned_image=None)
    pinned.exclude(state=Device.State.RETIRED).update(owes_return=True)


def _mark_dirty(devices: QuerySet[Device]) -> None:
    """One in quarantine or maintenance stays there, and is cleaned as it leaves."""
    devices.filter(state=Device.State.READY).update(state=Device.State.DIRTY)
    devices.filter(state=Device.State.RETIRED).update(retired_dirty=True)
