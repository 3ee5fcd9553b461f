"""The files of kept images: named by their hash, and held within a size budget."""

import hashlib
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.bench.openwrt import fwtool
from backend.common.installation import paths
from backend.common.locks import Lock, exclusively
from backend.inventory.models import Device, Errand, Image

MB = 10**6
ABANDONED_AFTER_S = 24 * 3600
_protectors: dict[str, Callable[[], Iterable[int | None]]] = {}


def protect(reason: str, image_ids: Callable[[], Iterable[int | None]]) -> None:
    """For apps above this one, from their `ready`. The reason reads like "needed by an open regression"."""
    _protectors[reason] = image_ids


def path_of(image: Image) -> Path:
    return paths.home() / "images" / image.sha256


def feed_files(image: Image) -> dict[str, bytes]:
    """The indexes and packages that were installed on top of it, by address. The router checks them again."""
    try:
        with zipfile.ZipFile(_feeds_path_of(image)) as archive:
            return {address: archive.read(address) for address in archive.namelist()}
    except (FileNotFoundError, zipfile.BadZipFile):
        return {}


def keep_feed_files(image: Image, files: Mapping[str, bytes]) -> None:
    """They go when the image does, so call it only while that is protected."""
    with tempfile.TemporaryDirectory(dir=incoming_folder()) as folder:
        path = Path(folder) / "feeds"
        with zipfile.ZipFile(path, "w") as archive:
            for address, content in files.items():
                archive.writestr(address, content)
        path.replace(_feeds_path_of(image))


def drop_stale_feed_files() -> None:
    """For a worker on another machine, whose own feed files no eviction reaches."""
    kept = {_feeds_path_of(image) for image in Image.objects.filter(is_kept=True).only("sha256")}
    for path in set((paths.home() / "images").glob("*.feeds.zip")) - kept:
        path.unlink(missing_ok=True)


def incoming_folder() -> Path:
    """For files on their way to `keep`, which can then move them in one step."""
    folder = paths.home() / "images" / "incoming"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def metadata_of(path: Path) -> fwtool.Metadata:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - fwtool.TAIL_BYTES, 0))
        return fwtool.read_metadata(file.read())


def keep(path: Path, **fields: Any) -> Image:
    """Take over a file in the incoming folder. `fields` are the Image's; a known file keeps its row."""
    sha256 = sha256_of(path)
    if fields.pop("sha256", sha256) != sha256:
        path.unlink()
        raise UserError(f"The file's SHA-256 is {sha256}, which is not the expected one. It was not kept.")
    with path.open("rb") as file:
        os.fsync(file.fileno())
    fields.setdefault("compat_version", metadata_of(path).compat_version)
    with exclusively(Lock.IMAGES):
        # What an operator typed of a file may have been wrong. Deleting it and bringing it again corrects that.
        Image.objects.filter(sha256=sha256, source=Image.Source.UPLOAD, is_kept=False).update(**fields)
        image, _ = Image.objects.get_or_create(
            sha256=sha256, defaults=fields | {"size_bytes": path.stat().st_size}
        )
        path.replace(path_of(image))
        image.is_kept, image.needed_at = True, timezone.now()
        image.signed_by = image.signed_by or fields.get("signed_by", "")
        image.save(update_fields=["is_kept", "needed_at", "signed_by"])
        _make_room(spared=image)
    return image


@exclusively(Lock.IMAGES)
def need(image: Image) -> None:
    """Call it in the transaction that comes to depend on the image, so that no eviction gets in between."""
    if not Image.objects.filter(pk=image.pk, is_kept=True).update(needed_at=timezone.now()):
        raise UserError(f"The image {image} is no longer kept.")


def is_intact(image: Image) -> bool:
    try:
        return sha256_of(path_of(image)) == image.sha256
    except FileNotFoundError:
        return False


@exclusively(Lock.IMAGES)
def give_up(image: Image) -> None:
    """Its file goes, if it is not gone or damaged already. It can be fetched or uploaded again."""
    image.is_kept = False
    image.save(update_fields=["is_kept"])
    transaction.on_commit(lambda: _unlink_unless_kept(image))


@exclusively(Lock.IMAGES)
def delete(image: Image, user: User) -> None:
    if reason := protected().get(image.pk):
        raise UserError(f"The image {image} cannot be deleted: it is {reason}.")
    give_up(image)
    audit.record(user, "deleted", image)


def protected() -> dict[int, str]:
    """From the id of each image that must stay to the reason."""
    in_service = Device.objects.exclude(state=Device.State.RETIRED)
    last_flashed = (
        Image.objects.filter(flashes__device__in=in_service, flashes__state="booted")
        .order_by("flashes__device_id", "-flashes__id")
        .distinct("flashes__device_id")
        .annotate(probed_revision=F("flashes__device__firmware__revision"))
    )
    flashing = Errand.objects.open().filter(kind=Errand.Kind.FLASH)
    found: dict[str, Iterable[int | None]] = {
        **{reason: image_ids() for reason, image_ids in _protectors.items()},
        "wanted by an open job": Image.objects.filter(jobs__state__in=Errand.OPEN_STATES).values_list(
            "pk", flat=True
        ),
        "about to be flashed": flashing.values_list("request__image", flat=True),
        "being flashed": Image.objects.filter(flashes__state="writing").values_list("pk", flat=True),
        "running on a device": [each.pk for each in last_flashed if each.revision == each.probed_revision],
        "pinned": Device.objects.values_list("pinned_image", flat=True),
    }
    return {pk: reason for reason, image_ids in found.items() for pk in image_ids if pk}


def kept_bytes() -> int:
    return sum(map(_bytes_of, Image.objects.filter(is_kept=True).only("sha256", "size_bytes")))


def _feeds_path_of(image: Image) -> Path:
    return path_of(image).with_suffix(".feeds.zip")


def _bytes_of(image: Image) -> int:
    try:
        return image.size_bytes + _feeds_path_of(image).stat().st_size
    except FileNotFoundError:
        return image.size_bytes


def _make_room(spared: Image) -> None:
    excess = kept_bytes() - settings.IMAGE_BUDGET_MB * MB
    if excess > 0:
        spare = Image.objects.filter(is_kept=True).exclude(pk__in=[spared.pk, *protected()])
        for image in spare.order_by("needed_at"):
            if excess > 0:
                excess -= _bytes_of(image)
                give_up(image)
    for left in incoming_folder().iterdir():
        with suppress(FileNotFoundError):  # its owner has finished with it
            if time.time() - left.stat().st_mtime > ABANDONED_AFTER_S:
                (shutil.rmtree if left.is_dir() else os.unlink)(left)


def _unlink_unless_kept(image: Image) -> None:
    with exclusively(Lock.IMAGES):
        if not Image.objects.filter(pk=image.pk, is_kept=True).exists():
            path_of(image).unlink(missing_ok=True)
            _feeds_path_of(image).unlink(missing_ok=True)
