"""The command lines of the programs that make traffic."""

import math
from dataclasses import dataclass
from typing import Literal

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.needs import IPERF2, IPERF3, Program, is_met
from backend.bench.paths import Path
from backend.bench.paths.addresses import Address
from backend.bench.plans import Traffic
from backend.bench.steps import Command, command

PING_PAYLOAD_BYTES = 56
SEARCH_PAYLOAD_BYTES = 64
TCP_TIMESTAMP_BYTES = 12
# These bound what is written to a router's RAM.
MAX_INTERVALS = 120
MAX_PINGS = 600
_TRANSPORT_HEADER_BYTES = {"tcp": 20 + TCP_TIMESTAMP_BYTES, "udp": 8, "icmp": 8}


def header_bytes(protocol: Literal["tcp", "udp", "icmp"], ip_version: int | None) -> int:
    """Between an IP packet's start and its payload."""
    return (40 if ip_version == 6 else 20) + _TRANSPORT_HEADER_BYTES[protocol]


def choose_generator(path: Path) -> Program:
    return generator_for([path.facts[path.source_place], path.facts[path.destination_place]])


def generator_for(ends: list[Facts]) -> Program:
    """iperf3, unless only iperf 2 is on both ends. The two cannot talk to each other."""
    return next((each for each in (IPERF3, IPERF2) if all(is_met(each, end) for end in ends)), IPERF3)


def cannot_send(traffic: Traffic, path: Path) -> str | None:
    """Why the generator cannot make this traffic."""
    if choose_generator(path) == IPERF2:
        if path.compresses and traffic.payload == "random":
            return "iperf 2 sends only compressible data, which this tunnel would shrink. Install iperf3."
        if path.settings.nat and (traffic.direction == "download" or traffic.simultaneous):
            return "iperf 2 starts a download from the far side, which NAT does not touch. Install iperf3."
        return None
    for place in (path.source_place, path.destination_place):
        if traffic.payload == "compressible" and path.facts[place].version_of(IPERF3.name) < (3, 7):
            return f"A compressible payload needs iperf3 3.7 or later. Upgrade it on the {place}."
    return None


@dataclass(frozen=True)
class Flow:
    """One run of iperf in one direction.

    iperf3 always connects from the router's side and reverses the data for a download, so NAT is no obstacle.
    Old iperf 2 cannot reverse, and tells what arrived only where it listens, so there the receiver listens.
    """

    path: Path
    traffic: Traffic
    duration_s: int
    warmup_s: int
    datagram_bytes: int | None = None
    rate_bps: int | None = None
    """For UDP. None floods."""

    @property
    def tool(self) -> Literal["iperf3", "iperf2"]:
        return "iperf3" if choose_generator(self.path) == IPERF3 else "iperf2"

    @property
    def is_download(self) -> bool:
        return self.traffic.direction == "download"

    @property
    def port(self) -> int:
        return self.path.traffic_ports[self.is_download]

    @property
    def total_s(self) -> int:
        return self.warmup_s + self.duration_s

    @property
    def receiver(self) -> Place:
        return self.path.source_place if self.is_download else self.path.destination_place

    @property
    def listener(self) -> Place:
        return self.receiver if self.tool == "iperf2" else self.path.destination_place

    @property
    def caller(self) -> Place:
        path = self.path
        return path.source_place if self.listener == path.destination_place else path.destination_place

    @property
    def listens_on(self) -> Literal["tcp", "udp"]:
        return "udp" if self.tool == "iperf2" and self.traffic.protocol == "udp" else "tcp"

    def address_of(self, place: Place) -> Address:
        return self.path.source if place == self.path.source_place else self.path.destination

    def listen(self) -> Command:
        """A fresh server for each trial: one whose client vanished can stay busy for ever."""
        where = command("-B {} -p {}", self.address_of(self.listener), self.port)
        if self.tool == "iperf2":
            size = command("-l {}", self.datagram_bytes) if self.datagram_bytes else ()
            return (
                "iperf",
                "-s",
                *self._iperf2_flags(),
                *size,
                *where,
                *command("-y C -i {}", self._interval_s),
            )
        return (
            command("iperf3 -s -1 -J -i {}", self._interval_s if self.traffic.protocol == "udp" else 0)
            + where
        )

    def call(self) -> Command:
        traffic = self.traffic
        words = command(
            "-c {} -p {} -B {}", self.address_of(self.listener), self.port, self.address_of(self.caller)
        )
        if traffic.protocol == "udp":
            flood = 0 if self.tool == "iperf3" else 10**10
            words += command("-b {} -l {}", self.rate_bps or flood, self.datagram_bytes)
        else:
            words += command("-P {}", traffic.streams or 1)
            if traffic.payload_bytes:
                words += command("-M {}", traffic.payload_bytes + TCP_TIMESTAMP_BYTES)
        if self.tool == "iperf2":
            # A moment longer, because the listener prints an interval only when data arrives after it.
            return ("iperf", *self._iperf2_flags(), *words, *command("-y C -t {}", self.total_s + 0.5))
        # With UDP, -O gave impossible loss until 3.14. The warm-up's intervals are left out instead.
        timing = (
            command("-u -t {}", self.total_s)
            if traffic.protocol == "udp"
            else command("-t {} -O {}", self.duration_s, self.warmup_s)
        )
        return (
            *("iperf3", *words, *timing, *command("-J -i {}", self._interval_s)),
            *(["-R"] if self.is_download else []),
            *(["--repeating-payload"] if traffic.payload == "compressible" else []),
        )

    @property
    def _interval_s(self) -> int:
        # iperf3 lists each stream in each interval, and with TCP no figure comes from them.
        streams = (self.traffic.streams or 1) if self.tool == "iperf3" else 1
        return min(math.ceil(self.total_s * streams / MAX_INTERVALS), 60)

    def _iperf2_flags(self) -> list[str]:
        return ["-u"] * (self.traffic.protocol == "udp") + ["-V"] * (self.path.ip_version == 6)


def ping(path: Path, duration_s: int, payload_bytes: int) -> Command:
    """Ten a second, for percentiles. OpenWrt's own ping can do only one."""
    per_second = min(10, MAX_PINGS // duration_s) if path.facts[path.source_place].tools.get("ping") else 1
    pace = command("-i {}", round(1 / per_second, 3)) if per_second > 1 else ()
    return (
        *command("ping -c {} -s {} -W 2", duration_s * per_second, payload_bytes),
        *pace,
        *command("-I {} {}", path.source, path.destination),
    )


def cipher_speed(cipher: str, facts: Facts) -> Command:
    """With a full packet's worth at a time, where OpenSSL is new enough to be told."""
    version = facts.version_of("openssl")
    return (
        *command("openssl speed -mr -elapsed"),
        *(
            command("-provider legacy -provider default")
            if version >= (3,) and cipher.startswith("bf")
            else ()
        ),
        *(command("-seconds 1 -bytes 1408") if version >= (1, 1, 1) else ()),
        *command("-evp {}", cipher),
    )
