"""The files of a home that a backup holds."""

import io
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from backend.common.files import replacing, sync
from backend.common.installation import variables
from workers.ops.backups.archive import FOLDERS, USIGN_KEYS


def folders_of(home: Path) -> dict[str, Path]:
    return {name: home / name for name in FOLDERS} | {USIGN_KEYS: home / variables.chosen().USIGN_KEYS}


def files_in(folder: Path, kind: str) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.exists() else []
    return [path for path in found if FOLDERS[kind].fullmatch(path.name) and path.is_file()]


class _Forwards(io.FileIO):
    """zipfile goes back to fill in sizes wherever it can seek, which spoils a file that is opened to append."""

    def seekable(self) -> bool:
        return False


def standard_output() -> IO[bytes]:
    descriptor = sys.stdout.fileno()
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        with suppress(PermissionError):  # another user's shell made it
            os.fchmod(descriptor, 0o600)
    return io.BufferedWriter(_Forwards(descriptor, "w", closefd=False))


def mirror(source: Path, target: Path, kind: str) -> None:
    """File by file, since the target may be a link or a mount point."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    wanted = files_in(source, kind)
    for path in wanted:
        sync(path)
        try:
            path.replace(target / path.name)
        except OSError:  # on another file system
            with path.open("rb") as read, replacing(target / path.name) as written:
                shutil.copyfileobj(read, written)
    names = {path.name for path in wanted}
    for path in files_in(target, kind):
        if path.name not in names:
            path.unlink()
    sync(target)
