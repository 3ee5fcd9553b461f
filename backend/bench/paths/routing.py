"""Routes that take test traffic along a chain of hops.

Routes are only ever added for addresses that the run made up, so no route that SSH uses can change. The client
and the target use such addresses, which a neighbour can reach even if it has no route to their networks.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.paths.addresses import Address
from backend.bench.steps import Change, Step, command

OWN_TABLES = range(100, 250)


class Side(NamedTuple):
    place: Place
    interface: str
    address: Address


class Hop(NamedTuple):
    """Two devices that reach each other directly. `near` is the one on the source's side."""

    near: Side
    far: Side
    is_routed_beyond_us: bool = False
    """Someone else's router lies between them, so only its own routes can carry an answer back."""
    is_bridged: bool = False
    """They share a link, but no subnet."""


def route_ipv4(
    hops: Sequence[Hop], source: Address, destination: Address, facts: Mapping[Place, Facts]
) -> list[Step]:
    first, last = hops[0], hops[-1]
    steps: list[Step] = []
    if source != first.near.address:
        steps += _own_address(first.near, source, first.far, facts, is_bridged=first.is_bridged)
        steps += [
            _route(hop.far, source, None if hop.is_bridged else hop.near.address)
            for hop in hops
            if hop.far.place != "target" and not hop.is_routed_beyond_us
        ]
    if destination != last.far.address:
        steps += _own_address(last.far, destination, last.near, facts)
        steps += [_route(hop.near, destination, hop.far.address) for hop in hops[1:]]
    return steps


def route_ipv6(hops: Sequence[Hop]) -> list[Step]:
    """Every hop has made-up addresses. They are single ones: OpenWrt would advertise a prefix to its LAN."""
    source, destination = hops[0].near.address, hops[-1].far.address
    steps: list[Step] = []
    for hop in hops:
        for own, peer, beyond in ((hop.near, hop.far, destination), (hop.far, hop.near, source)):
            steps += [
                _add(
                    own.place,
                    "address",
                    command("{}/128 dev {} nodad", own.address, own.interface),
                    unsupported=f"The {own.place} takes no IPv6 address. Enable IPv6 on its test ports.",
                ),
                _route(own, peer.address, None),
            ]
            if beyond != peer.address:
                steps.append(_route(own, beyond, peer.address))
    return steps


def _own_address(
    side: Side, address: Address, gateway: Side, facts: Mapping[Place, Facts], *, is_bridged: bool = False
) -> list[Step]:
    """Whatever is sent from it goes to the gateway, by a table that nothing else looks up."""
    table = next(each for each in OWN_TABLES if each not in facts[side.place].routing_tables)
    default = command("default via {} dev {}", gateway.address, side.interface)
    return [
        _add(side.place, "address", command("{}/32 dev {}", address, side.interface)),
        _add(side.place, "route", (*default, *(["onlink"] if is_bridged else []), "table", str(table))),
        _add(side.place, "rule", command("from {} lookup {}", address, table)),
    ]


def _route(side: Side, to: Address, via: Address | None) -> Change:
    gateway = command("via {}", via) if via else ()
    return _add(side.place, "route", (f"{to}/{to.max_prefixlen}", *gateway, "dev", side.interface))


def _add(place: Place, kind: str, what: tuple[str, ...], unsupported: str | None = None) -> Change:
    same = tuple(word for word in what if word != "nodad")
    return Change(place, ("ip", kind, "add", *what), ("ip", kind, "del", *same), unsupported=unsupported)
