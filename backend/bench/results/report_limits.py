"""Holds a report that is sent to a site to the limits on its lists, objects and texts."""

from collections import Counter
from typing import Any

from backend.bench.errors import UserError
from backend.bench.uploads import limits

NAMED_FREELY = {"options", "settings", "tools", "packages", "other"}
"""The objects whose names are their author's words too."""
_SIZED = (str, list, dict)
# JSON is stored with an escape of this length for each character beyond ASCII.
_ESCAPE_CHARACTERS = 6
_TOTALS = {
    "trials": limits.ALL_TRIALS,
    "JSON objects": limits.ALL_OBJECTS,
    "values in its plan": limits.PLAN_VALUES,
    "characters of text": limits.UNPACKED_BYTES,
}

Path = tuple[str | int, ...]


def check_sizes(report: dict[str, Any]) -> None:
    """Of a report as JSON gives it, valid or not. A field that has no limit of its own has that of its type."""
    totals: Counter[str] = Counter()
    _measure(report, "", (), totals)
    for what, most in _TOTALS.items():
        if totals[what] > most:
            raise UserError(f"The report holds more than {most:,} {what}. Send it in parts.")


def _measure(value: Any, field: str, path: Path, totals: Counter[str]) -> int:
    """Adds to the totals. Returns the characters in it, but for those in trials."""
    if isinstance(value, str):
        _check(path, len(value), limits.CHARACTERS.get(field, limits.LABEL_CHARACTERS), "characters")
        totals["characters of text"] += len(value) * (1 if value.isascii() else _ESCAPE_CHARACTERS)
        return len(value)
    is_object = isinstance(value, dict)
    usual = limits.OBJECT_ENTRIES if is_object else limits.LIST_ENTRIES
    _check(path, len(value), limits.ENTRIES.get(field, usual), "entries")
    if is_object:
        totals["JSON objects"] += 1
    elif field == "trials":
        totals["trials"] += len(value)
    if path[:1] == ("plan",):
        totals["values in its plan"] += len(value)
    characters = sum(map(len, value)) if field in NAMED_FREELY and is_object else 0
    for key, each in value.items() if is_object else enumerate(value):
        if isinstance(each, _SIZED):
            characters += _measure(each, key if isinstance(key, str) else "", (*path, key), totals)
    if len(path) == 2 and path[0] == "results":
        _check(path, characters, limits.SUMMARY_CHARACTERS, "characters outside its trials")
    return 0 if field == "trials" else characters


def _check(path: Path, size: int, most: int, unit: str) -> None:
    if size <= most:
        return
    if path == ("results",):
        raise UserError(f"The report holds more than {most} results. Send it in parts.")
    where = ", ".join(f"item {part + 1}" if isinstance(part, int) else part[:40] for part in path)
    raise UserError(
        f"The report is too large at {where or 'its top'}: {size:,} {unit}, and the limit is {most:,}."
    )
