"""Splits CSV and its kin into lines of cells. Which line is the header is for the caller to say."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from backend.bench.errors import UserError

DELIMITERS = ",;\t|"
SUMMARY = re.compile(r"(grand |sub)?(total|sum|average|mean)s?:?", re.IGNORECASE)
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\x1a]|\x1b\[[\d;]*m")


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
