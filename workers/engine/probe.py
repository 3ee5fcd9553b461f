"""Looks at a device: what it is and has, its health, and its state. Changes nothing, and writes no file."""

import asyncio
import time
from collections.abc import Iterable

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.identification import identify, shell_functions
from backend.bench.devices.inspection import Diagnostics, read_diagnostics
from backend.bench.devices.sections import Sections
from backend.bench.devices.state import KINDS, Difference, differences, read_state
from backend.bench.devices.testbeds import Access
from backend.bench.needs import Module, Program
from backend.bench.tunnels import all_needs
from workers.engine import shell
from workers.engine.errors import DeviceError
from workers.engine.observer import Observer
from workers.engine.ssh.connection import Connection

PROBE_TIMEOUT_S = 90
INSPECTION_TIMEOUT_S = 30
STATE_TIMEOUT_S = 120
# Hotplug scripts go on for a while after a boot, an install, or a link's coming and going.
SETTLE_S = 30
PAUSE_S = 2


async def probe(connection: Connection, *, with_needs: bool = True) -> Facts:
    """Looking for programs and modules is the slow part, and namespaces of one host all have the same."""
    needs = all_needs()
    calls = [
        ("list_modules", "|".join(name for need in needs if isinstance(need, Module) for name in need.names)),
        *(
            ("tool", need.name, *need.probe)
            if isinstance(need, Program)
            else ("module", need.openwrt, need.sign, *need.names)
            for need in needs
        ),
    ]
    script = (
        shell_functions() + shell.script("probe") + "\n".join(map(shell.line, calls if with_needs else []))
    )
    try:
        output = await connection.run_repeatable(script, PROBE_TIMEOUT_S)
    except TimeoutError:
        raise DeviceError(
            f"Probing {connection.name} took more than {PROBE_TIMEOUT_S} s. Check its load, or reboot it."
        ) from None
    return identify(output.stdout)


async def probe_access(access: Access, key: asyncssh.SSHKey, observer: Observer) -> Facts:
    async with Connection(access, key) as connection:
        facts = await probe(connection)
    observer.note(f"{connection.name} is {facts.model}, running {facts.firmware}.")
    return facts


async def inspect(access: Access, key: asyncssh.SSHKey, facts: Facts | None = None) -> Diagnostics:
    """`facts` spare it a probe, if they are fresh."""
    async with Connection(access, key) as connection:
        facts = facts or await probe(connection, with_needs=False)
        values = shell.assign(
            # A virtual device's load is largely its host's, and so is a namespace's list of namespaces.
            samples_load="no" if facts.virtual else "yes",
            lists_namespaces="no" if access.namespace else "yes",
        )
        script = values + shell.script("library") + shell.script("inspect")
        try:
            sections = Sections.parse((await connection.run(script, INSPECTION_TIMEOUT_S)).stdout)
        except TimeoutError:
            sections = Sections()
    if not sections["end"]:
        raise DeviceError(f"{connection.name} did not finish its health check. Check its load, or reboot it.")
    return read_diagnostics(sections, facts)


def state_script(kinds: Iterable[str] = KINDS) -> str:
    """For `read_state`. Run it as root, and without `set -e`."""
    calls = "".join(f"section {kind}; list_{kind}\n" for kind in kinds)
    return f"{shell.script('library')}{shell.script('state')}{calls}section end; echo yes\n"


async def state_at_rest(access: Access, key: asyncssh.SSHKey) -> list[list[str]]:
    """Two looks in a row that agree, or the last two of a device that does not come to rest."""
    async with Connection(access, key) as connection:
        earlier = await _list_state(connection)
        deadline = time.monotonic() + SETTLE_S
        while True:
            await asyncio.sleep(PAUSE_S)
            later = await _list_state(connection)
            if not differences([earlier], later) or time.monotonic() > deadline:
                return [earlier, later]
            earlier = later


async def lasting_differences(
    access: Access, key: asyncssh.SSHKey, before: list[list[str]]
) -> list[Difference]:
    """Those that every look shows, until the device has had time to settle."""
    async with Connection(access, key) as connection:
        lasting = differences(before, await _list_state(connection))
        deadline = time.monotonic() + SETTLE_S
        while lasting and time.monotonic() < deadline:
            await asyncio.sleep(PAUSE_S)
            now = differences(before, await _list_state(connection))
            lasting = [each for each in lasting if each in now]
    return lasting


async def _list_state(connection: Connection) -> list[str]:
    output = await connection.run_repeatable(state_script(), STATE_TIMEOUT_S)
    sections = Sections.parse(output.stdout)
    # Two empty lists would be equal.
    if missing := [kind for kind in ("link", "mount", "process", "file", "end") if not sections[kind]]:
        raise DeviceError(f"{connection.name} did not list its state: `{missing[0]}` is missing from it.")
    return read_state(output.stdout)
