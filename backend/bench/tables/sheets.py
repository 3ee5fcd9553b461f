"""Reads a CSV file as people and spreadsheets save it, and says where one is wrong."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from backend.bench.documents import decode, suggest
from backend.bench.errors import UserError

DecimalMark = Literal[".", ","]

DELIMITERS = ",;\t|"
INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\x1a]|\x1b\[[\d;]*m")
_UNIT = re.compile(r"-?|[(\[].*[)\]]|[kMG]?(bit/s|b/s|bps)|[mun\u03bc]?s|B|bytes|pps|%")
_NUMBER = re.compile(r"([-+]?[\d.,' ]*\d[.,]?(?:[eE][-+]?\d{1,3})?) ?([^\W\d_][\w/]*|%)?")
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {mark: str.maketrans(mark, ".", f"{other}' ") for mark, other in (".,", ",.")}
SUMMARY = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?", re.IGNORECASE)
_LARGEST = 1e100
MOST_LINES = 500_000
MOST_CELLS = 3_000_000
_TOO_MANY_CELLS = f"The file has more than {MOST_CELLS:,} cells. Remove the columns that are not needed."
_REMEMBERED_CELLS = 4096


class Line(NamedTuple):
    number: int
    cells: list[str]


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
            if not (match := _NUMBER.fullmatch(line.cells[column])):
                raise self._refusal(line, column, "is not a number. Write one, or remove the row")
            texts.append(match[1])
            units.add(match[2])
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
    text = INVISIBLE.sub("", decode(data))
    if "\0" in text or data.startswith((b"PK\3\4", b"%PDF")):
        raise UserError("This is not a CSV file. In a spreadsheet, save it as CSV in UTF-8.")
    # Before the work: a line and a cell take far more room in memory than in the file.
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise UserError(f"The file has more than {MOST_LINES:,} lines. Split it, or leave out older rows.")
    if max(map(text.count, DELIMITERS)) > MOST_CELLS:
        raise UserError(_TOO_MANY_CELLS)
    key, needed = lru_cache(_REMEMBERED_CELLS)(_key), _key(needed_column)
    # A title may name the column too, but is narrower than the header.
    headers = (
        (-_filled(line), line.number, DELIMITERS.index(delimiter), line)
        for delimiter in DELIMITERS
        if delimiter in text
        for line in _split(text, delimiter, fewest_cells=2)
        if _filled(line) > 1 and needed in map(key, line.cells)
    )
    if not (best := min(headers, default=None)):
        lines = [line for delimiter in DELIMITERS for line in islice(_split(text, delimiter), 20)]
        widest = max(lines, key=lambda line: (_filled(line), -line.number), default=None)
        if widest is None or _filled(widest) < 2:
            raise UserError(
                "The file holds no table. It needs a header, and commas, semicolons or tabs between cells."
            )
        names = [cell[:40] for cell in widest.cells if cell]
        raise UserError(f"There is no column {needed_column!r}. {suggest(needed_column, names)}")
    delimiter = DELIMITERS[best[2]]
    return _below(best[3], _split(text, delimiter), delimiter)


def _below(header: Line, lines: Iterable[Line], delimiter: str) -> Sheet:
    width = max(index for index, cell in enumerate(header.cells) if cell) + 1
    is_wide = _filled(header) > 2
    rows: list[Line] = []
    skipped = []
    for line in lines:
        if not line.cells:
            raise UserError(
                f'Line {line.number}: a quote is not closed, or a cell is far too long. Check its " marks.'
            )
        if len(rows) * width > MOST_CELLS:
            raise UserError(_TOO_MANY_CELLS)
        if (
            line.number <= header.number
            or line.cells == header.cells
            or set("".join(line.cells)) <= set("-:= ")
        ):
            continue
        first = next(filter(None, line.cells))
        is_note = _filled(line) == 1 and is_wide and not re.search(r"([,;\t|].*){2}", first)
        is_units = line.number == header.number + 1 and all(map(_UNIT.fullmatch, line.cells))
        if is_note or is_units or first.startswith("#") or SUMMARY.fullmatch(first):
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


def _split(text: str, delimiter: str, fewest_cells: int = 1) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    # Equal cells then share one string, too.
    tidied = lru_cache(_REMEMBERED_CELLS)(tidy)
    try:
        for cells in reader:
            if len(cells) >= fewest_cells and any(cells := list(map(tidied, cells))):
                yield Line(reader.line_num, cells)
    except csv.Error:
        # A field of over 128 kB. With another delimiter there may be none.
        yield Line(reader.line_num, [])


def tidy(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", cell).split()).replace("\u2212", "-").replace("\u2019", "'")
    # The ways to make a spreadsheet keep a cell as text.
    return match[1] if (match := re.fullmatch(r'="(.*)"', text)) else text.strip("'")


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", tidy(name).casefold())


def read_number(text: str, decimal_mark: str) -> float | None:
    if not _SPELLINGS[decimal_mark].fullmatch(text):
        return None
    value = float(text.translate(_AS_PYTHON[decimal_mark]))
    return value if abs(value) < _LARGEST else None
