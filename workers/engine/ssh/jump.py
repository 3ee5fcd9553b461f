"""Connects onward from a network namespace of a jump host. SSH's own forwarding starts outside it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import asyncssh

from backend.bench.devices.testbeds import Jump
from workers.engine import shell

# Either side's end ends it. OpenBSD's nc would outlive a worker that was killed, so it is the second choice.
_BASH = 'exec 3<>"/dev/tcp/$1/$2" || exit; cat <&3 & cat <&0 >&3 & wait -n; kill $(jobs -p)'
_CONNECT = (
    f'command -v bash >/dev/null || exec nc "$@"; exec {shell.line(("bash", "-c", _BASH, "bash"))} "$@"'
)
MAX_SAID_BYTES = 300


class RelayFailed(Exception):
    """Carries what the jump host said."""


class _Session(asyncssh.SSHClientSession[bytes]):
    """Gives its channel to the inner connection once the far end has spoken, which an SSH server does first."""

    def __init__(self, inner: asyncio.Protocol) -> None:
        self.settled = asyncio.Event()
        self.is_connected = False
        self.said = b""
        self._inner = inner

    def connection_made(self, chan: Any) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if datatype:
            self.said = (self.said + data)[:MAX_SAID_BYTES]
            return
        if not self.is_connected:
            self.is_connected = True
            self._inner.connection_made(self._channel)
            self.settled.set()
        self._inner.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.settled.set()
        if self.is_connected:
            self._inner.connection_lost(exc)


@dataclass(frozen=True)
class Relay:
    """What asyncssh takes as a `tunnel`."""

    client: asyncssh.SSHClientConnection
    jump: Jump

    async def create_connection(
        self, session_factory: Callable[[], Any], remote_host: str, remote_port: int
    ) -> tuple[Any, Any]:
        inner = session_factory()
        command = ("sh", "-c", _CONNECT, "sh", remote_host, str(remote_port))
        channel, session = await self.client.create_session(
            lambda: _Session(inner),
            shell.line(shell.entered(command, sudo=self.jump.user != "root", namespace=self.jump.namespace)),
            encoding=None,
        )
        assert isinstance(session, _Session)
        try:
            await session.settled.wait()
        except asyncio.CancelledError:
            channel.abort()
            raise
        if not session.is_connected:
            raise RelayFailed(session.said.decode(errors="replace").strip().partition("\n")[0] or "no answer")
        return channel, inner


Tunnel = asyncssh.SSHClientConnection | Relay


def through(client: asyncssh.SSHClientConnection, jump: Jump) -> Tunnel:
    return Relay(client, jump) if jump.namespace else client
