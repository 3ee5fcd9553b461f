"""Reads an inspection's output. Nothing in it is trusted to be well formed."""

import re
from dataclasses import dataclass, field

from backend.bench.devices.facts import Facts
from backend.bench.devices.identification.sections import Sections, label

MAX_LISTED = 20
_HARDWARE = re.compile(r"^(\S{1,15}) ([0-9]{1,6}) (\w+)$", re.MULTILINE)
_OWN_NAME = re.compile(r"(?<![\w-])tb[0-9a-f]{8}(?:f|-near|-far)?(?![\w-])")
# A run makes only single addresses, and routes and rules for them. A site may use the range in other ways.
_OWN_ROUTE = re.compile(r"198\.19\.\d+\.\d+ (?:via|dev) |\d+:\s+from 198\.19\.\d+\.\d+ lookup ")
_CPU_LINE = re.compile(r"^cpu((?: +[0-9]{1,19}){4,10})$", re.MULTILINE)
# A timer's last pause ends by itself, and a shell is a person who looks around.
_HARMLESS = re.compile(r"\d+( -?(\S*/)?(sleep|sh|ash|bash|zsh)( .*)?)?")


@dataclass(frozen=True)
class Negotiated:
    speed_bps: int | None = None
    duplex: str = ""


@dataclass(frozen=True)
class Diagnostics:
    facts: Facts
    negotiated: dict[str, Negotiated] = field(default_factory=dict)
    """By interface. For a bridge, of the fastest port in it."""
    switched_off: frozenset[str] = frozenset()
    holder: str = ""
    """The owner of a run whose timer is still running."""
    leftovers: list[str] = field(default_factory=list)
    iperf_clients: list[str] = field(default_factory=list)
    busy_percent: float | None = None


def read_diagnostics(sections: Sections, facts: Facts) -> Diagnostics:
    ports = [
        (int(speed_mbps) * 10**6, name, duplex if duplex in ("full", "half") else "")
        for name, speed_mbps, duplex in _HARDWARE.findall(sections["hardware"])
        if int(speed_mbps) not in (0, 65535)
    ]
    leftovers = [
        *(f"folder {each}" for each in _lines(sections["folder"])),
        *(f"link, namespace or firewall rule {each}" for each in _OWN_NAME.findall(sections["names"])),
        *(f"route or rule {each}" for each in _lines(sections["routes"]) if _OWN_ROUTE.match(each)),
        *(f"process {each}" for each in _lines(sections["processes"]) if not _HARMLESS.fullmatch(each)),
    ]
    return Diagnostics(
        facts=facts,
        negotiated={name: Negotiated(speed_bps, duplex) for speed_bps, name, duplex in sorted(ports)},
        switched_off=frozenset(sections["switched_off"].split()),
        holder=sections["holder"].partition("-")[0],
        leftovers=list(dict.fromkeys(leftovers))[:MAX_LISTED],
        # A server that waits costs nothing, and Debian's package can start one.
        iperf_clients=[
            each for each in _lines(sections["iperf"]) if re.search(r" (-[a-zA-Z46]*c|--client)", each)
        ][:MAX_LISTED],
        busy_percent=_busy_percent(sections["load"]),
    )


def _lines(text: str) -> list[str]:
    return list(filter(None, map(label, text.splitlines()[:200])))


def _busy_percent(text: str) -> float | None:
    # The columns after the eighth are counted in the first two as well.
    samples = [[int(each) for each in line.split()[:8]] for line in _CPU_LINE.findall(text)]
    if len(samples) != 2:
        return None
    before, after = samples
    total, idle = sum(after) - sum(before), sum(after[3:5]) - sum(before[3:5])
    return 100 * (total - idle) / total if total > 0 and 0 <= idle <= total else None
