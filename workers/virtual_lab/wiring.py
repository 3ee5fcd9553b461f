"""The lab's addresses, and the testbed that they make.

client eth0 --- eth0 (br-lan) router eth1 === eth0 server lan --- eth0 target
"""

from ipaddress import IPv4Interface
from typing import Literal

from backend.bench.devices.testbeds import Client, Host, Login, Router, Server, Testbed

Role = Literal["router", "server"]
Firewall = Literal["fw4", "fw3"]

ROUTER_LAN = IPv4Interface("198.18.1.1/24")
CLIENT = IPv4Interface("198.18.1.2/24")
ROUTER_WAN = IPv4Interface("198.18.2.1/24")
SERVER = IPv4Interface("198.18.2.2/24")
SERVER_LAN = IPv4Interface("198.18.3.1/24")
TARGET = IPv4Interface("198.18.3.2/24")
# QEMU's user network. Each guest has one to itself, and it leads nowhere.
MANAGEMENT = IPv4Interface("10.0.2.15/24")

SSH_ADDRESS = "127.0.0.1"
SERVER_USER = "bench"
CLIENT_NAMESPACE = "client"
TARGET_NAMESPACE = "target"


def make_testbed(router: Login, server: Login, link_speed_bps: int | None) -> Testbed:
    """Each login is a guest's Dropbear as the host sees it."""
    to_server = server.model_dump() | {"user": SERVER_USER}
    return Testbed(
        name="virtual-lab",
        link_speed_bps=link_speed_bps,
        router=Router(
            name="virtual-router", wan_address=ROUTER_WAN.ip, lan_address=ROUTER_LAN.ip, **router.model_dump()
        ),
        server=Server(name="virtual-server", test_address=SERVER.ip, lan_address=SERVER_LAN.ip, **to_server),
        target=Host(name="virtual-target", test_address=TARGET.ip, namespace=TARGET_NAMESPACE, **to_server),
        client=Client(name="virtual-client", test_address=CLIENT.ip, namespace=CLIENT_NAMESPACE, **to_server),
    )


def guest_settings(link_speed_bps: int | None) -> dict[str, object]:
    """Shell variables for the guests' boot scripts."""
    return {
        "ROUTER_LAN": ROUTER_LAN,
        "ROUTER_WAN": ROUTER_WAN,
        "CLIENT": CLIENT,
        "SERVER": SERVER,
        "SERVER_LAN": SERVER_LAN,
        "TARGET": TARGET,
        "TARGET_NAMESPACE": TARGET_NAMESPACE,
        "MANAGEMENT": MANAGEMENT,
        "SERVER_USER": SERVER_USER,
        "CLIENT_NAMESPACE": CLIENT_NAMESPACE,
        "LINK_SPEED_BPS": link_speed_bps or "",
    }
