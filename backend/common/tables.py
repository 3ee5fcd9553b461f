"""A page's tables, for taking away.

    table = Table("leaderboard", [Column("model", "Model"), Column("throughput_bps", "Throughput", format_rate)], rows)
    return exported(request, table) or render(request, ...)

and in the template `{% include "parts/share.html" with name="leaderboard" %}`. A page may have several tables.
"""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from pydantic_core import to_json

from backend.bench.documents import suggest
from backend.bench.errors import UserError
from backend.common.refusals import plain_refusal

# A page's own filters must let these two parameters through.
EXPORT_PARAMETERS = ("format", "table")
_FORMULA_START = re.compile(r"[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>|~&!#@:$]")


@dataclass(frozen=True)
class Column:
    key: str
    """Names it in CSV and JSON, with its unit: `throughput_bps`."""
    title: str | None = None
    """Heads it in Markdown. A column without one is left out there, to keep a forum post narrow."""
    word: Callable[[Any], str] = str
    """Turns a known value into Markdown's text."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    """Plain values by column key. None is unknown."""
    note: str = ""
    """Stands under the Markdown table: what the figures are of, and whom to credit."""


def exported(request: HttpRequest, *tables: Table) -> HttpResponse | None:
    """The table that `?format=` and `?table=` ask for, or None if the page itself is wanted."""
    if not (wanted := request.GET.get("format")):
        return None
    by_name = {table.name: table for table in tables}
    name = request.GET.get("table") or next(iter(by_name), "")
    if wanted not in ("csv", "json", "markdown"):
        return plain_refusal(UserError("There is no such format. Choose from: csv, json, markdown."))
    if name not in by_name:
        return plain_refusal(
            UserError(f"This page has no such table. {suggest(name, by_name) if by_name else ''}")
        )
    table = by_name[name]
    if wanted == "json":
        items = [{column.key: _finite(row.get(column.key)) for column in table.columns} for row in table.rows]
        return HttpResponse(to_json({"items": items}), content_type="application/json")
    if wanted == "markdown":
        return HttpResponse(_markdown(table, _page_url(request)), content_type="text/plain; charset=utf-8")
    disposition = content_disposition_header(True, f"tunnelbench-{slugify(name)}.csv") or ""
    return HttpResponse(
        _csv(table), content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
    )


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv(table: Table) -> str:
    # Without the byte order mark, Excel takes UTF-8 for the system's old code page.
    text = io.StringIO("\ufeff")
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text)
    writer.writerow(_cell(column.key) for column in table.columns)
    writer.writerows([_cell(row.get(column.key)) for column in table.columns] for row in table.rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if _finite(value) is None or isinstance(value, int | float):
        return _finite(value)
    text = "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    # Where a spreadsheet splits on semicolons, a formula could also start after one.
    return ";".join(f"'{part}" if _FORMULA_START.match(part) else part for part in text.split(";"))


def _markdown(table: Table, source_url: str) -> str:
    columns = [column for column in table.columns if column.title] or list(table.columns)

    def text(row: Mapping[str, Any], column: Column) -> str:
        value = row.get(column.key)
        if value is None:
            return ""
        if column.word is str and isinstance(value, bool):
            return "yes" if value else "no"
        is_list = column.word is str and isinstance(value, list | tuple)
        return markdown_text("; ".join(map(str, value)) if is_list else column.word(value))

    lines = [
        [markdown_text(column.title or column.key) for column in columns],
        ["---"] * len(columns),
        *([text(row, column) for column in columns] for row in table.rows),
    ]
    below = " ".join(filter(None, [markdown_text(table.note), f"Source: <{source_url}>"]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{below}\n"


def markdown_text(text: str) -> str:
    return _MARKDOWN_SIGN.sub(r"\\\g<0>", " ".join(text.split()))


def _page_url(request: HttpRequest) -> str:
    query = request.GET.copy()
    for name in EXPORT_PARAMETERS:
        query.pop(name, None)
    return request.build_absolute_uri(request.path) + (f"?{query.urlencode()}" if query else "")
