"""Changes the lab's SSH key with no moment at which a device refuses the one in use.

The next key is added to every device, then takes over, and the former one is then removed.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.inventory import keys
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, LabKey
from backend.inventory.models.lab import DeviceQuerySet

RETRY_AFTER = timedelta(hours=1)
State = LabKey.State


@dataclass(frozen=True)
class Assignment:
    """What a `rekey` errand is to do."""

    key_set: str
    change: KeyChange
    current: LabKey
    next: LabKey | None


def next_key() -> LabKey | None:
    return LabKey.objects.filter(state=State.NEXT).first()


def begin(user: User) -> None:
    keys.lab_private_key()  # without it, no device could be given the next one
    with exclusively(Lock.LAB_KEY):
        if next_key() is None:
            key = keys.make_key(State.NEXT)
            audit.record(user, "began to change the lab's key", key, str(key))


def abandon(user: User) -> None:
    with exclusively(Lock.LAB_KEY):
        if key := next_key():
            keys.discard(LabKey.objects.filter(pk=key.pk))
            audit.record(user, "abandoned the next key", key, str(key))


def switch(user: User | None) -> None:
    """An operator may do so before every device has the next key. Those that lack it need it by hand."""
    # Under the queue's lock, so that all work that is claimed later logs in with the new key.
    with exclusively(Lock.QUEUE), exclusively(Lock.LAB_KEY):
        if (key := next_key()) and (user or not behind().exists()):
            keys.private_half(key)  # or the only key that can be read would be erased
            keys.discard(LabKey.objects.filter(state=State.CURRENT))
            key.state = State.CURRENT
            key.save()
            audit.record(user, "switched to the next key", key, str(key))


def behind() -> DeviceQuerySet:
    """The devices in service whose keys are not yet as they should be."""
    if LabKey.objects.count() < 2:
        return Device.objects.none()
    # An edit makes a device unconfirmed again, and a switch meanwhile would lock the lab out of it.
    unconfirmed = Q(state=Device.State.NEW, probed_at=None) if next_key() else Q(state=Device.State.NEW)
    return Device.objects.exclude(unconfirmed | Q(state=Device.State.RETIRED)).exclude(key_set=_key_set())


def advance_rotation() -> None:
    if not behind().exists():
        if next_key():
            switch(None)
    elif not _is_former_key_in_use():
        since = max(LabKey.objects.latest("changed_at").changed_at, timezone.now() - RETRY_AFTER)
        tried = Errand.objects.filter(
            Q(ended_at=None) | Q(state=Errand.State.FAILED, started_at__gt=since), kind=Errand.Kind.REKEY
        )
        for device in behind().exclude(state=Device.State.NEW).exclude(pk__in=tried.values("device")):
            start_errand(Errand.Kind.REKEY, device=device)


def retry(user: User) -> None:
    for device in behind().exclude(state=Device.State.NEW):
        errand = start_errand(Errand.Kind.REKEY, device=device, user=user)
        audit.record(user, "asked for a change of keys", errand.subject)


def assignment() -> Assignment:
    with exclusively(Lock.LAB_KEY):
        if _is_former_key_in_use():
            raise UserError(
                "Work that logged in with the former key is still running. This is tried again later."
            )
        return Assignment(_key_set(), keys.key_change(), keys.current_key(), next_key())


def _key_set() -> str:
    # The count tells an abandoned key's removal from the time before it was added.
    states = list(LabKey.objects.values_list("pk", "state"))
    return " ".join([*(str(pk) for pk, state in states if state != State.FORMER), f"of {len(states)}"])


def _is_former_key_in_use() -> bool:
    """Such work would be locked out at its next reconnection, through a jump host or a shared host."""
    switched_at = keys.current_key().changed_at
    return Device.objects.filter(leases__released_at=None, leases__acquired_at__lt=switched_at).exists()
