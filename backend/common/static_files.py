"""Static files, fingerprinted and compressed in memory, since the package's folder may be read-only."""

import gzip
import hashlib
from functools import cache
from pathlib import Path

from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.cache import patch_vary_headers
from whitenoise.middleware import WhiteNoiseMiddleware
from whitenoise.responders import StaticFile

from backend.common.compression import is_text, takes_gzip

FOR_EVER = "max-age=31536000, public, immutable"


class FingerprintingStorage(StaticFilesStorage):
    def url(self, name: str | None) -> str:
        fingerprint = _fingerprint(name or "")
        return super().url(name) + (f"?v={fingerprint}" if fingerprint else "")


class StaticFiles(WhiteNoiseMiddleware):  # type: ignore[misc]
    @staticmethod
    def serve(static_file: StaticFile, request: HttpRequest) -> HttpResponseBase:
        response: HttpResponseBase = WhiteNoiseMiddleware.serve(static_file, request)
        # Sorted by size, so the last is the plain file.
        _, path, _ = static_file.alternatives[-1]
        if (
            response.status_code == 200
            and request.method == "GET"
            and is_text(response)
            and takes_gzip(request)
        ):
            response.file_to_stream.close()  # type: ignore[attr-defined]
            content = _compressed(path)
            response = HttpResponse(content, headers=dict(response.headers))
            response["Content-Encoding"], response["Content-Length"] = "gzip", len(content)
            # It is the plain file's. Last-Modified does the same job.
            del response["ETag"]
        patch_vary_headers(response, ["Accept-Encoding"])
        # During an upgrade, a page may ask an old process for the new file.
        if response.status_code < 400 and request.GET.get("v") == _digest(path):
            response["Cache-Control"] = FOR_EVER
        return response


@cache
def _fingerprint(name: str) -> str | None:
    path = finders.find(name)
    return _digest(path) if path and Path(path).is_file() else None


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


@cache
def _compressed(path: str) -> bytes:
    return gzip.compress(Path(path).read_bytes(), mtime=0)
