"""The real web server on the test run's database, and visitors who are slow or costly."""

import os
import signal
import socket
import struct
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from tests.support.records import child_environment
from tests.support.services import PATIENCE_S
from workers.ops.launcher import roles

UPLOADS = "/api/v1/submissions"
LARGE_FILE = "/static/ninja/swagger-ui-bundle.js"


def head(method, path, headers=None):
    lines = [f"{name}: {value}\r\n" for name, value in ({"Host": "127.0.0.1"} | (headers or {})).items()]
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


def from_address(number):
    """As a proxy would say it."""
    return {"X-Forwarded-For": f"198.18.0.{number}"}


# What each kind of visitor sends, before it neither sends nor reads any more.
STALLS = {
    "silence": b"",
    "headers": head("GET", "/")[:-5],
    "body": head("POST", UPLOADS, {"Content-Length": 100_000}) + b"half",
    "chunks": head("POST", UPLOADS, {"Transfer-Encoding": "chunked"}) + b"4\r\nhalf\r\n",
    "form": head(
        "POST",
        "/submit/",
        {"Content-Length": 100_000, "Content-Type": "application/x-www-form-urlencoded"},
    ),
    "answer": head("GET", LARGE_FILE),
}


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    response.content = response.read()
    return response


class Visitors(ExitStack):
    """Closing it resets all their connections."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def send(self, data):
        connection = self.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.settimeout(PATIENCE_S)
        connection.connect(("127.0.0.1", self.port))
        connection.sendall(data)
        return connection

    def stall(self, count):
        kinds = list(STALLS.values())
        return [self.send(kinds[number % len(kinds)]) for number in range(count)]

    def upload(self, data, sender=1):
        return self.send(head("POST", UPLOADS, from_address(sender) | {"Content-Length": len(data)}) + data)

    def ask(self, path, method="GET", body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as client:
            client.request(method, path, body, headers or {})
            response = client.getresponse()
            response.content = response.read()
            return response


@contextmanager
def web_server(processes=1, **constants):
    """Yields its process, with `port` and `log`. A keyword names a module of backend.web, and its changed constants."""
    changes = "".join(
        f"    import backend.web.{module} as module; vars(module).update({values!r})\n"
        for module, values in constants.items()
    )
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        config, log = Path(folder, "config.py"), Path(folder, "log")
        config.write_text(f"def post_fork(arbiter, worker):\n{changes}    pass\n")
        command = [*roles.command("web", bind=f"fd://{listener.fileno()}"), f"--workers={processes}"]
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", "--", *command, f"--config={config}"],
                env=child_environment(TUNNELBENCH_TRUSTED_PROXIES="1", TUNNELBENCH_PAGE_CACHE_MB="0"),
                pass_fds=[listener.fileno()],
                stderr=output,
                start_new_session=True,
            ) as server,
        ):
            server.port, server.log = listener.getsockname()[1], log
            listener.close()
            try:
                yield server
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)
                print(log.read_text()[-5000:])  # pytest shows it when the test fails
