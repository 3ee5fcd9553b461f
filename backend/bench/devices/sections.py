"""The parts of a probe's output, and readers for the small formats in them."""

import json
import re
from typing import Any, Self

from backend.bench.messages import printable

_HEADING = re.compile(r"^@@tunnelbench (.+)$", re.MULTILINE)


class Sections(dict[str, str]):
    """A missing section is empty."""

    @classmethod
    def parse(cls, output: str) -> Self:
        _, *parts = _HEADING.split(output)
        return cls(zip(parts[::2], (text.strip() for text in parts[1::2]), strict=True))

    def __missing__(self, name: str) -> str:
        return ""

    def json(self, name: str, *keys: str) -> str | None:
        """The text at a path of keys in a JSON section."""
        try:
            value: Any = json.loads(self[name])
            for key in keys:
                value = value[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return label(value) if isinstance(value, str) else None

    def variable(self, name: str, variable: str) -> str | None:
        """A value in a section of shell assignments, which is read and never run."""
        match = re.search(rf"""^{variable}=(["']?)(.*)\1[ \t\r]*$""", self[name], re.MULTILINE)
        return label(match[2]) if match else None

    def field(self, name: str, field: str) -> str | None:
        """The first value in a section of `field : value` lines."""
        match = re.search(rf"^{field}[ \t]*:(.*)$", self[name], re.MULTILINE)
        return label(match[1]) if match else None


def label(text: str | None) -> str | None:
    """One short printable line, or None."""
    return " ".join(printable((text or "")[:1000]).split())[:200] or None


def number(text: str | None, below: int = 10**15) -> int | None:
    match = re.match(r"[0-9]{1,16}", text or "")
    return int(match[0]) if match and int(match[0]) < below else None
