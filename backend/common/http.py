"""What the clients of other servers share."""

from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import requests


class Session(requests.Session):
    """Follows no redirect."""

    def get_redirect_target(self, resp: requests.Response) -> None:
        """With only allow_redirects=False, requests still reads a redirect's whole body, however long."""


def split_url(url: str) -> SplitResult | None:
    """None unless it names a web server."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    return None


def is_base_url(url: str) -> bool:
    """A path can be added to it, and a message may quote it."""
    parts = split_url(url)
    return parts is not None and not (parts.query or parts.fragment or parts.username)
