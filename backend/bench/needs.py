"""Programs and kernel modules that a benchmark needs, and the packages that bring them."""

from collections.abc import Iterable
from dataclasses import dataclass

from backend.bench.facts import Facts, PackageManager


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


@dataclass(frozen=True)
class Module:
    name: str
    openwrt: str
    sign: str = ""
    """A path that exists if it is built in."""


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
VETH = Module("veth", "kmod-veth")
COMMON = (IP, IPROUTE2, IPERF3, PING)
# What only some plans or devices use.
OPTIONAL: tuple[Need, ...] = (IPERF2, ETHTOOL, OPENSSL, VETH)

_INSTALL: dict[PackageManager, str] = {
    "opkg": "opkg update && opkg install",
    "apk": "apk update && apk add",
    "apt": "apt-get update && apt-get install",
}


def is_met(need: Need, facts: Facts) -> bool:
    return need.name in (facts.tools if isinstance(need, Program) else facts.modules)


def package_for(need: Need, facts: Facts) -> str | None:
    if facts.openwrt:
        return need.openwrt if facts.package_manager else None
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
    sentences = [f"The {place} lacks {_listed(needs)}."]
    if facts.package_manager and (packages := packages_for(needs, facts)):
        sentences.append(f"Run there, as root: `{install_command(packages, facts.package_manager)}`.")
    if rest := [need for need in needs if not package_for(need, facts)]:
        sentences.append(
            f"{facts.firmware.distribution} has no known package for {_listed(rest)}; "
            + ("boot a kernel that has it." if isinstance(rest[-1], Module) else "install it by hand.")
        )
    return " ".join(sentences)


def _listed(needs: list[Need]) -> str:
    return " and ".join(
        need.name if isinstance(need, Program) else f"the kernel module {need.name}" for need in needs
    )
