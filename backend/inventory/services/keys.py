"""The lab's SSH key. Its private half is stored encrypted, and is never shown or logged.

A rotation changes it with no moment at which a device refuses the one in use: the next key is added to every
device, then takes over, and the former one is then removed.
"""

import hashlib
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.errors import UserError
from backend.common.encryption import CURE, cipher
from backend.common.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import Device, Errand, LabKey
from backend.inventory.models.lab import DeviceQuerySet

if TYPE_CHECKING:
    import asyncssh

# RSA, because old Dropbear takes nothing else.
KEY_BITS = 3072
RETRY_AFTER = timedelta(hours=1)
State = LabKey.State


def lab_public_key() -> str:
    """A line for authorized_keys."""
    return current_key().public_key


def lab_identity() -> str:
    """Devices know this lab's runs by it, so it outlasts a change of keys."""
    first = LabKey.objects.first() or current_key()
    return hashlib.sha256(first.public_key.encode()).hexdigest()[:16]


def key_change() -> KeyChange:
    """What brings an authorized_keys file up to date."""
    keys = list(LabKey.objects.all())
    return KeyChange(
        wanted=tuple(key.public_key for key in keys if key.state != State.FORMER),
        unwanted=tuple(key.public_key for key in keys if key.state == State.FORMER),
    )


def lab_private_key() -> "asyncssh.SSHKey":
    return private_half(current_key())


def private_half(key: LabKey) -> "asyncssh.SSHKey":
    import asyncssh  # slow to import, and pages need only the public half

    try:
        private = cipher().decrypt(bytes(key.encrypted_private_key))
    except InvalidToken:
        raise UserError(
            f"The lab's SSH key cannot be decrypted: the key that encrypted it is gone. {CURE}"
        ) from None
    # Fernet has shown that this is the key we made, and testing its primes would delay every job.
    return asyncssh.import_private_key(private, unsafe_skip_rsa_key_validation=True)


def replace_lab_key(*, even_if_readable: bool) -> str:
    """Return the new public key. Every device refuses it until an operator has installed it."""
    # Under the queue's lock, so that no work starts on the old key.
    with exclusively(Lock.QUEUE), exclusively(Lock.LAB_KEY):
        if LabKey.objects.exists() and not even_if_readable and is_readable(current_key()):
            raise UserError(
                "The lab's key still works, and a new one must be installed on every device by hand. "
                "The page /keys/ changes it without that. To replace it here all the same, add --force."
            )
        if Device.objects.filter(leases__expires_at__gt=Now(), leases__released_at=None).exists():
            raise UserError("A job or an errand is running. Cancel it, or wait until it has ended.")
        discard(LabKey.objects.all())
        key = make_key(State.CURRENT)
        audit.record(None, "replaced the lab's key", key, str(key))
        return key.public_key


def discard(keys: QuerySet[LabKey]) -> None:
    """The public half stays, so that it can be found and removed from devices and their backups."""
    keys.update(state=State.FORMER, encrypted_private_key=b"", changed_at=timezone.now())


def is_readable(key: LabKey) -> bool:
    try:
        return bool(cipher().decrypt(bytes(key.encrypted_private_key)))
    except (InvalidToken, UserError):
        return False


def current_key() -> LabKey:
    if key := LabKey.objects.filter(state=State.CURRENT).first():
        return key
    with exclusively(Lock.LAB_KEY):
        return LabKey.objects.filter(state=State.CURRENT).first() or make_key(State.CURRENT)


def make_key(state: LabKey.State) -> LabKey:
    key = rsa.generate_private_key(public_exponent=65537, key_size=KEY_BITS)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return LabKey.objects.create(
        state=state, public_key=f"{public} tunnelbench", encrypted_private_key=cipher().encrypt(private)
    )


@dataclass(frozen=True)
class RekeyRequest:
    """What a `rekey` errand is to do."""

    key_set: str
    change: KeyChange
    current: LabKey
    next: LabKey | None


def next_key() -> LabKey | None:
    return LabKey.objects.filter(state=State.NEXT).first()


def begin_rotation(user: User) -> None:
    lab_private_key()  # without it, no device could be given the next one
    with exclusively(Lock.LAB_KEY):
        if next_key() is None:
            key = make_key(State.NEXT)
            audit.record(user, "began to change the lab's key", key, str(key))


def abandon_rotation(user: User) -> None:
    with exclusively(Lock.LAB_KEY):
        if key := next_key():
            discard(LabKey.objects.filter(pk=key.pk))
            audit.record(user, "abandoned the next key", key, str(key))


def switch_to_next_key(user: User | None) -> None:
    """An operator may do so before every device has the next key. Those that lack it need it by hand."""
    # Under the queue's lock, so that all work that is claimed later logs in with the new key.
    with exclusively(Lock.QUEUE), exclusively(Lock.LAB_KEY):
        if (key := next_key()) and (user or not outdated_devices().exists()):
            private_half(key)  # or the only key that can be read would be erased
            discard(LabKey.objects.filter(state=State.CURRENT))
            key.state = State.CURRENT
            key.save()
            audit.record(user, "switched to the next key", key, str(key))


def outdated_devices() -> DeviceQuerySet:
    """The devices in service whose keys are not yet as they should be."""
    if LabKey.objects.count() < 2:
        return Device.objects.none()
    # An edit makes a device unconfirmed again, and a switch meanwhile would lock the lab out of it.
    unconfirmed = Q(state=Device.State.NEW, probed_at=None) if next_key() else Q(state=Device.State.NEW)
    return Device.objects.exclude(unconfirmed | Q(state=Device.State.RETIRED)).exclude(key_set=_key_set())


def advance_rotation() -> None:
    if not outdated_devices().exists():
        if next_key():
            switch_to_next_key(None)
    elif not _is_former_key_in_use():
        since = max(LabKey.objects.latest("changed_at").changed_at, timezone.now() - RETRY_AFTER)
        tried = Errand.objects.filter(
            Q(ended_at=None) | Q(state=Errand.State.FAILED, started_at__gt=since), kind=Errand.Kind.REKEY
        )
        for device in outdated_devices().exclude(
            Q(state=Device.State.NEW) | Q(pk__in=tried.values("device"))
        ):
            start_errand(Errand.Kind.REKEY, device)


def retry_rotation(user: User) -> None:
    for device in outdated_devices().exclude(state=Device.State.NEW):
        errand = start_errand(Errand.Kind.REKEY, device, user)
        audit.record(user, "asked for a change of keys", errand.subject)


def rekey_request() -> RekeyRequest:
    with exclusively(Lock.LAB_KEY):
        if _is_former_key_in_use():
            raise UserError(
                "Work that logged in with the former key is still running. This is tried again later."
            )
        return RekeyRequest(_key_set(), key_change(), current_key(), next_key())


def _key_set() -> str:
    # The count tells an abandoned key's removal from the time before it was added.
    states = list(LabKey.objects.values_list("pk", "state"))
    return " ".join([*(str(pk) for pk, state in states if state != State.FORMER), f"of {len(states)}"])


def _is_former_key_in_use() -> bool:
    """Such work would be locked out at its next reconnection, through a jump host or a shared host."""
    switched_at = current_key().changed_at
    return Device.objects.filter(leases__released_at=None, leases__acquired_at__lt=switched_at).exists()
