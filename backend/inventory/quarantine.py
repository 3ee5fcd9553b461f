"""Keeps all work but probes off a device that needs a person."""

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.mail import acknowledge, alert_operators
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand
from backend.notifications.models import Alert

IMPOSED, RELEASED = "quarantined", "released"
LONGEST_REASON = 200


@transaction.atomic
def impose(device: Device, reason: str, by: User | None = None) -> None:
    """Members see the first paragraph of `reason`, and operators all of it."""
    current = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
    if current.state in (Device.State.QUARANTINED, Device.State.RETIRED):
        return
    set_aside(current, Device.State.QUARANTINED, reason.partition("\n\n")[0])
    audit.record(by, IMPOSED, device, reason)
    alert = tell_operators(
        device,
        f"{device} is quarantined",
        f"{reason}\n\nIts jobs wait. Once it is mended, probe it and release it on its page:",
    )
    if by:
        acknowledge([alert.pk], by)


@exclusively(Lock.QUEUE)
def impose_by_hand(device: Device, reason: str, user: User) -> None:
    reason = checked_reason(reason)
    lock_in_service(device)
    impose(device, reason, user)


def checked_reason(text: str) -> str:
    reason = " ".join(text.split())
    if not (0 < len(reason) <= LONGEST_REASON and reason.isprintable()):
        raise UserError(f"Give a reason, in plain text of up to {LONGEST_REASON} characters. Members see it.")
    return reason


def lock_in_service(device: Device) -> None:
    device.refresh_from_db(from_queryset=Device.objects.select_for_update(no_key=True))
    if device.state in (Device.State.NEW, Device.State.RETIRED):
        device.require_usable()


def set_aside(device: Device, state: Device.State, reason: str) -> None:
    device.state, device.state_reason = state, reason
    device.quarantined_at = timezone.now() if state == Device.State.QUARANTINED else None
    device.save(update_fields=["state", "state_reason", "quarantined_at"])
    # Failed cleans must not count against it when it is back, nor a late restart meet a person at work on it.
    kinds = [Errand.Kind.CLEAN, Errand.Kind.REBOOT, Errand.Kind.POWER_CYCLE]
    waiting = device.errands.filter(kind__in=kinds, state=Errand.State.QUEUED)
    # A worker may hold the row, to end it.
    Errand.objects.filter(pk__in=[each.pk for each in waiting.select_for_update(skip_locked=True)]).delete()


def whole_reason(device: Device) -> str:
    """For operators, as it may hold addresses."""
    entry = audit.trail(device).filter(action=IMPOSED).first()
    return entry.detail if entry else device.state_reason


def may_release(device: Device) -> bool:
    since, probed_at = device.quarantined_at, device.probed_at
    return device.state == Device.State.QUARANTINED and bool(since and probed_at and probed_at > since)


@transaction.atomic
def release(device: Device, user: User) -> None:
    """It is cleaned first, as nothing is known of what was left on it."""
    device.refresh_from_db(from_queryset=Device.objects.select_for_update(no_key=True))
    if device.state != Device.State.QUARANTINED:
        return
    if not may_release(device):
        raise UserError(f"No probe of {device} has worked since it was quarantined. Probe it first.")
    device.state, device.state_reason, device.quarantined_at = Device.State.DIRTY, "", None
    device.save(update_fields=["state", "state_reason", "quarantined_at"])
    audit.record(user, RELEASED, device)
    start_errand(Errand.Kind.CLEAN, device=device, user=user)


def tell_operators(device: Device, title: str, text: str) -> Alert:
    return alert_operators(title, text, reverse("device", args=[device.pk]))
