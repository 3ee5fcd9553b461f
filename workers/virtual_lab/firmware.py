"""Makes firmware images for the virtual router. Only its stand-in for sysupgrade can use them."""

import gzip
from collections.abc import Mapping, Sequence
from typing import Literal

from workers.engine.shell import assign
from workers.virtual_lab.guest_files import pack

BOARD = "tunnelbench,virtual-router"
TARGET = "x86/64"
BASE_PACKAGES = {"kernel": "6.1.0-1-lab", "libc": "1.0-1"}

Behaviour = Literal[
    "boots", "old-image", "never-returns", "breaks-tunnel", "refused-by-procd", "loses-configuration"
]
# The four bytes after the UDP header, which tell a tunnel's data from all other traffic.
_FIRST_WORDS = {"wireguard": "0x04000000", "vxlan": "0x08000000"}


def make_image(
    version: str,
    revision: str,
    *,
    board: str | None = BOARD,
    target: str = TARGET,
    compat_version: str = "1.0",
    limit_bps: int | None = None,
    tunnel: Literal["wireguard", "vxlan"] = "wireguard",
    behaviour: Behaviour = "boots",
    packages: Mapping[str, str] | None = None,
    kernel: str | None = None,
    settings: Mapping[str, str] | None = None,
    partitions: Sequence[tuple[int, int]] = (),
) -> bytes:
    """The same arguments give the same bytes.

    `board=None` names no board, as x86 images do. `limit_bps` shapes the outer packets of `tunnel` each way,
    and "breaks-tunnel" drops them. `packages`, from name to version, are listed as installed beside
    BASE_PACKAGES. `kernel` and `settings`, which are UCI options, change only what the router reports.
    `partitions`, each a start and a size in sectors, are compared with the disk's.
    """
    description = f"OpenWrt stand-in {version} {revision} (Debian, not a build of OpenWrt)"
    files = {
        "etc/openwrt_release": assign(
            DISTRIB_ID="OpenWrt stand-in",
            DISTRIB_RELEASE=version,
            DISTRIB_REVISION=revision,
            DISTRIB_TARGET=target,
            DISTRIB_ARCH="x86_64",
            DISTRIB_DESCRIPTION=description,
            DISTRIB_TAINTS="",
        ),
        "etc/os-release": assign(
            NAME="OpenWrt stand-in",
            PRETTY_NAME=description,
            ID="openwrt-stand-in",
            ID_LIKE="openwrt",
            VERSION=version,
            VERSION_ID=version.lower(),
            BUILD_ID=revision,
            OPENWRT_BOARD=target,
            OPENWRT_ARCH="x86_64",
        ),
        "etc/lab/image": assign(
            BOARD=board or "",
            COMPAT_VERSION=compat_version,
            BEHAVIOUR=behaviour,
            LIMIT_BPS=str(limit_bps or ""),
            FIRST_WORD=_FIRST_WORDS[tunnel],
            KERNEL=kernel or "",
            PARTITIONS=" ".join(f"{start}+{size}" for start, size in partitions),
        ),
        "etc/lab/image-options": "".join(
            f"{name}={value}\n" for name, value in sorted((settings or {}).items())
        ),
        "usr/lib/opkg/status": "\n".join(
            f"Package: {name}\nVersion: {number}\nStatus: install hold installed\n"
            for name, number in sorted({**BASE_PACKAGES, **(packages or {})}.items())
        ),
    }
    return gzip.compress(pack({name: text.encode() for name, text in files.items()}), mtime=0)
