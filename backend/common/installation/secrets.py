"""Secrets that an installation makes for itself on first use."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from backend.common.installation.paths import home

ENCRYPTION_KEYS = "encryption-keys"


def secret_path(name: str) -> Path:
    return home() / "secrets" / name


def stored_secret(name: str, generate: Callable[[], str]) -> str:
    path = secret_path(name)
    folder = path.parent
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            draft.write(generate() + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            # Processes start together: the first link wins, and nobody reads half a file.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
