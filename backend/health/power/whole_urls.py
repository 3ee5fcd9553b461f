"""Any other plug, by the whole URLs that switch it."""

from typing import Literal

from pydantic import Field

from backend.health.power.http import HttpSwitch, url_errors

Method = Literal["GET", "POST", "PUT"]


class OffAndOn(HttpSwitch):
    kind = "off-and-on"
    title = "Other: one URL for off, one for on"

    on_url: str = Field(default="", title="URL that switches it on", max_length=1000)
    method: Method = "GET"

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        return self.on_url if on else self.url

    def errors(self) -> dict[str, str]:
        if self.on_url in ("", self.url):
            own = {"on_url": "Give the URL that switches it on. It must differ from the one for off."}
        else:
            own = url_errors("on_url", self.on_url)
        return super().errors() | own


class Cycle(HttpSwitch):
    kind = "cycle"
    title = "Other: one URL that does both"
    turns_on_by_itself = True

    method: Method = "GET"

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        return self.url


SWITCHES = [OffAndOn, Cycle]
