"""Changes the key that encrypts what the database keeps secret: every field named `encrypted_*`."""

from cryptography.fernet import Fernet, InvalidToken
from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import Model

from backend.accounts import audit
from backend.bench.errors import UserError
from backend.common.encryption import cipher
from backend.common.files import replacing
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from backend.inventory.services.keys import current_key

RETIRED_FILE = "retired-encryption-keys"


def add_key() -> None:
    """Processes that start from now on encrypt with it, and still read what the others encrypted."""
    cipher()  # a damaged file must not be made to look sound
    _write(ENCRYPTION_KEYS, [Fernet.generate_key().decode(), *settings.ENCRYPTION_KEYS])
    audit.record(None, "added an encryption key", current_key())


def retire_older_keys() -> int:
    """Return how many values were encrypted anew. The older keys are set aside, since backups need them."""
    newest, *older = settings.ENCRYPTION_KEYS
    count = _encrypt_anew()
    retired = secret_path(RETIRED_FILE)
    earlier = retired.read_text().split() if retired.exists() else []
    _write(RETIRED_FILE, list(dict.fromkeys(older + earlier)))
    _write(ENCRYPTION_KEYS, [newest])
    audit.record(None, "retired older encryption keys", current_key())
    return count


def encrypted_fields() -> list[tuple[type[Model], str]]:
    fields = [(table, field.name) for table in apps.get_models() for field in table._meta.fields]
    return [(table, name) for table, name in fields if name.startswith("encrypted_")]


@transaction.atomic
def _encrypt_anew() -> int:
    count = 0
    for table, name in encrypted_fields():
        rows = table._default_manager
        for pk, value in rows.select_for_update().values_list("pk", name).iterator(chunk_size=10):
            try:
                if value:
                    count += rows.filter(pk=pk).update(**{name: cipher().rotate(bytes(value))})
            except InvalidToken:
                raise UserError(
                    f"No key opens the {table._meta.verbose_name} with the id {pk}, so nothing was changed. "
                    "Add its key to the end of secrets/encryption-keys, or delete it."
                ) from None
    return count


def _write(name: str, keys: list[str]) -> None:
    """Durably, or a power cut could take back a key that the database already depends on."""
    with replacing(secret_path(name)) as file:
        file.writelines(f"{key}\n".encode() for key in keys)
