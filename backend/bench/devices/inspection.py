"""What a health check sees on a device or a testbed, and what that means."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Address
from statistics import median
from typing import Any, Literal

from backend.bench.devices.facts import Facts
from backend.bench.devices.sections import Sections, label
from backend.bench.devices.testbeds import Testbed
from backend.bench.messages import Message
from backend.bench.plans import Plan
from backend.bench.schema import Strict
from backend.bench.units import format_bytes, format_rate

Outcome = Literal["ok", "warning", "failed"]
WORST_FIRST: tuple[Outcome, ...] = ("failed", "warning", "ok")

MAX_LISTED = 20
_HARDWARE = re.compile(r"^(\S{1,15}) ([0-9]{1,6}) (\w+)$", re.MULTILINE)
_OWN_NAME = re.compile(r"(?<![\w-])tb[0-9a-f]{8}(?:f|-near|-far)?(?![\w-])")
# A run makes only single addresses, and routes and rules for them. A site may use the range in other ways.
_OWN_ROUTE = re.compile(r"198\.19\.\d+\.\d+ (?:via|dev) |\d+:\s+from 198\.19\.\d+\.\d+ lookup ")
_CPU_LINE = re.compile(r"^cpu((?: +[0-9]{1,19}){4,10})$", re.MULTILINE)
# A timer's last pause ends by itself, and a shell is a person who looks around.
_HARMLESS = re.compile(r"\d+( -?(\S*/)?(sleep|sh|ash|bash|zsh)( .*)?)?")
SSH = "ssh"
LEFTOVERS = "leftovers"
BUSY_PERCENT = 50
TMP_NEEDED_KIB = 512
TMP_LOW_BYTES = 2 * 2**20
# Shares of the usual figure.
LOW = 0.85
COLLAPSED = 0.7
UNSTEADY_LOW = 0.2
DURATION_S = 5
WARMUP_S = 2
Rates = Mapping[str, float]
"""In bit/s, by direction."""


class HealthFinding(Strict):
    key: str
    """Names what was looked at, from one check to the next."""
    subject: Message
    outcome: Outcome = "ok"
    text: Message
    """For members, so it holds no address and none of the device's own words."""
    detail: Message = ""
    """For operators."""
    quarantines: bool = False
    """No reboot would cure it. Any other failure makes the device dirty."""
    is_excused: bool = False
    """Something that is known already explains it, so nobody needs to be told."""


def worst(findings: Iterable[HealthFinding]) -> Outcome:
    return min((each.outcome for each in findings), key=WORST_FIRST.index, default="ok")


def worst_first(stored: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(stored, key=lambda each: WORST_FIRST.index(each["outcome"]))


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
    """From an inspection's output. Nothing in it is trusted to be well formed."""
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


@dataclass(frozen=True)
class ExpectedPort:
    address: IPv4Address
    peers: tuple[str, ...]
    peers_are_ready: bool = True
    is_wifi: bool = False
    speed_bps: int | None = None
    duplex: str = ""
    interface: str = ""
    """The one that had the address last time."""

    @property
    def subject(self) -> str:
        return f"Port to {', '.join(self.peers)}"

    def is_too_slow(self, speed_bps: int | None) -> bool:
        return bool(speed_bps and self.speed_bps and speed_bps < self.speed_bps and not self.is_wifi)


@dataclass(frozen=True)
class Expectation:
    ports: list[ExpectedPort]
    is_router: bool
    owner: str
    """How this lab signs the runs that it starts."""


def unreachable(error: str) -> HealthFinding:
    text = "It cannot be reached, or does not answer."
    return HealthFinding(key=SSH, subject="SSH", outcome="failed", text=text, detail=error)


def not_cleaned(error: str) -> HealthFinding:
    text = "It could not be cleaned."
    return HealthFinding(key=LEFTOVERS, subject="Leftovers", outcome="failed", text=text, detail=error)


def judge_device(seen: Diagnostics, expected: Expectation) -> list[HealthFinding]:
    findings = [HealthFinding(key=SSH, subject="SSH", text="It answers.")]
    findings += [_judge_port(seen, port) for port in expected.ports]
    if seen.holder and seen.holder != expected.owner:
        # Its links and its load are no leftovers, and a job cannot take the device from it.
        text = "A tunnelbench run from outside this lab is using it."
        return [*findings, HealthFinding(key=LEFTOVERS, subject="Leftovers", outcome="warning", text=text)]
    return [*findings, _judge_leftovers(seen), _judge_load(seen, expected), _judge_tmp(seen)]


def _judge_port(seen: Diagnostics, port: ExpectedPort) -> HealthFinding:
    finding = partial(HealthFinding, key=f"port {port.address}", subject=port.subject)
    # A peer that is off takes the link down, or keeps it up slowly so that it can be woken.
    excused = partial(finding, outcome="warning", is_excused=True)
    own = seen.facts.interface_with(port.address)
    interface = own or next((each for each in seen.facts.interfaces if each.name == port.interface), None)
    detail = f"{port.address} on {interface.name}" if interface else str(port.address)
    if interface and interface.name in seen.switched_off:
        return finding(outcome="failed", text="It is switched off.", detail=detail)
    if not (own and own.up) and not port.peers_are_ready:
        return excused(text="It has no link or no address, and its other end is out of use.", detail=detail)
    # Before the address, because one that came by DHCP goes with the link.
    if interface and not interface.up:
        text = "It has no link. Check the cable, and the other end."
        return finding(outcome="warning", text=text, detail=detail)
    # One that has another address was given it, by a person or by DHCP.
    if not own and port.interface and not (interface and interface.addresses):
        return finding(outcome="failed", text="It has lost its test address.", detail=detail)
    if not own:
        # No reboot would help, and the device may serve other testbeds well.
        text = "It does not have its test address. Correct the testbed, or give the device that address."
        return finding(outcome="warning", text=text, detail=detail)
    link = Negotiated() if port.is_wifi else seen.negotiated.get(own.name, Negotiated())
    if fault := _fault_of(link, port):
        if not port.peers_are_ready:
            return excused(text=f"{fault} Its other end is out of use.", detail=detail)
        return finding(outcome="failed", quarantines=True, text=f"{fault} Check the cable.", detail=detail)
    if not link.speed_bps:
        return finding(text="It is up. Its speed is not known.", detail=detail)
    duplex = f", {link.duplex} duplex" if link.duplex else ""
    outcome = "warning" if link.duplex == "half" and not port.duplex else "ok"
    return finding(outcome=outcome, text=f"It is up at {format_rate(link.speed_bps)}{duplex}.", detail=detail)


def _fault_of(link: Negotiated, port: ExpectedPort) -> str | None:
    if link.speed_bps and port.speed_bps and port.is_too_slow(link.speed_bps):
        return f"It runs at {format_rate(link.speed_bps)}, not {format_rate(port.speed_bps)}."
    return "It runs at half duplex, not full." if (link.duplex, port.duplex) == ("half", "full") else None


def _judge_leftovers(seen: Diagnostics) -> HealthFinding:
    finding = partial(HealthFinding, key=LEFTOVERS, subject="Leftovers")
    if seen.leftovers:
        return finding(outcome="failed", text="A run left something on it.", detail="\n".join(seen.leftovers))
    return finding(text="None.")


def _judge_load(seen: Diagnostics, expected: Expectation) -> HealthFinding:
    """Only a router is taken out of use for it: a server's other work may be none of the lab's business."""
    finding = partial(HealthFinding, key="load", subject="Load")
    outcome = "failed" if expected.is_router else "warning"
    if seen.iperf_clients:
        return finding(
            outcome=outcome, text="A stray iperf is running.", detail="\n".join(seen.iperf_clients)
        )
    if seen.busy_percent is None:
        return finding(text="No stray iperf.")
    if seen.busy_percent >= BUSY_PERCENT:
        return finding(outcome=outcome, text=f"Its CPU is {seen.busy_percent:.0f}% busy with other work.")
    return finding(text=f"No stray iperf, and its CPU is {seen.busy_percent:.0f}% busy.")


def _judge_tmp(seen: Diagnostics) -> HealthFinding:
    finding, free = partial(HealthFinding, key="tmp", subject="Room in /tmp"), seen.facts.tmp_free_bytes
    if free is None:
        return finding(text="Not known.")
    if free < TMP_LOW_BYTES:
        outcome = "failed" if free < TMP_NEEDED_KIB * 2**10 else "warning"
        return finding(outcome=outcome, text=f"Only {format_bytes(free)} is free.")
    return finding(text=f"{format_bytes(free)} is free.")


@dataclass(frozen=True)
class Usual:
    earlier: Sequence[Rates]
    is_steady: bool
    """Not so for virtual devices or Wi-Fi, whose figures vary severalfold by themselves."""

    def rate_bps(self, direction: str) -> float | None:
        return median(each[direction] for each in self.earlier) if self.earlier else None


def baseline_plan(testbed: Testbed) -> Plan:
    topology = "forwarding" if testbed.client else "endpoint" if testbed.server else "loopback"
    timing = {"repeats": 1, "duration_s": DURATION_S, "warmup_s": WARMUP_S}
    return Plan.model_validate({"name": "baseline", "topology": topology, "tunnels": "none", **timing})


def not_measured(error: str) -> HealthFinding:
    text = "It could not be measured."
    return HealthFinding(key="run", subject="Baseline", outcome="warning", text=text, detail=error)


def judge_baseline(rates: Rates, usual: Usual) -> list[HealthFinding]:
    """A testbed's throughput with no tunnel, against its own earlier figures."""
    return [_judge_rate(direction, rate_bps, usual) for direction, rate_bps in rates.items()]


def _judge_rate(direction: str, rate_bps: float, usual: Usual) -> HealthFinding:
    finding = partial(HealthFinding, key=direction, subject=f"Baseline {direction}")
    usual_bps = usual.rate_bps(direction)
    if not usual_bps:
        return finding(text=f"{format_rate(rate_bps)}. Later ones are compared with it.")
    share = rate_bps / usual_bps
    text = f"{format_rate(rate_bps)}, which is {share:.0%} of the usual {format_rate(usual_bps)}."
    if usual.is_steady and share < COLLAPSED:
        return finding(outcome="failed", quarantines=True, text=text)
    return finding(
        outcome="warning" if share < (LOW if usual.is_steady else UNSTEADY_LOW) else "ok", text=text
    )
