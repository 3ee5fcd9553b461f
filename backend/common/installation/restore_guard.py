"""Keeps a site and a restore off the same home. Needs no Django, since the settings themselves ask."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backend.bench.errors import UserError

# The database's own mark, for the workers of other machines. It is committed with the restored contents.
UNFINISHED_TABLE = "restore_unfinished"


def unfinished_mark(home: Path) -> Path:
    """Exists while the database and the files may be of different installations."""
    return home / "restore-unfinished"


def require_no_unfinished_restore(home: Path) -> None:
    if unfinished_mark(home).exists():
        raise UserError(
            f"A restore into {home} has not finished. If it was cut short, run `tunnelbench restore` again."
        )


def keep_restores_out(home: Path) -> None:
    """Until this process and its forks have ended. An idle web server shows nowhere else."""
    _lock(home, fcntl.LOCK_SH, f"A backup is being restored into {home}. Wait until that has ended.")
    require_no_unfinished_restore(home)


@contextmanager
def keeping_sites_out(home: Path) -> Iterator[None]:
    refusal = f"tunnelbench is running in {home}. Stop the web server and every worker first."
    folder = _lock(home, fcntl.LOCK_EX, refusal)
    try:
        yield
    finally:
        os.close(folder)


def _lock(home: Path, kind: int, refusal: str) -> int:
    folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(folder)
        raise UserError(refusal) from None
    return folder
