"""The cache of built images."""

import functools
import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.virtual_lab import build, recipe
from workers.virtual_lab.build import Image, Progress
from workers.virtual_lab.host import require_packages, try_lock

_WORKSPACE_PREFIX = "building-"


def ensure_image(progress: Progress) -> Image:
    """Reuse or build the image. `progress` is told what is being done, and how far along it is (0 to 1)."""
    image = Image(paths.cache() / "lab" / f"image-{_recipe_hash()}")
    try:
        if not _is_complete(image):
            require_packages()
            _build_under_lock(image, progress)
    except OSError as error:
        raise UserError(
            f"The virtual lab's image could not be built in {image.directory.parent}: {error}. "
            "Set TUNNELBENCH_CACHE to a folder that you can write to and that has 1.5 GB free."
        ) from error
    progress("The image is ready", 1.0)
    return image


def each_step_once(show: Callable[[str], None]) -> Progress:
    """For a terminal, which has no use for the fractions."""
    show_once = functools.cache(show)
    return lambda step, _fraction: show_once(step)


def _recipe_hash() -> str:
    """The steps count as much as the package list, so both modules' source is hashed."""
    source = b"".join(Path(str(module.__file__)).read_bytes() for module in (recipe, build))
    return hashlib.sha256(source).hexdigest()[:16]


def _is_complete(image: Image) -> bool:
    return all(path.is_file() for path in (image.kernel, image.initrd, image.disk))


def _build_under_lock(image: Image, progress: Progress) -> None:
    cache = image.directory.parent
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "build.lock").open("w") as lock:
        while not try_lock(lock):
            progress("Waiting for another build of the image", 0.0)
            time.sleep(0.5)
        if _is_complete(image):
            return
        for leftover in [image.directory, *cache.glob(f"{_WORKSPACE_PREFIX}*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(
            prefix=_WORKSPACE_PREFIX, dir=cache, ignore_cleanup_errors=True
        ) as workspace:
            build.build_image(Path(workspace), progress).directory.rename(image.directory)
