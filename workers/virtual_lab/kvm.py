"""Whether KVM works. Inside another virtual machine, /dev/kvm can open and then run nothing."""

import os
import platform
import subprocess
from contextlib import suppress

from workers.virtual_lab import host, qemu
from workers.virtual_lab.build import Image

_PROBE_DEADLINE_S = 5
_PROBE_WORD = "kvm-works"


def kvm_works(image: Image) -> bool:
    if platform.machine() != "x86_64" or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    verdict = image.directory / f"kvm-on-{platform.release()}"
    with suppress(OSError):
        return verdict.read_text().strip() == "yes"
    works = _boots_with_kvm(image)
    with suppress(OSError):  # a read-only cache only costs the probe at each start
        verdict.write_text("yes\n" if works else "no\n")
    return works


def _boots_with_kvm(image: Image) -> bool:
    # When echo ends, the kernel has lost its first process and reboots, which ends QEMU.
    arguments = ("panic=-1", "rdinit=/bin/busybox", "--", "echo", _PROBE_WORD)
    command = [
        *qemu.base_command(kvm=True),
        *qemu.kernel_options(image, image.initrd, *arguments),
        "-no-reboot",
    ]
    try:
        probe = subprocess.run(
            host.dying_with_caller(command, "KILL"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_DEADLINE_S,
        )
    except subprocess.TimeoutExpired:
        return False
    return _PROBE_WORD.encode() in probe.stdout
