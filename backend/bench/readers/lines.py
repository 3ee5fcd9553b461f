"""Text as terminals and forums leave it, and the lines in it that a reader cares for."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from ipaddress import IPv6Address, ip_address
from typing import Literal, NamedTuple

from backend.bench.uploads.limits import check_time

LONGEST_LINE = 500
"""No tool says anything after this many characters, and the limit bounds the work of every pattern."""
NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"

_ESCAPES = r"(?:\[[0-?]{0,40}[ -/]{0,2}[@-~]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78])"
_UNSEEN = r"\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f\u200b-\u200f\u2060\ufeff\ud800-\udfff"
# A pattern that begins with a set of characters is searched for ten times as fast.
_INVISIBLE = re.compile(rf"[\x1b{_UNSEEN}](?:(?<=\x1b){_ESCAPES}|[{_UNSEEN}]*)")
_LINE_END = re.compile(r"[\r\u2028\u2029](?:(?<=\r)\r{0,2}\n)?")
_FENCES = re.compile(r"``{2,8}|\[/?(?i:code|quote)(?:=[^\]\n]{0,80})?\]|</?(?i:pre|code)>")
_QUOTE_MARKS = re.compile(r"^(?:[ \t]{0,8}>){1,9} ?", re.MULTILINE)
_TYPOGRAPHY = {
    " ": "\u00a0\u2007\u2009\u202f",
    '"': "\u201c\u201d\u201e",
    "'": "\u2018\u2019",
    "-": "\u2013\u2212",
}


class Line(NamedTuple):
    start: int
    end: int
    text: str


def without_controls(text: str) -> str:
    return _LINE_END.sub("\n", _INVISIBLE.sub("", text))


def plain(text: str) -> str:
    """As the tool printed it."""
    text = without_controls(text)
    for typed, forms in _TYPOGRAPHY.items():
        for form in forms:
            text = text.replace(form, typed)
    text = _FENCES.sub("", text)
    return _QUOTE_MARKS.sub("", text) if ">" in text else text


def lines_with(sign: re.Pattern[str], text: str) -> Iterator[Line]:
    end = 0
    while match := sign.search(text, end):
        check_time()
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.end()) + 1 or len(text)
        yield Line(start, end, text[start : min(end, start + LONGEST_LINE)].strip())


def read_time(text: str, form: str) -> datetime | None:
    """A time that names no offset counts as UTC."""
    try:
        return datetime.strptime(text, form).replace(tzinfo=UTC)
    except ValueError:
        return None


def ip_version(address: str | None) -> Literal[4, 6] | None:
    try:
        parsed = ip_address((address or "").partition("%")[0])
    except ValueError:
        return None
    return 6 if isinstance(parsed, IPv6Address) and not parsed.ipv4_mapped else 4
