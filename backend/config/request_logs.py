"""A line for each request, and the request's id on all that is logged while it is answered."""

import logging
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from urllib.parse import unquote_to_bytes

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from gunicorn.glogging import Logger

from backend.config import logs

REQUEST_ID = "tunnelbench.request_id"
LONGEST_PATH = 300
# Machines ask for these every few seconds, so only a failure is news.
PROBES = ("/healthz", "/readyz", "/metrics")

Respond = Callable[[HttpRequest], HttpResponseBase]
logger = logging.getLogger("backend.requests")


def request_context(respond: Respond) -> Respond:
    """Middleware."""

    def within_context(request: HttpRequest) -> HttpResponseBase:
        request_id = request.META[REQUEST_ID] = os.urandom(8).hex()
        with logs.context(request_id=request_id):
            return respond(request)

    return within_context


class GunicornLogger(Logger):  # type: ignore[misc]
    """gunicorn writes the line, as only it sees every request, and the end of a streamed answer."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        logging.captureWarnings(True)
        for handler in self.error_log.handlers:
            handler.setFormatter(logs.formatter())

    def access(self, resp: Any, req: Any, environ: dict[str, Any], request_time: timedelta) -> None:
        """Leaves out the query, the headers and the visitor's address."""
        # A request that could not be read has only some of these.
        path, status = _decoded(getattr(req, "path", None) or ""), int(str(resp.status or 0)[:3])
        if status == 200 and path in PROBES:
            return
        fields = {
            "method": environ.get("REQUEST_METHOD") or "",
            "path": path[:LONGEST_PATH],
            "status": status,
            "duration_ms": round(request_time.total_seconds() * 1000, 1),
            "size_bytes": resp.sent,
        }
        if REQUEST_ID in environ:
            fields["request_id"] = environ[REQUEST_ID]
        logger.info("request", extra={logs.FIELDS: fields})


def _decoded(sent: str) -> str:
    """PATH_INFO will not do: it is Latin-1 until Django has seen the request, and text afterwards."""
    return unquote_to_bytes(sent.encode("latin-1", "replace")).decode(errors="replace")
