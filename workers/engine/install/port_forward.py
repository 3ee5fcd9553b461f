"""Brings the relay to a port on the device's loopback, through the SSH connection."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncssh

from backend.bench.errors import UserError
from backend.bench.measure.progress import LogEntry
from workers.engine.device import STEP_TIMEOUT_S, Device
from workers.engine.errors import Unreachable
from workers.engine.install.relay import Relay, serving
from workers.engine.ssh.connection import Connection

# We choose, because the port must stay the same across a reconnection. These lie below the ephemeral ones.
_PORTS = range(20000, 30000)
_PORTS_TRIED = 5


class Forward:
    def __init__(self, connection: Connection, relay: Relay, feeds: list[str]) -> None:
        self.feeds = feeds
        self._connection = connection
        self._relay = relay
        self._port = 0
        self._client: asyncssh.SSHClientConnection | None = None
        self._listener: asyncssh.SSHListener | None = None

    @property
    def faults(self) -> list[str]:
        return self._relay.faults

    def address_of(self, feed: str) -> str:
        """As the device sees it."""
        return f"http://127.0.0.1:{self._port}{self._relay.path_of(feed)}"

    async def open(self) -> None:
        for self._port in random.sample(_PORTS, _PORTS_TRIED):
            if await self._listen():
                return
        raise UserError(
            f"{self._connection.name} does not forward a port, so feeds cannot be relayed. Allow remote port "
            "forwarding in its SSH server (Dropbear: no -k; OpenSSH: AllowTcpForwarding) and for this key, or "
            "give it internet access, so that it needs no relay."
        )

    async def restore(self) -> None:
        """A forward ends with its connection. The old one may hold the port for a while, so call this often."""
        if self._client and self._client.is_closed():
            with suppress(Unreachable):
                await self._listen()

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    async def _listen(self) -> bool:
        client = await self._connection.client()
        try:
            async with asyncio.timeout(STEP_TIMEOUT_S):
                self._listener = await client.forward_remote_port(
                    "127.0.0.1", self._port, "127.0.0.1", self._relay.server_port
                )
        except (asyncssh.ChannelListenError, asyncssh.Error, OSError):
            return False
        self._client = client
        return True


@asynccontextmanager
async def relayed(device: Device, feeds: list[str], files: dict[str, bytes] | None) -> AsyncIterator[Forward]:
    feeds = list(dict.fromkeys(feeds))
    with serving(feeds, files) as relay:
        forward = Forward(device.connection, relay, feeds)
        await forward.open()
        device.log(
            LogEntry(place=device.place, kind="note", text="Relaying these feeds:", output="\n".join(feeds))
        )
        try:
            yield forward
        finally:
            forward.close()
