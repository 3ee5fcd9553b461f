"""One SSH connection to a device. Runs scripts as root, sent on stdin."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Self

import asyncssh

from backend.bench.devices.testbeds import Access
from backend.bench.errors import UserError
from workers.engine import shell
from workers.engine.errors import DeviceError, Dropped, Hung, StepFailed
from workers.engine.ssh.jump import through
from workers.engine.ssh.login import SshServer, jump_name

MAX_OUTPUT_BYTES = 2 * 2**20
GOODBYE_S = 3
REPEATS_AFTER_DROPS = 2
_PREAMBLE = "exec 2>&1; PATH=$PATH:/usr/sbin:/sbin LC_ALL=C; export PATH LC_ALL\n"


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    """With stderr mixed in."""

    @property
    def text(self) -> str:
        return self.stdout.strip()


class _ShellEnded(Exception):
    """Carries the last that it printed."""


class _Shell:
    """Stays open between scripts: on a small router, starting one costs more than most scripts do."""

    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self.process = process
        process.stdin.write(_PREAMBLE.encode())

    async def run(self, script: str) -> Output:
        end = f"@@{secrets.token_hex(12)}"
        # As one quoted word, a script that is cut off on the way does not run at all.
        sent = f'({shell.line(("eval", script))}) </dev/null; echo "{end} $? {end}"\n'
        self.process.stdin.write(sent.encode())
        data, last_line = bytearray(), f" {end}\n".encode()
        while data.find(last_line, -2 * 65536) < 0:
            chunk = await self.process.stdout.read(65536)
            if not chunk:
                raise _ShellEnded(data[-300:].decode(errors="replace").strip())
            data += chunk
            if len(data) > MAX_OUTPUT_BYTES:
                raise StepFailed(
                    f"A command printed more than {MAX_OUTPUT_BYTES // 2**20} MiB, and was cut off."
                )
        printed, status, *_ = data.decode(errors="replace").split(end)
        return Output(int(status) if re.fullmatch(r" [0-9]{1,3} ", status) else 1, printed)


class Connection:
    """Connects on first use, and again after a drop. A password goes to the device, never to its jump host."""

    def __init__(
        self,
        access: Access,
        key: asyncssh.SSHKey,
        name: str | None = None,
        *,
        as_root: bool = True,
        password: str | None = None,
    ) -> None:
        self.access = access
        self.name = name or access.name or "the device"
        self._key = key
        self._password = password
        self._needs_sudo = as_root and access.user != "root"
        self._hops: list[asyncssh.SSHClientConnection] = []
        self._idle_shells: list[_Shell] = []
        self._connecting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def server(self) -> SshServer:
        """The device's. Any jump host must be connected."""
        jump = through(self._hops[0], self.access.jump) if self.access.jump else None
        return SshServer(self.access, self.name, jump)

    async def close(self) -> None:
        """Gives the shells a moment to end, so that they are gone when the run is."""
        try:
            with suppress(Exception):
                async with asyncio.timeout(GOODBYE_S):
                    for idle in self._idle_shells:
                        idle.process.stdin.write_eof()
                        await idle.process.wait_closed()
        finally:
            self._abort()

    async def client(self) -> asyncssh.SSHClientConnection:
        async with self._connecting:
            if self._hops and not any(hop.is_closed() for hop in self._hops):
                return self._hops[-1]
            self._abort()
            try:
                if self.access.jump:
                    self._hops.append(
                        await SshServer(self.access.jump, jump_name(self.name)).log_in(self._key)
                    )
                self._hops.append(await self.server.log_in(self._key, self._password))
            except BaseException:
                self._abort()
                raise
            return self._hops[-1]

    async def run(self, script: str, timeout_s: float) -> Output:
        """Raises Hung past the deadline. The script may then still be running."""
        client = await self.client()
        async with self._exchange(client, timeout_s):
            own = self._idle_shells.pop() if self._idle_shells else await self._open_shell(client)
            try:
                output = await own.run(script)
            except BaseException:
                own.process.close()
                raise
        self._idle_shells.append(own)
        return output

    async def run_repeatable(self, script: str, timeout_s: float) -> Output:
        """For a script that does no harm when it runs again. A device that takes no login is given up at once."""
        for _ in range(REPEATS_AFTER_DROPS):
            with suppress(Dropped):
                return await self.run(script, timeout_s)
            await asyncio.sleep(1)
        return await self.run(script, timeout_s)

    async def pipe(self, script: str, timeout_s: float, given: Iterable[bytes], *, max_bytes: int) -> bytes:
        """Moves bytes as they are: a short script reads `given`, and the start of its stdout is returned.

        Stock routers have neither SFTP nor base64. Nothing here proves that all arrived, so compare hashes.
        """
        client = await self.client()
        async with self._exchange(client, timeout_s):
            process = await client.create_process(
                self._shell_command("-c", script), encoding=None, stderr=asyncssh.DEVNULL
            )
            with closing(process):
                with suppress(BrokenPipeError):
                    for chunk in given:
                        process.stdin.write(chunk)
                        await process.stdin.drain()
                    process.stdin.write_eof()
                printed = bytearray()
                while len(printed) < max_bytes and (chunk := await process.stdout.read(2**20)):
                    printed += chunk
                if process.stdout.at_eof():
                    # Dropbear may hang up altogether if we close a channel while it does so itself.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait_closed(), GOODBYE_S)
                return bytes(printed[:max_bytes])

    @asynccontextmanager
    async def _exchange(self, client: asyncssh.SSHClientConnection, timeout_s: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout_s):
                try:
                    yield
                except UserError:
                    raise
                except Exception as error:
                    # asyncssh closes the connection with whatever error a malformed packet causes in it.
                    if not (isinstance(error, _ShellEnded | asyncssh.Error | OSError) or client.is_closed()):
                        raise
                    client.abort()
                    raise Dropped(f"The SSH connection to {self.name} dropped.") from error
        except TimeoutError:
            raise Hung(f"{self.name} took the login but then hung. Check its load, or reboot it.") from None

    def _abort(self) -> None:
        self._idle_shells.clear()
        while self._hops:
            self._hops.pop().abort()

    def _shell_command(self, *arguments: str) -> str:
        command = ("sh", *arguments)
        return shell.line(shell.entered(command, sudo=self._needs_sudo, namespace=self.access.namespace))

    async def _open_shell(self, client: asyncssh.SSHClientConnection) -> _Shell:
        process = await client.create_process(
            self._shell_command("-s"), encoding=None, stderr=asyncssh.STDOUT
        )
        try:
            opened = _Shell(process)
            # Also takes whatever a login script prints.
            await opened.run(":")
        except (_ShellEnded, BrokenPipeError) as ended:
            await process.wait_closed()
            if process.exit_status is None:
                raise
            raise DeviceError(self._explain_no_shell(str(ended))) from None
        except BaseException:
            process.close()
            raise
        return opened

    def _explain_no_shell(self, said: str) -> str:
        user, namespace = self.access.user, self.access.namespace
        if user != "root" and "sudo" in said:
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
