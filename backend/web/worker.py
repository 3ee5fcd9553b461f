"""gunicorn's ASGI worker, with the limits on connections that it lacks.

uvicorn lacks them too: it times neither a request's headers nor an unread answer, and at its limit of connections
it turns away the newcomer, not the one that stalls.
"""

import socket
from contextlib import suppress
from typing import Any

from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.workers import gasgi

from backend.web.exchange import PIECE_BYTES
from backend.web.gateway import Gateway
from backend.web.upload_reader import UploadReader

# With the database's, and the logs, they stay under the usual limit of 1,024 open files.
MOST_CONNECTIONS = 700
HEADERS_S = 20
UNREAD_ANSWER_S = 60


class Connection(ASGIProtocol):  # type: ignore[misc]
    # The one that has been silent for longest comes first.
    _open: dict["Connection", None] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # So that every unsent byte is timed, and the kernel holds few of them.
        transport.set_write_buffer_limits(high=0)
        with suppress(OSError):  # a Unix socket
            own = transport.get_extra_info("socket")
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * PIECE_BYTES)
        # gunicorn times the headers of a connection's later requests, and not those of its first.
        self._timer = self.worker.loop.call_later(HEADERS_S, transport.abort)
        self.app = self._serve
        self._note_life()
        if len(self._open) > MOST_CONNECTIONS:
            silent = next(iter(self._open))
            del self._open[silent]
            silent.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._note_life()
        super().data_received(data)

    def eof_received(self) -> bool:
        """Some clients, such as BusyBox's wget, close their half once they have asked, and still read the answer."""
        return bool(self._callback_parser and self._callback_parser.is_complete)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._timer.cancel()
        self._timer = self.worker.loop.call_later(UNREAD_ANSWER_S, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._timer.cancel()
        self._note_life()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._open.pop(self, None)

    async def _serve(self, *call: Any) -> None:
        if not self.transport.get_write_buffer_size():
            self._timer.cancel()
        await self.worker.asgi(*call)

    def _note_life(self) -> None:
        self._open.pop(self, None)
        self._open[self] = None


class Worker(gasgi.ASGIWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        # First, since a fork must inherit neither threads nor an event loop.
        self._reader = UploadReader(
            self.app.wsgi(), slot=self.age % max(1, self.cfg.workers // 2), unwanted=self.sockets
        )
        gasgi.ASGIProtocol = Connection  # gunicorn has no setting for it
        super().init_process()

    def load_wsgi(self) -> None:
        self.asgi = Gateway(self.app.wsgi(), self._reader)

    def notify(self) -> None:
        super().notify()
        # gunicorn then forks a new worker, which has one.
        self.alive: bool = self.alive and self._reader.can_fork()
