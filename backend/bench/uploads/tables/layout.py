"""Which of a table's lines hold results, and what each of its columns is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from backend.bench.documents import MAX_PROBLEMS_SHOWN
from backend.bench.errors import UserError
from backend.bench.tables.cells import UNIT, is_blank, is_figure
from backend.bench.tables.delimited import SUMMARY, Line, holds_nothing, is_remark
from backend.bench.units import some_of
from backend.bench.uploads.interpretation import Question
from backend.bench.uploads.questions import Interview
from backend.bench.uploads.remarks import mentions_condition, understood
from backend.bench.uploads.tables.columns import (
    METRIC_ROLES,
    RATE_ROLES,
    ROLES,
    looks_like_model,
    role_by_cells,
    tells_cases_apart,
    understand,
)
from backend.bench.uploads.tables.grids import Grid
from backend.bench.uploads.tables.templates import EXAMPLE

FIGURE_ROLES = (*RATE_ROLES, "rtt")
_REPEATABLE = (*RATE_ROLES, "unit", "condition", "ignore")
# To pass over one of these would put results in the wrong category.
_TELLING = re.compile(r"(?i)proto|tcp|udp|reverse|mode\b|version")
# Who measured and when, a count of repeats, notes, what a model is made of, and outcomes other than ours.
_ASIDE = re.compile(
    r"(?i)#|n[or]\.?|id|(?:run|test|trial|try|lauf)(?: ?(?:#|no\.?|number|\d+))?|time|(?:\w+ )?by|cpu ?\(?%\)?"
    r"|(?:author|tester|user|contributor|credit|source|quelle|reference|url|e-?mail|price|preis|cost|retr\w*"
    r"|cpu ?(?:load|usage|util\w*)|s(?:oft)?irq|temp(?:erature)?|power (?:draw|consumption)|watt"
    r"|iteration|attempt|round|versuch|messung|durchlauf|essai|prueba|rank|platz|when|year|jahr|prix|precio"
    r"|(?:\w+ )?(?:note|comment|remark)|anmerkung(?:en)?|bemerkungen|remarque|commentaire|nota|comentario|uwagi"
    r"|observaciones|opmerking(?:en)?|\u5907\u6ce8|\u043f\u0440\u0438\u043c\u0435\u0447\u0430\u043d\u0438\w"
    r"|ram|flash|arch(?:itecture)?|transfer|interval|cwnd|st(?:d|andard)?\.? ?dev\w*|(?:\w+ )?(?:cpu ?%|load ?%)"
    r")s?(?: ?[(\[%].*)?"
)
# Under whatever heading: a link, a mail address, a date or a price.
_ASIDE_CELL = re.compile(
    r"://|\w@\w+\.|^[\w.-]+\.[a-z]{2,4}/|[$\u00a3\u20ac]"
    r"|^(?:20\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]20\d\d)(?![\d.])"
)
_REPEAT = re.compile(r"(?i)\b(?:run|test|trial|try|lauf) ?#?\d+")
# Rows that differ only in these would pass for repeats of one set-up.
_NO_SET_UP = (*RATE_ROLES, *METRIC_ROLES, "duration", "date", "note", "unit", "ignore", None)
TITLES = -1
"""The index of the column that holds each row's titles."""
_CELLS_SAMPLED = 20


@dataclass(frozen=True)
class TableRow:
    place: str
    """Such as `Line 5`."""
    cells: list[str]
    titles: tuple[str, ...] = ()
    """What is said of it outside the table's cells: by its sheet's name, a title, its section or a footnote."""
    is_hidden: bool = False


@dataclass(frozen=True, eq=False)
class Column:
    index: int
    heading: str
    role: str | None
    unit: str = ""
    says: Mapping[str, str] = field(default_factory=dict)
    remark: str = ""
    has_unit_column: bool = False

    @property
    def key(self) -> str:
        return "titles" if self.index == TITLES else f"column_{self.index + 1}"

    @property
    def name(self) -> str:
        return quoted(self.heading) if self.heading else str(self.index + 1)

    def cell(self, row: TableRow) -> str:
        if self.index == TITLES:
            return ", ".join(row.titles)
        cell = row.cells[self.index] if self.index < len(row.cells) else ""
        if self.has_unit_column and cell[-1:].isdigit():
            # The type says whether a workbook stored a number.
            return type(cell)(" ".join([cell, *row.cells[self.index + 1 : self.index + 2]]).strip())
        return "" if is_blank(cell) else cell

    def question(self, *, required: bool = False, help: str = "") -> Question:
        what = "do the table's titles and sheet names" if self.index == TITLES else f"does column {self.name}"
        return Question(self.key, f"What {what} hold?", help, ROLES, required)


def listed(texts: list[str]) -> str:
    return some_of(texts, MAX_PROBLEMS_SHOWN)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def rows_of(grid: Grid) -> tuple[list[TableRow], list[str], list[str]]:
    """Those that may hold results, the unit that a row of units gives each column, and a note on each other line."""
    rows: list[TableRow] = []
    units = [""] * len(grid.header.cells)
    notes = [_left_out(grid, line, "above the header") for line in grid.above]
    titles = (*grid.titles, *(", ".join(filter(None, line.cells)) for line in grid.above))
    section: list[str] = []
    remarks: list[str] = []
    _refuse_two_headers(grid)
    for line in grid.lines:
        if holds_nothing(line, grid.header):
            continue
        filled = [cell for cell in line.cells if cell.strip("-:= ")]
        if not rows and all(re.fullmatch(rf"[(\[]?({UNIT})[)\]]?", cell, re.IGNORECASE) for cell in filled):
            units = [cell.strip("()[]-") for cell in line.cells] + units
        elif reason := _why_no_result(filled, width=grid.header.filled):
            if rows and line is not grid.lines[-1]:
                _refuse_section(grid, line, filled)
            notes.append(_left_out(grid, line, reason))
            if len(filled) == 1:
                remarks.append(filled[0])
        else:
            section, remarks = remarks[-_CELLS_SAMPLED:] or section, []
            is_hidden = grid.is_hidden or line.number in grid.hidden_lines
            rows.append(
                TableRow(f"{grid.line_name} {line.number}", line.cells, (*titles, *section), is_hidden)
            )
    return [replace(row, titles=(*row.titles, *remarks[:_CELLS_SAMPLED])) for row in rows], units, notes


def with_telling_titles(rows: list[TableRow]) -> list[TableRow]:
    """A title over all rows matters only if it names a condition."""
    idle = {each for each in rows[0].titles if not mentions_condition(each)}
    idle = idle.intersection(*(row.titles for row in rows))
    return [replace(row, titles=tuple(each for each in row.titles if each not in idle)) for row in rows]


def _refuse_two_headers(grid: Grid) -> None:
    """Without the upper one, figures of different tunnels or conditions would pass for repeats."""
    headings = list(filter(None, grid.header.cells))
    for line in grid.above[-1:]:
        meanings = [understand(cell).says for cell in line.cells]
        if (
            any(len({each[role] for each in meanings if role in each}) > 1 for role in ("tunnel", "traffic"))
            or (any(line.cells[1:]) and len(set(headings)) < len(headings))
            or sum(map(mentions_condition, line.cells)) > 1
        ):
            raise UserError(
                f"{grid.line_name} {line.number} is a second header. "
                "Give each column one heading, such as 'WireGuard upload (Mbit/s)'."
            )


def _refuse_section(grid: Grid, line: Line, filled: list[str]) -> None:
    """The rows below such a title would pass for more of those above it."""
    says = understand(filled[0]).says if len(filled) == 1 else {}
    headed = {understand(cell).role for cell in grid.header.cells}
    if missing := [role for role in says if role not in headed]:
        raise UserError(
            f"{grid.line_name} {line.number}, {quoted(filled[0])}, starts a section. "
            f"Say that in each row instead, in a column headed {missing[0].capitalize()}."
        )


def _why_no_result(filled: list[str], width: int) -> str | None:
    if any(EXAMPLE in cell or f"({EXAMPLE})" in cell.upper() for cell in filled):
        return "an example of the template"
    if re.match(r"#(?![\dA-Z])", filled[0]):
        return "a comment"
    if SUMMARY.fullmatch(filled[0]):
        return "a summary"
    if is_remark(filled, width) and not is_figure(filled[0]):
        return "a title or a remark"
    return None


def _left_out(grid: Grid, line: Line, reason: str) -> str:
    text = quoted(", ".join(filter(None, line.cells)))
    return f"{grid.line_name} {line.number} is left out, as it is {reason}: {text}."


def columns_of(header: Line, units: list[str], rows: list[TableRow], interview: Interview) -> list[Column]:
    """Asks about each column that is not understood. An answer outranks a heading."""
    columns = []
    for index, heading in enumerate(header.cells):
        meaning = understand(heading)
        column = Column(
            index, heading, meaning.role, meaning.unit or units[index], meaning.says, meaning.remark
        )
        if cells := list(filter(None, map(column.cell, rows))):
            # `NAT` or `OpenVPN cipher` may head a column of words, and `With SQM` one of rates.
            is_bare_name = "tunnel" in column.says and not column.unit
            if is_bare_name and all(cell[0].isalpha() for cell in cells):
                column = replace(column, role=None, says={})
            elif column.role == "condition" and all(len(cell) > 1 and is_figure(cell) for cell in cells):
                column = replace(column, role=None, remark=heading)
            columns.append(column if column.role else replace(column, role=role_by_cells(cells)))
    columns = _each_role_once(columns, first=[each for each in columns if understand(each.heading).role])
    candidates = [each for each in columns if any(is_figure(each.cell(row)) for row in rows)]
    lacks_figures = not any(each.role in FIGURE_ROLES for each in columns)
    if lacks_figures and not candidates:
        raise UserError("No column of the table holds a figure. Add one such as 'Throughput (Mbit/s)'.")
    if any(row.titles for row in rows):
        columns.insert(0, Column(TITLES, "Title", None))
    answered = []
    # Whether an aside matters depends on what the other columns are.
    for position, column in sorted(enumerate(columns), key=lambda each: _is_aside(each[1], rows)):
        role, question = _presumed(column, columns, rows)
        is_asked = question or interview.answers.get(column.key)
        if answer := is_asked and interview.choose(question or column.question()):
            answered.append(replace(column, role=answer))
        columns[position] = answered[-1] if answer else replace(column, role=role)
    columns = _each_role_once(columns, first=answered)
    if not any(each.role in FIGURE_ROLES for each in columns):
        problem = "One column must hold a throughput or a round trip."
        interview.refuse((candidates or answered)[0].key, problem, required=True, help="")
    before_units = {each.index - 1 for each in columns if each.role == "unit"}
    columns = [
        replace(each, has_unit_column=each.index in before_units, remark=_remark(each, columns))
        for each in columns
    ]
    return _without_senders(columns, interview)


def _presumed(
    column: Column, columns: list[Column], rows: list[TableRow]
) -> tuple[str | None, Question | None]:
    """Its role until its author says otherwise, and what they are asked. No condition is dropped unasked."""
    if column.role not in (None, "note"):
        return column.role, None
    cells = list(filter(None, dict.fromkeys(map(column.cell, rows))))
    if not _is_aside(column, rows):
        sample = cells[:_CELLS_SAMPLED]
        lacks_model = all(each.role != "model" for each in columns)
        if (
            _TELLING.search(column.heading)
            or any(map(tells_cases_apart, sample))
            or (lacks_model and all(map(looks_like_model, sample)))
            or column.remark
            or re.search(r"(?i)bit|bps|b/s", f"{column.unit} {sample[0] if is_figure(sample[0]) else ''}")
        ):
            return None, column.question(required=True)
        return "condition", column.question(help="Without an answer, it is published as a condition.")
    if all(understood(f"{column.heading}: {cell}") for cell in cells):
        return "condition", column.question(help="Without an answer, it is read as conditions.")
    named = next(filter(mentions_condition, cells), None)
    if telling := named or (not all(map(is_figure, cells)) and _telling_cell(column, columns, rows)):
        help = f"If {quoted(telling)} says how the test was set up, choose a condition, or unlike runs are pooled."
        return column.role, column.question(required=True, help=help)
    is_silent = column.role or column.index == TITLES
    return column.role, None if is_silent else column.question(help="Without an answer, it is left out.")


def _is_aside(column: Column, rows: list[TableRow]) -> bool:
    """Most often, it says nothing about the set-up."""
    if column.role or column.index == TITLES:
        return column.role in ("note", None)
    first = next(filter(None, map(column.cell, rows)))
    return bool(_ASIDE.fullmatch(column.heading) or _ASIDE_CELL.search(first))


def _telling_cell(column: Column, columns: list[Column], rows: list[TableRow]) -> str | None:
    """One that is all that tells its row from another."""
    set_up = [each for each in columns if each.role not in _NO_SET_UP]
    firsts: dict[tuple[str, ...], str] = {}
    for row in rows:
        cell = column.cell(row)
        first = firsts.setdefault(tuple(each.cell(row).casefold() for each in set_up), cell)
        if first != cell:
            return cell or first
    return None


def _remark(column: Column, columns: list[Column]) -> str:
    """A heading that was not understood may be all that tells two columns of rates apart."""
    if column.role not in RATE_ROLES or understand(column.heading).role or _REPEAT.search(column.heading):
        return column.remark
    name = column.heading
    if column.unit:
        name = re.sub(rf"(?i)[(\[]?{re.escape(column.unit)}[)\]]?$", "", name).strip()
    if understood(name):
        return name
    has_twin = sum(each.role == column.role for each in columns) > 1
    return name if has_twin or column.remark or re.search(r"(?i)\bwith|[(+]", name) else ""


def _each_role_once(columns: list[Column], first: list[Column]) -> list[Column]:
    holders = {each.role: each for each in reversed([*first, *columns])}
    return [
        each if each.role in _REPEATABLE or holders[each.role] is each else replace(each, role=None)
        for each in columns
    ]


def _without_senders(columns: list[Column], interview: Interview) -> list[Column]:
    """The sender's and the receiver's figure are of one run."""
    received = [
        ({**each.says, "measured_by": "sender"}, each.remark)
        for each in columns
        if each.says.get("measured_by") == "receiver"
    ]
    doubles = [each for each in columns if (each.says, each.remark) in received]
    interview.notes += [
        f"Column {each.name} is left out, as the receiver's figure counts." for each in doubles
    ]
    return [replace(each, role="ignore") if each in doubles else each for each in columns]
