"""Where devices are wired in, and the addresses that a run makes up for itself."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from backend.bench.devices.facts import Facts, Interface
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.devices.wiring import WAN_NEEDS_DHCP
from backend.bench.errors import UserError

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

# Half of the range that RFC 2544 reserves for benchmarks.
OWN_ADDRESSES = IPv4Network("198.19.0.0/16")


@dataclass(frozen=True)
class Port:
    """Where a device is wired into the testbed."""

    address: IPv4Address
    interface: Interface


def find_port(facts: Facts, address: IPv4Address, owner: Place, testbed: Testbed) -> Port:
    interface = facts.interface_with(address)
    if interface is None:
        found = [
            f"{own.ip} ({each.name})"
            for each in facts.interfaces
            for own in each.addresses
            if not own.is_loopback
        ]
        is_wan = owner == "router" and address == testbed.router.wan_address
        raise UserError(
            f"The {owner} does not have the test address {address}. It has {', '.join(found[:8]) or 'none'}. "
            "Correct the testbed, or give the device that address." + (f" {WAN_NEEDS_DHCP}" if is_wan else "")
        )
    if not interface.up:
        raise UserError(
            f"The {owner}'s {interface.name} ({address}) has no link. Check its cable, and that it is up."
        )
    return Port(address, interface)


def free_blocks(facts: Mapping[Place, Facts], chance: random.Random) -> Iterator[IPv4Network]:
    """Blocks of addresses that no device uses, each given once: kernels remember an address's path MTU."""
    routed = [network for each in facts.values() for network in each.routed_networks]
    owned = [address for each in facts.values() for link in each.interfaces for address in link.addresses]
    # A wider network is only shadowed for a few addresses, none of them a device's of this testbed.
    taken = [
        each for each in routed if each.prefixlen > OWN_ADDRESSES.prefixlen and each.overlaps(OWN_ADDRESSES)
    ]
    taken += [IPv4Network(each.ip) for each in owned]
    starts = list(range(0, OWN_ADDRESSES.num_addresses, 8))
    chance.shuffle(starts)
    for start in starts:
        block = IPv4Network((OWN_ADDRESSES[start], 29))
        if not any(block.overlaps(each) for each in taken):
            yield block
    raise UserError(
        f"The devices use all of {OWN_ADDRESSES}, which tunnels take their addresses from. Free part of it."
    )


def unique_local_block(chance: random.Random) -> IPv6Network:
    """As in RFC 4193, whose 40 random bits make a clash with the lab's own addresses unthinkable."""
    return IPv6Network(((0xFD << 40 | chance.getrandbits(40)) << 80, 120))
