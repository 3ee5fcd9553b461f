"""A webhook's receiver, on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from backend.notifications.models import Webhook
from backend.notifications.webhooks import renew_secret


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, json=json.loads(body))
        )
        with suppress(ConnectionError):
            self.server.answer(self)

    def log_message(self, *arguments):
        pass


def answering(status, body=b"", **headers):
    def answer(request):
        request.send_response(status)
        for name, value in headers.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(body)

    return answer


@contextmanager
def running_receiver():
    """`calls` lists what came, and `answer` is given each request. `stopping` is set at the end."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.calls, server.answer, server.stopping = [], answering(204), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


def add_webhook(url, name=None):
    """Returns its secret."""
    return renew_secret(Webhook(name=name or url, url=url))
