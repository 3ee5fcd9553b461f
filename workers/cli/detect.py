import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from backend.bench.analysis.changes import FLOOR_PERCENT, Change, find_changes
from backend.bench.tables.cells import DecimalMark
from backend.bench.units import some_of
from workers.cli.csv_files import decimal_mark_option, read_csv

MAX_FILE_BYTES = 20_000_000

Found = dict[str, list[tuple[str, Change]]]


@click.command()
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.csv")
@decimal_mark_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def detect(file: Path, decimal_mark: DecimalMark | None, as_json: bool) -> None:
    """Find lasting changes in histories of runs.

    The columns are series, run and value. Rows with the same series and run are that run's trials.
    Runs are named by numbers, dates or versions.
    """
    # This imports pydantic, which --help can do without.
    from backend.bench.analysis.changes_sheet import read_histories

    histories, left_out = read_histories(read_csv(file, MAX_FILE_BYTES, "value"), decimal_mark)
    if left_out:
        numbers = some_of([str(line.number) for line in left_out])
        click.echo(f"Left out, as units, a note, a total or for want of a value: line {numbers}.", err=True)
    _warn_of_lookalikes(histories)
    found = {
        series: [(history.names[change.run], change) for change in find_changes(history.runs)]
        for series, history in histories.items()
    }
    if as_json:
        document = {series: [_document(*each) for each in changes] for series, changes in found.items()}
        click.echo(json.dumps(document, indent=2))
    else:
        _print_table(found)


def _warn_of_lookalikes(names: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            click.echo(f"{first!r} and {name!r} are taken as two series.", err=True)


def _document(run: str, change: Change) -> dict[str, Any]:
    figures = {
        name: float(f"{figure:.6g}") if math.isfinite(figure) else None
        for name, figure in asdict(change).items()
    }
    return figures | {"run": int(run) if re.fullmatch(r"0|-?[1-9]\d*", run) else run}


def _print_table(found: Found) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(box=None, pad_edge=False)
    for title in ("Series", "From run"):
        table.add_column(title, overflow="fold")
    for title in ("Before", "After", "Change", "95% interval"):
        table.add_column(title, justify="right", no_wrap=True)
    for series, changes in found.items():
        for run, change in changes:
            size = [
                f"{change.change_percent:+.1f}%",
                f"{change.low_percent:+.1f} to {change.high_percent:+.1f}%",
            ]
            levels = [f"{change.before:.4g}", f"{change.after:.4g}"]
            table.add_row(series, run, *levels, *(size if change.before else ["from zero", ""]))
    if table.row_count:
        console.print(table, "")
    changed = sum(map(bool, found.values()))
    console.print(f"{changed} of {len(found)} series changed lastingly by {FLOOR_PERCENT:g}% or more.")
