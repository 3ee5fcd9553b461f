"""Waits for visitors in the event loop, so that a page's thread only ever works.

Django's own ASGI handler will not do: it stores a body of any size before a view sees it, holds a whole dump in
memory, and opens a database connection for each request.
"""

import asyncio
import io
import logging
import re
import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from http import HTTPStatus
from typing import IO, Any, TypeVar
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.db import connections
from django.http import HttpRequest
from django.urls import reverse

from backend.bench.uploads import limits
from backend.common import logs
from backend.common.addresses import client_address
from backend.common.installation import paths
from backend.common.refusals import Refusal
from backend.web import disk
from backend.web.capacity import Capacity
from backend.web.exchange import (
    PIECE_BYTES,
    REQUEST_ID,
    SMALL_BYTES,
    Answer,
    Application,
    Environ,
    call,
    next_piece,
)
from backend.web.upload_reader import UploadReader

THREADS = 4
BODY_PAUSE_S = 30
SLOWEST_BODY_BYTES_PER_S = 2000
LINGER_S = 10
LONGEST_LOGGED_PATH = 300
# Machines ask for these every few seconds, so only a failure is news.
PROBES = ("/healthz", "/readyz", "/metrics")
# Whatever is about one submission, or all of an account's, loads uploads or their reports.
_ALWAYS_READS = re.compile(r"/(api/v1/)?(submissions|moderation)/[^/]{32}|/accounts/export/")
_READS_ON_POST = ("/submit/", "/api/v1/submissions", "/accounts/delete/")

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
ResultT = TypeVar("ResultT")
logger = logging.getLogger(__name__)


def reads_an_upload(method: str, path: str) -> bool:
    return bool(_ALWAYS_READS.match(path)) or (method == "POST" and path in _READS_ON_POST)


class Gateway:
    """The ASGI application of one web process."""

    def __init__(self, application: Application, reader: UploadReader) -> None:
        self.application, self.reader = application, reader
        # Each is an executor of its own, since an answer must go on in the thread that began it.
        self.threads: asyncio.LifoQueue[ThreadPoolExecutor] = asyncio.LifoQueue()
        for _ in range(THREADS):
            self.threads.put_nowait(ThreadPoolExecutor(1))
        self.bodies = Capacity("uploads", total=192 * 2**20, share=48 * 2**20)
        self.answers = Capacity("large downloads", total=128 * 2**20, share=32 * 2**20)
        self.streams = Capacity("long downloads", total=4, share=2)
        self.exports = Capacity("exports of accounts", total=1, share=1)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await _Request(self, scope, receive, send).serve()
        else:
            await send({"type": "websocket.close"})


class _Request:
    def __init__(self, gateway: Gateway, scope: Message, receive: Receive, send: Send) -> None:
        self._gateway, self._receive, self._send = gateway, receive, send
        self._environ = _environ(scope)
        self._method, self._path = scope["method"], _path(scope).decode(errors="replace")
        self._stated_bytes = int(self._environ.get("CONTENT_LENGTH") or 0)
        self._has_more = bool(self._stated_bytes) or "HTTP_TRANSFER_ENCODING" in self._environ
        # 499 is nginx's status for a visitor who left before the answer.
        self._status, self._sent_bytes = 499, 0
        self._stream_thread: ThreadPoolExecutor | None = None

    async def serve(self) -> None:
        began = time.monotonic()
        try:
            with ExitStack() as held:
                await self._deliver(await self._answer_or_refusal(held))
        except Exception:
            self._status = HTTPStatus.INTERNAL_SERVER_ERROR
            raise
        finally:
            self._log(time.monotonic() - began)
        # Closing on unread bytes resets the connection, and the visitor may then never see the answer.
        if self._has_more:
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_S):
                    while (await self._receive()).get("more_body"):
                        pass

    def _log(self, duration_s: float) -> None:
        """Leaves out the query, the headers and the visitor's address."""
        if self._status != HTTPStatus.OK or self._path not in PROBES:
            fields = {
                "method": self._method,
                "path": self._path[:LONGEST_LOGGED_PATH],
                "status": int(self._status),
                "duration_ms": round(duration_s * 1000, 1),
                "size_bytes": self._sent_bytes,
                "request_id": self._environ[REQUEST_ID],
            }
            logging.getLogger("backend.requests").info("request", extra={logs.FIELDS: fields})

    @cached_property
    def _address(self) -> str:
        request = HttpRequest()
        request.META = self._environ
        return client_address(request)

    async def _answer_or_refusal(self, held: ExitStack) -> Answer:
        try:
            answer = await self._answer(held)
            if len(answer.content) > SMALL_BYTES:
                # What has been done must be told.
                self._gateway.answers.take(
                    held, self._address, len(answer.content), by_force=self._method != "GET"
                )
            return answer
        except Refusal as refusal:
            held.close()
            response = refusal.response(self._path)
            return Answer(
                response.status_code, [*response.items()], b"" if self._method == "HEAD" else response.content
            )

    async def _answer(self, held: ExitStack) -> Answer:
        if self._stated_bytes > limits.UPLOAD_BYTES:
            early = await self._ask_django(None, held)
            if early.status != HTTPStatus.CONTINUE:
                return early
        with ExitStack() as body_held:
            return await self._ask_django(await self._body(body_held), held)

    async def _body(self, held: ExitStack) -> IO[bytes]:
        if not self._has_more:
            return io.BytesIO()
        # Its view has by now checked that an operator sends it, and its size.
        if self._stated_bytes > limits.UPLOAD_BYTES and self._path == reverse("image_add"):
            with disk.refusal_if_full():
                # Not in the system's folder for temporary files, which is often memory.
                file = held.enter_context(tempfile.TemporaryFile(dir=paths.home()))  # noqa: SIM115
                return await self._read_into(file, self._stated_bytes, None)
        return await self._read_into(io.BytesIO(), settings.DATA_UPLOAD_MAX_MEMORY_SIZE, held)

    async def _read_into(self, body: IO[bytes], most_bytes: int, held: ExitStack | None) -> IO[bytes]:
        loop = asyncio.get_running_loop()
        deadline, paid_bytes = loop.time() + BODY_PAUSE_S, SMALL_BYTES
        while self._has_more and max(self._stated_bytes, body.tell()) <= most_bytes:
            message = {}
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    message = await self._receive()
            if message.get("type") != "http.request":
                raise Refusal("The request came too slowly, and nothing of it was stored.", 408)
            self._has_more = message["more_body"]
            body.write(message["body"])
            earned_s = len(message["body"]) / SLOWEST_BODY_BYTES_PER_S
            deadline = min(deadline + earned_s, loop.time() + BODY_PAUSE_S)
            if held and body.tell() > paid_bytes:
                owed_bytes = max(body.tell() - paid_bytes, PIECE_BYTES)
                self._gateway.bodies.take(held, self._address, owed_bytes)
                paid_bytes += owed_bytes
        if max(self._stated_bytes, body.tell()) > most_bytes:
            raise Refusal("The request is too large, and nothing of it was stored.", 413)
        # OpenWrt's wget posts in chunks, with no length, and Django would take that for an empty body.
        self._environ["CONTENT_LENGTH"] = str(body.tell())
        body.seek(0)
        return body

    async def _ask_django(self, body: IO[bytes] | None, held: ExitStack) -> Answer:
        if reads_an_upload(self._method, self._path):
            return await self._ask_reader(body, held)
        gateway = self._gateway
        thread, closing = await gateway.threads.get(), ExitStack()
        try:
            answer = await _run(thread, call, gateway.application, self._environ, body, closing)
            if answer.rest:
                gateway.streams.take(held, self._address)
                # The stream keeps this thread, and the pages get a new one.
                self._stream_in(thread, held)
                held.callback(thread.submit, connections.close_all)
                held.callback(thread.submit, _close, closing)
                thread, closing = ThreadPoolExecutor(1), ExitStack()
            return answer
        finally:
            thread.submit(_close, closing)
            gateway.threads.put_nowait(thread)

    async def _ask_reader(self, body: IO[bytes] | None, held: ExitStack) -> Answer:
        reader = self._gateway.reader
        async with reader.turn(self._address):
            answer = await _run(reader.thread, reader.answer, self._environ, body.read() if body else None)
        if answer.rest:
            # Dropping it ends the process that makes it.
            held.callback(setattr, answer, "rest", None)
            self._gateway.exports.take(held, self._address)
            self._stream_in(ThreadPoolExecutor(1), held)
        return answer

    def _stream_in(self, thread: ThreadPoolExecutor, held: ExitStack) -> None:
        self._stream_thread = thread
        held.callback(thread.shutdown, wait=False)

    async def _deliver(self, answer: Answer) -> None:
        self._status = answer.status
        headers = [*answer.headers, *[("Connection", "close")] * self._has_more]
        encoded = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
        await self._send({"type": "http.response.start", "status": answer.status, "headers": encoded})
        if answer.rest and self._stream_thread:
            content = answer.content
            while content:
                await self._write(content, is_last=False)
                content = await _run(self._stream_thread, next_piece, answer)
            await self._write(b"", is_last=True)
        else:
            await self._write(answer.content, is_last=True)

    async def _write(self, content: bytes, *, is_last: bool) -> None:
        for start in range(0, len(content) or 1, PIECE_BYTES):
            piece = content[start : start + PIECE_BYTES]
            has_more = not is_last or start + PIECE_BYTES < len(content)
            await self._send({"type": "http.response.body", "body": piece, "more_body": has_more})
            self._sent_bytes += len(piece)


async def _run(thread: ThreadPoolExecutor, work: Callable[..., ResultT], *arguments: Any) -> ResultT:
    """A visitor who leaves does not stop the work, so what it holds stays taken until it ends."""
    running = asyncio.wrap_future(thread.submit(work, *arguments))
    try:
        return await asyncio.shield(running)
    finally:
        if not running.done():
            await asyncio.gather(running, return_exceptions=True)


def _close(closing: ExitStack) -> None:
    try:
        closing.close()
    except Exception:
        logger.exception("An answer could not be closed")


def _path(scope: Message) -> bytes:
    """A proxy may send the whole URL, which gunicorn's ASGI worker passes on as the path."""
    return unquote_to_bytes(re.sub(rb"(?i)^https?://[^/]*/?", b"/", scope["raw_path"]))


def _environ(scope: Message) -> Environ:
    environ: Environ = {}
    for name, value in scope["headers"]:
        key = name.decode("latin-1").upper().replace("-", "_")
        if key not in ("CONTENT_LENGTH", "CONTENT_TYPE"):
            key = f"HTTP_{key}"
        text = value.decode("latin-1")
        environ[key] = f"{environ[key]},{text}" if key in environ else text
    host, port = scope["server"] or ("localhost", 0)
    return environ | {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": _path(scope).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "REMOTE_ADDR": (scope["client"] or [""])[0],
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "wsgi.url_scheme": scope["scheme"],
        REQUEST_ID: secrets.token_hex(8),
    }
