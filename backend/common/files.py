"""Reads a file that a user has named to a command, and writes one so that it outlasts a power cut."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from backend.bench.errors import UserError


def read_file(path: Path, most_bytes: int, what: str = "") -> bytes:
    """With one byte more if it is too large, which is for the caller to refuse. `what` is such as `the plan`."""
    try:
        with path.open("rb") as file:
            return file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read {f'{what} {path}'.lstrip()}: {getattr(error, 'strerror', error)}."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file of mode 600, which takes the path only once it is whole and on the disk."""
    descriptor, draft = tempfile.mkstemp(prefix=".tunnelbench-", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
