"""Answers the requests that read an upload, one at a time, in a process of its own.

There they take no page's thread or GIL, and their memory goes back to the system.
"""

import asyncio
import fcntl
import io
import logging
import os
import resource
import signal
import socket
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from backend.common.refusals import Refusal
from backend.web.exchange import Answer, Application, Environ, call, next_piece

# OpenWrt's wget gives up after 30 s.
LONGEST_WAIT_S = 25
LONGEST_READING_S = 120
NICENESS = 5
KEPT_GROWTH_KB = 100_000

logger = logging.getLogger(__name__)
# Each byte is a slot to read in. Made before gunicorn forks, so that all web processes share them.
_SLOTS = os.memfd_create("upload-slots")


class UploadReader:
    """A process with threads cannot fork safely. So a helper, which is forked before any, forks the readers."""

    def __init__(self, application: Application, *, slot: int, unwanted: Iterable[Any]) -> None:
        self.thread = ThreadPoolExecutor(1)
        self._pipe: Connection | None = None
        self._turns: dict[asyncio.Event, str] = {}
        self._spent_s: defaultdict[str, float] = defaultdict(float)
        self._orders, helpers_end = socket.socketpair()
        self._helper = _fork(_help, helpers_end, [self._orders, *unwanted], application, slot)
        helpers_end.close()

    def can_fork(self) -> bool:
        with suppress(ChildProcessError):
            return os.waitpid(self._helper, os.WNOHANG) == (0, 0)
        return False

    @asynccontextmanager
    async def turn(self, address: str) -> AsyncIterator[None]:
        """Next is the address that has spent the least time here, waiting or being read, since the queue was empty."""
        ours = asyncio.Event()
        if not self._turns:
            ours.set()
        self._turns[ours] = address
        began = time.monotonic()
        try:
            try:
                async with asyncio.timeout(LONGEST_WAIT_S):
                    await ours.wait()
            except TimeoutError:
                raise Refusal("The site is busy reading other uploads, and has changed nothing.") from None
            yield
        finally:
            del self._turns[ours]
            self._spent_s[address] += time.monotonic() - began
            if not self._turns:
                self._spent_s.clear()
            elif ours.is_set():
                min(self._turns, key=lambda each: self._spent_s[self._turns[each]]).set()

    def answer(self, environ: Environ, body: bytes | None) -> Answer:
        """Call it in `thread`."""
        is_spent = True
        try:
            # An idle reader has nothing to say, unless it has died.
            if self._pipe is None or self._pipe.poll():
                self._pipe, readers_end = Pipe()
                with readers_end:
                    socket.send_fds(self._orders, [b"."], [readers_end.fileno()])
            self._pipe.send((environ, body))
            reply: tuple[Answer, bool, bool] = self._pipe.recv()
            answer, has_more, is_spent = reply
            if has_more:
                # The stream keeps this reader.
                answer.rest, self._pipe = iter(self._pipe.recv_bytes, b""), None
            return answer
        except (EOFError, OSError):
            logger.error("The process that reads uploads ended before it answered")
            raise Refusal("The site could not finish reading this upload.") from None
        finally:
            if is_spent and self._pipe:
                self._pipe.close()
                self._pipe = None


def _fork(work: Callable[..., None], *arguments: Any) -> int:
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
    except (EOFError, ConnectionError):
        pass  # the web process is done with it
    except Exception:
        logger.exception("The process that reads uploads failed")
    finally:
        os._exit(0)


def _help(orders: socket.socket, unwanted: list[Any], application: Application, slot: int) -> None:
    for each in unwanted:
        each.close()
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # gunicorn's
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.nice(NICENESS)
    while descriptors := socket.recv_fds(orders, 1, 1)[1]:
        with Connection(descriptors[0]) as pipe:
            _fork(_read, pipe, orders, application, slot)


def _read(pipe: Connection, orders: socket.socket, application: Application, slot: int) -> None:
    orders.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    most_kb = _peak_kb() + KEPT_GROWTH_KB
    is_spent = False
    while not is_spent:
        environ, body = pipe.recv()
        with ExitStack() as closing:
            with _working(slot):
                answer = call(application, environ, None if body is None else io.BytesIO(body), closing)
            has_more = bool(answer.rest)
            is_spent = has_more or _peak_kb() > most_kb
            pipe.send((replace(answer, rest=None), has_more, is_spent))
            while has_more:
                with _working(slot):
                    piece = next_piece(answer)
                pipe.send_bytes(piece)
                has_more = bool(piece)


@contextmanager
def _working(slot: int) -> Iterator[None]:
    """A failure ends the process, and so frees the slot too."""
    fcntl.lockf(_SLOTS, fcntl.LOCK_EX, 1, slot)
    signal.alarm(LONGEST_READING_S)
    yield
    signal.alarm(0)
    fcntl.lockf(_SLOTS, fcntl.LOCK_UN, 1, slot)


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
