"""The lab's SSH key. Its private half is stored encrypted, and is never shown or logged."""

import hashlib
from typing import TYPE_CHECKING

from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from backend.accounts import audit
from backend.bench.devices.authorized_keys import KeyChange
from backend.bench.errors import UserError
from backend.common.encryption import CURE, cipher
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, LabKey

if TYPE_CHECKING:
    import asyncssh

# RSA, because old Dropbear takes nothing else.
KEY_BITS = 3072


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
        wanted=tuple(key.public_key for key in keys if key.state != LabKey.State.FORMER),
        unwanted=tuple(key.public_key for key in keys if key.state == LabKey.State.FORMER),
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
        if LabKey.objects.exists() and not even_if_readable and _is_readable():
            raise UserError(
                "The lab's key still works, and a new one must be installed on every device by hand. "
                "The page /keys/ changes it without that. To replace it here all the same, add --force."
            )
        if Device.objects.filter(leases__expires_at__gt=Now(), leases__released_at=None).exists():
            raise UserError("A job or an errand is running. Cancel it, or wait until it has ended.")
        discard(LabKey.objects.all())
        key = make_key(LabKey.State.CURRENT)
        audit.record(None, "replaced the lab's key", key, str(key))
        return key.public_key


def discard(keys: QuerySet[LabKey]) -> None:
    """The public half stays, so that it can be found and removed from devices and their backups."""
    keys.update(state=LabKey.State.FORMER, encrypted_private_key=b"", changed_at=timezone.now())


def _is_readable() -> bool:
    try:
        lab_private_key()
    except UserError:
        return False
    return True


def current_key() -> LabKey:
    if key := LabKey.objects.filter(state=LabKey.State.CURRENT).first():
        return key
    with exclusively(Lock.LAB_KEY):
        return LabKey.objects.filter(state=LabKey.State.CURRENT).first() or make_key(LabKey.State.CURRENT)


def make_key(state: LabKey.State) -> LabKey:
    key = rsa.generate_private_key(public_exponent=65537, key_size=KEY_BITS)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return LabKey.objects.create(
        state=state, public_key=f"{public} tunnelbench", encrypted_private_key=cipher().encrypt(private)
    )
