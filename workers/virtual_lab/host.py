"""What the lab needs from the machine that it runs on."""

import fcntl
import os
import shutil
from pathlib import Path
from typing import IO

from backend.bench.errors import UserError

DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
QEMU = "qemu-system-x86_64"

_PROGRAMS_BY_PACKAGE = {
    "qemu-system-x86": (QEMU,),
    "mmdebstrap": ("mmdebstrap",),
    "e2fsprogs": ("mke2fs", "debugfs"),
    "kmod": ("depmod",),
    "cpio": ("cpio",),
    "util-linux": ("setpriv",),
}
_KEYRING_PACKAGE = "debian-archive-keyring"

APT_PACKAGES = (*_PROGRAMS_BY_PACKAGE, _KEYRING_PACKAGE)


def _find(name: str) -> str | None:
    # Debian leaves the sbin folders out of an ordinary user's PATH.
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))


def missing_packages() -> list[str]:
    """Those of APT_PACKAGES that are not installed."""
    missing = [package for package, names in _PROGRAMS_BY_PACKAGE.items() if not all(map(_find, names))]
    return missing if DEBIAN_KEYRING.exists() else [*missing, _KEYRING_PACKAGE]


def require_packages() -> None:
    if missing := missing_packages():
        raise UserError(
            "The virtual lab needs packages that are not installed. "
            f"Install them with: sudo apt-get install {' '.join(missing)}"
        )


def program(name: str) -> str:
    if path := _find(name):
        return path
    require_packages()
    raise UserError(f"The virtual lab needs the program {name}. Install it, or add its folder to PATH.")


def dying_with_caller(command: list[str], signal_name: str) -> list[str]:
    """Have the kernel signal `command` when the *thread* that starts it ends, even by kill -9."""
    return [program("setpriv"), "--pdeathsig", signal_name, "--", *command]


def try_lock(file: IO[str]) -> bool:
    """The lock lasts until the file is closed, so a killed process never leaves one behind."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def log_tail(log: Path, lines: int = 20) -> str:
    return "\n".join(log.read_text(errors="replace").strip().splitlines()[-lines:])
