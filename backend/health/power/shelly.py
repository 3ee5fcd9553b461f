"""Shelly's plugs, which count their outlets from 0."""

import hashlib
import secrets
import socket
from urllib.request import parse_http_list, parse_keqv_list

from backend.health.power.contract import SwitchFailed
from backend.health.power.http import SmartPlug

# A Shelly switches itself back on this long after we should have.
TIMER_MARGIN_S = 5


class Shelly1(SmartPlug):
    kind = "shelly-1"
    title = "Shelly, first generation"

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        query = {"turn": "on"} if on else {"turn": "off", "timer": str(off_s + TIMER_MARGIN_S)}
        return self.url_of(f"relay/{self.number - 1}", query)

    def is_confirmed_by(self, answer: dict[str, object], *, on: bool) -> bool:
        return answer.get("ison") is on


class Shelly2(SmartPlug):
    kind = "shelly-2"
    title = "Shelly, second generation or later"

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        query = {"on": "true"} if on else {"on": "false", "toggle_after": str(off_s + TIMER_MARGIN_S)}
        return self.url_of("rpc/Switch.Set", {"id": str(self.number - 1), **query})

    def headers(self, connected: socket.socket) -> dict[str, str]:
        return {}

    def answer_to(self, challenge: str, target: str) -> str:
        """RFC 7616 as a Shelly has it: SHA-256, and the user `admin`. requests would read its 401 without a cap."""
        try:
            given = parse_keqv_list(parse_http_list(challenge.removeprefix("Digest ")))
            realm, nonce = given["realm"], given["nonce"]
        except (ValueError, LookupError):
            raise SwitchFailed(
                "The plug asks for another kind of login than a Shelly does. Check its kind."
            ) from None
        own_nonce, count, login = secrets.token_hex(8), "00000001", _hashed("admin", realm, self.password)
        proof = _hashed(login, nonce, count, own_nonce, "auth", _hashed("GET", target))
        return (
            f'Digest username="admin", realm="{realm}", nonce="{nonce}", uri="{target}", algorithm=SHA-256, '
            f'response="{proof}", qop=auth, nc={count}, cnonce="{own_nonce}"'
        )

    def is_confirmed_by(self, answer: dict[str, object], *, on: bool) -> bool:
        return "was_on" in answer


def _hashed(*words: str) -> str:
    return hashlib.sha256(":".join(words).encode()).hexdigest()


SWITCHES = [Shelly1, Shelly2]
