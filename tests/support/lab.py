"""Boots the virtual lab for a test, and looks at its devices without going through the engine."""

import re
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import asyncssh

from backend.bench.devices.state import read_state
from backend.bench.devices.testbeds import Access, Jump, Login, Testbed
from workers.engine.probe import state_script
from workers.virtual_lab.build import Image
from workers.virtual_lab.guests import VirtualLab
from workers.virtual_lab.image import ensure_image

_KINDS = ("link", "address", "route", "rule", "firewall", "process")
STATE_SCRIPT = state_script(_KINDS)
# The others come with modules, which load on first use here.
_LASTING_SYSCTL = re.compile(r"sysctl net/ipv[46]/conf/(all|default|br-lan|eth\d)/")


def lab_image() -> Image:
    return ensure_image(lambda step, fraction: None)


@contextmanager
def running_lab(tmp_dir: Path, **options) -> Iterator[tuple[VirtualLab, asyncssh.SSHKey]]:
    """Yield a booted lab and the private key that it accepts. `options` are VirtualLab's."""
    key = asyncssh.generate_private_key("ssh-rsa")
    with VirtualLab(lab_image(), tmp_dir, key.export_public_key().decode(), **options) as lab:
        yield lab, key


@asynccontextmanager
async def ssh_open_on_wan(lab: VirtualLab, key: asyncssh.SSHKey) -> AsyncIterator[Testbed]:
    """The stock fw4 rejects it. Yields the testbed of `over_test_link`."""
    await run(lab.testbed.router, key, "nft insert rule inet fw4 input_wan tcp dport 22 accept")
    try:
        yield over_test_link(lab.testbed)
    finally:
        await run(lab.testbed.router, key, "fw4 reload")


def over_test_link(testbed: Testbed) -> Testbed:
    """The same devices, with the router's SSH going through the server and over the measured link."""
    jump = Jump(**testbed.server.model_dump(include=set(Login.model_fields)))
    login = {"address": str(testbed.router.wan_address), "port": 22, "jump": jump}
    return testbed.model_copy(update={"router": testbed.router.model_copy(update=login)})


@asynccontextmanager
async def connect(access: Access, key: asyncssh.SSHKey) -> AsyncIterator[asyncssh.SSHClientConnection]:
    def log_in(login: Login, tunnel):
        return asyncssh.connect(
            login.address,
            login.port,
            tunnel=tunnel,
            username=login.user,
            client_keys=[key],
            known_hosts=f"* {login.host_key}".encode(),
            agent_path=None,
            config=None,
            connect_timeout=60,
        )

    async with AsyncExitStack() as stack:
        jump = await stack.enter_async_context(log_in(access.jump, None)) if access.jump else None
        yield await stack.enter_async_context(log_in(access, jump))


async def run(
    access: Access, key: asyncssh.SSHKey, script: str, *, check: bool = True
) -> asyncssh.SSHCompletedProcess:
    """Run a script as root, inside the device's namespace if it has one."""
    command = ["sh", "-s"]
    if access.namespace:
        command = ["ip", "netns", "exec", access.namespace, *command]
    if access.user != "root":
        command = ["sudo", "-n", *command]
    async with connect(access, key) as connection:
        result = await connection.run(shlex.join(command), input=script, timeout=120)
    if check and result.exit_status != 0:
        raise AssertionError(f"{access.name} exited {result.exit_status}:\n{result.stdout}{result.stderr}")
    return result


async def output(access: Access, key: asyncssh.SSHKey, script: str) -> str:
    return (await run(access, key, script)).stdout.strip()


async def device_state(access: Access, key: asyncssh.SSHKey) -> list[str]:
    """Lines that do not change at rest."""
    lines = read_state(await output(access, key, state_script((*_KINDS, "mount", "sysctl"))))
    return [line for line in lines if not line.startswith("sysctl ") or _LASTING_SYSCTL.match(line)]


async def lab_state(lab: VirtualLab, key: asyncssh.SSHKey) -> list[str]:
    """One device at a time, because the client and the server see each other's processes."""
    return [
        f"{place} {line}"
        for place, each in lab.testbed.places.items()
        for line in await device_state(each, key)
    ]
