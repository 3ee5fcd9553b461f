"""Makes, limits and ends bookings. The queue's lock keeps two of them, or one and a claim, from crossing."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, time, timedelta

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.access import lab_members
from backend.accounts.mail import notify
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.units import counted, format_duration
from backend.bookings.holds import hold_of
from backend.bookings.models import Booking
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, Testbed
from backend.inventory.states import mark_dirty

# A start that passed while the form was being filled in means now.
LATENESS = timedelta(minutes=10)
STOP_WORK = "Stop work on it now: the lab cleans and checks its devices, and then uses them again."
NOTICE = timedelta(minutes=15)
BEFORE_THE_START = (
    "A job or a flash may still be leaving the devices then. Do not log in or cut power until the booking's "
    "page says that they are free:"
)
BEFORE_THE_END = (
    "Undo your changes, and let any flash of yours finish in time: afterwards the lab logs in, and may "
    "reboot a device that it cannot clean. If you need longer, extend the booking:"
)
WEEK = timedelta(weeks=1)
# Each booking interrupts jobs and costs a cleaning.
SHORTEST = timedelta(minutes=10)
# For operators too: a slip in the year must not make a booking that never expires.
HORIZON = timedelta(days=366)


def may_change(booking: Booking, user: User) -> bool:
    return user.is_operator or booking.owner_id == user.pk


def changeable(booking: Booking, user: User) -> Booking:
    if not may_change(booking, user):
        raise PermissionDenied("Only its owner or an operator may change a booking.")
    return booking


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
        _require_sound(starts_at, ends_at, now)
        booking = Booking(
            owner=owner,
            purpose=purpose,
            starts_at=starts_at.astimezone(UTC),
            ends_at=ends_at.astimezone(UTC),
            start_reminded=starts_at <= now + NOTICE,
        )
        current = _usable(wanted)
        _require_unbooked(booking, current)
        _require_allowed(booking, owner, now)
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
        _require_sound(current.starts_at, ends_at, now)
        current.ends_at, current.end_reminded = ends_at.astimezone(UTC), False
        _require_unbooked(current, list(current.devices.all()))
        _require_allowed(current, user, now)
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


def _names(devices: Iterable[Device]) -> str:
    return ", ".join(device.name for device in devices)


def cancel(booking: Booking, user: User, reason: str = "") -> None:
    """Ends it early if it has begun. One that is over is left as it is."""
    with exclusively(Lock.QUEUE):
        booking.refresh_from_db()
        if not booking.is_over:
            _cut_short(
                booking, user, f"By {'its owner' if user == booking.owner else 'an operator'}. {reason}"
            )


def close_due_bookings() -> None:
    bookings = Booking.objects.open()
    expired = bookings.filter(ends_at__lte=timezone.now())
    orphaned = bookings.filter(Q(owner=None) | ~Q(owner__in=lab_members()))
    retired = Device.objects.filter(state=Device.State.RETIRED, pk__in=bookings.values("devices"))
    if not (expired.exists() or orphaned.exists() or retired.exists()):
        return
    with exclusively(Lock.QUEUE):
        for booking in expired:
            booking.closed_at = timezone.now()
            booking.save(update_fields=["closed_at"])
            _hand_back(booking)
            audit.record(None, "expired", booking)
        for booking in orphaned:
            _cut_short(booking, None, "Its owner is no longer a member of the lab.")
        for device in retired:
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
                mark_dirty(Device.objects.filter(pk=device.pk))
            booking.devices.remove(device)
            audit.record(None, "lost a device", booking, reason)
            notify(
                booking.owner,
                f"{booking} has lost {device}",
                f"{reason} You keep the other devices, {booking.span}.\n{booking.url}",
            )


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
    """Its devices become dirty as its hold goes, so no job gets in between. The sweep starts the cleaning."""
    mark_dirty(Device.objects.filter(pk__in=hold_of(booking).device_ids))
    # The return flashes nothing if the router still runs its pinned image.
    pinned = Device.objects.filter(bookings=booking, is_flashable=True).exclude(pinned_image=None)
    pinned.exclude(state=Device.State.RETIRED).update(owes_return=True)


def remind_of_bookings() -> None:
    """Mails each owner shortly before the start and the end, once each."""
    now = timezone.now()
    current = Booking.objects.open().filter(ends_at__gt=now)
    for booking in current.filter(starts_at__lte=now + NOTICE, start_reminded=False).in_full():
        _remind(booking, "start_reminded", f"starts at {booking.starts_at:%H:%M}", BEFORE_THE_START)
    for booking in current.filter(
        starts_at__lte=now, ends_at__lte=now + NOTICE, end_reminded=False
    ).in_full():
        _remind(booking, "end_reminded", f"ends at {booking.ends_at:%H:%M}", BEFORE_THE_END)


@transaction.atomic
def _remind(booking: Booking, flag: str, event: str, advice: str) -> None:
    # Not if it has been closed or extended since it was read.
    unsent = Booking.objects.open().filter(pk=booking.pk, ends_at=booking.ends_at, **{flag: False})
    if unsent.update(**{flag: True}):
        text = f"You booked {_names(booking.devices.all())}: {booking.span}.\n\n{advice}\n{booking.url}"
        notify(booking.owner, f"{booking} {event} UTC", text)


def _require_sound(starts_at: datetime, ends_at: datetime, now: datetime) -> None:
    if ends_at <= starts_at:
        raise UserError(f"The end must be after the start. Times are UTC, where it is now {now:%H:%M}.")
    if ends_at - starts_at < SHORTEST:
        raise UserError(f"A booking takes at least {SHORTEST.seconds // 60} minutes. You can end it early.")
    if ends_at > now + HORIZON:
        raise UserError("A booking must end within a year from now.")


def _require_allowed(booking: Booking, user: User, now: datetime) -> None:
    """So that nobody holds the lab for ever. For `booking` as it would be saved. Needs the queue's lock."""
    if user.is_operator:
        return
    if booking.ends_at - booking.starts_at > timedelta(hours=settings.BOOKING_LONGEST_HOURS):
        raise UserError(
            f"A booking may last {settings.BOOKING_LONGEST_HOURS} h at most. Ask an operator for more."
        )
    if booking.starts_at > now + timedelta(days=settings.BOOKING_AHEAD_DAYS):
        raise UserError(
            f"A booking must start within {counted(settings.BOOKING_AHEAD_DAYS, 'day')} from now."
        )
    monday = week_of(booking.starts_at)
    while monday < booking.ends_at:
        used_s = booked_s(user, monday, but=booking)
        if used_s + _share_s(booking, monday) > settings.BOOKING_WEEKLY_HOURS * 3600:
            raise UserError(
                f"A member may book {settings.BOOKING_WEEKLY_HOURS} h a week, and your other bookings take "
                f"{format_duration(used_s)} of the week from Monday {monday.day} {monday:%b}. "
                "Shorten this one, cancel another, or ask an operator."
            )
        monday += WEEK


def week_of(moment: datetime) -> datetime:
    return datetime.combine(moment.date() - timedelta(days=moment.weekday()), time(), moment.tzinfo)


def booked_s(user: User, monday: datetime, but: Booking | None = None) -> float:
    """A booking counts once, however many devices it has."""
    bookings = Booking.objects.filter(owner=user).within(monday, monday + WEEK)
    return sum(_share_s(booking, monday) for booking in bookings if booking != but)


def _share_s(booking: Booking, monday: datetime) -> float:
    return (min(booking.ends_at, monday + WEEK) - max(booking.starts_at, monday)).total_seconds()
