"""PostgreSQL's advisory locks, for what has no row to lock. Listed together so that no two share a number."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum

from django.db import connection, transaction


class Lock(IntEnum):
    FIRST_OPERATOR = 1
    LAB_KEY = 2
    QUEUE = 3
    VIRTUAL_LAB = 4
    CATALOGUE = 5
    SUBMISSIONS = 6
    IMAGES = 7
    WATCH = 8
    NIGHTS = 9
    JUDGING = 10
    TENDING = 11
    DELIVERING = 12
    TENDING_LAB = 13
    DERIVING = 14
    WORKING_OFF = 15
    LONG_READ = 16
    DUMP_PLACE = 17
    DUMP_READER = 18


@contextmanager
def exclusively(lock: Lock) -> Iterator[None]:
    """A transaction that waits for every other one under the same lock."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [lock.value])
        yield


@contextmanager
def unless_held(lock: Lock) -> Iterator[bool]:
    """Yields whether it got the lock, without waiting. It opens no transaction, so the block may take long."""
    with ExitStack() as held:
        yield take_if_free(held, lock)


def take_if_free(held: ExitStack, lock: Lock, part: int = 0) -> bool:
    """The lock lasts until `held` or the connection is closed. Each `part`, below 2**47, is a lock of its own."""
    key = lock.value + (part << 16)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [key])
        is_ours: bool = cursor.fetchone()[0]
    if is_ours:
        held.callback(_unlock, key)
    return is_ours


def _unlock(key: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_unlock(%s)", [key])


def hold_while_connected(lock: Lock) -> None:
    """PostgreSQL lets go when the process dies, however it dies, so the lock is proof of life."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [lock.value])


def is_held_elsewhere(lock: Lock) -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [lock.value])
        return not cursor.fetchone()[0]
