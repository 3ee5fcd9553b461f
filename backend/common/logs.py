"""What every process writes to stderr: a JSON object on each line, or text for a person. Needs no Django.

Fields that are bound with `structlog.contextvars` stand on every line.
"""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from typing import Any

from structlog.contextvars import get_contextvars
from structlog.processors import JSONRenderer, format_exc_info
from structlog.stdlib import ProcessorFormatter
from structlog.typing import EventDict

FIELDS = "fields"
"""The key in a call's `extra` for what this one line adds to the context."""

_HEAD = ("time", "level", "logger", "message", "pid", "exception")
# What opens something to whoever has it. Django and gunicorn quote addresses in their own messages.
_SECRETS = re.compile(
    r"(/confirm-email/|/reset/key/(?!done/)|[?&]code=)[^/&\s'\"]+"
    r"|(submissions/)[0-9a-fA-F-]{32,36}"  # an anonymous draft is open to anyone with its address
    r"|(tunnelbench_)[\w-]{43}"
    r"|(://[^:/\s@]{0,100}:)[^/\s]{1,200}(?=@)"
)


def formatter(log_format: str) -> logging.Formatter:
    is_text = log_format == "text" if log_format else sys.stderr.isatty()
    # The JSON is ASCII only, since some readers also end a line at U+2028 or U+0085.
    render = _render_text if is_text else JSONRenderer(default=str)
    return ProcessorFormatter(processors=[format_exc_info, _documented_fields, _mask_secrets, render])


def readable(line: str) -> str:
    """A line of a log in either format, as text."""
    try:
        return _render_text(None, "", json.loads(line))
    except (ValueError, KeyError, TypeError):
        return line


def _documented_fields(_logger: Any, level: str, event: EventDict) -> EventDict:
    record = event["_record"]
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "level": level,
        "logger": record.name,
        "message": event["event"],
        "pid": record.process,
        **dict(sorted(get_contextvars().items())),
        **getattr(record, FIELDS, {}),
        **({"exception": event["exception"]} if "exception" in event else {}),
    }


def _mask_secrets(_logger: Any, _level: str, entry: EventDict) -> EventDict:
    for name in entry.keys() & {"message", "path", "exception"}:
        entry[name] = _SECRETS.sub(r"\1\2\3\4***", entry[name])
    return entry


def _render_text(_logger: Any, _level: str, entry: EventDict) -> str:
    head = f"{entry['time']} {str(entry['level']).upper()} {entry['logger']}: {entry['message']}"
    fields = "".join(f" {name}={value}" for name, value in entry.items() if name not in _HEAD)
    # Indented, so that only a true entry starts at the margin.
    traceback = [f"    {line}" for line in str(entry.get("exception", "")).splitlines()]
    return "\n".join(map(_escaped, [head + fields, *traceback]))


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
