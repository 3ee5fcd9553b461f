"""What the commands that read a CSV file share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from backend.bench.errors import UserError
from backend.common.files import read_file

if TYPE_CHECKING:
    from backend.bench.tables.delimited import Sheet

decimal_mark_option = click.option(
    "--decimal-mark", type=click.Choice([".", ","]), help="Needed only where 1.234 could be either."
)


def read_csv(file: Path, most_bytes: int, needed_column: str) -> "Sheet":
    # This imports pydantic, which --help can do without.
    from backend.bench.tables.delimited import read_sheet

    if len(data := read_file(file, most_bytes)) > most_bytes:
        raise UserError(f"{file} is larger than {most_bytes // 10**6} MB. Is it the right file?")
    return read_sheet(data, needed_column)
