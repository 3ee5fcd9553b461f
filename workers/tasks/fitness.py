"""Whether this machine's code and encryption keys fit the database."""

from cryptography.fernet import InvalidToken

from backend.bench.errors import UserError
from backend.common import migration_state
from backend.common.encryption import cipher
from backend.common.installation.secrets import ENCRYPTION_KEYS, secret_path
from backend.inventory.models import LabKey

UNPREPARED = "Run `tunnelbench prepare` on the machine that serves the pages"


def problem() -> str | None:
    if migration_state.is_half_restored():
        return "A restore of the database has not finished. If it was cut short, run it again."
    return _migrations_problem() or _keys_problem()


def _migrations_problem() -> str | None:
    unknown, lacking = migration_state.difference()
    if unknown:
        return (
            f"The database is newer than this code: it has the migration {'.'.join(min(unknown))}. "
            "Upgrade tunnelbench on this machine."
        )
    if lacking:
        return (
            f"The database is older than this code: it lacks the migration {'.'.join(min(lacking))}. "
            f"{UNPREPARED}, with the same version as here."
        )
    return None


def _keys_problem() -> str | None:
    key = LabKey.objects.filter(state=LabKey.State.CURRENT).first()
    if key is None:
        # A worker would make one, and encrypt it with keys that nobody has checked.
        return f"The lab has no SSH key yet. {UNPREPARED}."
    try:
        cipher().decrypt(bytes(key.encrypted_private_key))
    except (InvalidToken, UserError):
        return (
            f"The keys in {secret_path(ENCRYPTION_KEYS)} do not decrypt the lab's SSH key. "
            "Copy that file from the machine that serves the pages, or restore it from a backup."
        )
    return None
