"""Boots the virtual lab for a test, and looks at its devices without going through the engine."""

import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import asyncssh

from backend.bench.testbeds import Access, Login, Testbed
from workers.lab.guests import VirtualLab
from workers.lab.image import Image, ensure_image

# The kernel makes these when a tunnel's module loads, and they cannot be deleted.
FALLBACK_DEVICES = ("tunl0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "sit0", "ip_vti0")

STATE_SCRIPT = r"""
ip -o link | sed 's/^[0-9]*: /link /'
ip -o address | sed 's/^[0-9]*: /address /'
ip route show table all | sed 's/^/route /'
ip -6 route show table all | sed 's/^/route /'
{ ip rule; ip -6 rule; } | sed 's/^/rule /'
if command -v nft >/dev/null; then
    nft --stateless list ruleset
else
    { iptables-save; ip6tables-save; } | sed '/^#/d; s/ \[[0-9:]*\]$//'
fi | sed 's/^/firewall /'
for process in /proc/[0-9]*; do
    read -r stat 2>/dev/null <"$process/stat" || continue
    echo "stat $stat"
done
echo "shell $$"
"""


def lab_image() -> Image:
    return ensure_image(lambda step, fraction: None)


@contextmanager
def running_lab(tmp_dir: Path, **options) -> Iterator[tuple[VirtualLab, asyncssh.SSHKey]]:
    """Yield a booted lab and the private key that it accepts. `options` are VirtualLab's."""
    key = asyncssh.generate_private_key("ssh-rsa")
    with VirtualLab(lab_image(), tmp_dir, key.export_public_key().decode(), **options) as lab:
        yield lab, key


def over_test_link(testbed: Testbed) -> Testbed:
    """The same devices, with the router's SSH going through the server and over the measured link."""
    jump = Login(**testbed.server.model_dump(include=set(Login.model_fields)))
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
    """Links, addresses, routes, firewall rules and processes, as lines that do not change at rest."""
    return read_state(await output(access, key, STATE_SCRIPT))


async def lab_state(lab: VirtualLab, key: asyncssh.SSHKey) -> list[str]:
    """One device at a time, because the client and the server see each other's processes."""
    return [
        f"{place} {line}"
        for place, each in lab.testbed.places.items()
        for line in await device_state(each, key)
    ]


def read_state(script_output: str) -> list[str]:
    *lines, shell = script_output.splitlines()
    fallback_links = tuple(f"link {name}@" for name in FALLBACK_DEVICES)
    network = [line for line in lines if not line.startswith(("stat ", *fallback_links))]
    stats = [line.removeprefix("stat ") for line in lines if line.startswith("stat ")]
    return network + _lasting_processes(stats, shell.removeprefix("shell "))


def _lasting_processes(stats: list[str], own_pid: str) -> list[str]:
    """Leave out kernel threads, SSH's connections, and the commands that led to this look."""
    processes = {}
    for stat in stats:
        head, _, tail = stat.rpartition(") ")
        pid, name = head.split(" (", 1)
        processes[pid] = (name, tail.split()[1])
    while own_pid not in ("0", "1"):
        own_pid = processes.pop(own_pid)[1]
    return sorted(
        f"process {name}"
        for pid, (name, parent) in processes.items()
        if "2" not in (pid, parent) and name not in ("dropbear", "sshd", "sshd-session")
    )
