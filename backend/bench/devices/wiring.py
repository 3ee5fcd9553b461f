"""Works out how a testbed's hosts are wired, from the subnets that they share."""

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from itertools import pairwise, product
from typing import NamedTuple, get_args

from backend.bench.devices.facts import Facts, Interface
from backend.bench.devices.testbeds import Place
from backend.bench.errors import UserError

WAN_NEEDS_DHCP = (
    "A stock router's WAN port has no address until a DHCP server gives it one. On the server, with PORT as "
    "its port to the router, run `sudo ip address add 198.18.2.2/24 dev PORT`, `sudo ip link set PORT up` and "
    "`sudo dnsmasq -d -C /dev/null -p 0 --bind-dynamic -i PORT -9 -F 198.18.2.1,198.18.2.1,infinite -O 3 -O 6`, "
    "and leave that running."
)


class End(NamedTuple):
    place: Place
    port: Interface
    address: IPv4Interface

    def __str__(self) -> str:
        return f"{self.place} {self.address.ip} on {self.port.name}"


class Hop(NamedTuple):
    """`near` is on the client's side."""

    near: End
    far: End

    @property
    def subnet(self) -> IPv4Network:
        return max(self.near.address.network, self.far.address.network, key=lambda each: each.prefixlen)

    def __str__(self) -> str:
        return f"{self.subnet} ({self.near}, {self.far})"


Wiring = tuple[Hop, ...]


def possible_wirings(facts: Mapping[Place, Facts], subnets: Sequence[IPv4Network] = ()) -> list[Wiring]:
    """Each hop has a subnet of its own, and each of `subnets` is some hop's. Raises UserError if none fits."""
    places = [place for place in get_args(Place) if place in facts]
    hops = [_hops(facts, near, far) for near, far in pairwise(places)]
    wirings = [each for each in product(*hops) if len({hop.subnet for hop in each}) == len(each)]
    if not wirings:
        raise UserError(
            f"The hosts share only {_shared(hops)}, so traffic would not pass through the router. "
            f"Put the client on the router's LAN, and the server on its WAN port.\n{WAN_NEEDS_DHCP}"
        )
    chosen = [each for each in wirings if {hop.subnet for hop in each} >= set(subnets)]
    if not chosen:
        raise UserError(
            f"No wiring uses {' and '.join(map(str, subnets))}. The hosts share {_shared(hops) or 'nothing'}."
        )
    return chosen


def _hops(facts: Mapping[Place, Facts], near: Place, far: Place) -> list[Hop]:
    ours, theirs = _ends(near, facts[near]), _ends(far, facts[far])
    # An address that both have, such as Docker's, shows two networks that only look alike.
    on_both = {each.address.ip for each in ours} & {each.address.ip for each in theirs}
    hops = [
        Hop(one, other)
        for one, other in product(ours, theirs)
        if _is_neighbour(one, other, on_both) and _is_neighbour(other, one, on_both)
    ]
    if not hops:
        raise UserError(
            f"The {near} and the {far} share no subnet on ports that are up. The {near} has {_listed(ours)}; "
            f"the {far} has {_listed(theirs)}. Check the cable, and give each an address in one subnet. "
            "If another router lies between them, write the file by hand: see docs/how-to/testbeds.md."
            + (f"\n{WAN_NEEDS_DHCP}" if near == "router" else "")
        )
    return hops


def _is_neighbour(own: End, other: End, on_both: set[IPv4Address]) -> bool:
    return other.address.ip in own.address.network and other.address.ip not in on_both


def _ends(place: Place, facts: Facts) -> list[End]:
    return [
        End(place, port, address)
        for port in facts.interfaces
        for address in port.addresses
        if port.up and not address.ip.is_loopback
    ]


def _listed(ends: list[End]) -> str:
    return ", ".join(f"{each.address} on {each.port.name}" for each in ends) or "no IPv4 address"


def _shared(hops: list[list[Hop]]) -> str:
    return ", ".join(dict.fromkeys(str(hop.subnet) for each in hops for hop in each))
