"""What `tunnelbench acceptance` does."""

import asyncio
from pathlib import Path

import click

from backend.bench.errors import UserError
from workers.standalone.acceptance.checks import Checks
from workers.standalone.acceptance.request import Request
from workers.standalone.acceptance.table import CheckResult, CheckTable
from workers.standalone.files import load_testbed
from workers.standalone.terminal import error_console


def check_and_print(testbed_file: Path, request: Request, *, verbose: bool) -> None:
    """Only the table goes to stdout, and it does so even if the run is cut short."""
    testbed, key = load_testbed(testbed_file)
    table = CheckTable(testbed)
    console = error_console()
    try:
        Checks(table, key, request, console, verbose=verbose).run()
    except (asyncio.CancelledError, KeyboardInterrupt):
        table.rows.append(CheckResult("All others", "failed", "Stopped before the end."))
    console.print("\nThe table to send us, with addresses, names and keys taken out:\n")
    click.echo(table)
    if failed := [row.check for row in table.rows if row.outcome == "failed"]:
        raise UserError(f"Failed: {'; '.join(failed)}.")
