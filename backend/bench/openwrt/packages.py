"""What a plan needs on a router, beyond a stock OpenWrt image."""

from collections.abc import Iterator

from backend.bench.needs import ETHTOOL, IP, IPERF3, IPROUTE2, OPENSSL, PING, VETH, Need, openwrt_package
from backend.bench.openwrt.versions import order_key
from backend.bench.plans.cases import Case, places_of
from backend.bench.plans.plan import Plan
from backend.bench.requirements import providers_of
from backend.bench.tunnels import tunnels

# BusyBox meets these, and flash is scarce.
_STOCK = {IP, PING}


def packages_for(plan: Plan, version: str) -> list[str]:
    """A tunnel that OpenWrt has no package for adds nothing. Its cases will be unsupported."""
    needs = {need for case in plan.cases for need in _needs_of(case, version)}
    needs |= {OPENSSL} if plan.cipher_speed else set()
    release = order_key(version)[:3]
    return sorted({package for need in needs - _STOCK if (package := openwrt_package(need, release))})


def _needs_of(case: Case, version: str) -> Iterator[Need]:
    tunnel = tunnels()[case.tunnel]
    options = tunnel.options(**case.options)
    of_tunnel = tunnel.needs_on("router", options)
    if not all(need.openwrt for need in of_tunnel):
        return
    yield from of_tunnel
    yield from providers_of(tunnel.traits(options).cipher)
    yield from tunnel.needs_in_release(order_key(version)[:3], options)
    if case.topology == "loopback":
        yield from (*tunnel.needs_on("server", options), IPROUTE2, VETH)
    if "client" not in places_of(case.topology) and case.traffic.kind != "ping":
        yield IPERF3
    if case.settings.ip_version == 6:
        yield IPROUTE2
    if case.settings.offloads("link") | case.settings.offloads("tunnel"):
        yield ETHTOOL
