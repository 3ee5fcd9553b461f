"""The lab's SSH key. Its private half is stored encrypted, and is never shown or logged."""

from typing import TYPE_CHECKING

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.conf import settings

from backend.bench.errors import UserError
from backend.config.locks import Lock, exclusively
from backend.inventory.models import LabKey

if TYPE_CHECKING:
    import asyncssh

# RSA, because old Dropbear takes nothing else.
KEY_BITS = 3072
_CURE = (
    "Restore secrets/encryption-keys in TUNNELBENCH_HOME from a backup. Without one, delete that file and "
    "the lab key under /admin/, restart, and install the new public key on every device."
)


def lab_public_key() -> str:
    """A line for authorized_keys."""
    return _current_key().public_key


def lab_private_key() -> "asyncssh.SSHKey":
    import asyncssh  # slow to import, and pages need only the public half

    try:
        private = _cipher().decrypt(bytes(_current_key().encrypted_private_key))
    except InvalidToken:
        raise UserError(
            f"The lab's SSH key cannot be decrypted: the key that encrypted it is gone. {_CURE}"
        ) from None
    # Fernet has shown that this is the key we made, and testing its primes would delay every job.
    return asyncssh.import_private_key(private, unsafe_skip_rsa_key_validation=True)


def _current_key() -> LabKey:
    if key := LabKey.objects.order_by("id").last():
        return key
    with exclusively(Lock.LAB_KEY):
        return LabKey.objects.order_by("id").last() or _make_key()


def _make_key() -> LabKey:
    key = rsa.generate_private_key(public_exponent=65537, key_size=KEY_BITS)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return LabKey.objects.create(
        public_key=f"{public} tunnelbench", encrypted_private_key=_cipher().encrypt(private)
    )


def _cipher() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in settings.ENCRYPTION_KEYS])
    except ValueError:
        raise UserError(f"The file of encryption keys is empty or damaged. {_CURE}") from None
