"""What a probe finds out about a device. Unknown is None, never zero."""

import re
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Annotated, Literal

from pydantic import Field

from backend.bench.schema import Label, Strict

Count = Annotated[int, Field(gt=0, lt=2**31)]
Size = Annotated[int, Field(gt=0, lt=2**63)]
PackageManager = Literal["opkg", "apk", "apt"]
Firewall = Literal["fw4", "iptables", "other", "none"]


class Model(Strict):
    """A kind of hardware."""

    vendor: Label | None = None
    name: Label
    revision: Label | None = None
    board_name: Label | None = None
    soc: Label | None = None
    cpu: Label | None = None
    architecture: Label | None = None
    cores: Count | None = None
    clock_mhz: Count | None = None
    ram_bytes: Size | None = None
    port_speed_bps: Size | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.vendor, self.name, self.revision]))


class Firmware(Strict):
    """One build. Custom builds reuse version strings, so every field but `packages` tells builds apart."""

    distribution: Label
    version: Label | None = None
    revision: Label | None = None
    kernel: Label | None = None
    target: Label | None = None
    description: Label | None = None
    image_sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    packages: dict[Label, Label] | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.distribution, self.version]))


class Interface(Strict):
    name: Label
    up: bool
    mtu: int | None = None
    speed_bps: Size | None = None
    addresses: list[IPv4Interface] = []


class Facts(Strict):
    model: Model
    firmware: Firmware
    hostname: Label | None = None
    virtual: bool = False
    openwrt: bool = False
    interfaces: list[Interface] = []
    routed_networks: list[IPv4Network] = []
    routing_tables: list[int] = []
    tools: dict[Label, Label] = Field(default={}, description="Name to version; empty where it prints none")
    modules: list[Label] = Field(default=[], description="Those of the tunnels' modules that were seen")
    package_manager: PackageManager | None = None
    feeds: list[Label] = []
    firewall: Firewall = "none"
    forwarding: bool | None = None
    ipv6_forwarding: bool | None = None
    governor: Label | None = None
    flow_offloading: Literal["off", "software", "hardware"] | None = None
    packet_steering: bool | None = None
    sqm: bool | None = None
    tmp_free_bytes: int | None = None
    flash_free_bytes: int | None = None
    ram_available_bytes: int | None = None
    boot_id: Label | None = None
    rootfs_type: Label | None = Field(default=None, description="`initramfs` when OpenWrt runs from RAM")
    efi: bool | None = None
    gpt: bool | None = Field(default=None, description="Whether the disk that it boots from has a GPT")
    compat_version: Label | None = None

    def interface_with(self, address: IPv4Address) -> Interface | None:
        return next((each for each in self.interfaces if address in [own.ip for own in each.addresses]), None)

    def is_neighbour(self, own: IPv4Address, other: IPv4Address) -> bool:
        """Whether `other` is on the same subnet as this device's address `own`."""
        addresses = [address for each in self.interfaces for address in each.addresses]
        return any(address.ip == own and other in address.network for address in addresses)

    def version_of(self, tool: str) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d+", self.tools.get(tool, ""))[:3])
