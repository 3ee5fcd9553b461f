"""The limits that count by network address: where a request came from, and how many unknown tokens it has tried."""

import hashlib
from ipaddress import IPv6Address, ip_address, ip_network

from django.conf import settings
from django.core.cache import cache
from django.db.models import Q
from django.http import HttpRequest
from ninja.errors import HttpError

from backend.accounts import audit
from backend.accounts.models import User

# One subscriber gets at least this much, and can pick any address in it.
IPV6_PREFIX = 64
MOST_UNKNOWN_TOKENS = 20
FORGOTTEN_AFTER_S = 300
# Or whoever is locked out could fill the log.
LOCKOUT_NOTED_S = 300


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


class TooManyUnknownTokens(HttpError):
    def __init__(self) -> None:
        wait = f"{FORGOTTEN_AFTER_S // 60} minutes"
        super().__init__(429, f"Too many unknown tokens came from your address. Try again in {wait}.")


def limit_unknown_tokens(request: HttpRequest) -> None:
    """A right token too, or the answer would still tell right from wrong."""
    if len(cache.get(_key(request), ())) >= MOST_UNKNOWN_TOKENS:
        note_lockout(request, "unknown tokens")
        raise TooManyUnknownTokens


def count_unknown_token(request: HttpRequest, token: str) -> None:
    """Each one once, so that a script with a revoked token does not lock out its neighbours."""
    tried = cache.get(_key(request), set())
    digest = hashlib.sha256(token.encode(errors="replace")).digest()[:8]
    if digest not in tried:
        cache.set(_key(request), tried | {digest}, FORGOTTEN_AFTER_S)


def _key(request: HttpRequest) -> str:
    return f"unknown-tokens/{client_address(request)}"


def note_lockout(request: HttpRequest, what: str, login: str = "") -> None:
    """A name that is nobody's is left out, since it may be a password in the wrong field."""
    address = client_address(request)
    user = User.objects.filter(Q(username__iexact=login) | Q(email__iexact=login)).first() if login else None
    if cache.add(
        f"lockout/{what}/{f'user {user.pk}' if user else address}".replace(" ", "-"), 1, LOCKOUT_NOTED_S
    ):
        audit.record(None, audit.LOCKED_OUT, user, f"Too many {what}, the last from {address}")
