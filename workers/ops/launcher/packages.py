"""The system packages that each command needs, by their Debian names."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from backend.bench.errors import UserError
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL

INSTALLER = Path(__file__).with_name("install_packages.sh")

# Each package is recognised by one of its programs, which also works where there is no dpkg.
FOR_TESTS = {
    "busybox": "busybox",
    "chromium": "chromium",
    "dropbear-bin": "dropbear",
    "ethtool": "ethtool",
    "git": "git",
    "iperf": "iperf",
    "iperf3": "iperf3",
    "iproute2": "ip",
    "iptables": "iptables",
    "iputils-ping": "ping",
    "mount": "mount",
    "nftables": "nft",
    "openssh-client": "ssh",
    "openssh-server": "sshd",
    "openssl": "openssl",
    "openvpn": "openvpn",
    "procps": "ps",
    "shellcheck": "shellcheck",
    "sudo": "sudo",
    "util-linux": "setpriv",
}
FOR_BUNDLE_CHECK = {"nodejs": "node", "npm": "npm"}


def postgres_programs(name: str) -> dict[int, Path]:
    """By major version. Debian keeps them off the PATH, one folder for each version."""
    on_path = [Path(found)] if (found := shutil.which(name)) else []
    programs = {}
    for program in [*on_path, *Path("/usr/lib/postgresql").glob(f"*/bin/{name}")]:
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        # Debian's wrapper says nothing when no client stands behind it.
        if version := re.search(r"\(PostgreSQL\) (\d+)", said):
            programs[int(version[1])] = program
    return programs


def missing(programs: Mapping[str, str]) -> list[str]:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    return [package for package, program in programs.items() if not shutil.which(program, path=path)]


def missing_for_storage(environment: Mapping[str, str]) -> list[str]:
    names = []
    if not environment.get(DATABASE_URL) and not postgres_programs("postgres"):
        names.append("postgresql")
    if not environment.get(REDIS_URL):
        names += missing({"redis-server": "redis-server"})
    return names


def missing_for_lab() -> list[str]:
    from workers.virtual_lab import host  # --no-lab loads nothing of the lab

    return host.missing_packages()


def missing_for_tests() -> list[str]:
    has_font = any(Path("/usr/share/fonts").rglob("DejaVuSans.ttf"))
    has_boot_loader = Path("/usr/lib/grub/i386-pc/boot.img").exists()
    without_programs = {"fonts-dejavu-core": has_font, "grub-pc-bin": has_boot_loader}
    return (
        missing_for_storage({})
        + missing(FOR_TESTS)
        + [name for name, has in without_programs.items() if not has]
    )


def install(names: list[str], *, otherwise: str = "") -> None:
    """Shows the apt command, and runs it for root or for a user who agrees."""
    names = sorted(set(names))
    if names and subprocess.run(["/bin/sh", INSTALLER, *names]).returncode != 0:
        raise UserError(f"These system packages are still missing: {', '.join(names)}. {otherwise}".strip())
