"""Finds out whether a restart could help a device, reboots it, and waits for its next boot."""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from workers.engine import shell
from workers.engine.errors import DeviceError, Unreachable
from workers.engine.lease import Holder
from workers.engine.ssh.connection import Connection
from workers.engine.ssh.login import SshServer, jump_name

LOOK_TIMEOUT_S = 30
LONGEST_PAUSE_S = 3
_DOINGS = {
    "held": "is in use by another tunnelbench run",
    "installing": "is installing packages",
    "flashing": "is being flashed",
}
_READ_BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


class Silent(DeviceError):
    """The device itself gives no answer. Only this may be cured by power alone."""


class OutOfSight(DeviceError):
    """The way to the device is broken, so nothing is known of it."""


class AtWork(DeviceError):
    """A restart would cut into a flash, an install or someone else's run."""


@dataclass(frozen=True)
class Boot:
    id: str
    uptime_s: int


def is_own_boot(boot_id: str | None) -> bool:
    """Containers share it with their host."""
    return boot_id == Path("/proc/sys/kernel/random/boot_id").read_text().strip()


async def look(access: Access, key: asyncssh.SSHKey, holder: Holder) -> Boot:
    """Raises Silent, OutOfSight, AtWork, or a plain DeviceError for what no restart cures, such as a wrong key."""
    values = shell.assign(owner=holder.owner, sequence=holder.sequence)
    script = values + shell.script("library") + shell.script("before_reboot")
    async with Connection(access, key) as connection:
        name = connection.name
        try:
            output = await connection.run(script, LOOK_TIMEOUT_S)
        except (Unreachable, TimeoutError) as error:
            if isinstance(error.__context__, socket.gaierror):
                raise OutOfSight(str(error)) from None
            await _require_jump_host(access, key, name)
            raise Silent(str(error)) from None
    found = re.fullmatch(r"([\w-]{1,64}) (\d{1,12}) (\w+)", output.text.rpartition("\n")[2], re.ASCII)
    if not found:
        raise Silent(f"{name} took the login, but cannot tell its boot id.")
    if found[3] in _DOINGS:
        raise AtWork(f"{name} {_DOINGS[found[3]]}.")
    return Boot(found[1], int(found[2]))


async def reboot(access: Access, key: asyncssh.SSHKey, seen: Boot, within_s: int) -> None:
    """The device itself ignores this once `within_s` have passed since `seen`, as the sender may have slept."""
    script = f"""
        read -r uptime _ </proc/uptime
        [ "$({_READ_BOOT_ID})" = {seen.id} ] && [ "${{uptime%.*}}" -lt {seen.uptime_s + within_s} ] || exit 3
        type reboot >/dev/null || exit 4
        (trap '' HUP; sync; reboot) </dev/null >/dev/null 2>&1 &
    """
    async with Connection(access, key) as connection:
        # It may go down before it has answered.
        with suppress(Unreachable, TimeoutError):
            status = (await connection.run(script, LOOK_TIMEOUT_S)).status
            if status == 4:
                raise DeviceError(f"{connection.name} has no `reboot` command.")
            if status:
                raise DeviceError(f"The order to reboot reached {connection.name} too late, and was ignored.")


async def looks(timeout_s: float, pause_s: float) -> AsyncIterator[bool]:
    """Paces the wait for a boot, and tells which look is the last: the first to begin after the deadline."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        yield False
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 1.3, LONGEST_PAUSE_S)
    yield True


async def await_new_boot(access: Access, key: asyncssh.SSHKey, old_id: str | None, timeout_s: float) -> None:
    async for _ in looks(timeout_s, pause_s=0.2):
        async with Connection(access, key) as connection:
            try:
                output = await connection.run(_READ_BOOT_ID, LOOK_TIMEOUT_S)
            except (UserError, TimeoutError) as error:
                fault = f"is not back after {timeout_s:.0f} s. {error}".strip()
            else:
                if not output.status and output.text != old_id:
                    return
                fault = f"has not restarted after {timeout_s:.0f} s: its boot id is the same."
    raise DeviceError(f"{connection.name} {fault}")


async def _require_jump_host(access: Access, key: asyncssh.SSHKey, name: str) -> None:
    if access.jump:
        try:
            (await SshServer(access.jump, jump_name(name)).log_in(key)).close()
        except Unreachable as error:
            raise OutOfSight(str(error)) from None
    # A namespace is gone after a reboot of the jump host, and no restart of the device brings it back.
    if access.jump and access.jump.namespace:
        try:
            async with Connection(Access(**access.jump.model_dump()), key, jump_name(name)) as inside:
                await inside.run(":", LOOK_TIMEOUT_S)
        except DeviceError as error:
            raise OutOfSight(str(error)) from None
