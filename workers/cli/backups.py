"""`tunnelbench backup` and `tunnelbench restore`."""

import signal
import sys
from pathlib import Path
from typing import IO

import click

from backend.bench.errors import UserError
from backend.common.files import replacing
from backend.common.installation import paths
from workers.ops.launcher.terminal import say


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False))
def backup(file: str) -> None:
    """Write the database, the kept images and all keys to FILE, or with - to stdout.

    It works whether or not the site is up. The file opens every device of the lab, so keep it private.
    """
    # Slow to import, and --help can do without them.
    from workers.ops.backups import files
    from workers.ops.backups.backup import back_up
    from workers.ops.launcher.installation import Installation

    installation = Installation(paths.home())
    # So that a time limit leaves no half-written file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if file == "-":
            if sys.stdout.isatty():
                raise UserError("A backup is not for a terminal. Redirect it; with Docker Compose, add -T.")
            with files.standard_output() as stream:
                manifest = back_up(installation, stream)
        else:
            path = Path(file).resolve()
            if path.exists() and not path.is_file():
                raise UserError(f"{file} is not a plain file. To write to a pipe, use -.")
            with replacing(path) as written:
                manifest = back_up(installation, written)
    except OSError as error:
        raise UserError(f"The backup to {file} failed: {error}") from None
    images = sum(name.startswith("images/") and "." not in name for name in manifest.files)
    say(f"Backed up {installation.home}, with {images} image{'s' * (images != 1)}.")


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--replace", is_flag=True, help="Replace an installation that has a database, and back it up first."
)
def restore(file: IO[bytes], replace: bool) -> None:
    """Restore the backup in FILE, or with - from stdin. The site must be stopped.

    The whole backup is checked first. Afterwards, real devices are in maintenance until an operator ends it.
    """
    # Slow to import, and --help can do without them.
    from workers.ops.backups.restore import aftermath, restore_from
    from workers.ops.launcher.installation import Installation

    if file.isatty():
        raise UserError("A backup cannot come from a terminal. Redirect it; with Docker Compose, add -T.")
    name = "The input" if file.name == "<stdin>" else file.name
    try:
        restore_from(Installation(paths.home()), file, name, replace=replace)
    except OSError as error:
        raise UserError(f"The restore failed: {error}\n{aftermath(paths.home())}") from None
