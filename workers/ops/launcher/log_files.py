"""Keeps the log files of `up` from filling the disk."""

import os
import shutil
from pathlib import Path

LOG_FILE_MB = "TUNNELBENCH_LOG_FILE_MB"
DEFAULT_MB = 10
OLDER_FILES = 4


def rotate_if_full(log: Path) -> None:
    """Copies and empties it, since its writer holds it open. Opened to append, that goes on at the new end."""
    limit_bytes = int(os.environ.get(LOG_FILE_MB) or DEFAULT_MB) * 10**6
    if not (limit_bytes and log.exists() and log.stat().st_size > limit_bytes):
        return
    draft = log.with_suffix(".log.new")
    try:
        with log.open("r+b") as full, draft.open("wb") as copy:
            shutil.copyfileobj(full, copy)
            copy.flush()
            full.truncate(0)
    except OSError:
        draft.unlink(missing_ok=True)  # on a full disk, the older files must not be pushed out for nothing
        raise
    older = [log.with_suffix(f".log.{number}") for number in range(1, OLDER_FILES + 1)]
    for source, target in reversed(list(zip([draft, *older], older, strict=False))):
        if source.exists():
            source.replace(target)
