"""One guest's QEMU process, and whether it can use KVM."""

import os
import platform
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workers.virtual_lab import host
from workers.virtual_lab.build import Image
from workers.virtual_lab.wiring import SSH_ADDRESS, Role

_MEMORY_MEGABYTES = 384
_ROUTER_BOOT_DATE = "2020-01-01T00:00:00"
# Before 8.1, QEMU leaves out the memory barriers of a guest that can have only one CPU. Its own threads then miss
# a virtio queue's last update, and that link or disk stops for good. An empty socket keeps the barriers.
_EMULATED = ("-accel", "tcg", "-smp", "1,maxcpus=2")
KERNEL_ARGUMENTS = (
    *("console=ttyS0", "quiet"),
    "no_timer_check",  # the check fails, and panics, when a busy host delays the emulated timer
    *("cryptomgr.notests", "mitigations=off"),  # both are slow under emulation
    "norandmaps",  # or QEMU translates a program again each time that it starts, at another address
)
_PROBE_DEADLINE_S = 5
_PROBE_WORD = "kvm-works"


@dataclass(frozen=True)
class Port:
    """A test port. Its cable is one end of a socket pair, which needs no path and cannot go stale."""

    cable: socket.socket
    speed_bps: int | None = None


@dataclass(frozen=True)
class Guest:
    role: Role
    system: Sequence[str]
    """What it boots: from `debian_system` or `own_system`."""
    console: Path
    ssh_port: int
    ports: Sequence[Port]


def base_command(*, kvm: bool) -> list[str]:
    return [
        host.program(host.QEMU),
        *("-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"),
        *(("-accel", "kvm", "-cpu", "host") if kvm else _EMULATED),
        *("-m", str(_MEMORY_MEGABYTES)),
    ]


def kernel_options(image: Image, initrd: Path, *arguments: str) -> list[str]:
    command_line = " ".join([*KERNEL_ARGUMENTS, *arguments])
    return ["-kernel", str(image.kernel), "-initrd", str(initrd), "-append", command_line]


def debian_system(image: Image, initrd: Path, role: Role) -> list[str]:
    return [*kernel_options(image, initrd, f"role={role}"), *_drive(image.disk, "snapshot=on")]


def own_system(disk: Path, first_boot_disk: Path) -> list[str]:
    """The BIOS starts the first disk's own boot loader, also after a flash has replaced it."""
    return [*_drive(disk, "cache=unsafe"), *_drive(first_boot_disk, "readonly=on")]


def _drive(file: Path, option: str) -> list[str]:
    return ["-drive", f"file={str(file).replace(',', ',,')},format=raw,if=virtio,{option}"]


def guest_command(guest: Guest, *, kvm: bool) -> list[str]:
    """The guest numbers its ports in the order given, and the management port comes last."""
    command = [
        *base_command(kvm=kvm),
        *guest.system,
        *("-name", f"tunnelbench-{guest.role}"),
        *("-rtc", f"base={_ROUTER_BOOT_DATE if guest.role == 'router' else 'utc'}"),
        *("-device", "virtio-rng-pci"),
    ]
    for number, port in enumerate(guest.ports):
        command += ["-netdev", f"socket,id=net{number},fd={port.cable.fileno()}"]
        command += ["-device", _network_card(guest.role, number, port.speed_bps)]
    number = len(guest.ports)
    forward = f"tcp:{SSH_ADDRESS}:{guest.ssh_port}-:22"
    command += ["-netdev", f"user,id=net{number},restrict=on,ipv6=off,hostfwd={forward}"]
    return [*command, "-device", _network_card(guest.role, number, None)]


def _network_card(role: Role, number: int, speed_bps: int | None) -> str:
    mac = f"02:00:00:00:{1 if role == 'router' else 2:02x}:{number:02x}"
    card = f"virtio-net-pci,netdev=net{number},mac={mac},romfile="
    if speed_bps and speed_bps % 10**6 == 0:  # Linux reports link speeds in whole Mbit/s
        card += f",speed={speed_bps // 10**6},duplex=full"
    return card


def start(guest: Guest, *, kvm: bool) -> subprocess.Popen[bytes]:
    """The guest ends with the thread that calls this."""
    with guest.console.open("wb") as console:
        return subprocess.Popen(
            host.dying_with_caller(guest_command(guest, kvm=kvm), "KILL"),
            stdin=subprocess.PIPE,
            stdout=console,
            stderr=console,
            pass_fds=[port.cable.fileno() for port in guest.ports],
            # QEMU keeps the guest's disk writes in an unlinked file there.
            env=os.environ | {"TMPDIR": str(guest.console.parent)},
            # After Ctrl-C, a job still needs the guests for undoing its changes.
            start_new_session=True,
        )


def stop(process: subprocess.Popen[bytes]) -> None:
    """A guest's disk is thrown away, so there is nothing to shut down for."""
    with process:
        process.kill()


def kvm_works(image: Image) -> bool:
    """Inside another virtual machine, /dev/kvm can open and then run nothing."""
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
    command = [*base_command(kvm=True), *kernel_options(image, image.initrd, *arguments), "-no-reboot"]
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
