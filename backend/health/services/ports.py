"""What each test port of a device should be like: as its testbeds state, or else as it was before."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address

from django.db.models import F

from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import Diagnostics, ExpectedPort
from backend.bench.devices.testbeds import Place
from backend.bench.errors import UserError
from backend.bench.grouping import grouped
from backend.bench.units import format_rate
from backend.health.models import Port
from backend.inventory.errands import start_errand
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.models.lab import CABLES


@dataclass(frozen=True)
class CableEnd:
    """A device's end of one cable."""

    testbed: Testbed
    address: str
    peer: Device
    peer_address: str
    is_wifi: bool

    @property
    def key(self) -> str:
        """Of the findings about it."""
        return f"port {self.address}"


def ends_of(device: Device) -> list[CableEnd]:
    found = []
    for testbed in Testbed.objects.with_device(device).in_service().select_related(*PLACES):
        places = testbed.places
        for near, far in map(dict.items, CABLES):
            is_wifi = near[0] == "client" and testbed.client_on_wifi
            for (place, field), (peer, peer_field) in ((near, far), (far, near)):
                if places.get(place) == device and peer in places:
                    address, peer_address = getattr(testbed, field), getattr(testbed, peer_field)
                    found.append(CableEnd(testbed, address, places[peer], peer_address, is_wifi))
    return found


def expected_ports(device: Device) -> list[ExpectedPort]:
    by_address = grouped(ends_of(device), lambda end: end.address)
    known = _known_ports(device, [end for ends in by_address.values() for end in ends])
    peers = [end.peer.pk for ends in by_address.values() for end in ends]
    statuses = dict(Device.objects.with_status().filter(pk__in=peers).values_list("pk", "status"))  # type: ignore[misc]
    expected = []
    for address, ends in by_address.items():
        port = known.get(address, Port())
        speeds = [end.testbed.link_speed_bps or port.usual_speed_bps for end in ends]
        expected.append(
            ExpectedPort(
                address=IPv4Address(address),
                peers=tuple(dict.fromkeys(end.peer.name for end in ends)),
                # A port that faces several is on a switch, which one of them being off does not affect.
                peers_are_ready=any(statuses.get(end.peer.pk) in ("ready", "busy") for end in ends),
                is_wifi=all(end.is_wifi for end in ends),
                speed_bps=max(filter(None, speeds), default=None),
                duplex=port.usual_duplex,
                interface=port.interface,
            )
        )
    return expected


def remember_ports(device: Device, seen: Diagnostics) -> None:
    """What is usual only ever gets better by itself."""
    ends = ends_of(device)
    known = _known_ports(device, ends)
    device.ports.exclude(address__in=known).delete()
    for address in {end.address for end in ends}:
        if interface := seen.facts.interface_with(IPv4Address(address)):
            port = known.get(address) or Port(device=device, address=address)
            port.peer_ids = sorted({end.peer.pk for end in ends if end.address == address})
            port.interface = interface.name
            if link := seen.negotiated.get(interface.name):
                port.speed_bps, port.duplex = link.speed_bps, link.duplex
                port.usual_speed_bps = max(link.speed_bps or 0, port.usual_speed_bps or 0) or None
                port.usual_duplex = "full" if link.duplex == "full" else port.usual_duplex
            port.save()


def _known_ports(device: Device, ends: list[CableEnd]) -> dict[str, Port]:
    """By address. Nothing is usual yet for a port that an operator has wired to another device."""
    return {
        port.address: port
        for port in device.ports.all()
        if any(end.address == port.address and end.peer.pk in port.peer_ids for end in ends)
    }


def require_usual_speeds(testbed: Testbed, facts: Mapping[Place, Facts]) -> None:
    """For a job, before it measures: a port may have slowed down since its last check."""
    for place, found in facts.items():
        device = testbed.places[place]
        wired = {end.address for end in ends_of(device) if end.testbed == testbed}
        for port in expected_ports(device):
            interface = found.interface_with(port.address) if str(port.address) in wired else None
            if interface and interface.speed_bps and port.speed_bps and port.is_too_slow(interface.speed_bps):
                start_errand(Errand.Kind.INSPECT, device)
                raise UserError(
                    f"On {device}, the port to {', '.join(port.peers)} runs at "
                    f"{format_rate(interface.speed_bps)}, not {format_rate(port.speed_bps)}, so its figures would "
                    "be wrong. Run the job again once an operator has seen to it."
                )


def changed_ports(device: Device) -> list[Port]:
    wrong = set(device.problems.values_list("key", flat=True))
    return [
        port
        for port in device.ports.exclude(speed_bps=None)
        if f"port {port.address}" in wrong
        and (port.speed_bps != port.usual_speed_bps or port.duplex not in ("", port.usual_duplex))
    ]


def accept_ports(device: Device) -> str:
    changed = {port.address: port for port in changed_ports(device)}
    if not changed:
        raise UserError(
            f"No port of {device} has changed its speed or duplex, so there is nothing to accept."
        )
    for end in ends_of(device):
        port, stated_bps = changed.get(end.address), end.testbed.link_speed_bps
        if port and port.speed_bps and stated_bps and port.speed_bps < stated_bps:
            raise UserError(
                f"The testbed {end.testbed} states {format_rate(stated_bps)}. Correct its link speed first."
            )
        if port:
            # Or the cable's other end would be quarantined next. Behind a switch, its next check raises this again.
            far = end.peer.ports.filter(address=end.peer_address)
            far.update(usual_speed_bps=port.speed_bps, usual_duplex=port.duplex)
    device.ports.filter(address__in=changed).update(usual_speed_bps=F("speed_bps"), usual_duplex=F("duplex"))
    device.problems.filter(key__in=[f"port {address}" for address in changed]).delete()
    return ", ".join(f"{format_rate(port.speed_bps or 0)} {port.duplex}".strip() for port in changed.values())
