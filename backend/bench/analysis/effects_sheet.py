"""Finds a factorial design in a sheet's columns."""

import re
from collections.abc import Sequence

from backend.bench.analysis.effects import Analysis, Factor, Observation, analyse
from backend.bench.errors import UserError
from backend.bench.tables.cells import MARKS, DecimalMark, read_number, split_figure
from backend.bench.tables.delimited import Sheet

_LOW_LEVELS = {"-", "none", "no", "off", "false", "low", "without", "disabled"}
_COUNTER = re.compile(
    r"(rep|replicate|replication|repeat|repetition|run|trial)s?([ _]?(no\.?|number|id|#))?", re.I
)


def analyse_sheet(
    sheet: Sheet, response: str, factor_names: Sequence[str] = (), decimal_mark: DecimalMark | None = None
) -> Analysis:
    response_column = sheet.column(response)
    values = sheet.numbers(response_column, decimal_mark)
    columns = [sheet.column(name) for name in factor_names] or _factor_columns(sheet, response_column)
    if len({response_column, *columns}) <= len(columns):
        raise UserError("Name each factor once, and leave the response out of the factors.")
    cells = [_levels(sheet, column) for column in columns]
    mark = decimal_mark or _only_mark([line.cells[response_column] for line in sheet.lines])
    factors, unordered = [], []
    for column, own in zip(columns, cells, strict=True):
        name, levels = sheet.header[column], list(dict.fromkeys(own))
        if len(levels) != 2 or "" in levels:
            raise UserError(_not_two_levels(sheet, column))
        ordered = _by_size(sheet, column, levels, mark) or _by_meaning(levels)
        factors.append(Factor(name, *(ordered or levels)))
        unordered += [] if ordered else [name]
    return analyse(factors, map(Observation, zip(*cells, strict=True), values), unordered=unordered)


def _levels(sheet: Sheet, column: int) -> list[str]:
    """Each row's, as it was first spelt: `tcp` is `TCP`, and `1.0` is `1`."""
    spellings: dict[object, str] = {}
    cells = [line.cells[column] for line in sheet.lines]
    firsts = {
        cell: spellings.setdefault(cell.casefold() if _value(cell) is None else _value(cell), cell)
        for cell in dict.fromkeys(cells)
    }
    return [firsts[cell] for cell in cells]


def _factor_columns(sheet: Sheet, response_column: int) -> list[int]:
    found = []
    for column, name in enumerate(sheet.header):
        if column == response_column or not name or _COUNTER.fullmatch(name):
            continue
        cells = _levels(sheet, column)
        levels = set(cells) - {""}
        # To pass over a factor with a slip in it would put its effect down to chance.
        is_slip = len(levels) == 3 and len(cells) >= 6 and any(_value(each) is None for each in levels)
        if len(levels) == 2 or is_slip:
            found.append(column)
    if not found:
        raise UserError(
            "No column has exactly two levels, so there is no factor. Each row is one run of the design."
        )
    return found


def _not_two_levels(sheet: Sheet, column: int) -> str:
    name, cells = sheet.header[column], _levels(sheet, column)
    cure = "Correct it, or name the factors with --factors."
    if "" in cells:
        return f"Line {sheet.lines[cells.index('')].number}, column {name}: the level is missing. {cure}"
    levels = list(dict.fromkeys(cells))
    listed = ", ".join(f"{each[:30]!r} (line {sheet.lines[cells.index(each)].number})" for each in levels[:4])
    return f"The factor {name} needs two levels, and has {len(levels)}: {listed}. {cure}"


def _by_size(sheet: Sheet, column: int, levels: list[str], mark: DecimalMark | None) -> list[str] | None:
    readings = ([_value(level, each) for level in levels] for each in MARKS)
    rises = {low < high for low, high in readings if low is not None and high is not None}
    if len(rises) > 1:
        # 1,400 may be more than 64 or less, which turns the effect round.
        values = dict(zip(_levels(sheet, column), sheet.numbers(column, mark), strict=True))
        return sorted(levels, key=values.__getitem__)
    return None if not rises else levels if rises.pop() else levels[::-1]


def _only_mark(cells: list[str]) -> DecimalMark | None:
    fitting = [mark for mark in MARKS if all(_value(cell, mark) is not None for cell in cells)]
    return fitting[0] if len(fitting) == 1 else None


def _by_meaning(levels: list[str]) -> list[str] | None:
    if sum(level.casefold() in _LOW_LEVELS for level in levels) == 1:
        return sorted(levels, key=lambda level: level.casefold() not in _LOW_LEVELS)
    return None


def _value(cell: str, *marks: DecimalMark) -> float | None:
    """Under the first decimal mark that fits, if it is a number without a unit."""
    values = (read_number(cell, mark) for mark in marks or MARKS) if split_figure(cell) == (cell, "") else ()
    return next((each for each in values if each is not None), None)
