"""An SSH server on loopback that misbehaves as it is told. It runs no command."""

import asyncio
import re
import threading
from contextlib import contextmanager, suppress

import asyncssh

MARKUP = '<script>alert("device")</script><img src=x onerror=alert(1)>'
NASTY = f"\0\x1b]0;title\x07\x1b[2J\x9b\u202e{MARKUP}".encode() + b"\xff\xed\xa0\x80"
LONGEST_S = 30
_END = re.compile(rb'echo "(@@[0-9a-f]{24}) ')


async def flood(write, drain, end=b""):
    for _ in range(1000):
        write(NASTY * 1000)
        await drain()


async def drip(write, drain, end=b""):
    for _ in range(LONGEST_S * 20):
        write(b"x")
        await drain()
        await asyncio.sleep(0.05)


def saying(printed, status=b"0"):
    async def answer(write, drain, end=b""):
        write(printed + b"%s %s %s\n" % (end, status, end))

    return answer


class _Server(asyncssh.SSHServer):
    def connection_made(self, connection):
        self._connection = connection

    def begin_auth(self, username):
        self._connection.send_auth_banner(MARKUP * 1000)
        return False


class HostileDevice:
    """`greeting` speaks instead of SSH. `answer` meets each script that holds `at`, and the others go well."""

    def __init__(self):
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        self.host_key = " ".join(self._key.export_public_key().decode().split()[:2])
        self.answer, self.at, self.greeting = saying(b""), b"", None
        self.compressions = set()

    async def listen(self):
        if self.greeting:
            return await asyncio.start_server(self._greet, "127.0.0.1", 0)
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=_Server,
            server_host_keys=[self._key],
            process_factory=self._shell,
            encoding=None,
            compression_algs=["zlib@openssh.com", "none"],
        )

    async def _greet(self, reader, writer):
        try:
            with suppress(OSError):
                await self.greeting(writer.write, writer.drain)
                await reader.read()
        finally:
            writer.close()

    async def _shell(self, process):
        self.compressions.add(process.get_extra_info("send_compression"))
        script = b""
        with suppress(OSError, asyncssh.Error):
            while line := await process.stdin.readline():
                script += line
                if end := _END.search(line):
                    answer = self.answer if self.at in script else self._usual(script)
                    await answer(process.stdout.write, process.stdout.drain, end[1])
                    script = b""
        process.exit(0)

    def _usual(self, script):
        return saying(b"acquired /tmp/tunnelbench-1\n" if b"needed_kib=" in script else b"")


@contextmanager
def hostile_device(**behaviour):
    """In a thread, since a worker's task runs its own event loop."""
    device, ready, done = HostileDevice(), threading.Event(), threading.Event()
    vars(device).update(behaviour)

    async def serve():
        server = await device.listen()
        device.port = server.sockets[0].getsockname()[1]
        ready.set()
        await asyncio.to_thread(done.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        assert ready.wait(LONGEST_S)
        yield device
    finally:
        done.set()
        thread.join()
