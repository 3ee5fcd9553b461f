"""One guest's QEMU process."""

import os
import socket
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from workers.lab import host
from workers.lab.build import Image
from workers.lab.wiring import SSH_ADDRESS, Role

_MEMORY_MEGABYTES = 384
_ROUTER_BOOT_DATE = "2020-01-01T00:00:00"
_KERNEL_ARGUMENTS = (
    *("console=ttyS0", "quiet"),
    "no_timer_check",  # the check fails, and panics, when a busy host delays the emulated timer
    *("cryptomgr.notests", "mitigations=off"),  # both are slow under emulation
)


@dataclass(frozen=True)
class Port:
    """A test port. Its cable is one end of a socket pair, which needs no path and cannot go stale."""

    cable: socket.socket
    speed_bps: int | None = None


@dataclass(frozen=True)
class Guest:
    role: Role
    initrd: Path
    console: Path
    ssh_port: int
    ports: Sequence[Port]


def base_command(image: Image, initrd: Path, *kernel_arguments: str, kvm: bool) -> list[str]:
    return [
        host.program(host.QEMU),
        *("-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"),
        *(("-accel", "kvm", "-cpu", "host") if kvm else ("-accel", "tcg")),
        *("-m", str(_MEMORY_MEGABYTES), "-kernel", str(image.kernel), "-initrd", str(initrd)),
        *("-append", " ".join([*_KERNEL_ARGUMENTS, *kernel_arguments])),
    ]


def guest_command(image: Image, guest: Guest, *, kvm: bool) -> list[str]:
    """The guest numbers its ports in the order given, and the management port comes last."""
    disk = str(image.disk).replace(",", ",,")
    command = [
        *base_command(image, guest.initrd, f"role={guest.role}", kvm=kvm),
        *("-name", f"tunnelbench-{guest.role}"),
        *("-rtc", f"base={_ROUTER_BOOT_DATE if guest.role == 'router' else 'utc'}"),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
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


def start(image: Image, guest: Guest, *, kvm: bool) -> subprocess.Popen[bytes]:
    """Start a guest that lives as long as this process, whichever thread calls."""
    command = host.dying_with_caller(guest_command(image, guest, kvm=kvm), "KILL")
    started: Future[subprocess.Popen[bytes]] = Future()

    def start_and_outlive() -> None:
        try:
            with guest.console.open("wb") as console:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    pass_fds=[port.cable.fileno() for port in guest.ports],
                    # QEMU keeps the guest's disk writes in an unlinked file there.
                    env=os.environ | {"TMPDIR": str(guest.console.parent)},
                    # After Ctrl-C, a job still needs the guests for undoing its changes.
                    start_new_session=True,
                )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=start_and_outlive, name=f"qemu-{guest.role}", daemon=True).start()
    return started.result()


def stop(process: subprocess.Popen[bytes]) -> None:
    """A guest's disk is thrown away, so there is nothing to shut down for."""
    process.kill()
    process.wait()
