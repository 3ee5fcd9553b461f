"""Finds histories in a sheet with the columns series, run and value."""

from collections import Counter
from dataclasses import dataclass, replace

from backend.bench.analysis.changes.run_order import Place, places_of
from backend.bench.errors import UserError
from backend.bench.tables.sheets import SUMMARY, DecimalMark, Line, Sheet

MOST_RUNS = 100_000
"""Of all series together."""
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass(frozen=True)
class History:
    names: list[str]
    runs: list[list[float]]


def read_histories(
    sheet: Sheet, decimal_mark: DecimalMark | None = None
) -> tuple[dict[str, History], list[Line]]:
    """Each series' runs in order, and the lines that were left out."""
    series, run, value = map(sheet.column, ("series", "run", "value"))
    lines = sorted(sheet.lines + _named_like_totals(sheet, series, run))
    measured = [line for line in lines if line.cells[value].casefold() not in _NO_VALUE]
    if len({(line.cells[series], line.cells[run]) for line in measured}) > MOST_RUNS:
        raise UserError(f"The file has more than {MOST_RUNS:,} runs in all. Split it, or drop older runs.")
    figures = replace(sheet, lines=measured).numbers(value, decimal_mark)
    trials: dict[str, dict[str, list[float]]] = {
        line.cells[series]: {} for line in lines if line.cells[series]
    }
    for line, figure in zip(measured, figures, strict=True):
        for column in (series, run):
            if not line.cells[column]:
                raise UserError(f"Line {line.number}, column {sheet.header[column]}: the cell is empty.")
        if figure < 0:
            raise UserError(
                f"Line {line.number}, column {sheet.header[value]}: {figure:g} is negative. "
                "Leave the cell empty for a trial that failed."
            )
        trials[line.cells[series]].setdefault(line.cells[run], []).append(figure)
    try:
        # One series' dates may settle whether the day or the month comes first in all.
        shared = places_of(dict.fromkeys(line.cells[run] for line in measured))
    except UserError:
        shared = None
    histories = {name: _history(name, runs, shared) for name, runs in trials.items()}
    used = {line.number for line in measured}
    return histories, sorted(line for line in sheet.lines + sheet.skipped if line.number not in used)


def _named_like_totals(sheet: Sheet, series: int, run: int) -> list[Line]:
    """A series may be called `total` or `mean`. Unlike a row of totals, it has several runs."""
    lines = [
        line
        for line in sheet.skipped
        if len(line.cells) >= len(sheet.header) and SUMMARY.fullmatch(line.cells[series]) and line.cells[run]
    ]
    counts = Counter(line.cells[series] for line in lines)
    return [line for line in lines if counts[line.cells[series]] > 1]


def _history(series: str, trials: dict[str, list[float]], places: dict[str, Place] | None) -> History:
    try:
        places = places or places_of(trials)
    except UserError as error:
        raise UserError(f"Series {series[:40]!r}: {error}") from None
    runs: dict[Place, tuple[str, list[float]]] = {}
    for name in sorted(trials, key=places.__getitem__):
        runs.setdefault(places[name], (name, []))[1].extend(trials[name])
    return History([name for name, _ in runs.values()], [figures for _, figures in runs.values()])
