from typing import IO

import click

from backend.bench.errors import UserError
from backend.common.installation import paths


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
    from workers.ops.backups import restoring
    from workers.ops.launcher.installation import Installation

    if file.isatty():
        raise UserError("A backup cannot come from a terminal. Redirect it; with Docker Compose, add -T.")
    name = "The input" if file.name == "<stdin>" else file.name
    try:
        restoring.restore(Installation(paths.home()), file, name, replace=replace)
    except OSError as error:
        raise UserError(f"The restore failed: {error}\n{restoring.aftermath(paths.home())}") from None
