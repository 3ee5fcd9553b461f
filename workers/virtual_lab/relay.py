"""Offers the guests' SSH on another address of this machine, for workers that do not share its loopback.

QEMU could listen there itself, but would show the guest the worker's address, to which the guest has no route.
"""

import asyncio
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import IPv4Address

from backend.bench.devices.testbeds import Testbed, check_address
from backend.bench.errors import UserError
from workers.virtual_lab.wiring import SSH_ADDRESS

_CHUNK_BYTES = 65536


def own_ip(address: str) -> str:
    """What `address` stands for. Raises UserError unless that is one of this machine's addresses."""
    try:
        ip = socket.gethostbyname(check_address(address))
        if IPv4Address(ip).is_unspecified:
            raise ValueError("it stands for all of them")
        socket.create_server((ip, 0)).close()
    except (OSError, ValueError) as error:
        raise UserError(
            f"The virtual lab needs one IPv4 address of this machine, or a name for it. {address}: {error}"
        ) from None
    return ip


@contextmanager
def relayed(testbed: Testbed, address: str) -> Iterator[Testbed]:
    """Yields the lab's testbed as it is reached through `address`. The ports stay the same."""
    ip = own_ip(address)
    ports = {each.port for each in testbed.places.values()} if ip != SSH_ADDRESS else set()
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((ip, port))) for port in ports]
        stack.enter_context(_serving(listeners))
        change = {"address": check_address(address)}
        moved = {str(place): access.model_copy(update=change) for place, access in testbed.places.items()}
        yield testbed.model_copy(update=moved)


@contextmanager
def _serving(listeners: Sequence[socket.socket]) -> Iterator[None]:
    loop, ending = asyncio.new_event_loop(), asyncio.Event()

    async def serve() -> None:
        servers = [
            await asyncio.start_server(partial(_pass_on, each.getsockname()[1]), sock=each)
            for each in listeners
        ]
        await ending.wait()
        for server in servers:
            server.close()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name="relay", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(ending.set)
        thread.join()


async def _pass_on(port: int, from_worker: asyncio.StreamReader, to_worker: asyncio.StreamWriter) -> None:
    # Python 3.11 logs a traceback for a connection's task that is cancelled.
    with ExitStack() as stack, suppress(OSError, asyncio.CancelledError):
        stack.callback(to_worker.close)
        from_guest, to_guest = await asyncio.open_connection(SSH_ADDRESS, port)
        stack.callback(to_guest.close)
        await asyncio.gather(_copy(from_worker, to_guest), _copy(from_guest, to_worker))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """SSH never half-closes, so the end of one direction ends both."""
    with suppress(OSError):
        while chunk := await source.read(_CHUNK_BYTES):
            sink.write(chunk)
            await sink.drain()
    sink.close()
