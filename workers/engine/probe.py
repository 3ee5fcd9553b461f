"""Finds out what a device is and what it has. Changes nothing."""

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.identification import identify, shell_functions
from backend.bench.devices.testbeds import Access
from backend.bench.measure.progress import LogEntry
from backend.bench.needs import Module, Program
from backend.bench.tunnels import all_needs
from workers.engine import shell
from workers.engine.errors import DeviceError
from workers.engine.observer import Observer
from workers.engine.ssh import Connection

PROBE_TIMEOUT_S = 90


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
    observer.log(LogEntry(kind="note", text=f"{connection.name} is {facts.model}, running {facts.firmware}."))
    return facts
