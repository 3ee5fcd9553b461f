"""Compares a device's state before and after some work. Changes nothing, and writes no file."""

import asyncio
import time
from collections.abc import Iterable

import asyncssh

from backend.bench.devices.identification.sections import Sections
from backend.bench.devices.inspection.state import KINDS, Difference, differences, read_state
from backend.bench.devices.testbeds import Access
from workers.engine import shell
from workers.engine.errors import DeviceError
from workers.engine.ssh import Connection

LOOK_TIMEOUT_S = 120
# Hotplug scripts go on for a while after a boot, an install, or a link's coming and going.
SETTLE_S = 30
PAUSE_S = 2


def state_script(kinds: Iterable[str] = KINDS) -> str:
    """For `read_state`. Run it as root, and without `set -e`."""
    calls = "".join(f"section {kind}; list_{kind}\n" for kind in kinds)
    return f"{shell.script('library')}{shell.script('state')}{calls}section end; echo yes\n"


async def state_at_rest(access: Access, key: asyncssh.SSHKey) -> list[list[str]]:
    """Two looks in a row that agree, or the last two of a device that does not come to rest."""
    async with Connection(access, key) as connection:
        earlier = await _look(connection)
        deadline = time.monotonic() + SETTLE_S
        while True:
            await asyncio.sleep(PAUSE_S)
            later = await _look(connection)
            if not differences([earlier], later) or time.monotonic() > deadline:
                return [earlier, later]
            earlier = later


async def lasting_differences(
    access: Access, key: asyncssh.SSHKey, before: list[list[str]]
) -> list[Difference]:
    """Those that every look shows, until the device has had time to settle."""
    async with Connection(access, key) as connection:
        lasting = differences(before, await _look(connection))
        deadline = time.monotonic() + SETTLE_S
        while lasting and time.monotonic() < deadline:
            await asyncio.sleep(PAUSE_S)
            now = differences(before, await _look(connection))
            lasting = [each for each in lasting if each in now]
    return lasting


async def _look(connection: Connection) -> list[str]:
    output = await connection.run_repeatable(state_script(), LOOK_TIMEOUT_S)
    sections = Sections.parse(output.stdout)
    # Two empty lists would be equal.
    if missing := [kind for kind in ("link", "mount", "process", "file", "end") if not sections[kind]]:
        raise DeviceError(f"{connection.name} did not list its state: `{missing[0]}` is missing from it.")
    return read_state(output.stdout)
