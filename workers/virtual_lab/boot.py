"""Waits until booting guests accept a login.

A router that boots a user's image is first set up as its owner would: at the serial console, with uci.
A console takes only short lines, so the script and the keys come on a second disk, and one line runs them.
"""

import asyncio
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from backend.common.installation import paths
from workers.virtual_lab import guest_files
from workers.virtual_lab.host import log_tail

_COMMAND = (
    "mkdir /tmp/lab && tar -xf /dev/vdb -C /tmp/lab && sh /tmp/lab/first-boot || echo lab: boot 'failed'\n"
)
# What the console shows, and the answer. The quotes above keep the echo of that line from reading as a failure.
# Either half of the invitation will do, since a message of the kernel may split it.
_DIALOGUE = (
    (re.compile("Please press Enter|activate this console"), "\n"),
    (re.compile("[~/] ?# "), _COMMAND),
)
BOOT_DEADLINE_S = 300
_LOGIN_DEADLINE_S = 20
_BOOTED = "lab: booted"
_FAILURES = ("lab: boot failed", "Kernel panic")


def make_first_boot_disk(own_files: guest_files.Entries) -> bytes:
    script = (paths.FIXTURES / "lab/first-boot").read_bytes()
    return guest_files.pack({**own_files, "first-boot": script})


class Typist:
    """Gives each answer once, when the console has asked for it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin, "the guest was started without a keyboard"
        self._keyboard = process.stdin
        self._dialogue = list(_DIALOGUE)
        self._position = 0

    def answer(self, console: str) -> None:
        if self._dialogue and self._position and " login: " in console[self._position :]:
            raise UserError(
                "The router image asks for a login at its serial console, so the lab cannot set it up. "
                "Give an image without the setting `ttylogin`, such as an official one."
            )
        if self._dialogue and (found := self._dialogue[0][0].search(console, self._position)):
            self._position = found.end()
            self._keyboard.write(self._dialogue.pop(0)[1].encode())
            self._keyboard.flush()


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
