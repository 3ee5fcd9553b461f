"""Bookings that are stored as they are, whatever the rules say."""

from datetime import timedelta

from django.utils import timezone

from backend.bookings.models import Booking
from tests.support.records import make_user


def in_hours(hours):
    return timezone.now() + timedelta(hours=hours)


def make_booking(devices, starts_in_h=-1, ends_in_h=1, *, owner=None, **fields):
    defaults = {"purpose": "Try a driver", "starts_at": in_hours(starts_in_h), "ends_at": in_hours(ends_in_h)}
    booking = Booking.objects.create(owner=owner or make_user(), **defaults | fields)
    booking.devices.set(devices)
    return booking
