"""Mails a booking's owner shortly before its start and its end, once each."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from backend.accounts.mail import notify
from backend.bookings.models import Booking

NOTICE = timedelta(minutes=15)
BEFORE_THE_START = (
    "A job or a flash may still be leaving the devices then. Do not log in or cut power until the booking's "
    "page says that they are free:"
)
BEFORE_THE_END = (
    "Undo your changes, and let any flash of yours finish in time: afterwards the lab logs in, and may "
    "reboot a device that it cannot clean. If you need longer, extend the booking:"
)


def remind_of_bookings() -> None:
    now = timezone.now()
    current = Booking.objects.open().filter(ends_at__gt=now)
    _remind(current.filter(starts_at__lte=now + NOTICE), "start_reminded")
    _remind(current.filter(starts_at__lte=now, ends_at__lte=now + NOTICE), "end_reminded")


def _remind(due: QuerySet[Booking], flag: str) -> None:
    unsent = due.filter(**{flag: False})
    for booking in unsent.select_related("owner").prefetch_related("devices"):
        subject, advice = {
            "start_reminded": (f"{booking} starts at {booking.starts_at:%H:%M} UTC", BEFORE_THE_START),
            "end_reminded": (f"{booking} ends at {booking.ends_at:%H:%M} UTC", BEFORE_THE_END),
        }[flag]
        names = ", ".join(device.name for device in booking.devices.all())
        with transaction.atomic():
            if unsent.filter(pk=booking.pk).update(**{flag: True}):
                notify(
                    booking.owner, subject, f"You booked {names}: {booking.span}.\n\n{advice}\n{booking.url}"
                )
