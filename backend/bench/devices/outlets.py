"""A smart plug's outlet, and the HTTP requests that switch it."""

from typing import Literal
from urllib.parse import quote, urlencode, urlsplit

from pydantic import ConfigDict

from backend.bench.schema import Strict

# A Shelly switches itself back on this long after we should have.
TIMER_MARGIN_S = 5


class Outlet(Strict):
    model_config = ConfigDict(hide_input_in_errors=True)

    kind: Literal["tasmota", "shelly-1", "shelly-2", "off-and-on", "cycle"]
    url: str
    """Of the plug itself. For the last two kinds, the URL that switches it off."""
    on_url: str = ""
    number: int = 1
    method: Literal["GET", "POST", "PUT"] = "GET"
    user: str = ""
    password: str = ""

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("kind", self.kind)]

    @property
    def is_known_kind(self) -> bool:
        return self.kind not in ("off-and-on", "cycle")

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def is_same_as(self, other: "Outlet") -> bool:
        """Where it cannot be told which outlet of a strip a URL means, it may be any."""
        mine, theirs = urlsplit(self.url), urlsplit(other.url)
        if (mine.hostname, mine.port or 80) != (theirs.hostname, theirs.port or 80):
            return False
        if self.is_known_kind != other.is_known_kind:
            return True
        return self.number == other.number if self.is_known_kind else mine[2:4] == theirs[2:4]

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        word, timer_s = "on" if on else "off", off_s + TIMER_MARGIN_S
        query: dict[str, object]
        if self.kind == "tasmota":
            login = {"user": self.user or "admin", "password": self.password} if self.password else {}
            path, query = "cm", {**login, "cmnd": f"Power{self.number} {word}"}
        elif self.kind == "shelly-1":
            path, query = f"relay/{self.number - 1}", {"turn": word} | ({} if on else {"timer": timer_s})
        elif self.kind == "shelly-2":
            path, query = "rpc/Switch.Set", {"id": self.number - 1, "on": str(on).lower()}
            query |= {} if on else {"toggle_after": timer_s}
        else:
            return self.on_url if on else self.url
        return f"{self.url.rstrip('/')}/{path}?{urlencode(query, quote_via=quote)}"

    def is_confirmed_by(self, answer: object, *, on: bool) -> bool:
        """Tasmota answers 200 to a command that it does not know, and some versions to a wrong password."""
        said = answer if isinstance(answer, dict) else {}
        if self.kind == "tasmota":
            return said.get(f"POWER{self.number}", said.get("POWER")) == ("ON" if on else "OFF")
        if self.kind == "shelly-1":
            return said.get("ison") is on
        return "was_on" in said if self.kind == "shelly-2" else True
