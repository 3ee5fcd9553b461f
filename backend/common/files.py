"""Reads a file that a user has named to a command."""

from pathlib import Path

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
