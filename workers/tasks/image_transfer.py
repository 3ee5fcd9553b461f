"""Brings a kept image to a worker on another machine. It goes through the database, which that already reaches."""

import asyncio
import hashlib
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from backend.common.installation import paths
from backend.inventory.models import Image, ImagePart, ImageTransfer
from backend.inventory.services import images
from backend.jobs.firmware.compatibility import NotFlashed
from workers.tasks.attempt import Attempt

# Small, so that a lease is renewed between two parts even on a slow link.
PART_BYTES = 256 * 1024
POLL_S = 0.5
ABANDONED_AFTER = timedelta(hours=6)


@asynccontextmanager
async def intact_file(attempt: Attempt[Any], image: Image) -> AsyncIterator[Path]:
    """A file on this machine that has the image's SHA-256. Raises NotFlashed."""
    if images.path_of(image).exists():
        # Hashing on the database's thread would hold up the renewal of the lease.
        if not await asyncio.to_thread(images.is_intact, image):
            await attempt.store(images.give_up, image)
            raise _gone(image)
        yield images.path_of(image)
        return
    attempt.note(f"Fetching {image} from the machine that keeps the images.")
    await attempt.store(images.drop_stale_feed_files)
    # It has no name, so not even a killed worker leaves it behind.
    with tempfile.TemporaryFile(dir=paths.home()) as file:
        transfer = await attempt.store(ImageTransfer.objects.create, image=image)
        try:
            await _await_answer(attempt, transfer)
            await _receive(attempt, transfer, file)
        finally:
            await attempt.store(_forget, transfer)
        yield Path(f"/proc/self/fd/{file.fileno()}")


@transaction.atomic
def _forget(transfer: ImageTransfer) -> None:
    """The lock waits for the other end, whose parts would otherwise be missed and block the deletion."""
    for row in ImageTransfer.objects.select_for_update().filter(pk=transfer.pk):
        row.delete()


def send_images() -> None:
    """The other end, on the machine that keeps the images. Only that one can tell that a file is gone."""
    ImageTransfer.objects.filter(asked_at__lt=Now() - ABANDONED_AFTER).delete()
    with transaction.atomic():
        asked = ImageTransfer.objects.filter(is_answered=False).select_for_update(skip_locked=True)
        if (transfer := asked.first()) is None:
            return
        if images.is_intact(transfer.image):
            with images.path_of(transfer.image).open("rb") as file:
                while content := file.read(PART_BYTES):
                    transfer.parts.create(content=content)
        else:
            images.give_up(transfer.image)
        transfer.is_answered = True
        transfer.save(update_fields=["is_answered"])


async def _await_answer(attempt: Attempt[Any], transfer: ImageTransfer) -> None:
    deadline = time.monotonic() + settings.FLASH_TIMEOUT_S
    while not await attempt.store(ImageTransfer.objects.filter(pk=transfer.pk, is_answered=True).exists):
        if time.monotonic() > deadline:
            raise NotFlashed(
                f"{transfer.image} was not sent within {settings.FLASH_TIMEOUT_S} s. Nothing was flashed. "
                "An operator can see on the lab page whether the upkeep runs."
            )
        await asyncio.sleep(POLL_S)


async def _receive(attempt: Attempt[Any], transfer: ImageTransfer, file: IO[bytes]) -> None:
    digest = hashlib.sha256()
    for part_id in await attempt.store(lambda: list(transfer.parts.values_list("pk", flat=True))):
        part = await attempt.store(ImagePart.objects.get, pk=part_id)
        digest.update(part.content)
        file.write(part.content)
    file.flush()
    if digest.hexdigest() != transfer.image.sha256:
        raise _gone(transfer.image)


def _gone(image: Image) -> NotFlashed:
    return NotFlashed(
        f"The kept file of {image} is gone, or no longer has its SHA-256. Nothing was flashed. "
        "An operator can upload it again."
    )
