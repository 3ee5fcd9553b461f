"""A testbed on paper. Its addresses are those that RFC 5737 sets aside for documentation, and are never dialled."""

import random
from ipaddress import IPv4Interface, IPv4Network
from typing import Any

from backend.bench.devices.facts import Facts, Firmware, Interface, Model
from backend.bench.devices.testbeds import Place, Testbed
from backend.bench.paths import Path
from backend.bench.plans import Case
from backend.bench.results.conditions import DeviceConditions
from backend.bench.results.reports import Result

PORTS: dict[Place, dict[str, str]] = {
    "client": {"LAN": "198.51.100.2"},
    "router": {"LAN": "198.51.100.1", "WAN": "192.0.2.1"},
    "server": {"WAN": "192.0.2.2", "LAN": "203.0.113.1"},
    "target": {"LAN": "203.0.113.2"},
}
_RUNS_OWN = IPv4Network("203.0.113.248/29")
# For a result that does not record its programs' versions, on which their configuration depends.
ASSUMED_TOOLS = {
    "iperf3": "3.16",
    "openvpn": "2.6",
    "fastd": "22",
    "tinc": "1.0",
    "pptp": "pptp.so",
    "unshare": "",
}


def stage(result: Result, case: Case) -> Path:
    def host(place: Place, **ports: str) -> dict[str, Any]:
        return {"address": f"{place}.invalid"} | {name: PORTS[place][port] for name, port in ports.items()}

    testbed = Testbed.model_validate(
        {
            "client": host("client", test_address="LAN"),
            "router": host("router", lan_address="LAN", wan_address="WAN"),
            "server": host("server", test_address="WAN", lan_address="LAN"),
            "target": host("target", test_address="LAN"),
        }
    )
    facts = {place: _facts(result, place) for place in PORTS}
    return Path(testbed, facts, case, _RUNS_OWN, random.Random(0))


def _facts(result: Result, place: Place) -> Facts:
    conditions = result.conditions
    device = conditions.devices.get(place, DeviceConditions())
    is_router = place == "router"
    firewall = conditions.firewall if is_router and result.topology != "loopback" else None
    has_iperf2 = "iperf2" in device.tools and "iperf3" not in device.tools
    assumed = {name: each for name, each in ASSUMED_TOOLS.items() if not (has_iperf2 and name == "iperf3")}
    # A link whose MTU the plan sets starts from Ethernet's, so that the change shows.
    mtu = 1500 if "link_mtu" in result.settings else conditions.link_mtu or 1500
    return Facts(
        model=result.model if is_router else Model(name=place),
        firmware=Firmware(distribution="Linux", kernel=device.kernel),
        interfaces=[
            Interface(name=name, up=True, mtu=mtu, addresses=[IPv4Interface(f"{address}/25")])
            for name, address in PORTS[place].items()
        ],
        tools=assumed | device.tools,
        firewall=firewall if firewall == "fw4" or firewall == "iptables" else "none",
    )
