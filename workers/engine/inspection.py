"""Looks at a device's health. Changes nothing, and writes no file."""

import asyncssh

from backend.bench.devices.facts import Facts
from backend.bench.devices.identification.sections import Sections
from backend.bench.devices.inspection.sighting import Sighting, read_sighting
from backend.bench.devices.testbeds import Access
from workers.engine import shell
from workers.engine.errors import DeviceError
from workers.engine.probe import probe
from workers.engine.ssh import Connection

INSPECTION_TIMEOUT_S = 30


async def inspect(access: Access, key: asyncssh.SSHKey, facts: Facts | None = None) -> Sighting:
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
    return read_sighting(sections, facts)
