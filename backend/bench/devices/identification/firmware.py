"""Which build a device runs."""

import re

from backend.bench.devices.facts import Firmware
from backend.bench.devices.identification.sections import Sections, label

_DD_WRT = re.compile(r"DD-WRT (v[\w.]{1,20}(?:-sp\d)?)(?:-(r\d{1,9}\w{0,5}))?[^(\n]*")


def is_openwrt(sections: Sections) -> bool:
    family = f"{sections.variable('os_release', 'ID')} {sections.variable('os_release', 'ID_LIKE')}"
    return bool(
        sections["openwrt_release"] or sections.json("board", "release", "target") or "openwrt" in family
    )


def read_firmware(sections: Sections) -> Firmware:
    kernel = label(sections["kernel"]) or sections.json("board", "kernel")
    if is_openwrt(sections):
        return _read_openwrt(sections, kernel)
    if dd_wrt := _DD_WRT.search(sections["login_prompt"]):
        old_revision = re.search(r"SVN revision: (\d{1,9})", sections["login_prompt"])
        return Firmware(
            distribution="DD-WRT",
            version=dd_wrt[1],
            revision=dd_wrt[2] or (f"r{old_revision[1]}" if old_revision else None),
            kernel=kernel,
            description=label(dd_wrt[0]),
        )
    return Firmware(
        distribution=sections.variable("os_release", "NAME")
        or ("DD-WRT" if sections["dd_board"] else "Linux"),
        version=sections.variable("os_release", "VERSION_ID"),
        revision=sections.variable("os_release", "BUILD_ID"),
        kernel=kernel,
        description=sections.variable("os_release", "PRETTY_NAME"),
    )


def read_rootfs_type(sections: Sections) -> str | None:
    """Before 22.03 only the mounts tell. Under an overlay, the image itself is at /rom."""
    mounts = dict(re.findall(r"^(/|/rom) (\S+)$", sections["root_mounts"], re.MULTILINE))
    mounted = label(mounts.get("/rom") or mounts.get("/"))
    return sections.json("board", "rootfs_type") or (
        "initramfs" if mounted in ("rootfs", "tmpfs", "ramfs") else mounted
    )


def read_gpt(sections: Sections) -> bool | None:
    """A PARTUUID is a whole UUID on a GPT, and 8 digits and a number on an MBR."""
    match = re.search(r"root=PARTUUID=[0-9a-f]{8}-([0-9a-f]{4}-)?", sections["root"], re.IGNORECASE)
    return bool(match[1]) if match else None


def read_compat_version(sections: Sections) -> str | None:
    """sysupgrade takes an unset option as 1.0."""
    if not is_openwrt(sections) or "compat_version=" not in sections["uci"]:
        return None
    return (sections.variable("uci", "compat_version") or "1.0")[:20]


def _read_openwrt(sections: Sections, kernel: str | None) -> Firmware:
    def first(board_key: str, release_variable: str, os_variable: str) -> str | None:
        return (
            sections.json("board", "release", board_key)
            or sections.variable("openwrt_release", release_variable)
            or sections.variable("os_release", os_variable)
        )

    version = first("version", "DISTRIB_RELEASE", "VERSION")
    description = first("description", "DISTRIB_DESCRIPTION", "(?:OPENWRT|LEDE)_RELEASE")
    return Firmware(
        distribution=first("distribution", "DISTRIB_ID", "NAME") or "OpenWrt",
        version=_numbered(version, description),
        revision=first("revision", "DISTRIB_REVISION", "BUILD_ID"),
        kernel=kernel,
        target=first("target", "DISTRIB_TARGET", "(?:OPENWRT|LEDE)_BOARD"),
        description=description,
    )


def _numbered(version: str | None, description: str | None) -> str | None:
    """Old builds give a name for their version, or add one to it."""
    if not version:
        return None
    if version == "Bleeding Edge":
        return "SNAPSHOT"
    if version.replace(" ", "").isalpha() and (
        series := re.search(r"\b\d\d\.\d\d(\.\d)?\b", description or "")
    ):
        return "SNAPSHOT" if version.upper() == "SNAPSHOT" else series[0]
    return version.partition(",")[0]
