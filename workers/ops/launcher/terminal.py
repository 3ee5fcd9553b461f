"""What the launcher tells the user."""

import sys
from contextlib import suppress
from typing import TextIO


def say(message: str, stream: TextIO | None = None) -> None:
    """Writes a line, to stderr by default. A closed terminal must not interrupt an orderly stop."""
    with suppress(OSError):
        print(message, file=stream or sys.stderr, flush=True)
