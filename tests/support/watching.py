"""Subscriptions on routers that exist only as records, and a clock to move."""

import hashlib
from datetime import UTC, datetime, time, timedelta

import pytest
from allauth.account.models import EmailAddress
from django.utils import timezone

from backend.bench.devices.facts import Facts
from backend.inventory.models import Image
from backend.inventory.services.catalogue import store_facts
from backend.regressions.models import Subscription
from tests.support.records import make_device, make_plan, make_testbed, make_user


class Clock:
    def __init__(self):
        self.go_to("2026-01-10 12:00")

    def go_to(self, moment):
        self.now = datetime.fromisoformat(moment).replace(tzinfo=UTC)

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock


def make_operator():
    user = make_user(is_operator=True)
    EmailAddress.objects.create(user=user, email=f"{user.username}@example.org", verified=True, primary=True)
    return user


def openwrt_testbed(*, target="x86/64", board="some,board", is_flashable=True, **fields):
    router = make_device(is_flashable=is_flashable)
    firmware = {"distribution": "OpenWrt", "version": "24.10.0", "revision": "r1-0000000", "target": target}
    model = {"name": "A router", "board_name": board}
    store_facts(
        router, Facts(model=model, firmware=firmware, openwrt=True, rootfs_type="squashfs", efi=False)
    )
    return make_testbed(router=router, **fields)


def subscribe(*channels, testbed=None, **fields):
    """Open from 01:00 to 06:00 UTC."""
    usual = {
        "plan": make_plan().model_dump(mode="json"),
        "window_start": time(1),
        "window_end": time(6),
        "image_source": "official",
    }
    return Subscription.objects.create(
        testbed=testbed or openwrt_testbed(), channels=list(channels), **usual | fields
    )


def found(subscription, channel, version, revision="r1-aaaaaaa", **image):
    """A build whose image has a row and no file."""
    names = {"version": version, "revision": revision}
    sha256 = hashlib.sha256(f"{subscription.pk} {names}".encode()).hexdigest()
    row = Image.objects.create(
        sha256=sha256, source="official", size_bytes=1, target="x86/64", **names, **image
    )
    return subscription.builds.create(channel=channel, image=row, **names)
