"""A line for each request, and the request's id on all that is logged while it is answered."""

import logging
import os
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from gunicorn.glogging import Logger

from backend.common import logs

REQUEST_ID = "tunnelbench.request_id"
LONGEST_PATH = 300
# Machines ask for these every few seconds, so only a failure is news.
PROBES = ("/healthz", "/readyz", "/metrics")

Respond = Callable[[HttpRequest], HttpResponseBase]
logger = logging.getLogger("backend.requests")


def request_context(respond: Respond) -> Respond:
    """Middleware."""

    def within_context(request: HttpRequest) -> HttpResponseBase:
        with logs.context(request_id=request.META.get(REQUEST_ID) or new_id()):
            return respond(request)

    return within_context


def new_id() -> str:
    return os.urandom(8).hex()


def log_request(environ: dict[str, Any], path: str, status: int, duration_s: float, size_bytes: int) -> None:
    """Leaves out the query, the headers and the visitor's address."""
    if status == 200 and path in PROBES:
        return
    fields = {
        "method": environ["REQUEST_METHOD"],
        "path": path[:LONGEST_PATH],
        "status": int(status),
        "duration_ms": round(duration_s * 1000, 1),
        "size_bytes": size_bytes,
        "request_id": environ[REQUEST_ID],
    }
    logger.info("request", extra={logs.FIELDS: fields})


class GunicornLogger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        logging.captureWarnings(True)
        for handler in self.error_log.handlers:
            handler.setFormatter(logs.formatter())
