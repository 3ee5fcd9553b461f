"""One SSH connection to a device, with its host key pinned. Runs scripts as root, sent on stdin."""

import asyncio
import errno
import socket
from dataclasses import dataclass
from typing import Any, Literal, Self

import asyncssh

from backend.bench.steps import Command
from backend.bench.testbeds import Access, Login, check_public_key, fingerprint
from workers.engine import shell
from workers.engine.errors import DeviceError, StepFailed, Unreachable

CONNECT_TIMEOUT_S = 20
# Patient, because the connection may share a saturated link and a CPU at 99%.
KEEPALIVE_S = 10
KEEPALIVES_MISSED = 3
MAX_OUTPUT_BYTES = 2 * 2**20
_STARTED = "@@tunnelbench-started"
_PREAMBLE = f"echo {_STARTED}\nPATH=$PATH:/usr/sbin:/sbin LC_ALL=C\nexport PATH LC_ALL\n"
# Nothing from the account that the worker happens to run under.
_OWN_SETTINGS_ONLY: dict[str, Any] = {"config": None, "agent_path": None, "x509_trusted_certs": None}


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str = ""

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).strip()


class Connection:
    """Connects on first use, and again after a drop."""

    def __init__(self, access: Access, key: asyncssh.SSHKey, name: str | None = None) -> None:
        self.access = access
        self.name = name or access.name or "the device"
        self._key = key
        self._hops: list[asyncssh.SSHClientConnection] = []
        self._connecting = asyncio.Lock()
        self._needs_sudo: bool | None = False if access.user == "root" else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        while self._hops:
            self._hops.pop().abort()

    async def client(self) -> asyncssh.SSHClientConnection:
        async with self._connecting:
            if self._hops and not any(hop.is_closed() for hop in self._hops):
                return self._hops[-1]
            self.close()
            try:
                if self.access.jump:
                    self._hops.append(await _log_in(self.access.jump, self._key, _jump_name(self.name), None))
                jump = self._hops[0] if self._hops else None
                self._hops.append(await _log_in(self.access, self._key, self.name, jump))
            except BaseException:
                self.close()
                raise
            return self._hops[-1]

    async def run(self, script: str, timeout_s: float) -> Output:
        """Raises TimeoutError past the deadline. The script may then still be running."""
        client = await self.client()
        async with asyncio.timeout(timeout_s):
            if self._needs_sudo is None:
                user_id = await self._execute(client, ("id", "-u"), "")
                self._needs_sudo = user_id.stdout.split()[-1:] != ["0"]
            # The braces make the shell read to the end first, so a script that was cut off does not run at all.
            output = await self._execute(
                client, self._root_shell(), f"{{\n{_PREAMBLE}{script}\n}} </dev/null\n"
            )
        # A login script may have printed something first.
        _, started, stdout = output.stdout.partition(f"{_STARTED}\n")
        if not started:
            raise DeviceError(self._explain_no_shell(output))
        return Output(output.status, stdout, output.stderr)

    def _root_shell(self) -> Command:
        sudo = ("sudo", "-n") if self._needs_sudo else ()
        namespace = ("ip", "netns", "exec", self.access.namespace) if self.access.namespace else ()
        return (*sudo, *namespace, "sh", "-s")

    async def _execute(self, client: asyncssh.SSHClientConnection, command: Command, stdin: str) -> Output:
        dropped = f"The SSH connection to {self.name} dropped."
        try:
            process = await client.create_process(
                shell.line(command), encoding=None, input=stdin.encode() or None
            )
            try:
                stdout, stderr = await asyncio.gather(
                    self._drain(process.stdout), self._drain(process.stderr)
                )
                await process.wait_closed()
            finally:
                process.close()
        except (asyncssh.Error, OSError) as error:
            client.abort()
            raise Unreachable(dropped) from error
        if process.exit_status is None:
            client.abort()
            raise Unreachable(dropped)
        return Output(process.exit_status, stdout, stderr)

    async def _drain(self, stream: asyncssh.SSHReader[bytes]) -> str:
        data = bytearray()
        while chunk := await stream.read(65536):
            data += chunk
            if len(data) > MAX_OUTPUT_BYTES:
                raise StepFailed(
                    f"A command printed more than {MAX_OUTPUT_BYTES // 2**20} MiB, and was cut off."
                )
        return data.decode(errors="replace")

    def _explain_no_shell(self, output: Output) -> str:
        said = output.text[-300:]
        user, namespace = self.access.user, self.access.namespace
        if self._needs_sudo and "sudo" in said:
            return (
                f"On {self.name}, {user} cannot use sudo without a password ({said}). Install sudo and add "
                f"`{user} ALL=(ALL) NOPASSWD: ALL` with visudo, or log in as root."
            )
        if namespace:
            return (
                f"On {self.name}, the network namespace {namespace} cannot be entered ({said}). "
                f"Create it with `ip netns add {namespace}`, or correct its name."
            )
        return f"{self.name} took the login but gave no shell ({said}). It must be a Linux device that runs `sh`."


async def scan_host_key(access: Access, key: asyncssh.SSHKey) -> tuple[Literal["jump", "device"], str]:
    """The key of the first hop that is not pinned, for a person to confirm. Never logs in to that hop."""
    name = access.name or "the device"
    if not access.jump:
        return "device", await _offered_key(access, name, None)
    if not access.jump.host_key:
        return "jump", await _offered_key(access.jump, _jump_name(name), None)
    async with await _log_in(access.jump, key, _jump_name(name), None) as jump:
        return "device", await _offered_key(access, name, jump)


def _jump_name(name: str) -> str:
    return f"the jump host of {name}"


async def _offered_key(login: Login, name: str, jump: asyncssh.SSHClientConnection | None) -> str:
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            options = asyncssh.SSHClientConnectionOptions(
                username=login.user, client_keys=None, known_hosts=None, **_OWN_SETTINGS_ONLY
            )
            offered = await asyncssh.get_server_host_key(
                login.address, login.port, tunnel=jump or (), config=None, options=options
            )
    except (asyncssh.Error, OSError) as error:
        raise Unreachable(_explain_no_connection(login, name, error)) from None
    if offered is None:
        raise DeviceError(f"{name} offers no host key. Give its SSH server one.")
    return check_public_key(offered.export_public_key().decode())


async def _log_in(
    login: Login, key: asyncssh.SSHKey, name: str, jump: asyncssh.SSHClientConnection | None
) -> asyncssh.SSHClientConnection:
    if not login.host_key:
        offered = await _offered_key(login, name, jump)
        raise DeviceError(
            f"No host key is pinned for {name}. It offers {fingerprint(offered)}. If the device itself shows "
            f"that fingerprint, pin it:\nhost_key: {offered}"
        )
    try:
        pinned = asyncssh.import_public_key(login.host_key)
    except asyncssh.KeyImportError:
        raise DeviceError(f"The host key given for {name} is damaged. Copy the whole of it again.") from None
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            return await asyncssh.connect(
                login.address,
                login.port,
                tunnel=jump or (),
                username=login.user,
                client_keys=[key],
                preferred_auth="publickey",
                known_hosts=([pinned], [], []),
                keepalive_interval=KEEPALIVE_S,
                keepalive_count_max=KEEPALIVES_MISSED,
                **_OWN_SETTINGS_ONLY,
            )
    except asyncssh.PermissionDenied:
        raise DeviceError(_explain_refused_key(login, name, key)) from None
    except (asyncssh.Error, OSError) as error:
        # A server whose new key is of another type fails the key exchange, or just hangs up.
        if isinstance(
            error, asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed | asyncssh.ConnectionLost
        ):
            offered = await _offered_key(login, name, jump)
            same_type = offered.split()[0] == login.host_key.split()[0]
            if offered != login.host_key and (same_type or not isinstance(error, asyncssh.ConnectionLost)):
                raise DeviceError(_explain_changed_key(name, login.host_key, offered)) from None
        raise Unreachable(_explain_no_connection(login, name, error)) from None


def _explain_changed_key(name: str, pinned: str, offered: str) -> str:
    return (
        f"The host key of {name} has changed: {fingerprint(pinned)} is pinned, and it now offers "
        f"{fingerprint(offered)}. Nothing was sent to it. If it was reset or replaced, confirm the new key; "
        "if not, another machine is answering at its address."
    )


def _explain_refused_key(login: Login, name: str, key: asyncssh.SSHKey) -> str:
    cure = "Add the public key to /etc/dropbear/authorized_keys (OpenWrt) or ~/.ssh/authorized_keys (Linux)."
    if key.get_algorithm() != "ssh-rsa":
        cure += " Dropbear before OpenWrt 21.02, and on small-flash routers, accepts only RSA keys."
    return f"{name} refused the key {key.get_fingerprint()} for the user {login.user}. {cure}"


def _explain_no_connection(login: Login, name: str, error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        cause = "that name is not known. Check its spelling, or give an IP address"
    elif isinstance(error, TimeoutError):
        cause = (
            f"no SSH server answered within {CONNECT_TIMEOUT_S} s. Check its power, cable, address and port"
        )
    elif isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
        cause = "the connection was refused. Check the port, and that its SSH server runs"
    elif isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        cause = "there is no route to it. Check its power, cable and address"
    elif isinstance(error, asyncssh.ChannelOpenError):
        cause = (
            "its jump host cannot connect to it. Check the address, and that the jump host allows forwarding"
        )
    else:
        cause = f"{str(error)[:200].rstrip('.')}. Check that an SSH server listens on that port"
    return f"Cannot reach {name} at {login.address} port {login.port}: {cause}."
