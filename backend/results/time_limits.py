"""Keeps what anyone may ask for from tying up the database or the web's threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import pglock
from django.db import OperationalError, connection, transaction
from django.http import HttpResponse
from psycopg.errors import QueryCanceled

from backend.bench.errors import UserError
from backend.common.locks import Lock

SHORT_READ_MS = 500
LONG_READ_MS = 10_000

AnswerT = TypeVar("AnswerT")


class TooSlow(UserError):
    def __init__(self) -> None:
        super().__init__("This search takes too long. Add a model to it, or take the open-data dump.")


class Busy(UserError):
    """The same request may succeed later."""

    def __init__(self, message: str, *, wait_s: int, status: int = 503) -> None:
        super().__init__(f"{message} Try again in {wait_s} s.")
        self.wait_s, self.status = wait_s, status

    def mark(self, response: HttpResponse) -> HttpResponse:
        response.status_code, response["Retry-After"] = self.status, self.wait_s
        return response


def plain_refusal(error: UserError) -> HttpResponse:
    """For a request that wanted a file."""
    response = HttpResponse(str(error), status=400, content_type="text/plain; charset=utf-8")
    return error.mark(response) if isinstance(error, Busy) else response


def in_good_time(read: Callable[[], AnswerT]) -> AnswerT:
    """For a query that may have no index. If it proves long, it starts again as the site's one long read."""
    with suppress(TooSlow), time_limit(SHORT_READ_MS):
        return read()
    with long_read(), time_limit(LONG_READ_MS):
        return read()


@contextmanager
def long_read() -> Iterator[None]:
    with pglock.advisory(Lock.LONG_READ, timeout=0) as is_ours:
        if not is_ours:
            raise Busy("The site is busy with another long search or export.", wait_s=LONG_READ_MS // 1000)
        yield


@contextmanager
def time_limit(limit_ms: int) -> Iterator[None]:
    """For each query of a block that only reads."""
    try:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SELECT set_config('statement_timeout', %s, true)", [str(limit_ms)])
            yield
            # Or the limit would last as long as a transaction around this one.
            transaction.set_rollback(True)
    except OperationalError as error:
        if isinstance(error.__cause__, QueryCanceled):
            raise TooSlow from None
        raise
