"""The folder for the Unix sockets of PostgreSQL and Redis."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backend.bench.errors import UserError

# Neither the home nor $TMPDIR will do: a socket's path is limited to about 100 bytes.
PARENT = Path("/tmp")
PREFIX = "tunnelbench-sockets-"


@contextmanager
def socket_folder(link: Path) -> Iterator[Path]:
    """A new folder, with `link` pointing at it so that other commands can find the servers."""
    remove_socket_folder(link)
    try:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=PARENT))
        link.symlink_to(folder)
    except OSError as error:
        raise UserError(f"Cannot make {error.filename2 or error.filename}: {error.strerror}.") from None
    # PostgreSQL's user has to pass through. Each server has a folder of mode 700 inside.
    folder.chmod(0o711)
    try:
        yield folder
    finally:
        remove_socket_folder(link)


def remove_socket_folder(link: Path) -> None:
    if not link.is_symlink():
        return
    folder = link.readlink()
    is_ours = folder.name.startswith(PREFIX) and folder.exists() and folder.lstat().st_uid == os.geteuid()
    if is_ours:
        shutil.rmtree(folder, ignore_errors=True)
    link.unlink()
