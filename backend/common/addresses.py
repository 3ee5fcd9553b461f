"""Where a request came from, for the limits that count by address.

It imports no model, since gunicorn imports it before Django is set up.
"""

from ipaddress import IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest

# One subscriber gets at least this much, and can pick any address in it.
IPV6_PREFIX = 64


def client_address(request: HttpRequest) -> str:
    """An IPv4 address, or the first address of an IPv6 network."""
    peer = request.META.get("REMOTE_ADDR", "")
    # Each proxy appends its own peer. Whatever stands further left, the client wrote.
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), peer]
    client = hops[max(0, len(hops) - 1 - settings.TRUSTED_PROXIES)]
    return _counted_as(client) or _counted_as(peer) or "0.0.0.0"


def _counted_as(text: str) -> str | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address.packed, IPV6_PREFIX), strict=False)[0])
    return str(address)
