"""Plugs that run Tasmota."""

import socket

from backend.health.power.http import SmartPlug


class Tasmota(SmartPlug):
    kind = "tasmota"
    title = "Tasmota"
    why_it_hangs_up = (
        "The plug hung up without an answer. If it is behind NAT or a proxy, enter `SetOption128 1` "
        "in its console."
    )

    def url_to_switch(self, *, on: bool, off_s: int) -> str:
        login = {"user": self.user or "admin", "password": self.password} if self.password else {}
        return self.url_of("cm", {**login, "cmnd": f"Power{self.number} {'on' if on else 'off'}"})

    def headers(self, connected: socket.socket) -> dict[str, str]:
        """With SetOption128 0 it obeys only its own pages, known by its address and by no name from DNS."""
        return {"Referer": f"http://{connected.getpeername()[0]}/"}

    def is_confirmed_by(self, answer: dict[str, object], *, on: bool) -> bool:
        """It answers 200 to a command that it does not know, and some versions to a wrong password."""
        return answer.get(f"POWER{self.number}", answer.get("POWER")) == ("ON" if on else "OFF")


SWITCHES = [Tasmota]
