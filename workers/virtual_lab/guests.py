"""Starts and stops the lab. Ports and host keys are kept between starts, so that stored devices stay right."""

import asyncio
import socket
import subprocess
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self

import asyncssh

from backend.bench.devices.testbeds import Access, Login, Testbed, check_public_key
from backend.bench.errors import UserError
from backend.common.files import replacing
from workers.engine.ssh.connection import Connection
from workers.virtual_lab import guest_files, host, qemu, router_image, wiring
from workers.virtual_lab.build import Image
from workers.virtual_lab.wiring import SSH_ADDRESS, Firewall, Role

BOOT_DEADLINE_S = 300
_LOGIN_DEADLINE_S = 20
_BOOTED = "lab: booted"
_FAILURES = ("lab: boot failed", "Kernel panic")
_LINK_SPEEDS_BPS = range(10**5, 10**10 + 1)


@dataclass(eq=False)
class VirtualLab:
    """A router guest, and a server guest that holds the client in a namespace.

    with VirtualLab(ensure_image(progress), state_dir, public_key) as lab:
        measure(lab.testbed)
    """

    image: Image
    state_dir: Path
    public_key: str
    _: KW_ONLY
    link_speed_bps: int | None = None
    firewall: Firewall = "fw4"
    router_image: Path | None = None
    dco_module: Path | None = None

    def __post_init__(self) -> None:
        if self.link_speed_bps and self.router_image:
            raise UserError("The virtual lab can limit the link's speed only with its own router.")
        if self.link_speed_bps is not None and int(self.link_speed_bps) not in _LINK_SPEEDS_BPS:
            raise UserError("The virtual lab's link speed must be between 100 kbit/s and 10 Gbit/s.")
        try:
            self.public_key = check_public_key(self.public_key)
        except ValueError as error:
            raise UserError(f"The key for the virtual lab {error}.") from None
        self.state_dir = self.state_dir.absolute()
        self._router_disk = self.state_dir / "router.disk"
        self._logins: dict[Role, Login] = {}
        self._processes: dict[Role, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()

    @property
    def testbed(self) -> Testbed:
        if not self._logins:
            raise RuntimeError("the lab has no testbed until it is entered")
        return wiring.make_testbed(self._logins["router"], self._logins["server"], self.link_speed_bps)

    def alive(self) -> bool:
        return bool(self._processes) and all(each.poll() is None for each in self._processes.values())

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                self._lock_state_dir(cleanup)
                cleanup.callback(self._router_disk.unlink, missing_ok=True)
                self._boot(cleanup)
            except OSError as error:
                raise UserError(
                    f"The virtual lab could not start: {error}. "
                    f"Check that you can write to {self.state_dir} and that its disk is not full."
                ) from error
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _lock_state_dir(self, cleanup: ExitStack) -> None:
        self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not host.try_lock(cleanup.enter_context((self.state_dir / "lock").open("w"))):
            raise UserError(
                f"A virtual lab is already running from {self.state_dir}. "
                "Stop it, or give this one another TUNNELBENCH_HOME."
            )

    def _boot(self, cleanup: ExitStack) -> None:
        kvm = qemu.kvm_works(self.image)
        # The caller keeps its private key, so the lab proves a login with a key of its own.
        probe_key = asyncssh.generate_private_key("ssh-ed25519")
        self._logins.clear()
        # The caller's thread may end before the lab does, or already have an event loop.
        thread = cleanup.enter_context(ThreadPoolExecutor(max_workers=1))
        router_lan, client_end = socket.socketpair()
        router_wan, server_end = socket.socketpair()
        with router_lan, client_end, router_wan, server_end:
            ports: dict[Role, list[qemu.Port]] = {
                "router": [qemu.Port(router_lan), qemu.Port(router_wan, self.link_speed_bps)],
                "server": [qemu.Port(server_end, self.link_speed_bps), qemu.Port(client_end)],
            }
            guests = [self._prepare(role, ports[role], probe_key) for role in ports]
            for guest in guests:
                self._processes[guest.role] = thread.submit(qemu.start, guest, kvm=kvm).result()
                cleanup.callback(qemu.stop, self._processes[guest.role])
        self._wait_for_ssh(guests, probe_key, thread)

    def _wait_for_ssh(
        self, guests: list[qemu.Guest], key: asyncssh.SSHKey, thread: ThreadPoolExecutor
    ) -> None:
        typist = router_image.Typist(self._processes["router"]) if self.router_image else None

        def is_ready(guest: qemu.Guest) -> bool:
            if self._processes[guest.role].poll() is not None:
                raise self._failure(guest, "stopped while booting")
            console = guest.console.read_text(errors="replace")
            if any(failure in console for failure in _FAILURES):
                raise self._failure(guest, "failed to boot")
            if typist and guest.role == "router":
                typist.answer(console)
            access = self.testbed.places[guest.role]
            # QEMU accepts a connection before the guest has a network, and then retries it only slowly.
            return _BOOTED in console and thread.submit(asyncio.run, _can_log_in(access, key)).result()

        deadline = time.monotonic() + BOOT_DEADLINE_S
        while guests := [guest for guest in guests if not is_ready(guest)]:
            if time.monotonic() > deadline:
                raise self._failure(guests[0], f"did not answer SSH within {BOOT_DEADLINE_S} s")
            time.sleep(0.1)

    def _failure(self, guest: qemu.Guest, problem: str) -> UserError:
        if guest.role == "router" and self.router_image:
            problem += ". Its image must be OpenWrt 21.02 or later for x86-64, with a root shell on its serial console"
        return UserError(
            f"The virtual lab's {self.testbed.places[guest.role].name} {problem}. Check that this machine has 1 GB "
            f"of memory free and is not overloaded, then start again. The console, kept in {guest.console}, "
            f"ends with:\n{host.log_tail(guest.console)}"
        )

    def _prepare(self, role: Role, ports: list[qemu.Port], probe_key: asyncssh.SSHKey) -> qemu.Guest:
        host_key = keep_host_key(self.state_dir / f"{role}.host-key")
        promised = [each.port for each in self._logins.values()]
        ssh_port = keep_port(self.state_dir / f"{role}.port", promised)
        self._logins[role] = Login(address=SSH_ADDRESS, port=ssh_port, host_key=_public_half(host_key))
        own_files = guest_files.own_files(
            wiring.guest_settings(self.link_speed_bps), host_key, [self.public_key, _public_half(probe_key)]
        )
        if role == "router" and self.router_image:
            system = self._prepare_own_system(self.router_image, own_files)
        else:
            system = self._prepare_debian_system(role, own_files)
        return qemu.Guest(role, system, self.state_dir / f"{role}.console.log", ssh_port, ports)

    def _prepare_debian_system(self, role: Role, own_files: guest_files.Entries) -> list[str]:
        files = {**guest_files.stand_in_files(role, self.firewall), **own_files}
        if self.dco_module:
            files[f"etc/lab/{self.dco_module.name}"] = self.dco_module.read_bytes()
        initrd = self.state_dir / f"{role}.initrd"
        write_private(initrd, guest_files.make_initrd(self.image, guest_files.pack(files)))
        return qemu.debian_system(self.image, initrd, role)

    def _prepare_own_system(self, image: Path, own_files: guest_files.Entries) -> list[str]:
        first_boot_disk = self.state_dir / "first-boot.disk"
        router_image.copy_to(image, self._router_disk)
        write_private(first_boot_disk, guest_files.make_first_boot_disk(own_files))
        return qemu.own_system(self._router_disk, first_boot_disk)


async def _can_log_in(access: Access, key: asyncssh.SSHKey) -> bool:
    with suppress(UserError, TimeoutError):
        async with asyncio.timeout(_LOGIN_DEADLINE_S), Connection(access, key, as_root=False) as connection:
            return not (await connection.run("true", _LOGIN_DEADLINE_S)).status
    return False


def _public_half(key: asyncssh.SSHKey) -> str:
    return check_public_key(key.export_public_key().decode())


def write_private(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def keep_host_key(path: Path) -> asyncssh.SSHKey:
    with suppress(FileNotFoundError, asyncssh.KeyImportError):
        return asyncssh.read_private_key(path)
    key = asyncssh.generate_private_key("ssh-ed25519")
    write_private(path, key.export_private_key())
    return key


def keep_port(path: Path, promised: Collection[int] = ()) -> int:
    """The port of the last start if it is free and not `promised` to another guest, or else a new one."""
    try:
        port = _bind(int(path.read_text()))
    except (OSError, ValueError, OverflowError):
        port = _bind(0)
    while port in promised:
        port = _bind(0)
    write_private(path, f"{port}\n".encode())
    return port


def _bind(port: int) -> int:
    # This sets SO_REUSEADDR as QEMU does, so the last start's closed connections do not count as use.
    with socket.create_server((SSH_ADDRESS, port)) as listener:
        return int(listener.getsockname()[1])
