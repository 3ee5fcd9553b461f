"""Hands a device's password from a page to a worker: through Redis, encrypted, to be read once and soon.

PostgreSQL would keep it in its log and in backups, even after a delete.
"""

from contextlib import suppress

from cryptography.fernet import InvalidToken
from django.views.decorators.debug import sensitive_variables
from redis import RedisError

from backend.bench.devices.testbeds import Login
from backend.bench.errors import UserError
from backend.common.broker import redis_client
from backend.common.encryption import cipher
from backend.inventory.models import Device

LIFE_S = 120
MAX_LENGTH = 1024


@sensitive_variables()
def leave(device: Device, login: Login, password: str) -> None:
    if len(password) > MAX_LENGTH:
        raise UserError(f"A password has at most {MAX_LENGTH} characters.")
    try:
        redis_client().set(_name(device, login), cipher().encrypt(password.encode()), ex=LIFE_S)
    except RedisError:
        raise UserError(
            "Redis cannot be reached, so the password cannot be handed to a worker. Try again later, "
            "or add the key by hand."
        ) from None


def take(device: Device, login: Login) -> str | None:
    name = _name(device, login)
    with suppress(RedisError, InvalidToken):
        at_once = redis_client().pipeline()
        at_once.get(name)
        at_once.delete(name)
        sealed, _ = at_once.execute()
        if sealed:
            return cipher().decrypt(sealed).decode()
    return None


def _name(device: Device, login: Login) -> str:
    """A password that was typed for one host key is never found for another."""
    return f"device-password:{device.pk}:{login.user}:{login.fingerprints[0]}"
