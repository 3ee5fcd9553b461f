"""One call of Django, with a request that has arrived whole and an answer that nobody has to read yet."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import IO, Any, NoReturn

from django.core.signals import request_finished
from django.http.response import HttpResponseBase
from structlog.contextvars import bound_contextvars

PIECE_BYTES = 2**16
# A body or an answer up to this length takes no room, so that logins and pages pass however full the site is.
SMALL_BYTES = 2**17
REQUEST_ID = "tunnelbench.request_id"

Environ = dict[str, Any]
Application = Callable[..., HttpResponseBase]


@dataclass
class Answer:
    status: int
    headers: list[tuple[str, str]]
    content: bytes = b""
    rest: Iterator[bytes] | None = field(default=None, repr=False)
    """Of a long stream. Like its closing, it belongs to the thread that began it, which has its database connection."""


def next_piece(answer: Answer) -> bytes:
    """Of the rest, or none at its end."""
    content = bytearray()
    for piece in answer.rest or ():
        content += piece
        if len(content) >= PIECE_BYTES:
            break
    return bytes(content)


class _BodyWanted(BaseException):
    """No `Exception`, which Django would turn into an error page."""


class _Unread:
    def read(self, *_: object) -> NoReturn:
        raise _BodyWanted

    readline = read


def call(application: Application, environ: Environ, body: IO[bytes] | None, closing: ExitStack) -> Answer:
    """With no body, the view gets through its checks of role and size. If it then wants one, the status is 100."""
    answer = Answer(HTTPStatus.CONTINUE, [])

    def start(status: str, headers: list[tuple[str, str]]) -> None:
        answer.status, answer.headers = int(status[:3]), headers

    try:
        with bound_contextvars(request_id=environ[REQUEST_ID]):
            response = application(
                environ | {"wsgi.input": body or _Unread(), "wsgi.errors": sys.stderr}, start
            )
    except _BodyWanted:
        closing.callback(request_finished.send, sender=None)
        return answer
    closing.callback(response.close)
    if environ["REQUEST_METHOD"] == "HEAD":
        return answer
    pieces: Iterator[bytes] = iter(response)
    is_stream, content = response.streaming and "Content-Length" not in response, io.BytesIO()
    for piece in pieces:
        content.write(piece)
        if is_stream and content.tell() > SMALL_BYTES:
            answer.rest = pieces
            closing.callback(setattr, answer, "rest", None)
            break
    answer.content = content.getvalue()
    return answer
