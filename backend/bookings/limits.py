"""When and for how long one may book, so that nobody holds the lab for ever."""

from datetime import datetime, time, timedelta

from django.conf import settings

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.units import counted, format_duration
from backend.bookings.models import Booking

WEEK = timedelta(weeks=1)
# Each booking interrupts jobs and costs a cleaning.
SHORTEST = timedelta(minutes=10)
# For operators too: a slip in the year must not make a booking that never expires.
HORIZON = timedelta(days=366)


def require_sound(starts_at: datetime, ends_at: datetime, now: datetime) -> None:
    if ends_at <= starts_at:
        raise UserError(f"The end must be after the start. Times are UTC, where it is now {now:%H:%M}.")
    if ends_at - starts_at < SHORTEST:
        raise UserError(f"A booking takes at least {SHORTEST.seconds // 60} minutes. You can end it early.")
    if ends_at > now + HORIZON:
        raise UserError("A booking must end within a year from now.")


def require_allowed(booking: Booking, user: User, now: datetime) -> None:
    """For `booking` as it would be saved. Needs the queue's lock."""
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
