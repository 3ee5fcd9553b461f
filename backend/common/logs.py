"""What every process writes to stderr: a JSON object on each line, or text for a person. Needs no Django."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

LOG_FORMAT = "TUNNELBENCH_LOG_FORMAT"
FIELDS = "fields"
"""The key in a call's `extra` for what this one line adds to the context."""

Fields = Mapping[str, object]
_context: ContextVar[Fields | None] = ContextVar("log_context", default=None)
_HEAD = ("time", "level", "logger", "message", "pid", "exception")
# What opens something to whoever has it. Django and gunicorn quote addresses in their own messages.
_SECRETS = re.compile(
    r"(/confirm-email/|/reset/key/(?!done/)|[?&]code=)[^/&\s'\"]+"
    r"|(submissions/)[0-9a-fA-F-]{32,36}"  # an anonymous draft is open to anyone with its address
    r"|(tunnelbench_)[\w-]{43}"
    r"|(://[^:/\s@]{0,100}:)[^/\s]{1,200}(?=@)"
)


def add_context(**fields: object) -> None:
    """For all that this thread logs from now on."""
    _context.set({**current_context(), **fields})


def current_context() -> Fields:
    return _context.get() or {}


@contextmanager
def context(**fields: object) -> Iterator[None]:
    token = _context.set({**current_context(), **fields})
    try:
        yield
    finally:
        _context.reset(token)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # ASCII only, since some readers also end a line at U+2028 or U+0085.
        return json.dumps(_entry(record), default=str)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _as_text(_entry(record))


def formatter() -> logging.Formatter:
    wanted = os.environ.get(LOG_FORMAT) or ("text" if sys.stderr.isatty() else "json")
    return TextFormatter() if wanted == "text" else JsonFormatter()


def readable(line: str) -> str:
    """A line of a log in either format, as text."""
    try:
        return _as_text(json.loads(line))
    except (ValueError, KeyError, TypeError):
        return line


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
        "pid": record.process,
        **current_context(),
        **getattr(record, FIELDS, {}),
    }
    if record.exc_info:
        entry["exception"] = logging.Formatter().formatException(record.exc_info)
    for name in ("message", "path", "exception"):
        if name in entry:
            entry[name] = _SECRETS.sub(r"\1\2\3\4***", entry[name])
    return entry


def _as_text(entry: dict[str, Any]) -> str:
    head = f"{entry['time']} {str(entry['level']).upper()} {entry['logger']}: {entry['message']}"
    fields = "".join(f" {name}={value}" for name, value in entry.items() if name not in _HEAD)
    # Indented, so that only a true entry starts at the margin.
    traceback = [f"    {line}" for line in str(entry.get("exception", "")).splitlines()]
    return "\n".join(map(_escaped, [head + fields, *traceback]))


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
