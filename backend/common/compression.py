"""gzip for pages and API answers."""

import re

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.utils.cache import patch_vary_headers

_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))")
_TEXT = re.compile(r"text/|[^;]*(?:json|xml|yaml|javascript)\b")


def takes_gzip(request: HttpRequest) -> bool:
    return bool(_GZIP.search(request.META.get("HTTP_ACCEPT_ENCODING", "")))


def is_text(response: HttpResponseBase) -> bool:
    return bool(_TEXT.match(response.get("Content-Type", "")))


class Compression(GZipMiddleware):
    """A compressed page's length can give away a secret that stands beside an attacker's text (BREACH).

    Django masks CSRF tokens anew and pads each answer. What shows any other secret is `no-store`, or answers a form,
    and stays uncompressed.
    """

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        may_hold_secret = request.method not in ("GET", "HEAD") or "no-store" in response.get(
            "Cache-Control", ""
        )
        if may_hold_secret or response.streaming or not is_text(response):
            return response
        patch_vary_headers(response, ["Accept-Encoding"])
        return super().process_response(request, response) if takes_gzip(request) else response
