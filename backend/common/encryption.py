"""Encrypts what the database keeps secret. A field that holds the result must be named `encrypted_*`."""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from backend.bench.errors import UserError

CURE = (
    "Restore secrets/encryption-keys in TUNNELBENCH_HOME from a backup. Without one, stop tunnelbench, delete "
    "that file, run `tunnelbench manage replace_lab_key`, and install the key that it prints on every device."
)


def cipher() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in settings.ENCRYPTION_KEYS])
    except ValueError:
        raise UserError(f"The file of encryption keys is empty or damaged. {CURE}") from None


def decrypt(encrypted: bytes | memoryview, otherwise: Exception) -> bytes:
    try:
        return cipher().decrypt(bytes(encrypted))
    except (InvalidToken, UserError):
        raise otherwise from None
