"""Asks a worker for short work on a device or a testbed."""

from typing import Any

from django.db import transaction

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.schema import Strict
from backend.common.broker import nudge_worker
from backend.inventory.models import Device, Errand, Testbed

# How a new device gets confirmed.
ENROLLING = (Errand.Kind.SCAN, Errand.Kind.INSTALL_KEY, Errand.Kind.PROBE)


class InstallRequest(Strict):
    packages: list[str]
    relay_feeds: list[str] = []


@transaction.atomic
def start_errand(
    kind: str, subject: Device | Testbed, user: User | None = None, request: dict[str, Any] | None = None
) -> Errand:
    """Return a new errand, or the same one if it is open. CHECK and BASELINE take a testbed."""
    field = "testbed" if Errand.Kind(kind) in (Errand.Kind.CHECK, Errand.Kind.BASELINE) else "device"
    wanted = {"kind": kind, field: subject, "request": request or {}}
    # The lock makes two clicks at once into one errand.
    subject = type(subject).objects.select_for_update(no_key=True).get(pk=subject.pk)
    require_fit_for(kind, subject)
    errand = Errand.objects.open().filter(**wanted).first()
    if errand is None:
        errand = Errand.objects.create(requested_by=user, **wanted)
    elif errand.not_before:
        errand.not_before = None
        errand.save(update_fields=["not_before"])
    nudge_worker(subject.site)
    return errand


@transaction.atomic
def ask_for(
    kind: str, subject: Device | Testbed, user: User, request: dict[str, Any] | None = None
) -> Errand:
    """For an errand that is an operator's whole act, and so has its own entry in the audit log."""
    errand = start_errand(kind, subject, user, request)
    audit.record(user, "asked for an errand", subject, errand.get_kind_display())
    return errand


def require_fit_for(kind: str, subject: Device | Testbed) -> None:
    """Raises UserError."""
    is_new = isinstance(subject, Device) and subject.state == Device.State.NEW
    if kind != Errand.Kind.SETTLE and not (is_new and kind in ENROLLING):
        subject.require_usable()
