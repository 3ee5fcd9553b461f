"""Finds histories in a sheet with the columns series, run and value.

Runs are put in order by their names: numbers, dates or versions.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from backend.bench.errors import UserError
from backend.bench.tables.cells import BadCell, DecimalMark, read_dates, read_number
from backend.bench.tables.delimited import SUMMARY, Line, Sheet

MOST_RUNS = 100_000
"""Of all series together."""
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
Place = tuple[float, ...]
Reader = Callable[[str], Place | None]

_VERSION = re.compile(r"(\D*)(\d{1,3}(?:\.\d{1,9})+|\d{1,15})(?:-?rc(\d{1,9})|-[0-9a-f]{7,40})?", re.I)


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


def places_of(names: Collection[str]) -> dict[str, Place]:
    """Names with the same place are one run, as 7 and 07 are."""
    # 01.02.24 would pass for a version too, so dates come first.
    kinds: list[Sequence[Reader]] = [
        [_whole_number],
        [_iso_time],
        [partial(_date, order) for order in ("year-first", "day-first", "month-first")],
        [partial(_number, "."), partial(_number, ","), _version],
    ]
    for readers in kinds:
        readings = [places for read in readers if (places := _read_all(names, read)) is not None]
        orders = [sorted(names, key=places.__getitem__) for places in readings]
        for order in orders[1:]:
            if pair := next(
                (pair for pair in zip(orders[0], order, strict=True) if len(set(pair)) > 1), None
            ):
                raise UserError(
                    f"Either of the runs {pair[0]!r} and {pair[1]!r} could be the earlier. "
                    "Number the runs, or write dates as 2024-12-31."
                )
        if readings and (readers is not kinds[-1] or len(set(map(_prefix, names))) == 1):
            return readings[0]
    odd = next((name for name in names if not any(read(name) for kind in kinds for read in kind)), None)
    problem = (
        f"The run {odd[:40]!r} has no place in an order" if odd else "The runs are named in several ways"
    )
    raise UserError(f"{problem}. Name all by numbers, by dates such as 2024-12-31, or by versions.")


def _read_all(names: Collection[str], read: Reader) -> dict[str, Place] | None:
    places = {}
    for name in names:
        if (place := read(name)) is None:
            return None
        places[name] = place
    return places


def _whole_number(name: str) -> Place | None:
    return (int(name),) if re.fullmatch(r"[-+]?\d{1,30}", name) else None


def _number(decimal_mark: str, name: str) -> Place | None:
    number = read_number(name, decimal_mark) if re.match(r"[-+]?\d", name) else None
    return None if number is None else (number,)


def _iso_time(name: str) -> Place | None:
    try:
        time = datetime.fromisoformat(name.removesuffix(" UTC"))
    except ValueError:
        return None
    return (time.replace(tzinfo=time.tzinfo or UTC).timestamp(),)


def _date(order: str, name: str) -> Place | None:
    # With a short year first too, most histories would have two orders.
    if order != "year-first" or name[:4].isdigit():
        with suppress(BadCell, KeyError):
            return (read_dates(name)[order].timestamp(),)
    return None


def _version(name: str) -> Place | None:
    """Also a revision such as r28427-6df0e3d02a, or a label such as night-7. Candidates precede their release."""
    if not (match := _VERSION.fullmatch(name)):
        return None
    return (*map(int, match[2].split(".")), *((-2, int(match[3])) if match[3] else (-1,)))


def _prefix(name: str) -> str:
    return re.split(r"\d", name)[0].casefold().strip("-+ ")
