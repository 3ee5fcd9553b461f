import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from backend.bench.analysis.effects import Analysis
from backend.bench.tables.cells import DecimalMark
from workers.cli.csv_files import decimal_mark_option, read_csv

MAX_FILE_BYTES = 5_000_000
ALIASES_SHOWN = 3
EFFECTS_SHOWN = 1023


@click.command()
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.csv")
@click.option(
    "--response", required=True, metavar="COLUMN", help="The column that holds the measured figure."
)
@click.option("--factors", metavar="A,B", help="The factors' columns. If left out, all that have two levels.")
@decimal_mark_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option(
    "--details", is_flag=True, help="Add levels, aliases, intervals and the error share to the JSON."
)
def effects(
    file: Path,
    response: str,
    factors: str | None,
    decimal_mark: DecimalMark | None,
    as_json: bool,
    details: bool,
) -> None:
    """Find which factors of a two-level factorial design matter.

    Each row of the file is one run. Rows with the same levels are replications.
    """
    # This imports pydantic, which --help can do without.
    from backend.bench.analysis.effects_sheet import analyse_sheet

    sheet = read_csv(file, MAX_FILE_BYTES, response)
    for line in sheet.skipped:
        click.echo(f"Line {line.number} is left out, as units, a note or a total.", err=True)
    names = [name for name in (factors or "").split(",") if name.strip()]
    analysis = analyse_sheet(sheet, response, names, decimal_mark)
    if as_json and not names:
        click.echo(f"Factors found: {', '.join(each.name for each in analysis.factors)}.", err=True)
    if as_json:
        click.echo(json.dumps(_document(analysis, details=details), indent=2))
    else:
        _print_table(analysis, response)


def _document(analysis: Analysis, *, details: bool) -> dict[str, Any]:
    if details:
        return asdict(analysis) | {"factors": [factor._asdict() for factor in analysis.factors]}
    listed = [
        {"factors": each.factors, "effect": each.effect, "percent": each.percent} for each in analysis.effects
    ]
    return {"mean": analysis.mean, "effects": listed}


def _print_table(analysis: Analysis, response: str) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{response}: mean {analysis.mean:g}, from {analysis.observations} runs of {analysis.combinations} combinations"
    )
    for letter, factor in analysis.lettered_factors:
        console.print(f"  {letter}  {factor.name}: from {factor.low} to {factor.high}")
    is_replicated = analysis.observations > analysis.combinations
    table = Table(box=None, pad_edge=False)
    for title in ("Term", "Factors"):
        table.add_column(title, overflow="fold")
    for title in ["Effect", "Variation"] + ["95% interval"] * is_replicated:
        table.add_column(title, justify="right", no_wrap=True)
    if analysis.defining_relation:
        table.add_column("Aliases")
    for each in analysis.effects[:EFFECTS_SHOWN]:
        share = "none" if each.percent is None else f"{each.percent:.2f}%"
        cells = [each.letters, " x ".join(each.factors), f"{each.effect:+.4g}", share]
        if is_replicated:
            cells.append(f"{each.low:+.4g} to {each.high:+.4g}")
        if each.aliases:
            cells.append(
                ", ".join(each.aliases[:ALIASES_SHOWN]) + ", ..." * (len(each.aliases) > ALIASES_SHOWN)
            )
        table.add_row(*cells)
    console.print("", table, "")
    if len(analysis.effects) > EFFECTS_SHOWN:
        console.print(
            f"These are the largest {EFFECTS_SHOWN} of {len(analysis.effects)} effects. --json has all."
        )
    if analysis.defining_relation:
        console.print(f"A fraction of the full design: {analysis.defining_relation}")
    if analysis.error_percent is not None:
        console.print(
            f"Error, between rows with the same levels: {analysis.error_percent:.2f}% of the variation"
        )
    elif not is_replicated:
        console.print("With no replications, the error and the intervals are unknown.")
    console.print("An effect is half of the change from a factor's first level to its second.")
