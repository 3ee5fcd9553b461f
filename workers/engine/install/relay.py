"""A web server on the worker's loopback that passes on files of chosen feeds. Its client is not trusted."""

import asyncio
import random
import re
import secrets
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote
from urllib.request import HTTPRedirectHandler, Request, build_opener

import asyncssh

from backend.bench.errors import UserError
from backend.bench.units import format_bytes
from workers.engine.device import STEP_TIMEOUT_S, Device
from workers.engine.errors import Unreachable
from workers.engine.ssh.connection import Connection

MAX_FILE_BYTES = 32 * 2**20
MAX_TOTAL_BYTES = 256 * 2**20
MAX_REQUESTS = 1000
MAX_CONNECTIONS = 8
REQUEST_TIMEOUT_S = 300
SILENCE_TIMEOUT_S = 30
_SEGMENT = r"[A-Za-z0-9_][A-Za-z0-9_.+~-]{0,199}"
# No segment starts with a dot, so none climbs out of the feed.
_FILE = re.compile(rf"{_SEGMENT}(/{_SEGMENT}){{0,3}}")
# An apk feed is named by its index, which lies beside the packages.
_APK_INDEX = "/packages.adb"
# We choose, because the port must stay the same across a reconnection. These lie below the ephemeral ones.
_PORTS = range(20000, 30000)
_PORTS_TRIED = 5


class _Refused(Exception):
    pass


class Relay(ThreadingHTTPServer):
    def __init__(self, feeds: list[str], files: dict[str, bytes] | None = None) -> None:
        """`files`, by address, are served instead of upstream's. Whatever else is fetched is added to them."""
        self.files = files
        for feed in feeds:
            if not re.fullmatch(r"https?://[^/?#@]+(/[^?#]*)?", feed):
                raise UserError(
                    "A feed whose address holds a login, a query or a fragment cannot be relayed. Untick it."
                )
        # Other users of the worker and of the device can connect too, but cannot guess this.
        secret = secrets.token_hex(8)
        self._prefixes = {feed: f"/{secret}/{number}" for number, feed in enumerate(feeds)}
        self._slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._counting = threading.Lock()
        self._requests = 0
        self._sent_bytes = 0
        self.faults: list[str] = []
        """Why files could not be fetched. The device learns only a status code."""
        super().__init__(("127.0.0.1", 0), _Handler)

    def path_of(self, feed: str) -> str:
        return self._prefixes[feed] + (_APK_INDEX if feed.endswith(_APK_INDEX) else "")

    def source_of(self, path: str) -> str | None:
        for feed, prefix in self._prefixes.items():
            if file := _file_beneath(prefix, path):
                return f"{_folder_of(feed)}/{quote(file, safe='/+')}"
        return None

    def covers(self, url: str) -> bool:
        folders = [_folder_of(feed) for feed in self._prefixes]
        secured = [folder.replace("http://", "https://", 1) for folder in folders]
        return any(_file_beneath(folder, url) for folder in folders + secured)

    def count_bytes(self, count: int) -> None:
        with self._counting:
            self._sent_bytes += count
            if self._sent_bytes > MAX_TOTAL_BYTES:
                raise _Refused(f"one install may fetch only {format_bytes(MAX_TOTAL_BYTES)}")

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._requests += 1
        return self._requests <= MAX_REQUESTS and self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # A timeout on the socket alone would let a client go on for ever, a byte at a time.
        timer = threading.Timer(REQUEST_TIMEOUT_S, _hang_up, [request])
        timer.daemon = True
        timer.start()
        try:
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            timer.cancel()
            self._slots.release()


@contextmanager
def serving(feeds: list[str], files: dict[str, bytes] | None = None) -> Iterator[Relay]:
    with Relay(feeds, files) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


class _Handler(BaseHTTPRequestHandler):
    """None of the device's headers is passed on."""

    server: Relay
    timeout = SILENCE_TIMEOUT_S
    _answered = False

    def do_GET(self) -> None:
        source = self.server.source_of(self.path)
        if not source:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            self.server.count_bytes(0)
            if self.server.files and source in self.server.files:
                self._send_kept(self.server.files[source])
                return
            opener = build_opener(_RedirectsWithinFeeds(self.server))
            with opener.open(source, timeout=SILENCE_TIMEOUT_S) as response:
                self._pass_on(source, response)
        except (OSError, HTTPException, ValueError, _Refused) as error:
            self.server.faults.append(f"{source}: {str(getattr(error, 'reason', error))[:300]}")
            if not self._answered:
                missing = isinstance(error, HTTPError) and error.code == HTTPStatus.NOT_FOUND
                self.send_error(HTTPStatus.NOT_FOUND if missing else HTTPStatus.BAD_GATEWAY)

    def log_message(self, format: str, *args: Any) -> None:
        """What a device sends stays out of the worker's log."""

    def _begin(self, length: int | None) -> None:
        self._answered = True
        self.send_response(HTTPStatus.OK)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def _send_kept(self, content: bytes) -> None:
        self.server.count_bytes(len(content))
        self._begin(len(content))
        self.wfile.write(content)

    def _pass_on(self, source: str, response: HTTPResponse) -> None:
        too_large = _Refused(f"it is larger than {format_bytes(MAX_FILE_BYTES)}")
        if (response.length or 0) > MAX_FILE_BYTES:
            raise too_large
        self._begin(response.length)
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        content = bytearray()
        while chunk := response.read1(65536):
            content += chunk
            if len(content) > MAX_FILE_BYTES:
                raise too_large
            if time.monotonic() > deadline:
                raise _Refused(f"it took more than {REQUEST_TIMEOUT_S} s")
            self.server.count_bytes(len(chunk))
            self.wfile.write(chunk)
        # A length that is left means that the file was cut off.
        if self.server.files is not None and not response.length:
            self.server.files[source] = bytes(content)


class _RedirectsWithinFeeds(HTTPRedirectHandler):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    def redirect_request(
        self, req: Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> Request | None:
        # The base class would read the body, however long it is.
        fp.close()
        if not self._relay.covers(newurl):
            raise _Refused(f"it redirects to {newurl[:200]}, outside the ticked feeds")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _folder_of(feed: str) -> str:
    return feed.removesuffix(_APK_INDEX).rstrip("/")


def _file_beneath(folder: str, address: str) -> str | None:
    if not address.startswith(f"{folder}/"):
        return None
    file = unquote(address.removeprefix(folder).lstrip("/"))
    return file if _FILE.fullmatch(file) else None


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Forward:
    """Brings the relay to a port on the device's loopback, through the SSH connection."""

    def __init__(self, connection: Connection, relay: Relay, feeds: list[str]) -> None:
        self.feeds = feeds
        self.faults = relay.faults
        self._connection = connection
        self._relay = relay
        self._port = 0
        self._client: asyncssh.SSHClientConnection | None = None
        self._listener: asyncssh.SSHListener | None = None

    def address_of(self, feed: str) -> str:
        """As the device sees it."""
        return f"http://127.0.0.1:{self._port}{self._relay.path_of(feed)}"

    async def open(self) -> None:
        for self._port in random.sample(_PORTS, _PORTS_TRIED):
            if await self._listen():
                return
        raise UserError(
            f"{self._connection.name} does not forward a port, so feeds cannot be relayed. Allow remote port "
            "forwarding in its SSH server (Dropbear: no -k; OpenSSH: AllowTcpForwarding) and for this key, or "
            "give it internet access, so that it needs no relay."
        )

    async def restore(self) -> None:
        """A forward ends with its connection. The old one may hold the port for a while, so call this often."""
        if self._client and self._client.is_closed():
            with suppress(Unreachable):
                await self._listen()

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    async def _listen(self) -> bool:
        client = await self._connection.client()
        try:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                self._listener = await client.forward_remote_port(
                    "127.0.0.1", self._port, "127.0.0.1", self._relay.server_port
                )
        except (asyncssh.ChannelListenError, asyncssh.Error, OSError):
            return False
        self._client = client
        return True


@asynccontextmanager
async def relayed(device: Device, feeds: list[str], files: dict[str, bytes] | None) -> AsyncIterator[Forward]:
    feeds = list(dict.fromkeys(feeds))
    with serving(feeds, files) as relay, closing(Forward(device.connection, relay, feeds)) as forward:
        await forward.open()
        device.note("Relaying these feeds:", "\n".join(feeds))
        yield forward
