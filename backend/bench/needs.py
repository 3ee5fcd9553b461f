"""Programs and kernel modules that a benchmark needs, and the packages that bring them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from backend.bench.devices.facts import Facts, PackageManager
from backend.bench.openwrt.versions import is_snapshot, order_key


@dataclass(frozen=True)
class Program:
    """Present when `probe` prints something that `pattern` matches. The pattern's group is the version."""

    name: str
    probe: tuple[str, ...]
    pattern: str
    openwrt: str | None
    debian: str | None
    crypto_pattern: str | None = None
    """Finds, in the same output, the crypto library that it was built with."""
    apart_since: tuple[int, ...] = ()
    """The OpenWrt release that made it a package. Before that, and off OpenWrt, it comes with what uses it."""


@dataclass(frozen=True)
class Module:
    name: str
    openwrt: str
    sign: str = ""
    """A path that exists if it is built in."""
    other_names: tuple[str, ...] = ()
    """What other kernels or processors call it."""
    packaged_since: tuple[int, ...] = ()
    """The first OpenWrt release that has the package. One unknown name fails a whole install or build."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.other_names


Need = Program | Module

IP = Program("ip", ("ip", "-V"), r"iproute2-([\w.]+)|BusyBox|Usage: ip", "ip-full", "iproute2")
# BusyBox's ip cannot make tunnels.
IPROUTE2 = Program("iproute2", ("ip", "-V"), r"iproute2-([\w.]+)", "ip-full", "iproute2")
IPERF3 = Program("iperf3", ("iperf3", "--version"), r"iperf (3[\w.+]*)", "iperf3", "iperf3")
PING = Program(
    "ping", ("ping", "-V"), r"(iputils)|BusyBox|Usage: ping|ping \(GNU", "iputils-ping", "iputils-ping"
)
IPERF2 = Program("iperf2", ("iperf", "--version"), r"iperf version (2[\w.]*)", "iperf", "iperf")
ETHTOOL = Program("ethtool", ("ethtool", "--version"), r"ethtool version (\d[\w.]*)", "ethtool", "ethtool")
OPENSSL = Program("openssl", ("openssl", "version"), r"SSL (\d[\w.]*)", "openssl-util", "openssl")
# OpenSSL 3 keeps Blowfish there.
LEGACY_PROVIDER = Program(
    "openssl-legacy",
    ("sh", "-c", "ls /usr/lib/ossl-modules /usr/lib/*/ossl-modules"),
    r"legacy\.so()",
    "libopenssl-legacy",
    None,
    apart_since=(23, 5),
)
VETH = Module("veth", "kmod-veth")
COMMON = (IP, IPROUTE2, IPERF3, PING)
# What only some plans or devices use.
OPTIONAL: tuple[Need, ...] = (IPERF2, ETHTOOL, OPENSSL, LEGACY_PROVIDER, VETH)

_INSTALL: dict[PackageManager, str] = {
    "opkg": "opkg update && opkg install",
    "apk": "apk update && apk add",
    "apt": "apt-get update && apt-get install",
}


def openwrt_release(facts: Facts) -> tuple[int, ...]:
    """Such as (24, 10, 2). A fork is taken to number its releases likewise. Empty for other systems."""
    version = (facts.firmware.version or "") if facts.openwrt else ""
    if is_snapshot(version):
        return order_key(version)[:3]
    return tuple(map(int, re.findall(r"[0-9]{1,4}", version)[:3]))


def is_met(need: Need, facts: Facts) -> bool:
    if isinstance(need, Module):
        return need.name in facts.modules
    return need.name in facts.tools or (bool(need.apart_since) and openwrt_release(facts) < need.apart_since)


def openwrt_package(need: Need, release: tuple[int, ...]) -> str | None:
    """An unknown release is taken to have it."""
    since = need.packaged_since if isinstance(need, Module) else need.apart_since
    return None if release and release < since else need.openwrt


def package_for(need: Need, facts: Facts) -> str | None:
    if facts.openwrt:
        return openwrt_package(need, openwrt_release(facts)) if facts.package_manager else None
    if facts.package_manager == "apt" and isinstance(need, Program):
        return need.debian
    return None


def packages_for(needs: Iterable[Need], facts: Facts) -> list[str]:
    return sorted({package for need in needs if (package := package_for(need, facts))})


def install_command(packages: Iterable[str], manager: PackageManager) -> str:
    return " ".join([_INSTALL[manager], *packages])


def explain_missing(needs: Iterable[Need], facts: Facts, place: str) -> str:
    """Say what is missing, and give the command that fixes it where there is one."""
    needs = list(dict.fromkeys(needs))
    sentences = [f"The {place} lacks {listed(needs)}."]
    if facts.package_manager and (packages := packages_for(needs, facts)):
        sentences.append(f"Run there, as root: `{install_command(packages, facts.package_manager)}`.")
    if rest := [need for need in needs if not package_for(need, facts)]:
        sentences.append(
            f"{facts.firmware.distribution} has no known package for {listed(rest)}; "
            + ("boot a kernel that has it." if isinstance(rest[-1], Module) else "install it by hand.")
        )
    return " ".join(sentences)


def listed(needs: list[Need]) -> str:
    names = [need.name for need in needs if isinstance(need, Program)]
    if modules := [need.name for need in needs if isinstance(need, Module)]:
        names.append(f"the kernel module{'s' if modules[1:] else ''} {', '.join(modules)}")
    return " and ".join(names)
