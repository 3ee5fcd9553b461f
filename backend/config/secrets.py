"""Secrets that an installation makes for itself on first use."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress

from backend.config.paths import home


def stored_secret(name: str, generate: Callable[[], str]) -> str:
    folder = home() / "secrets"
    path = folder / name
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
