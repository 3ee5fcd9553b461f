"""Switches a smart plug over HTTP. No message here holds a URL, or anything that the plug said.

It uses http.client, which knows no proxies or redirects, and lets us look at the lease between connecting
and sending.
"""

import base64
import hashlib
import http.client
import json
import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import urlsplit
from urllib.request import parse_http_list, parse_keqv_list

from backend.bench.devices.outlets import Outlet
from backend.bench.errors import UserError

DEADLINE_S = 10
MAX_ANSWER_BYTES = 16 * 1024


class PlugFailed(UserError):
    pass


def switch(
    outlet: Outlet, *, on: bool, off_s: int = 0, before_sending: Callable[[], None] = lambda: None
) -> None:
    """Blocks. `before_sending` may raise, to call it off."""
    url = outlet.url_to_switch(on=on, off_s=off_s)
    method = "GET" if outlet.is_known_kind else outlet.method
    headers = {}
    if outlet.password and outlet.kind not in ("tasmota", "shelly-2"):
        login = f"{outlet.user or 'admin'}:{outlet.password}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    status, challenge, body = _ask(method, url, headers, before_sending, is_tasmota=outlet.kind == "tasmota")
    if status == 401 and outlet.password and outlet.kind == "shelly-2":
        headers["Authorization"] = _digest(challenge, url, outlet.password)
        status, _, body = _ask(method, url, headers, before_sending)
    if status in (401, 403):
        raise PlugFailed("The plug refused the user name or password.")
    if not 200 <= status < 300:
        raise PlugFailed(
            f"The plug answered {status}." + " Redirects are not followed." * (300 <= status < 400)
        )
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        answer = None
    if not outlet.is_confirmed_by(answer, on=on):
        raise PlugFailed(
            f"The plug did not confirm that it is {'on' if on else 'off'}. Check its kind, outlet and password."
        )


def _ask(
    method: str,
    url: str,
    headers: dict[str, str],
    before_sending: Callable[[], None],
    *,
    is_tasmota: bool = False,
) -> tuple[int, str, bytes]:
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    is_late = threading.Event()

    def hang_up(connected: socket.socket) -> None:
        """A timeout alone starts afresh with each byte of a trickle."""
        is_late.set()
        with suppress(OSError):
            connected.shutdown(socket.SHUT_RDWR)

    try:
        with closing(kind(parts.netloc, timeout=DEADLINE_S)) as connection:
            connection.connect()
            if is_tasmota:
                # With SetOption128 0 it obeys only its own pages, known by its address and by no name from DNS.
                headers = headers | {"Referer": f"http://{connection.sock.getpeername()[0]}/"}
            timer = threading.Timer(DEADLINE_S, hang_up, [connection.sock])
            timer.start()
            try:
                before_sending()
                connection.request(method, _target(url), headers=headers)
                with connection.getresponse() as response:
                    # `read` would ignore its limit after a chunk whose length is negative.
                    body = bytearray(MAX_ANSWER_BYTES)
                    del body[response.readinto(body) :]
            finally:
                timer.cancel()
    except ssl.SSLError:
        raise PlugFailed("TLS to the plug failed. Check its certificate.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        if is_tasmota and isinstance(error, ConnectionResetError) and not is_late.is_set():
            raise PlugFailed(
                "The plug hung up without an answer. If it is behind NAT or a proxy, enter `SetOption128 1` "
                "in its console."
            ) from None
        if not (is_late.is_set() or isinstance(error, TimeoutError)):
            raise PlugFailed("The plug cannot be reached, or its answer was not HTTP.") from None
    else:
        if not is_late.is_set():
            return response.status, response.getheader("WWW-Authenticate", ""), bytes(body)
    raise PlugFailed(f"The plug did not answer within {DEADLINE_S} s.")


def _target(url: str) -> str:
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def _digest(challenge: str, url: str, password: str) -> str:
    """RFC 7616 as a Shelly has it: SHA-256, and the user `admin`. requests would read its 401 without a cap."""

    def hashed(*words: str) -> str:
        return hashlib.sha256(":".join(words).encode()).hexdigest()

    try:
        given = parse_keqv_list(parse_http_list(challenge.removeprefix("Digest ")))
        realm, nonce = given["realm"], given["nonce"]
    except (ValueError, LookupError):
        raise PlugFailed(
            "The plug asks for another kind of login than a Shelly does. Check its kind."
        ) from None
    target, own_nonce, count = _target(url), secrets.token_hex(8), "00000001"
    proof = hashed(hashed("admin", realm, password), nonce, count, own_nonce, "auth", hashed("GET", target))
    return (
        f'Digest username="admin", realm="{realm}", nonce="{nonce}", uri="{target}", algorithm=SHA-256, '
        f'response="{proof}", qop=auth, nc={count}, cnonce="{own_nonce}"'
    )
