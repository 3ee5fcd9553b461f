"""Everything that is chosen for one set-up, and the steps and firewall rules that make it."""

import itertools
import random
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import IPv4Network

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.errors import Unsupported, UserError
from backend.bench.paths import firewall
from backend.bench.paths.addresses import Address, Port, find_port, unique_local_block
from backend.bench.paths.firewall import Match, Rule
from backend.bench.paths.routing import Hop, Side, route_ipv4, route_ipv6
from backend.bench.plans import Case, places_of
from backend.bench.steps import Change, Command, Step, command
from backend.bench.tunnels import BASELINE, tunnels
from backend.bench.tunnels.contract import End, Link

# Below the ports that the kernel gives to outgoing connections.
OWN_PORTS = range(20000, 30000, 4)
# A bridge takes the lowest address among its ports, and the LAN's must not change.
HIGHEST_MAC = "fe:ff:ff:ff:ff:fe"
_ICMP = {4: 1, 6: 58}


class Path:
    """For the loopback topology, the testbed is the router's two namespaces."""

    def __init__(
        self,
        testbed: Testbed,
        facts: Mapping[Place, Facts],
        case: Case,
        block: IPv4Network,
        chance: random.Random,
    ) -> None:
        self.facts = facts
        self.settings = case.settings
        self.ip_version = case.settings.ip_version or 4
        self.tunnel = tunnels()[case.tunnel]
        self.options = self.tunnel.options(**case.options)
        self.is_tunnelled = case.tunnel != BASELINE
        self.is_bridged = self.tunnel.is_bridged(self.options)
        self.is_loopback = case.topology == "loopback"
        self.places = places_of("endpoint" if self.is_loopback else case.topology)
        self.source_place, self.destination_place = self.places[0], self.places[-1]
        self.is_over_wifi = self.source_place == "client" and bool(testbed.client and testbed.client.wifi)
        self._stated_speed_bps = testbed.link_speed_bps
        self._ports = self._find_ports(testbed)
        self.wan, self.server = self._ports["router", "server"], self._ports["server", "router"]
        self.name = f"tb{chance.getrandbits(32):08x}"
        port = _choose_port(testbed, chance)
        self.traffic_ports = (port + 2, port + 3)
        self.link = Link(
            router=End("router", facts["router"], self.wan.address, block[1]),
            server=End("server", facts["server"], self.server.address, block[2]),
            interface=self.name,
            port=port,
            outer_mtu=case.settings.link_mtu
            or min(each.interface.mtu or 1500 for each in (self.wan, self.server)),
            mtu=case.settings.tunnel_mtu,
            ip_version=self.ip_version,
        )
        self.traits = self.tunnel.traits_on(self.link, self.options)
        self.compresses = self.traits.compression not in ("none", None)
        self._hops = self._ipv4_hops()
        self.source: Address = block[5] if self.source_place == "client" else self._hops[0].near.address
        self.destination: Address = block[6] if "target" in self.places else self._hops[-1].far.address
        self.markers = [self.name, f"{self.name}f", *map(str, block.hosts())]
        if self.ip_version == 6:
            self._use_ipv6(chance)

    @property
    def link_ports(self) -> dict[Place, Port]:
        """The two ends of the measured link."""
        return {"router": self.wan, "server": self.server}

    @property
    def measured_speed_bps(self) -> int | None:
        """A port that negotiated less than the testbed states is the real limit."""
        speeds = [self._stated_speed_bps, *(port.interface.speed_bps for port in self.link_ports.values())]
        return min(filter(None, speeds), default=None)

    @property
    def side_speed_bps(self) -> int | None:
        """Of the slowest wired port beside the measured link."""
        speeds = [
            port.interface.speed_bps
            for pair, port in self._ports.items()
            if "target" in pair or ("client" in pair and not self.is_over_wifi)
        ]
        return min(filter(None, speeds), default=None)

    @property
    def speed_bps(self) -> int | None:
        """Of the slowest link."""
        return min(filter(None, [self.measured_speed_bps, self.side_speed_bps]), default=None)

    @property
    def widest_packet_bytes(self) -> int:
        """That the ports beside the measured link let through."""
        mtus = [port.interface.mtu for port in self._ports.values() if port not in self.link_ports.values()]
        return min(filter(None, mtus), default=65535)

    @property
    def router_offloads_flows(self) -> bool:
        return self.facts["router"].flow_offloading in ("software", "hardware")

    def rules(self, place: Place) -> list[firewall.Rule]:
        return rules_for(self, place)

    def steps(self) -> list[Step]:
        """May raise Unsupported."""
        self._check_router()
        steps = self._set_link_mtu()
        for place in self.places:
            kind = self.facts[place].firewall
            steps += firewall.add_steps(place, kind, self.name, self.rules(place), self.ip_version)
        steps += self.tunnel.up(self.link, self.options)
        steps += self._bridge() if self.is_bridged else []
        if self.ip_version == 6:
            steps += route_ipv6(self._hops)
        else:
            steps += route_ipv4(self._hops, self.source, self.destination, self.facts)
        return steps + self._offload_flows()

    def keep_sysctls(self) -> list[Change]:
        """To go before the steps, for the settings that the kernel changes along with them."""
        changes = []
        for place, port in self.link_ports.items():
            # WireGuard and OpenVPN's DCO turn this off for the whole device, and never on again.
            names = ["net/ipv4/conf/all/send_redirects"] if self.is_tunnelled else []
            # It may be below the link's MTU, and follows every change of that.
            names += [f"net/ipv6/conf/{port.interface.name}/mtu"] if self.settings.link_mtu else []
            if names:
                changes.append(Change(place, ("note_sysctls", *names), ("restore_sysctls",), must_undo=True))
        return changes

    def _find_ports(self, testbed: Testbed) -> dict[tuple[Place, Place], Port]:
        """By their device and the neighbour that they face."""
        ports = {}
        for cable in testbed.cables:
            if cable.near in self.places and cable.far in self.places:
                for own, address, peer in (cable[:3], (cable.far, cable.far_address, cable.near)):
                    ports[own, peer] = find_port(self.facts[own], address, own, testbed)
        for place in self.places[1:-1]:
            if self.facts[place].forwarding is False:
                raise UserError(
                    f"The {place} does not forward. Run there: `sysctl -w net.ipv4.ip_forward=1`."
                )
        return ports

    def _ipv4_hops(self) -> list[Hop]:
        def side(own: Place, peer: Place) -> Side:
            port = self._ports[own, peer]
            return Side(own, port.interface.name, port.address)

        def tunnel_side(end: End) -> Side:
            return Side(end.place, self.name, end.inner)

        hops = [Hop(side(near, far), side(far, near)) for near, far in itertools.pairwise(self.places)]
        middle = self.places.index("router")
        if self.is_bridged:
            hops[:2] = [Hop(hops[0].near, tunnel_side(self.link.server), is_bridged=True)]
        elif self.is_tunnelled:
            hops[middle] = Hop(tunnel_side(self.link.router), tunnel_side(self.link.server))
        elif not self.facts["server"].is_neighbour(self.server.address, self.wan.address):
            hops[middle] = hops[middle]._replace(is_routed_beyond_us=True)
        return hops

    def _use_ipv6(self, chance: random.Random) -> None:
        addresses = unique_local_block(chance).hosts()
        self._hops = [
            hop._replace(
                near=hop.near._replace(address=next(addresses)), far=hop.far._replace(address=next(addresses))
            )
            for hop in self._hops
        ]
        self.source, self.destination = self._hops[0].near.address, self._hops[-1].far.address
        self.markers += [str(side.address) for hop in self._hops for side in (hop.near, hop.far)]

    def _check_router(self) -> None:
        settings, kind = self.settings, self.facts["router"].firewall
        wants_firewall = settings.firewall or settings.nat or settings.flow_offloading
        if kind == "none" and wants_firewall:
            raise Unsupported(
                "The router has no firewall, so its firewall, NAT and flow offloading cannot be turned on."
            )
        if kind == "other" and {"firewall", "nat", "flow_offloading"} & settings.given.keys():
            raise Unsupported(
                "The router's firewall is neither fw4 nor iptables, so it, its NAT and its flow offloading "
                "cannot be changed."
            )
        needs_our_routes = self.ip_version == 6 or "target" in self.places
        if needs_our_routes and any(hop.is_routed_beyond_us for hop in self._hops):
            raise Unsupported(
                "The router and the server are on different subnets, so without a tunnel this traffic has no route."
            )
        for hop in self._hops[1:] if self.ip_version == 6 else []:
            if self.facts[hop.near.place].ipv6_forwarding is False:
                raise Unsupported(
                    f"The {hop.near.place} does not forward IPv6. "
                    "Run there: `sysctl -w net.ipv6.conf.all.forwarding=1`."
                )

    def _set_link_mtu(self) -> list[Step]:
        mtu = self.settings.link_mtu
        return [
            Change(
                place,
                command("ip link set dev {} mtu {}", port.interface.name, mtu),
                undo=self._restore_mtu(place, port, mtu),
                must_undo=True,
                unsupported=f"The {place}'s port does not take an MTU of {mtu}.",
            )
            for place, port in self.link_ports.items()
            if mtu and port.interface.mtu and mtu != port.interface.mtu
        ]

    def _restore_mtu(self, place: Place, port: Port, mtu: int) -> Command:
        """The kernel lowers the MTU of the VLANs on a port along with the port's, and never raises it again."""
        wider = [
            word
            for each in self.facts[place].interfaces
            if each != port.interface and mtu < (each.mtu or 0) <= (port.interface.mtu or 0)
            for word in (each.name, str(each.mtu))
        ]
        return (*command("restore_mtu {} {}", port.interface.name, port.interface.mtu), *wider)

    def _bridge(self) -> list[Step]:
        lan = self._ports["router", "client"].interface
        settings = f"/proc/sys/net/ipv6/conf/{self.name}"
        return [
            Change(
                "router",
                command("test -d /sys/class/net/{}/bridge", lan.name),
                unsupported="The router's LAN address is not on a bridge, so the tunnel cannot be bridged to it.",
            ),
            # A bridge takes the smallest MTU among its ports.
            Change(
                "router",
                ("awk", f"{{ exit $1 < {lan.mtu or 1500} }}", f"/sys/class/net/{self.name}/mtu"),
                unsupported=f"A bridged tunnel needs an MTU of at least the LAN's {lan.mtu}.",
            ),
            # Or the server would take a default route from the LAN's router advertisements.
            Change("server", ("sh", "-c", f"[ ! -d {settings} ] || echo 0 >{settings}/accept_ra")),
            Change("router", command("ip link set dev {} address {}", self.name, HIGHEST_MAC)),
            Change(
                "router",
                command("ip link set dev {} master {}", self.name, lan.name),
                undo=command("ip link set dev {} nomaster", self.name),
            ),
        ]

    def _offload_flows(self) -> list[Step]:
        if not self.settings.flow_offloading or self.router_offloads_flows:
            return []
        matches = [
            replace(match, protocol=protocol, state="established")
            for match in forwarded(self)
            for protocol in ("tcp", "udp")
        ]
        interfaces = [
            side.interface for hop in self._hops for side in (hop.near, hop.far) if side.place == "router"
        ]
        return firewall.offload_steps(self.facts["router"].firewall, self.name, matches, interfaces)


def _choose_port(testbed: Testbed, chance: random.Random) -> int:
    """The first of a block without an SSH port, so that no firewall rule of the run can match SSH."""
    logins = [login for each in testbed.places.values() for login in (each, each.jump) if login]
    taken = {login.port - login.port % OWN_PORTS.step for login in logins}
    return chance.choice([port for port in OWN_PORTS if port not in taken])


def rules_for(path: Path, place: Place) -> list[Rule]:
    """The firewall rules that a path needs on one device."""
    if place == "router" and path.settings.firewall is False:
        return _bypass(path)
    rules = [Rule("input", match) for match in _outer(path, place)]
    if path.is_tunnelled and place in ("router", "server"):
        rules.append(Rule("input", Match(interface=path.name)))
    elif place in (path.source_place, path.destination_place):
        own = path.source if place == path.source_place else path.destination
        rules += [Rule("input", replace(match, destination=own)) for match in _test_traffic(path)]
    if place == "router" and path.source_place == "client":
        rules += _forwarding(path)
    if place == "server" and path.destination_place == "target":
        rules += [
            Rule("forward", Match(destination=path.destination)),
            Rule("forward", Match(source=path.destination)),
        ]
    return rules


def forwarded(path: Path) -> list[Match]:
    """The client's traffic, both ways."""
    return [Match(source=path.source), Match(destination=path.source)]


def _forwarding(path: Path) -> list[Rule]:
    """Only a connection's first packet is accepted here.

    The rest take the firewall's usual way, flow offloading included, so that the opening does not change what
    is measured. Accepting them too is what turns that offloading off.
    """
    turns_offloading_off = path.settings.flow_offloading is False and path.router_offloads_flows
    rules = [
        Rule("forward", match if turns_offloading_off else replace(match, state="new"))
        for match in forwarded(path)
    ]
    if path.settings.nat is not None and path.ip_version == 4:
        rules.append(
            Rule("srcnat", Match(source=path.source), "masquerade" if path.settings.nat else "accept")
        )
    return rules


def _outer(path: Path, place: Place) -> list[Match]:
    """The tunnel's own packets, as they arrive at this end."""
    return [
        Match(source=peer.outer, protocol=each.protocol, port=each.port)
        for end, peer in path.link.ends
        if end.place == place and path.is_tunnelled
        for each in path.tunnel.openings(path.link, path.options)
    ]


def _test_traffic(path: Path) -> list[Match]:
    matches = [Match(protocol=each, port=port) for each in ("tcp", "udp") for port in path.traffic_ports]
    return [*matches, Match(protocol=_ICMP[path.ip_version])]


def _bypass(path: Path) -> list[Rule]:
    """Takes the test's packets, and no others, past connection tracking and every rule.

    Stopping the firewall would leave the router open, and would not survive the worker's death as safely.
    """
    own = _outer(path, "router")
    rules = []
    if path.source_place == "client":
        rules += [Rule("forward", match) for match in forwarded(path)]
        rules += [Rule("raw_prerouting", match, "notrack") for match in forwarded(path)]
    elif path.is_tunnelled:
        own.append(Match(source=path.destination))
    else:
        own += [replace(match, source=path.destination) for match in _test_traffic(path)]
    for match in own:
        # Either end may have opened the connection, so the port may be on either side.
        for arriving in dict.fromkeys([match, replace(match, port=None, source_port=match.port)]):
            leaving = replace(arriving, source=None, destination=arriving.source)
            rules += [Rule("input", arriving), Rule("raw_prerouting", arriving, "notrack")]
            rules += [Rule("output", leaving), Rule("raw_output", leaving, "notrack")]
    # Neighbour discovery, and a daemon's own checks.
    return [*rules, Rule("input", Match(interface=path.name))] if path.is_tunnelled else rules
