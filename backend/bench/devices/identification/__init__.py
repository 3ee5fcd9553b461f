"""Turns a probe's output into facts. Any section may be missing, and none is trusted to be well formed."""

import re
from importlib import resources

from backend.bench.devices.facts import Facts, PackageManager
from backend.bench.devices.identification import network
from backend.bench.devices.identification.firmware import (
    is_openwrt,
    read_compat_version,
    read_firmware,
    read_gpt,
    read_rootfs_type,
)
from backend.bench.devices.identification.hardware import is_virtual, read_model
from backend.bench.devices.identification.sections import Sections, label, number
from backend.bench.needs import Module, Program
from backend.bench.tunnels import all_needs

_MANAGERS: dict[str, PackageManager] = {"apk": "apk", "opkg": "opkg", "apt-get": "apt"}


def shell_functions() -> str:
    """device.sh, less its heading."""
    return resources.files(__package__).joinpath("device.sh").read_text().partition("\n\n")[2]


def identify(output: str) -> Facts:
    sections = Sections.parse(output)
    firmware = read_firmware(sections)
    managers = sections["package_managers"].split()
    available_kib = number(sections.field("meminfo", "MemAvailable"))
    return Facts(
        model=read_model(sections),
        firmware=firmware,
        hostname=label(sections["hostname"]),
        virtual=is_virtual(sections),
        openwrt=is_openwrt(sections),
        interfaces=network.read_interfaces(sections),
        routed_networks=network.read_routed_networks(sections),
        routing_tables=network.read_routing_tables(sections),
        tools=_read_tools(sections),
        modules=[
            need.name for need in all_needs() if isinstance(need, Module) and sections[f"module {need.name}"]
        ],
        package_manager=next((name for program, name in _MANAGERS.items() if program in managers), None),
        # None with an @, which may hold a password.
        feeds=re.findall(
            r"^(?:src\S*[ \t]+\S+[ \t]+)?(https?://[!-?A-~]{1,190})[ \t]*$", sections["feeds"], re.M
        )[:50],
        firewall=network.read_firewall(sections),
        forwarding={"0": False, "1": True}.get(sections["forwarding"]),
        ipv6_forwarding={"0": False, "1": True}.get(sections["ipv6_forwarding"]),
        governor=label(sections["governor"]),
        flow_offloading=network.read_flow_offloading(sections),
        packet_steering=network.read_packet_steering(sections, firmware),
        sqm=".state" in sections["sqm"] if is_openwrt(sections) else None,
        tmp_free_bytes=_free_bytes(sections["tmp_free"]),
        flash_free_bytes=_free_bytes(sections["flash_free"]),
        ram_available_bytes=None if available_kib is None else available_kib * 1024,
        boot_id=label(sections["boot_id"]),
        rootfs_type=read_rootfs_type(sections),
        efi={"no": False, "yes": True}.get(sections["efi"]),
        gpt=read_gpt(sections),
        compat_version=read_compat_version(sections),
    )


def _read_tools(sections: Sections) -> dict[str, str]:
    programs = [need for need in all_needs() if isinstance(need, Program)]
    matches = {each.name: re.search(each.pattern, sections[f"tool {each.name}"]) for each in programs}
    for each in (each for each in programs if each.crypto_pattern):
        matches[f"{each.name} crypto"] = re.search(each.crypto_pattern or "", sections[f"tool {each.name}"])
    return {name: label(match[1]) or "" for name, match in matches.items() if match}


def _free_bytes(df_output: str) -> int | None:
    match = re.search(r"\s(\d+)\s+\d+%\s", df_output)
    free_kib = number(match[1]) if match else None
    return None if free_kib is None else free_kib * 1024
