"""Splits CSV and its kin into lines of cells, and reads a file whose columns are asked for by name."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from backend.bench.documents import decode, suggest
from backend.bench.errors import UserError
from backend.bench.tables.cells import UNIT, DecimalMark, read_number, split_figure, tidy

DELIMITERS = ",;\t|"
SUMMARY = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?", re.IGNORECASE)
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\x1a]|\x1b\[[\d;]*m")
_UNIT = re.compile(rf"-?|[(\[].*[)\]]|ns|pps|{UNIT}", re.IGNORECASE)
MOST_LINES = 500_000
MOST_CELLS = 3_000_000
_TOO_MANY_CELLS = f"The file has more than {MOST_CELLS:,} cells. Remove the columns that are not needed."
_REMEMBERED_CELLS = 4096
# Equal cells then share one string, too.
_tidy = lru_cache(_REMEMBERED_CELLS)(tidy)


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def visible_text(text: str) -> str:
    """With one kind of line end."""
    return _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def choose_delimiter(
    text: str, find_header: Callable[[Iterator[Line]], Line | None], merit: Callable[[Line], tuple[int, ...]]
) -> tuple[str, Line] | None:
    """The one under which the text has the header of the greatest merit, and that header."""
    found = [
        (each, header)
        for each in DELIMITERS
        if each in text and (header := find_header(split_lines(text, each)))
    ]
    return max(found, key=lambda each: merit(each[1]), default=None)


def split_lines(text: str, delimiter: str) -> Iterator[Line]:
    """Those that are not blank, with their cells as written. They end with one of no cells if a cell is too long."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield Line(number, cells)
            number = reader.line_num + 1
    except csv.Error:
        # A field of over 128 kB. With another delimiter there may be none.
        yield Line(number, [])


def check_quotes(line: Line, delimiter: str, width: int) -> None:
    """Refuses a cell, as it was written, that has swallowed the rows below it."""
    if not line.cells or any(
        cell.partition("\n")[2].count(delimiter) >= width - 1 for cell in line.cells if "\n" in cell
    ):
        raise UserError(
            f'Line {line.number}: a quote is not closed, or a cell is far too long. Check its " marks.'
        )


def is_remark(filled: Sequence[str], width: int) -> bool:
    """One cell alone in a wide table. A row with another delimiter than the header's is one cell too."""
    return len(filled) == 1 and width > 2 and not re.search(r"[,;|].*[,;|]", filled[0])


def holds_nothing(line: Line, header: Line) -> bool:
    """It is a rule, or the header again."""
    return line.cells == header.cells or not "".join(line.cells).strip("-:= ")


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    lines: list[Line]
    delimiter: str
    skipped: list[Line]
    """Units, comments, notes and totals below the header."""

    def column(self, name: str) -> int:
        found = [index for index, each in enumerate(self.header) if _key(each) == _key(name)]
        if len(found) > 1:
            raise UserError(f"Two columns are called {name!r}. Rename one.")
        if not found:
            raise UserError(f"There is no column {name!r}. {suggest(name, [*filter(None, self.header)])}")
        return found[0]

    def numbers(self, column: int, decimal_mark: DecimalMark | None = None) -> list[float]:
        """A column has one decimal mark and at most one unit."""
        texts, units = [], set()
        for line in self.lines:
            if not (figure := split_figure(line.cells[column])):
                raise self._refusal(line, column, "is not a number. Write one, or remove the row")
            texts.append(figure[0])
            units.add(figure[1])
            if len(units) > 1:
                raise self._refusal(line, column, "has another unit than the rows above. Use one for all")
        readings = {mark: [read_number(text, mark) for text in texts] for mark in decimal_mark or ".,"}
        whole = {
            mark: [each for each in values if each is not None]
            for mark, values in readings.items()
            if None not in values
        }
        if not whole:
            likeliest = min(readings.values(), key=lambda values: values.count(None))
            problem = "is not a number as the other rows write them. Use one decimal mark for all"
            raise self._refusal(self.lines[likeliest.index(None)], column, problem)
        # Where commas part the cells, a point is a decimal point. Elsewhere 1.234 may be a thousand and more.
        is_plain = self.delimiter == "," and not any("," in text for text in texts)
        if len(whole) == 2 and whole["."] != whole[","] and not is_plain:
            line = next(
                line for line, *both in zip(self.lines, *whole.values(), strict=True) if both[0] != both[1]
            )
            problem = "may have decimals or thousands. Give --decimal-mark . or --decimal-mark ,"
            raise self._refusal(line, column, problem)
        return next(iter(whole.values()))

    def _refusal(self, line: Line, column: int, problem: str) -> UserError:
        cell = repr(line.cells[column][:40]) if line.cells[column] else "an empty cell"
        return UserError(f"Line {line.number}, column {self.header[column]}: {cell} {problem}.")


def read_sheet(data: bytes, needed_column: str) -> Sheet:
    """The header is the first line that names `needed_column` among others, which also settles the delimiter."""
    text = visible_text(decode(data))
    if "\0" in text or data.startswith((b"PK\3\4", b"%PDF")):
        raise UserError("This is not a CSV file. In a spreadsheet, save it as CSV in UTF-8.")
    # Before the work: a line and a cell take far more room in memory than in the file.
    if text.count("\n") > MOST_LINES:
        raise UserError(f"The file has more than {MOST_LINES:,} lines. Split it, or leave out older rows.")
    if max(map(text.count, DELIMITERS)) > MOST_CELLS:
        raise UserError(_TOO_MANY_CELLS)
    key, needed = lru_cache(_REMEMBERED_CELLS)(_key), _key(needed_column)

    def find_header(lines: Iterator[Line]) -> Line | None:
        naming = (_tidied(each) for each in lines if len(each.cells) > 1 and needed in map(key, each.cells))
        return max((each for each in naming if each.filled > 1), key=_merit, default=None)

    if found := choose_delimiter(text, find_header, _merit):
        return _below(text, *found)
    lines = [_tidied(line) for each in DELIMITERS for line in islice(split_lines(text, each), 20)]
    widest = max(lines, key=_merit, default=None)
    if widest is None or widest.filled < 2:
        raise UserError(
            "The file holds no table. It needs a header, and commas, semicolons or tabs between cells."
        )
    names = [cell[:40] for cell in widest.cells if cell]
    raise UserError(f"There is no column {needed_column!r}. {suggest(needed_column, names)}")


def _merit(line: Line) -> tuple[int, int]:
    """A title may name the column too, but is narrower than the header."""
    return line.filled, -line.number


def _below(text: str, delimiter: str, header: Line) -> Sheet:
    width = max(index for index, cell in enumerate(header.cells) if cell) + 1
    header_width = header.filled
    rows: list[Line] = []
    skipped: list[Line] = []
    for written in (each for each in split_lines(text, delimiter) if each.number > header.number):
        check_quotes(written, delimiter, width)
        if len(rows) * width > MOST_CELLS:
            raise UserError(_TOO_MANY_CELLS)
        if holds_nothing(line := _tidied(written), header):
            continue
        filled = list(filter(None, line.cells))
        is_units = not (rows or skipped) and all(map(_UNIT.fullmatch, line.cells))
        if (
            is_remark(filled, header_width)
            or is_units
            or filled[0].startswith("#")
            or SUMMARY.fullmatch(filled[0])
        ):
            skipped.append(line)
        elif any(line.cells[len(header.cells) :]):
            raise UserError(
                f"Line {line.number} has more cells than the header. Put a cell that holds {delimiter!r} in quotes."
            )
        else:
            rows.append(Line(line.number, (line.cells + [""] * width)[:width]))
    if not rows:
        raise UserError(f"There are no rows below the header on line {header.number}.")
    return Sheet(header.cells[:width], rows, delimiter, skipped)


def _tidied(line: Line) -> Line:
    return Line(line.number, list(map(_tidy, line.cells)))


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", tidy(name).casefold())
