"""The path that a case's traffic takes: its addresses, routes and firewall openings, around a tunnel.

Routes are only ever added for addresses that the run made up, so no route that SSH uses can change. The
client sends from such an address, which the server can reach even if it has no route to the LAN.
"""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from backend.bench import firewall
from backend.bench.errors import UserError
from backend.bench.facts import Facts, Interface
from backend.bench.firewall import Rule
from backend.bench.plans import Case
from backend.bench.steps import Change, Step, command
from backend.bench.testbeds import Place, Testbed
from backend.bench.tunnels import BASELINE, tunnels
from backend.bench.tunnels.contract import End, Link

# Half of the range that RFC 2544 reserves for benchmarks.
OWN_ADDRESSES = IPv4Network("198.19.0.0/16")
# Below the ports that the kernel gives to outgoing connections.
OWN_PORTS = range(20000, 30000, 2)
OWN_TABLES = range(100, 250)


@dataclass(frozen=True)
class Port:
    """Where a device is wired into the testbed."""

    address: IPv4Address
    interface: Interface


def find_port(facts: Facts, address: IPv4Address, owner: str) -> Port:
    interface = facts.interface_with(address)
    if interface is None:
        found = [
            f"{own.ip} ({each.name})"
            for each in facts.interfaces
            for own in each.addresses
            if not own.is_loopback
        ]
        raise UserError(
            f"The {owner} does not have the test address {address}. It has {', '.join(found[:8]) or 'none'}. "
            "Correct the testbed, or give the device that address."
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


class Path:
    def __init__(
        self,
        testbed: Testbed,
        facts: Mapping[Place, Facts],
        case: Case,
        block: IPv4Network,
        chance: random.Random,
    ) -> None:
        self.facts = facts
        self.tunnel = tunnels()[case.tunnel]
        self.options = self.tunnel.options(**case.options)
        self.is_tunnelled = case.tunnel != BASELINE
        self.wan = find_port(facts["router"], testbed.router.wan_address, "router")
        self.server = find_port(facts["server"], testbed.server.test_address, "server")
        self.name = f"tb{chance.getrandbits(32):08x}"
        port = chance.choice(OWN_PORTS)
        self.traffic_port = port + 1
        self.link = Link(
            router=End("router", facts["router"], self.wan.address, block[1]),
            server=End("server", facts["server"], self.server.address, block[2]),
            interface=self.name,
            port=port,
            outer_mtu=min(each.interface.mtu or 1500 for each in (self.wan, self.server)),
        )
        self.destination = self.link.server.inner if self.is_tunnelled else self.server.address
        self.markers = [self.name, *map(str, block.hosts())]
        self.ports = [self.wan, self.server]
        self.source_place: Place = "router"
        self.source = self.link.router.inner if self.is_tunnelled else self.wan.address
        self._forwarding: list[Step] = []
        if case.topology == "forwarding":
            self.source_place, self.source = "client", block[5]
            self._forward_for_client(testbed)

    @property
    def places(self) -> list[Place]:
        return list(dict.fromkeys(("server", "router", self.source_place)))

    def steps(self) -> list[Step]:
        openings = [step for place in self.places for step in self._open_firewall(place)]
        return [*openings, *self.tunnel.up(self.link, self.options), *self._forwarding]

    def rules(self, place: Place) -> list[Rule]:
        rules = []
        for end, peer in self.link.ends:
            if end.place == place and self.is_tunnelled:
                openings = self.tunnel.openings(self.link, self.options)
                rules += [
                    Rule("input", source=peer.outer, protocol=each.protocol, port=each.port)
                    for each in openings
                ]
                rules.append(Rule("input", interface=self.name))
        if place == "server" and not self.is_tunnelled:
            interface = self.server.interface.name
            rules += [
                Rule("input", interface, protocol="tcp", port=self.traffic_port),
                Rule("input", interface, protocol=1),
            ]
        if place == "router" and self.source_place == "client":
            rules.append(Rule("forward", source=self.source))
        return rules

    def _open_firewall(self, place: Place) -> list[Step]:
        return firewall.open_steps(place, self.facts[place].firewall, self.name, self.rules(place))

    def _forward_for_client(self, testbed: Testbed) -> None:
        if not testbed.client or not testbed.router.lan_address:
            raise UserError("The forwarding topology needs a client. Add one, or use `topology: endpoint`.")
        if self.facts["router"].forwarding is False:
            raise UserError("The router does not forward. Run there: `sysctl -w net.ipv4.ip_forward=1`.")
        lan = find_port(self.facts["router"], testbed.router.lan_address, "router")
        client = find_port(self.facts["client"], testbed.client.test_address, "client")
        self.ports += [lan, client]
        table = next(each for each in OWN_TABLES if each not in self.facts["client"].routing_tables)
        own, interface = self.source, client.interface.name
        self._forwarding = [
            _add("client", "address", "{}/32 dev {}", own, interface),
            _add("client", "route", "default via {} dev {} table {}", lan.address, interface, table),
            _add("client", "rule", "from {} lookup {}", own, table),
            _add("router", "route", "{}/32 via {} dev {}", own, client.address, lan.interface.name),
        ]
        if self.is_tunnelled:
            self._forwarding.append(
                _add("server", "route", "{}/32 via {} dev {}", own, self.link.router.inner, self.name)
            )
        elif self.facts["server"].is_neighbour(self.server.address, self.wan.address):
            # Unused where the router masquerades. A server further away can answer only if it does.
            self._forwarding.append(
                _add(
                    "server",
                    "route",
                    "{}/32 via {} dev {}",
                    own,
                    self.wan.address,
                    self.server.interface.name,
                )
            )


def _add(place: Place, kind: str, words: str, *values: object) -> Change:
    what = command(words, *values)
    return Change(place, ("ip", kind, "add", *what), undo=("ip", kind, "del", *what))
