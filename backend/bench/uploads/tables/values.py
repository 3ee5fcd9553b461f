"""From a cell to its value. Where a cell has several readings, its author is asked."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

from backend.bench.errors import UserError
from backend.bench.tables.cells import BadCell, Stored, Uncalculated, rate_units, read_dates, read_figure
from backend.bench.units import BIT_RATE, MILLISECONDS, PERCENT, Unit, format_rate
from backend.bench.uploads.interpretation import Question
from backend.bench.uploads.names import parse_port_speed
from backend.bench.uploads.questions import TOPOLOGIES, Interview
from backend.bench.uploads.redaction import public_text
from backend.bench.uploads.remarks import read_remark
from backend.bench.uploads.tables.columns import METRIC_ROLES, RATE_ROLES
from backend.bench.uploads.tables.layout import Column, TableRow, quoted

T = TypeVar("T")

FULL = "full"
_YES_NO = {"yes": "y|true|1|x|ja|wahr", "no": "n|false|0|nein|falsch"}
# For each role with few values: the other spellings of each.
WORDS = {
    "topology": dict.fromkeys(TOPOLOGIES, "") | {"site-to-site": "site to site|site_to_site"},
    "traffic": {"tcp": "", "udp": "", "udp-search": "udp search", "ping": "icmp"},
    "direction": {"upload": "up", "download": "down"},
    "measured_by": {"receiver": "", "sender": ""},
    "medium": {"wire": "wired|cable|ethernet", "wifi": "wi-fi|wlan|wireless"},
    "virtual": _YES_NO,
    "tuned": _YES_NO,
}
Sizes = Mapping[str, int | Decimal]
"""Each unit that a cell may be in, by its name."""
_MS, _US, _S = {"ms": Decimal(1)}, {"\u03bcs": Decimal("0.001")}, {"s": Decimal(1000)}
# By how a unit is written.
_TIME_UNITS = {"": _MS | _US | _S, "ms": _MS, "msec": _MS, "\u03bcs": _US, "us": _US, "usec": _US}
_TIME_UNITS |= dict.fromkeys(("s", "sec", "seconds"), _S)
_SHARE_UNITS = {"": {"percent": 1, "fraction": 100}, "%": {"percent": 1}, "percent": {"percent": 1}}
_FIRST_YEAR = 1995
_LONGEST_NAME = 200
_LONGEST_NOTE = 500


class Unanswered(Exception):
    """The value waits for the answer to a question."""


class CellReader:
    """Reads one table's cells."""

    def __init__(
        self, interview: Interview, rows: list[TableRow], received_at: datetime, *, is_plain: bool
    ) -> None:
        self._interview = interview
        self._rows = rows
        self._received_at = received_at
        self._is_plain = is_plain
        """Commas part the cells, so a point is a decimal point."""
        self._known: dict[object, Any] = {}
        self._unit_keys: dict[Column, dict[str, str]] = {}

    def once(self, key: object, find: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = find()
        found: T = self._known[key]
        return found

    def read(self, column: Column, cell: str) -> Any:
        """Raises BadCell or Unanswered."""
        role = column.role or ""
        if isinstance(cell, Uncalculated):
            raise BadCell(
                "is a formula with no stored value. Open the file in a spreadsheet, and save it again"
            )
        if role in RATE_ROLES:
            return self._rate_bps(column, cell)
        if role in WORDS:
            return _word(cell, WORDS[role])
        if role in METRIC_ROLES:
            return self._metric(column, cell, METRIC_ROLES[role].unit)
        if role == "duration":
            return self._time_ms(column, cell)
        if role == "streams":
            return read_count(cell, role)
        if role == "payload":
            with suppress(BadCell):
                return read_count(cell, role)
        if role in ("payload", "condition"):
            heading = column.heading or f"Column {column.index + 1}"
            return self.once((heading, cell), lambda: read_remark(heading, cell))
        if role == "date":
            return self._date(column, cell)
        if role == "port_speed":
            return _port_speed(cell if re.search("[a-zA-Z]", cell) else f"{cell} {column.unit}")
        if role in ("firmware", "kernel") and isinstance(cell, Stored) and "." in cell:
            raise BadCell("is stored as a number, which makes 24.1 of 24.10. Format the cell as text")
        if len(cell) > (longest := _LONGEST_NOTE if role == "note" else _LONGEST_NAME):
            raise BadCell(f"is too long. Keep it within {longest} characters")
        text = "".join(filter(str.isprintable, cell))
        return public_text(text) if role == "note" else text

    def _choose(self, question: Question, among: Mapping[Any, T]) -> T:
        answer = self._interview.choose(question)
        if answer is None:
            raise Unanswered
        if answer not in among:
            raise BadCell(f"does not fit the answer {answer!r}. Write it as the other rows do")
        return among[answer]

    def _number(self, column: Column, cell: str) -> Decimal:
        numbers, _ = read_figure(cell)
        if len(set(numbers.values())) == 1 or ("," not in cell and self._has_points(column)):
            return next(iter(numbers.values()))
        by_name = {"point": numbers["."], "comma": numbers[","]}
        question = Question(
            f"{column.key}_decimal_mark",
            f"Which number is {quoted(cell)} in column {column.name}?",
            "The answer holds for each number there that can be read in two ways.",
            {name: f"{_in_words(each)} (a decimal {name})" for name, each in by_name.items()},
        )
        return self._choose(question, by_name)

    def _has_points(self, column: Column) -> bool:
        """Whether the column leaves no doubt that its points are decimal points."""

        def find() -> bool:
            cells = [column.cell(row) for row in self._rows]
            is_shown = any(re.search(r"\.(\d{1,2}|\d{4,})(?![\d.])|^0\.", cell) for cell in cells)
            return (self._is_plain or is_shown) and not any("," in cell for cell in cells)

        return self.once((column, "points"), find)

    def _scaled(self, column: Column, cell: str, units: Callable[[str], Sizes]) -> float:
        """Both of a cell's questions are asked at once."""
        written = read_figure(cell)[1] or column.unit
        sizes = units(written)
        try:
            number = self._number(column, cell)
        finally:
            size = next(iter(sizes.values())) if len(sizes) == 1 else self._unit(column, cell, written, sizes)
        if number < 0:
            raise BadCell("is below zero. Correct it")
        return float(number * size)

    def _unit(self, column: Column, cell: str, written: str, sizes: Mapping[str, T]) -> T:
        keys = self._unit_keys.setdefault(column, {})
        key = keys.setdefault(written, f"{column.key}_unit{f'_{len(keys) + 1}' if keys else ''}")
        text = f"What does {written!r} mean" if written else f"What is the unit of {quoted(cell)}"
        choices = {name: _unit_in_words(name) for name in sizes}
        return self._choose(Question(key, f"{text} in column {column.name}?", choices=choices), sizes)

    def _metric(self, column: Column, cell: str, unit: Unit) -> float:
        if read := {BIT_RATE: self._rate_bps, MILLISECONDS: self._time_ms, PERCENT: self._percent}.get(unit):
            return read(column, cell)
        own = {each: {unit.symbol: Decimal(unit.size)} for each in ("", unit.symbol.lower(), unit.suffix)}
        return self._scaled(column, cell, partial(_sizes, own, f"it in {unit.symbol}"))

    def _rate_bps(self, column: Column, cell: str) -> float:
        rate_bps = self._scaled(column, cell, rate_units)
        if not rate_bps:
            raise BadCell("is zero. Leave the cell empty if nothing was measured")
        if not 10**3 <= rate_bps <= 10**12:
            raise BadCell(f"reads as {format_rate(rate_bps)}, which no tunnel gives. Check its unit")
        return rate_bps

    def _time_ms(self, column: Column, cell: str) -> float:
        time_ms = self._scaled(column, cell, partial(_sizes, _TIME_UNITS, "a time in ms or s"))
        if time_ms > 10**9 or (not time_ms and column.role in ("rtt", "duration")):
            raise BadCell("is no time that a test gives. Correct it, or leave the cell empty")
        return time_ms

    def _percent(self, column: Column, cell: str) -> float:
        if (percent := self._scaled(column, cell, partial(_sizes, _SHARE_UNITS, "a share in %"))) > 100:
            raise BadCell("is more than 100%. Correct it")
        return percent

    def _date(self, column: Column, cell: str) -> datetime:
        dates = read_dates(cell)
        date = next(iter(dates.values()))
        if len(set(dates.values())) > 1:
            key = f"{column.key}_date_order"
            choices = {order: f"{each.day} {each:%B %Y}" for order, each in dates.items()}
            text = f"Which day is {quoted(cell)} in column {column.name}?"
            help = "The answer holds for each date there that can be read in two ways."
            date = self._choose(Question(key, text, help, choices), dates)
        if date.year < _FIRST_YEAR or date > self._received_at + timedelta(days=1):
            raise BadCell(
                f"reads as {date.date()}, when it cannot have been measured. Correct it, or leave it empty"
            )
        return date


def read_count(text: str, role: str) -> int | str:
    """Of streams, or of a payload's bytes."""
    if role == "payload" and text.lower() == FULL:
        return FULL
    numbers, unit = read_figure(text)
    counts = {each for each in numbers.values() if each == int(each) and 0 < each < 2**16}
    if len(counts) != 1 or unit.lower() not in ("", "b", "bytes", "streams"):
        raise BadCell("is not a count. Write a whole number, in digits alone")
    return int(counts.pop())


def _sizes(units: Mapping[str, Sizes], cure: str, written: str) -> Sizes:
    if written.lower() not in units:
        raise BadCell(f"has the unknown unit {written!r}. Write {cure}")
    return units[written.lower()]


def _word(cell: str, words: Mapping[str, str]) -> str:
    for word, others in words.items():
        if cell.lower() in (word, *others.split("|")):
            return word
    raise BadCell(f"is not understood. Write one of: {', '.join(words)}")


def _port_speed(text: str) -> int:
    try:
        return parse_port_speed(text)
    except UserError:
        raise BadCell("is not a port's speed. Write one such as 100 Mbit/s or 2.5 Gbit/s") from None


def _in_words(number: Decimal) -> str:
    return str(int(number)) if number == int(number) else f"Between {int(number)} and {int(number) + 1}"


def _unit_in_words(unit: str) -> str:
    if unit.endswith("B/s"):
        return f"{unit}: bytes{', by 1024, as iperf counts them' if 'i' in unit else ''}"
    return (
        f"{unit}: bits" if unit.endswith("bit/s") else {"fraction": "A fraction: 0.05 is 5%"}.get(unit, unit)
    )
