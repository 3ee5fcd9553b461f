import pytest

from backend.bench.devices.facts import Facts, Firmware, Model
from backend.bench.measure.requirements import installable
from backend.bench.needs import packages_for
from backend.bench.plans import Plan
from backend.common.installation.presets import presets

STOCK = {"ip": "", "ping": ""}
EQUIPPED = {"ip": "6.1", "iproute2": "6.1", "ping": "iputils", "iperf3": "3.12"}
BLOWFISH = {"options": {"cipher": "bf-cbc"}}


def openwrt(version="24.10.2", tools=STOCK):
    firmware = Firmware(distribution="OpenWrt", version=version)
    return Facts(
        model=Model(name="box"), firmware=firmware, openwrt=True, package_manager="opkg", tools=tools
    )


def debian(tools=EQUIPPED):
    firmware = Firmware(distribution="Debian", version="12")
    return Facts(model=Model(name="pc"), firmware=firmware, package_manager="apt", tools=tools)


def offered(plan, **facts):
    if isinstance(plan, dict):
        plan = Plan.model_validate({"name": "test", "topology": "endpoint", "traffic": "ping"} | plan)
    facts = {"router": openwrt(), "server": debian(), "client": debian()} | facts
    return {place: packages_for(needs, facts[place]) for place, needs in installable(plan, facts).items()}


def test_a_router_that_only_forwards_needs_no_iperf():
    assert offered(presets()["first"], client=debian(STOCK)) == {
        "router": ["kmod-wireguard", "wireguard-tools"],
        "server": ["wireguard-tools"],
        "client": ["iperf3"],
    }


def test_a_loopback_needs_everything_on_the_router():
    assert offered(presets()["loopback"]) == {
        "router": ["ip-full", "iperf3", "kmod-veth", "kmod-wireguard", "wireguard-tools"]
    }


def test_iperf_2_on_both_ends_is_enough():
    tools = STOCK | {"iperf2": "2.1.8"}
    plan = {"tunnels": "none", "traffic": "tcp"}

    assert offered(plan, router=openwrt(tools=tools), server=debian(tools)) == {}
    assert offered(plan, router=openwrt(tools=tools)) == {"router": ["iperf3"]}


def test_a_tunnel_that_one_end_has_no_package_for_brings_nothing_to_either():
    assert offered({"tunnels": "vtun"}) == {}


@pytest.mark.parametrize(
    ("plan", "package"),
    [
        ({"tunnels": "openvpn", "cipher_speed": True}, "openssl-util"),
        ({"tunnels": [{"tunnel": "openvpn", "options": {"dco": True}}]}, "kmod-ovpn-dco-v2"),
        ({"tunnels": "none", "settings": {"ip_version": 6}}, "ip-full"),
        ({"tunnels": [{"tunnel": "tinc", **BLOWFISH}]}, "libopenssl-legacy"),
    ],
)
def test_options_and_settings_bring_their_own_packages(plan, package):
    assert package in offered(plan)["router"]


@pytest.mark.parametrize(
    ("version", "tools", "is_offered"),
    [
        ("22.03.7", {}, False),
        ("23.05.0-rc1", {}, True),
        ("23.05-SNAPSHOT", {"openvpn": "2.5.8", "openvpn crypto": "OpenSSL 3.0.12"}, True),
        ("SNAPSHOT", {}, True),
        ("26.04", {}, True),
        ("24.10.2", {"openssl-legacy": ""}, False),
        ("SNAPSHOT", {"openvpn": "2.5.3", "openvpn crypto": "OpenSSL 1.1.1k"}, False),
        ("23.05.5", {"openvpn": "2.5.8", "openvpn crypto": "mbed TLS 2.28.9"}, False),
    ],
)
def test_blowfish_needs_a_package_only_with_openwrts_openssl_3(version, tools, is_offered):
    packages = offered(
        {"tunnels": [{"tunnel": "openvpn", **BLOWFISH}]}, router=openwrt(version, STOCK | tools)
    )

    assert ("libopenssl-legacy" in packages["router"]) == is_offered
    assert packages["server"] == ["openvpn"]
