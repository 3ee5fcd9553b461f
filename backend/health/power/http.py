"""What switches that speak HTTP share.

It uses http.client, which knows no proxies or redirects, and lets us look at the lease between connecting
and sending.
"""

import base64
import http.client
import json
import socket
import ssl
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import ClassVar
from urllib.parse import quote, urlencode, urlsplit

from pydantic import Field

from backend.common.http import split_url
from backend.health.power.contract import Switch, SwitchFailed

DEADLINE_S = 10
MAX_ANSWER_BYTES = 16 * 1024
_UNREACHABLE = "The plug cannot be reached, or its answer was not HTTP."


class HttpSwitch(Switch):
    why_it_hangs_up: ClassVar[str] = _UNREACHABLE

    url: str = Field(
        title="URL",
        max_length=1000,
        description="Of a Tasmota or Shelly plug, just `http://` and its address. Of another, the URL that "
        "switches it off, or off and on.",
    )
    user: str = Field(default="", max_length=100, description="`admin` if empty.")
    password: str = Field(
        default="",
        max_length=200,
        description="If the plug has one.",
        json_schema_extra={"format": "password"},
    )

    @abstractmethod
    def url_to_switch(self, *, on: bool, off_s: int) -> str: ...

    def headers(self, connected: socket.socket) -> dict[str, str]:
        login = base64.b64encode(f"{self.user or 'admin'}:{self.password}".encode()).decode()
        return {"Authorization": f"Basic {login}"} if self.password else {}

    def answer_to(self, challenge: str, target: str) -> str | None:
        """The Authorization header for a second try, after a 401."""
        return None

    def is_confirmed_by(self, answer: dict[str, object], *, on: bool) -> bool:
        return True

    @property
    def location(self) -> str:
        return urlsplit(self.url).netloc

    def errors(self) -> dict[str, str]:
        errors = url_errors("url", self.url)
        if self.user and not self.password:
            errors["password"] = "Give the password too, or leave the user empty."
        return errors

    def is_same_as(self, other: Switch) -> bool:
        if not isinstance(other, HttpSwitch):
            return False
        mine, theirs = urlsplit(self.url), urlsplit(other.url)
        is_same_port = mine.port == theirs.port or {mine.port, theirs.port} <= {None, 80, 443}
        if mine.hostname != theirs.hostname or not is_same_port:
            return False
        if isinstance(self, SmartPlug) and isinstance(other, SmartPlug):
            return self.number == other.number
        # It cannot be told which numbered outlet of a strip a whole URL means.
        return isinstance(self, SmartPlug) or isinstance(other, SmartPlug) or mine[2:4] == theirs[2:4]

    def set_power(
        self, *, on: bool, off_s: int = 0, before_sending: Callable[[], None] = lambda: None
    ) -> None:
        url = self.url_to_switch(on=on, off_s=off_s)
        status, challenge, body = self._ask(url, {}, before_sending)
        if status == 401 and self.password and (proof := self.answer_to(challenge, _target(url))):
            status, _, body = self._ask(url, {"Authorization": proof}, before_sending)
        if status in (401, 403):
            raise SwitchFailed("The plug refused the user name or password.")
        if not 200 <= status < 300:
            raise SwitchFailed(
                f"The plug answered {status}." + " Redirects are not followed." * (300 <= status < 400)
            )
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if not self.is_confirmed_by(answer if isinstance(answer, dict) else {}, on=on):
            raise SwitchFailed(
                f"The plug did not confirm that it is {'on' if on else 'off'}. Check its kind, outlet and password."
            )

    def _ask(
        self, url: str, headers: dict[str, str], before_sending: Callable[[], None]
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
                headers = self.headers(connection.sock) | headers
                timer = threading.Timer(DEADLINE_S, hang_up, [connection.sock])
                timer.start()
                try:
                    before_sending()
                    connection.request(getattr(self, "method", "GET"), _target(url), headers=headers)
                    with connection.getresponse() as response:
                        # `read` would ignore its limit after a chunk whose length is negative.
                        body = bytearray(MAX_ANSWER_BYTES)
                        del body[response.readinto(body) :]
                finally:
                    timer.cancel()
        except ssl.SSLError:
            raise SwitchFailed("TLS to the plug failed. Check its certificate.") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            if not (is_late.is_set() or isinstance(error, TimeoutError)):
                has_hung_up = isinstance(error, ConnectionResetError)
                raise SwitchFailed(self.why_it_hangs_up if has_hung_up else _UNREACHABLE) from None
        else:
            if not is_late.is_set():
                return response.status, response.getheader("WWW-Authenticate", ""), bytes(body)
        raise SwitchFailed(f"The plug did not answer within {DEADLINE_S} s.")


class SmartPlug(HttpSwitch):
    """Its firmware is known, so its address and the outlet's number give the URLs."""

    number: int = Field(
        default=1, title="Outlet", ge=1, le=32, description="Counted from 1, also on a Shelly."
    )

    def url_of(self, path: str, query: Mapping[str, str]) -> str:
        return f"{self.url.rstrip('/')}/{path}?{urlencode(query, quote_via=quote)}"

    @property
    def location(self) -> str:
        return f"{super().location}, outlet {self.number}"

    def errors(self) -> dict[str, str]:
        errors = super().errors()
        if "url" not in errors and _target(self.url).strip("/"):
            errors["url"] = "Give only `http://` and the plug's address. tunnelbench adds the rest."
        return errors


def url_errors(setting: str, url: str) -> dict[str, str]:
    if not (parts := split_url(url)):
        return {setting: "Start with `http://` or `https://`, and then the plug's address."}
    if "@" in parts.netloc:
        return {setting: "Put the user and the password in their own fields."}
    if not (url.isascii() and url.isprintable()) or " " in url or "#" in url:
        return {setting: "Write a space as `%20`, and encode `#` and letters beyond ASCII likewise."}
    return {}


def _target(url: str) -> str:
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
