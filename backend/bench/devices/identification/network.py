"""A device's interfaces, routes, and the settings that bear on forwarding."""

import re
from collections import defaultdict
from contextlib import suppress
from ipaddress import IPv4Interface, IPv4Network
from typing import Literal

from backend.bench.devices.facts import Firewall, Firmware, Interface
from backend.bench.devices.identification.sections import Sections, number

MAX_INTERFACES = 500
MAX_LISTED = 4000
"""Of addresses, routes and routing tables."""
_LINK = re.compile(r"^([!-~]{1,15}) 0x([0-9a-f]{1,8}) (\w+) (\d{1,9}) (-?\d{1,10})$", re.MULTILINE)
_IP_ADDRESS = re.compile(r"^\d+: (\S+)\s+inet ([\d.]+)(?:/(\d+))?", re.MULTILINE)
_IFCONFIG_ADDRESS = re.compile(r"^([^\s:]++).*+\n[ \t]++inet addr:([\d.]++).*Mask:([\d.]+)", re.MULTILINE)


def read_interfaces(sections: Sections) -> list[Interface]:
    addresses = defaultdict(list)
    listing = sections["addresses"]
    for name, address, mask in (_IP_ADDRESS.findall(listing) or _IFCONFIG_ADDRESS.findall(listing))[
        :MAX_LISTED
    ]:
        with suppress(ValueError):
            addresses[name].append(IPv4Interface(f"{address}/{mask or 32}"))
    return [
        Interface(
            name=name,
            up=bool(int(flags, 16) & 1) and state in ("up", "unknown"),
            mtu=int(mtu) or None,
            speed_bps=read_speed_bps(speed_mbps),
            addresses=addresses.pop(name, []),
        )
        for name, flags, state, mtu, speed_mbps in _LINK.findall(sections["links"])[:MAX_INTERFACES]
    ]


def read_speed_bps(text: str) -> int | None:
    """A port that does not know its speed gives -1, or on old kernels the same bits without a sign."""
    speed_mbps = number(text, 10**6)
    return speed_mbps * 10**6 if speed_mbps and speed_mbps != 65535 else None


def read_routed_networks(sections: Sections) -> list[IPv4Network]:
    networks = set()
    for text in re.findall(
        r"^(?:blackhole |unreachable |prohibit )?([\d.]+(?:/\d+)?) ", sections["routes"], re.M
    )[:MAX_LISTED]:
        with suppress(ValueError):
            networks.add(IPv4Network(text, strict=False))
    return sorted(networks)


def read_routing_tables(sections: Sections) -> list[int]:
    return sorted(
        {int(each) for each in re.findall(r"\b(?:table|lookup) ([0-9]{1,10})\b", sections["routes"])}
    )[:MAX_LISTED]


def read_firewall(sections: Sections) -> Firewall:
    if re.search(r"^table inet fw4$", sections["nft_tables"], re.MULTILINE):
        return "fw4"
    if sections["iptables"]:
        return "iptables"
    return "other" if sections["nft_tables"] else "none"


def read_flow_offloading(sections: Sections) -> Literal["off", "software", "hardware"] | None:
    if not sections["uci"]:
        return None
    if not _is_on(sections.variable("uci", "flow_offloading")):
        return "off"
    # Where the hardware cannot do it, fw4 falls back to software and leaves the setting on.
    fell_back = "flowtable ft" in sections["flowtable"] and "flags offload" not in sections["flowtable"]
    return (
        "hardware" if _is_on(sections.variable("uci", "flow_offloading_hw")) and not fell_back else "software"
    )


def read_packet_steering(sections: Sections, firmware: Firmware) -> bool | None:
    if setting := sections.variable("uci", "packet_steering"):
        return setting != "0"
    # When it is not set, it is off from 21.02 to 23.05, and on from 24.10.
    year = number(firmware.version)
    return year >= 24 if sections["uci"] and year and year >= 21 else None


def _is_on(value: str | None) -> bool:
    return value in ("1", "on", "true", "yes", "enabled")
