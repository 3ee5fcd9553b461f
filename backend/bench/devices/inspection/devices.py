"""Judges what was seen on a device."""

from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address

from backend.bench.devices.inspection.diagnostics import Diagnostics, Negotiated
from backend.bench.devices.inspection.findings import HealthFinding
from backend.bench.units import format_bytes, format_rate

SSH = "ssh"
LEFTOVERS = "leftovers"
BUSY_PERCENT = 50
TMP_NEEDED_KIB = 512
TMP_LOW_BYTES = 2 * 2**20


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
