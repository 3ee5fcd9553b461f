"""A router's configuration on each build that it has left, encrypted as the lab's key is."""

from collections.abc import Iterable

from cryptography.fernet import InvalidToken
from django.db.models import Q

from backend.bench.devices.facts import Facts
from backend.bench.errors import UserError
from backend.common.encryption import cipher
from backend.inventory.models import Device, Image
from backend.inventory.services.keys import key_change
from backend.jobs.models import Backup


def store(device: Device, facts: Facts, image: Image | None, archive: bytes, packages: Iterable[str]) -> None:
    """`image` is the one that the router runs, if the lab flashed it."""
    Backup.objects.update_or_create(
        device=device,
        image=image,
        version=facts.firmware.version or "",
        revision=facts.firmware.revision or "",
        defaults={
            "compat_version": facts.compat_version or "",
            "encrypted_archive": cipher().encrypt(archive),
            "packages": sorted(packages),
        },
    )


def latest(device: Device, image: Image) -> Backup | None:
    """A build that was flashed by hand, or rebooted since its flash, is known only by its revision."""
    by_revision = Q(image=None, version=image.version, revision=image.revision)
    return device.backups.filter(Q(image=image) | by_revision).defer("encrypted_archive").first()


def archive_of(backup: Backup) -> bytes:
    """With the lab's keys of today in it."""
    try:
        archive = cipher().decrypt(bytes(backup.encrypted_archive))
    except InvalidToken:
        raise UserError(
            f"The backup of {backup.device} on {backup.revision} cannot be decrypted. Restore "
            "secrets/encryption-keys in TUNNELBENCH_HOME, or flash that build by hand."
        ) from None
    change = key_change()
    return change.of_backup(archive) if len(change.wanted + change.unwanted) > 1 else archive
