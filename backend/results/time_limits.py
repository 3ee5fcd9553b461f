"""Keeps what anyone may ask for from tying up the database or the web's threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import pglock
from django.db import OperationalError, connection, transaction
from psycopg.errors import QueryCanceled

from backend.bench.errors import UserError
from backend.common.locks import Lock
from backend.common.refusals import Refusal

SHORT_READ_MS = 500
LONG_READ_MS = 10_000

AnswerT = TypeVar("AnswerT")


class TooSlow(UserError):
    def __init__(self) -> None:
        super().__init__("This search takes too long. Add a model to it, or take the open-data dump.")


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
            raise Refusal("The site is busy with another long search or export.", wait_s=LONG_READ_MS // 1000)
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
