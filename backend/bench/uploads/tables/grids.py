"""Finds the tables in CSV, TSV or Markdown text, and each one's header."""

import html
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from backend.bench.errors import UserError
from backend.bench.tables.cells import is_figure, tidy
from backend.bench.tables.delimited import Line, check_quotes, choose_delimiter, split_lines, visible_text
from backend.bench.uploads import limits
from backend.bench.uploads.remarks import mentions_condition
from backend.bench.uploads.tables.columns import understand

MOST_COLUMNS = 100
LONGEST_CELL = 1000
_LINES_ABOVE_HEADER = 30
_MOST_LINES = limits.RESULTS + 2 * _LINES_ABOVE_HEADER
_HEAD_CHARACTERS = 50_000
_FORMATS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "Table with bars"}
_RULE = re.compile(r"(?=[^|]*\|)(?=[^-]*-)[-|:\s]+")
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_EMPHASIS = re.compile(r"(\*\*|__|`|\*|_)(.+)\1")

TOO_MANY_ROWS = f"The table has more than {limits.RESULTS} rows. Split it into several files."
TOO_MANY_COLUMNS = f"The table has more than {MOST_COLUMNS} columns. Remove those that hold no results."


@dataclass(frozen=True)
class Grid:
    format: str
    name: str
    above: list[Line]
    header: Line
    lines: list[Line]
    line_name: str = "Line"
    """What a message puts before a line's number."""
    titles: tuple[str, ...] = ()
    """Its sheet's name, or the text around it."""
    is_hidden: bool = False
    hidden_lines: frozenset[int] = frozenset()
    hidden_columns: frozenset[int] = frozenset()


def text_grids(text: str) -> list[Grid]:
    if len(text) > limits.UPLOAD_BYTES:
        raise UserError(
            f"The table is larger than {limits.UPLOAD_BYTES // 2**20} MiB. Split it into several files."
        )
    text = visible_text(text)
    return _markdown_grids(text) or _delimited_grids(text)


def find_header(lines: list[Line]) -> Line | None:
    """The line without figures that names the most columns. A title is narrower, and names fewer."""
    head = lines[:_LINES_ABOVE_HEADER]
    candidates = [
        line
        for line, below in zip(head, [*head[1:], None], strict=False)
        if line.filled > 1
        and not any(map(is_figure, line.cells))
        and (_understood(line) > 1 or (below and _could_head(line, below)))
    ]
    return max(candidates, key=_merit, default=None)


def grid_of(lines: Iterable[Line], format: str, name: str, line_name: str = "Line") -> Grid | None:
    rest = iter(lines)
    head = list(islice(rest, _LINES_ABOVE_HEADER))
    if not (header := find_header(head)):
        return None
    start = head.index(header)
    below = [*head[start + 1 :], *islice(rest, _MOST_LINES)]
    if len(below) >= _MOST_LINES:
        raise UserError(TOO_MANY_ROWS)
    return Grid(format, name, head[:start], header, below, line_name)


def line_of(number: int, cells: list[str]) -> Line:
    if any(cells[MOST_COLUMNS:]):
        raise UserError(TOO_MANY_COLUMNS)
    return Line(number, cells[:MOST_COLUMNS])


def tidy_cell(cell: str) -> str:
    limits.check_time()
    return tidy(cell[:LONGEST_CELL])[:LONGEST_CELL] if cell else cell


def _understood(line: Line) -> int:
    return sum(understand(cell).role is not None for cell in line.cells)


def _merit(line: Line) -> tuple[int, int, int]:
    return _understood(line), line.filled, -line.number


def _could_head(line: Line, below: Line) -> bool:
    return len(line.cells) == len(below.cells) and any(map(is_figure, below.cells))


def _delimited_grids(text: str) -> list[Grid]:
    def header_of(lines: Iterator[Line]) -> Line | None:
        return find_header([_tidied(each) for each in islice(lines, _LINES_ABOVE_HEADER)])

    if not (found := choose_delimiter(text.lstrip()[:_HEAD_CHARACTERS], header_of, _merit)):
        return []
    grid = grid_of(_delimited_lines(text, found[0]), _FORMATS[found[0]], "Table")
    return [grid] if grid else []


def _delimited_lines(text: str, delimiter: str) -> Iterator[Line]:
    width = 2
    for line in split_lines(text, delimiter):
        width = max(width, min(len(line.cells), MOST_COLUMNS))
        check_quotes(line, delimiter, width)
        yield _tidied(line_of(*line))


def _tidied(line: Line) -> Line:
    return Line(line.number, list(map(tidy_cell, line.cells[:MOST_COLUMNS])))


def _markdown_grids(text: str) -> list[Grid]:
    if "|" not in text:
        return []
    tables: list[list[tuple[int, str]]] = []
    above, count = (0, ""), 0
    # Before each table, and after the last.
    prose: list[deque[str]] = [deque(maxlen=_LINES_ABOVE_HEADER)]
    for number, line in enumerate(io.StringIO(text), start=1):
        if "|" not in line or not line.strip("| \t\n"):
            if line.strip("| \t\n=-"):
                prose[-1].append(line)
            continue
        if not _RULE.fullmatch(line):
            if tables:
                tables[-1].append((number, line))
                count += 1
            above = (number, line)
        elif above[1] and not (tables and tables[-1] == [above]):
            if tables:
                tables[-1].pop()
            tables.append([above])
            prose.append(deque(maxlen=_LINES_ABOVE_HEADER))
            above = (0, "")
        if count > _MOST_LINES or len(tables) > limits.TABLES:
            raise UserError(TOO_MANY_ROWS)
    grids = []
    for table, before in zip(tables, prose, strict=False):
        if not table:
            continue
        header, *lines = (line_of(number, _markdown_cells(line)) for number, line in table)
        if not any(map(is_figure, header.cells)):
            titles = _titles(list(before), list(prose[-1]) if table is tables[-1] else [])
            grids.append(
                Grid("Markdown table", f"Table on line {header.number}", [], header, lines, titles=titles)
            )
    return grids


def _titles(before: list[str], after: list[str]) -> tuple[str, ...]:
    nearest = [*[each for each in before if each.startswith("#")][-1:], *before[-1:]]
    kept = [each for each in [*before, *after] if each in nearest or mentions_condition(each[:LONGEST_CELL])]
    return tuple(_without_markup(each.strip("# \n")[:LONGEST_CELL]) for each in kept)


def _markdown_cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().lstrip("> ").removeprefix("|"), maxsplit=MOST_COLUMNS + 1)
    return [_without_markup(cell.strip()[:LONGEST_CELL]) for cell in (cells if cells[-1] else cells[:-1])]


def _without_markup(cell: str) -> str:
    cell = match[2] if (match := _EMPHASIS.fullmatch(cell)) else cell
    return tidy_cell(html.unescape(re.sub(r"\\([|*_\[\]#])", r"\1", _LINK.sub(r"\1", cell))))
