"""Which firewall rules a path needs on each device."""

from dataclasses import replace
from typing import TYPE_CHECKING

from backend.bench.devices.testbeds import Place
from backend.bench.paths.firewall import Match, Rule

if TYPE_CHECKING:
    from backend.bench.paths.path import Path

_ICMP = {4: 1, 6: 58}


def rules_for(path: "Path", place: Place) -> list[Rule]:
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


def forwarded(path: "Path") -> list[Match]:
    """The client's traffic, both ways."""
    return [Match(source=path.source), Match(destination=path.source)]


def _forwarding(path: "Path") -> list[Rule]:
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


def _outer(path: "Path", place: Place) -> list[Match]:
    """The tunnel's own packets, as they arrive at this end."""
    return [
        Match(source=peer.outer, protocol=each.protocol, port=each.port)
        for end, peer in path.link.ends
        if end.place == place and path.is_tunnelled
        for each in path.tunnel.openings(path.link, path.options)
    ]


def _test_traffic(path: "Path") -> list[Match]:
    matches = [Match(protocol=each, port=port) for each in ("tcp", "udp") for port in path.traffic_ports]
    return [*matches, Match(protocol=_ICMP[path.ip_version])]


def _bypass(path: "Path") -> list[Rule]:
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
