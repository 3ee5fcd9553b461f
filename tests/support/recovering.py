"""Rows for tests of recovery."""

from datetime import timedelta

from django.utils import timezone

from backend.bookings.models import Booking
from backend.health.power import switches
from backend.health.services import plugs
from backend.inventory.models import Image
from backend.jobs.models import Flash
from tests.support.images import keep_bytes
from tests.support.records import make_user


def add_plug(device, url="http://127.0.0.1:9", kind="tasmota", **fields):
    plugs.set_plug(device, switches()[kind](url=url, **fields), make_user(is_operator=True))


def add_flash(device, state, ago_s=3600, old_boot_id="old-boot"):
    ended_at = None if state == "writing" else timezone.now() - timedelta(seconds=ago_s)
    image = Image.objects.first() or keep_bytes(b"an image")
    return Flash.objects.create(
        device=device, image=image, state=state, old_boot_id=old_boot_id, ended_at=ended_at
    )


def book(device, **fields):
    now, hour = timezone.now(), timedelta(hours=1)
    booking = Booking.objects.create(
        owner=make_user(), purpose="by hand", starts_at=now - hour, ends_at=now + hour, **fields
    )
    booking.devices.add(device)
    return booking


def history(device):
    return [f"{step.action} {step.outcome}" for step in device.recovery_steps.order_by("id")]
