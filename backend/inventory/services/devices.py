"""What is done to a device: pin its keys, edit it, take it out of use and back, retire it, delete it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from backend.accounts import audit
from backend.accounts.mail import acknowledge, alert_operators
from backend.accounts.models import User
from backend.bench.devices.testbeds import Login, fingerprint, key_type
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import ask_for, start_errand
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.services import passwords
from backend.inventory.states import Event, transition
from backend.notifications.models import Alert

JUMP_FIELDS = ("jump_address", "jump_port", "jump_user", "jump_namespace")
ACCESS_FIELDS = ("site", "address", "port", "user", *JUMP_FIELDS, "namespace")
LONGEST_REASON = 200
# Entries of the audit log that are looked up again.
QUARANTINED, RELEASED = "quarantined", "released"
MAINTENANCE_ENDED, BROUGHT_BACK = "ended maintenance", "brought back"


class OfferedKey(NamedTuple):
    """A host key that a scan has read, and that nobody has confirmed yet."""

    hop: str
    host_key: str
    pinned: bool
    fingerprint: str
    algorithm: str
    """As it stands in the name of the key's file: rsa, ecdsa or ed25519."""


@contextmanager
def _refusing_twins() -> Iterator[None]:
    """A transaction, which the refusal rolls back."""
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise UserError(
            "Another device has this name, or this site, address, port, jump host and namespace."
        ) from None


def latest_errand(device: Device) -> Errand | None:
    """What the lab starts by itself, beside whatever an operator does, is shown elsewhere."""
    kinds = Errand.Kind
    own = [kinds.CLEAN, kinds.INSPECT, kinds.REKEY, kinds.REBOOT, kinds.POWER_CYCLE, kinds.POWER_ON]
    return device.errands.exclude(kind__in=own).first()


def offered_key(device: Device, errand: Errand | None) -> OfferedKey | None:
    if not (errand and errand.kind == Errand.Kind.SCAN and errand.state == Errand.State.FINISHED):
        return None
    hop, host_key = errand.answer.get("hop"), errand.answer.get("host_key")
    pinned = login.host_keys if (login := login_of(device, hop)) else ()
    if not host_key or host_key in pinned:
        return None
    algorithm = key_type(host_key).removeprefix("ssh-").partition("-")[0]
    return OfferedKey(hop, host_key, bool(pinned), fingerprint(host_key), algorithm)


def login_of(device: Device, hop: str) -> Login | None:
    access = device.to_access()
    return access.jump if hop == "jump" else access


def lacking_key(device: Device) -> Login | None:
    """The server on which the lab's key can be installed now. No password goes to one that is not confirmed."""
    login = login_of(device, device.key_missing_on) if device.key_missing_on else None
    return login if login and login.host_key else None


def twins(device: Device, offer: OfferedKey | None) -> list[Device]:
    """Devices that may be this one by another address. Clones share a key too, so it is only a warning."""
    if offer is None or offer.hop == "jump":
        return []
    others = Device.objects.exclude(pk=device.pk).exclude(state=Device.State.RETIRED)
    return list(others.filter(host_key=offer.host_key, namespace=device.namespace))


def is_pinned(device: Device) -> bool:
    return bool(device.host_key and (device.jump_host_key or not device.jump_address))


def next_step(device: Device) -> str:
    return Errand.Kind.PROBE if is_pinned(device) else Errand.Kind.SCAN


@_refusing_twins()
def add_device(device: Device, user: User) -> None:
    device.save()
    audit.record(user, "added", device, device.name)
    start_errand(next_step(device), device, user)


@transaction.atomic
def confirm_key(device: Device, seen_fingerprint: str, user: User) -> None:
    device.lock()
    offer = offered_key(device, latest_errand(device))
    if offer is None or offer.fingerprint != seen_fingerprint:
        raise UserError("That key is no longer waiting to be confirmed, so nothing was changed.")
    prefix = "jump_" if offer.hop == "jump" else ""
    # The next login shows what this machine has and lacks.
    device.update(
        key_missing_on="", **{f"{prefix}host_key": offer.host_key, f"{prefix}other_host_keys": None}
    )
    audit.record(user, "pinned a host key", device, f"{offer.hop}: {offer.fingerprint}")
    if offer.hop == "jump" and device.host_key:
        start_errand(Errand.Kind.SCAN, device, user, request={"rescan": True})
    else:
        start_errand(next_step(device), device, user)


@sensitive_variables()
@transaction.atomic
def install_key(device: Device, seen_fingerprint: str, password: str, user: User) -> None:
    device.lock()
    login = lacking_key(device)
    if login is None or login.fingerprints[0] != seen_fingerprint:
        raise UserError("The device has changed since that page was shown, so nothing was sent to it.")
    ask_for(Errand.Kind.INSTALL_KEY, device, user, {"hop": device.key_missing_on})
    if password:
        passwords.leave(device, login, password)


@_refusing_twins()
def change_device(device: Device, changed_fields: list[str], user: User) -> None:
    """Store the fields that were changed on `device`. Another way in may lead to another machine."""
    if changed_fields:
        audit.record(user, "edited", device, ", ".join(changed_fields))
    if set(changed_fields).isdisjoint(ACCESS_FIELDS):
        device.save(update_fields=changed_fields)
        return
    with exclusively(Lock.QUEUE):
        _require_idle(device)
        for testbed in Testbed.objects.with_device(device):
            testbed.require_no_paused_job()
        device.save(update_fields=changed_fields)
        transition(device, Event.CHANGE_ACCESS)
        device.lock()
        device.update(
            host_key="",
            jump_host_key=device.jump_host_key if set(changed_fields).isdisjoint(JUMP_FIELDS) else "",
            # A probe of the old address is no ground for a release.
            quarantined_at=device.quarantined_at and timezone.now(),
            was_flashable=device.was_flashable or device.is_flashable,
            is_flashable=False,
            owes_return=False,
            key_set="",  # another user or jump host has its own file of keys
            key_missing_on="",
            lets_anyone_in=False,
        )
        # What these found, or would do, is about the old address.
        device.errands.filter(Q(kind=Errand.Kind.SCAN) | Q(state=Errand.State.QUEUED)).exclude(
            kind=Errand.Kind.CLEAN
        ).delete()
        if device.state != Device.State.RETIRED:
            start_errand(next_step(device), device, user)


@transaction.atomic
def quarantine(device: Device, reason: str, by: User | None = None) -> None:
    """Members see the first paragraph of `reason`, and operators all of it."""
    if set_aside(device, Event.QUARANTINE, reason.partition("\n\n")[0]):
        audit.record(by, QUARANTINED, device, reason)
        alert = tell_operators(
            device,
            f"{device} is quarantined",
            f"{reason}\n\nIts jobs wait. Once it is mended, probe it and release it on its page:",
        )
        if by:
            acknowledge([alert.pk], by)


@exclusively(Lock.QUEUE)
def quarantine_by_hand(device: Device, reason: str, user: User) -> None:
    reason = _checked_reason(reason)
    device.lock()
    device.require_usable()
    quarantine(device, reason, user)


def whole_reason(device: Device) -> str:
    """For operators, as it may hold addresses."""
    entry = audit.trail(device).filter(action=QUARANTINED).first()
    return entry.detail if entry else device.state_reason


def may_release(device: Device) -> bool:
    since, probed_at = device.quarantined_at, device.probed_at
    return bool(since and probed_at and probed_at > since)


@transaction.atomic
def release_device(device: Device, user: User) -> None:
    _take_back(device, Event.RELEASE, RELEASED, user)


@exclusively(Lock.QUEUE)
def start_maintenance(device: Device, reason: str, user: User) -> None:
    """A running job stops before its next trial."""
    reason = _checked_reason(reason)
    device.lock()
    device.require_usable()
    if (device.state, device.state_reason) != (Device.State.MAINTENANCE, reason):
        set_aside(device, Event.START_MAINTENANCE, reason)
        audit.record(user, "started maintenance", device, reason)


@exclusively(Lock.QUEUE)
def end_maintenance(device: Device, user: User) -> None:
    _take_back(device, Event.END_MAINTENANCE, MAINTENANCE_ENDED, user)


def _take_back(device: Device, event: Event, action: str, user: User) -> None:
    """It is cleaned and checked first, as nothing is known of what was done to it."""
    device.lock()
    if device.state in event.value[0] and device.quarantined_at and not may_release(device):
        raise UserError(f"No probe of {device} has worked since it was quarantined. Probe it first.")
    if transition(device, event):
        audit.record(user, action, device)
        start_errand(Errand.Kind.CLEAN, device, user)


def set_aside(device: Device, event: Event, reason: str) -> bool:
    """Into quarantine or maintenance. False if its state does not allow that."""
    if not transition(device, event, reason):
        return False
    # Failed cleans must not count against it when it is back, nor a late restart meet a person at work on it.
    kinds = [Errand.Kind.CLEAN, Errand.Kind.REBOOT, Errand.Kind.POWER_CYCLE]
    waiting = device.errands.filter(kind__in=kinds, state=Errand.State.QUEUED)
    # A worker may hold the row, to end it.
    Errand.objects.filter(pk__in=[each.pk for each in waiting.select_for_update(skip_locked=True)]).delete()
    return True


@exclusively(Lock.QUEUE)
def retire_device(device: Device, user: User | None = None) -> None:
    _require_idle(device)
    device.lock()
    was_clean = device.state in (Device.State.NEW, Device.State.READY)
    if transition(device, Event.RETIRE):
        device.update(retired_dirty=device.retired_dirty or not was_clean, owes_return=False)
        audit.record(user, "retired", device)
        device.errands.queued().delete()


@_refusing_twins()
def bring_back(device: Device, user: User) -> None:
    device.lock()
    # One that was retired in quarantine comes back unconfirmed, so that a probe goes before its cleaning.
    is_cleaned_first = device.retired_dirty and not device.quarantined_at
    if not transition(device, Event.BRING_BACK_DIRTY if is_cleaned_first else Event.BRING_BACK):
        return
    audit.record(user, BROUGHT_BACK, device)
    if is_cleaned_first:
        device.update(retired_dirty=False)
        start_errand(Errand.Kind.CLEAN, device, user)
    start_errand(next_step(device), device, user)


@exclusively(Lock.QUEUE)
def delete_device(device: Device, user: User) -> None:
    _require_idle(device)
    if testbed := Testbed.objects.with_device(device).first():
        raise UserError(f"{device.name} is part of the testbed {testbed.name}. Take it out, or retire it.")
    audit.record(user, "deleted", device, device.name)
    device.delete()


def tell_operators(device: Device, title: str, text: str) -> Alert:
    return alert_operators(title, text, device.get_absolute_url())


def _checked_reason(text: str) -> str:
    reason = " ".join(text.split())
    if not (0 < len(reason) <= LONGEST_REASON and reason.isprintable()):
        raise UserError(f"Give a reason, in plain text of up to {LONGEST_REASON} characters. Members see it.")
    return reason


def _require_idle(device: Device) -> None:
    """Workers claim under the queue's lock, so the answer holds for as long as the caller has it."""
    if (
        device.leases.filter(released_at=None).exists()
        or device.errands.running().exists()
        or device.flashes.filter(state="writing").exists()
    ):
        raise UserError(f"{device.name} is in use. Try again when the work on it has ended.")
    if Device.objects.filter(pk=device.pk, plug__off_since__isnull=False).exists():
        raise UserError(
            f"The plug of {device.name} may be off. Wait until it is on again, or remove the plug."
        )
