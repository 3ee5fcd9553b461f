"""Waits until booting guests accept a login."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from workers.virtual_lab.first_boot import Typist
from workers.virtual_lab.host import log_tail

BOOT_DEADLINE_S = 300
_LOGIN_DEADLINE_S = 20
_BOOTED = "lab: booted"
_FAILURES = ("lab: boot failed", "Kernel panic")


@dataclass(frozen=True)
class BootingGuest:
    process: subprocess.Popen[bytes]
    console: Path
    access: Access
    typist: Typist | None = None
    """For a guest that boots a user's image."""


def wait_for_ssh(guests: Sequence[BootingGuest], key: asyncssh.SSHKey) -> None:
    deadline = time.monotonic() + BOOT_DEADLINE_S
    waiting = list(guests)
    # Logins run on a thread because the caller's may already have an event loop.
    with ThreadPoolExecutor(max_workers=1) as pool:
        while waiting := [guest for guest in waiting if not _is_ready(guest, key, pool)]:
            if time.monotonic() > deadline:
                raise _failure(waiting[0], f"did not answer SSH within {BOOT_DEADLINE_S} s")
            time.sleep(0.1)


def _is_ready(guest: BootingGuest, key: asyncssh.SSHKey, pool: ThreadPoolExecutor) -> bool:
    if guest.process.poll() is not None:
        raise _failure(guest, "stopped while booting")
    console = guest.console.read_text(errors="replace")
    if any(failure in console for failure in _FAILURES):
        raise _failure(guest, "failed to boot")
    if guest.typist:
        guest.typist.answer(console)
    # QEMU accepts a connection before the guest has a network, and then retries it only slowly.
    return _BOOTED in console and pool.submit(asyncio.run, _can_log_in(guest.access, key)).result()


async def _can_log_in(access: Access, key: asyncssh.SSHKey) -> bool:
    try:
        async with (
            asyncio.timeout(_LOGIN_DEADLINE_S),
            asyncssh.connect(
                access.address,
                access.port,
                username=access.user,
                client_keys=[key],
                known_hosts=f"* {access.host_key}".encode(),
                agent_path=None,
                config=None,
            ) as connection,
        ):
            await connection.run("true", check=True)
    except (OSError, asyncssh.Error):
        return False
    return True


def _failure(guest: BootingGuest, problem: str) -> UserError:
    needs = (
        "Its image must be OpenWrt 21.02 or later for x86-64, with a root shell on its serial console. "
        if guest.typist
        else ""
    )
    return UserError(
        f"The virtual lab's {guest.access.name} {problem}. {needs}Check that this machine has 1 GB of memory "
        f"free and is not overloaded, then start again. The console, kept in {guest.console}, ends with:\n"
        + log_tail(guest.console)
    )
