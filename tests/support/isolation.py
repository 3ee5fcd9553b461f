"""Cuts the test suite off from the network, so that no test can reach a real host, even by mistake."""

import ctypes
import os
import subprocess
from pathlib import Path

from backend.bench.errors import UserError
from backend.common.installation import paths

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
MARKER = "TUNNELBENCH_ISOLATED_IN"


def isolate() -> None:
    """Moves this process into a network that has only loopback, with its own /run and /sys.

    An ordinary user becomes root of a new user namespace, which the kernel allows only before any thread has
    started. Root may call it later, from the main thread: threads that already run stay where they were.
    """
    if os.environ.get(MARKER) == _identity():
        return
    # The default depends on the user id, which is about to change.
    os.environ["TUNNELBENCH_CACHE"] = str(paths.cache())
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        _unshare()
        subprocess.check_call(["mount", "--make-rslave", "/"])
        # `ip netns` keeps its names in /run, and /sys/class/net shows the network of whoever mounted it.
        subprocess.check_call(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"])
        subprocess.check_call(["mount", "-t", "sysfs", "sysfs", "/sys"])
        subprocess.check_call(["ip", "link", "set", "lo", "up"])
    except (OSError, subprocess.CalledProcessError) as error:
        raise UserError(
            f"The tests run in a network namespace of their own, and this system refused one ({error}). "
            "Run them as root, or allow unprivileged user namespaces."
        ) from None
    for folder in ("lock", "netns", "sshd"):
        Path("/run", folder).mkdir(mode=0o755)
    os.environ[MARKER] = _identity()


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    flags = CLONE_NEWNET | CLONE_NEWNS | (CLONE_NEWUSER if user else 0)
    # os.unshare arrives with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def _identity() -> str:
    """Outlives an exec. A child, such as a worker of pytest-xdist, has another one and so moves on its own."""
    return f"{os.getpid()} {Path('/proc/self/ns/net').readlink()}"
