"""Opens what users upload, within the limits."""

import gzip
import io
import json
import math
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from backend.bench.errors import UserError
from backend.bench.uploads import limits

_GZIP_MARK = b"\x1f\x8b"
TOO_DEEP = f"The JSON is nested more than {limits.NESTING} levels deep. Is it the right file?"
_BEYOND_UTF16 = re.compile(rb"[\xf0-\xf4][\x80-\xbf]{3}")
_NESTED = (dict, list)
_deadline_s: ContextVar[float] = ContextVar("deadline_s", default=math.inf)


class OutOfTime(BaseException):
    """No Exception, which a reader may take for one damaged part, and go on."""


class _Unpacked(bytes):
    """May be larger than an upload."""


def unpacked(data: bytes) -> bytes:
    """The upload itself or, if it is gzip, what it holds. A second call changes nothing."""
    if isinstance(data, _Unpacked):
        return data
    if len(data) > limits.UPLOAD_BYTES:
        raise UserError(
            f"The upload is larger than {limits.UPLOAD_BYTES // 2**20} MiB. Split it, or pack it with gzip."
        )
    if not data.startswith(_GZIP_MARK):
        return data
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise UserError("The gzip file is damaged or cut off. Copy it again, as a binary file.") from None
    if len(content) > limits.UNPACKED_BYTES:
        raise UserError(f"The gzip file unpacks to more than {limits.UNPACKED_BYTES // 2**20} MiB. Split it.")
    if content.startswith(_GZIP_MARK):
        raise UserError("The file was packed with gzip twice. Unpack it once.")
    # One such character makes Python keep each copy of the text at four times its size.
    if len(content) > limits.UPLOAD_BYTES and not content.isascii() and _BEYOND_UTF16.search(content):
        raise UserError(
            f"A text of more than {limits.UPLOAD_BYTES // 2**20} MiB may hold no emoji. Remove them, or split it."
        )
    return _Unpacked(content)


@contextmanager
def time_limit(cpu_s: float) -> Iterator[None]:
    """By this thread's CPU time, so that a busy site takes what an idle one does."""
    token = _deadline_s.set(time.thread_time() + cpu_s)
    try:
        yield
    except OutOfTime:
        raise UserError(f"Reading this takes more than {cpu_s} s of CPU time. Send it in parts.") from None
    finally:
        _deadline_s.reset(token)


def check_time() -> None:
    """For each turn of a loop over an upload's text. Outside `time_limit` there is none."""
    if time.thread_time() > _deadline_s.get():
        raise OutOfTime


def count_values(text: str) -> int:
    """Of JSON, before it is parsed. A mark before an escape is inside a string, as in a tool's own JSON."""
    return sum(text.count(mark) - text.count(f"{mark}\\") for mark in ",:[{")


def check_values(count: int, most: int) -> None:
    if count > most:
        raise UserError(f"The JSON holds more than {most:,} names and values. Send it in parts.")


def load_json(text: str) -> Any:
    check_values(count_values(text), limits.VALUES)
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"The JSON is damaged or cut off at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except ValueError:
        raise UserError("The JSON holds a number with thousands of digits.") from None
    except RecursionError:
        raise UserError(TOO_DEEP) from None
    check_nesting(value)
    return value


def check_nesting(value: object) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for each in level
            for child in (each.values() if isinstance(each, dict) else each if isinstance(each, list) else ())
            if isinstance(child, _NESTED)
        ]
        if not level:
            return
    raise UserError(TOO_DEEP)
