"""Limits how many unknown API tokens one network address may try, and notes each lock-out."""

import hashlib

from django.core.cache import cache
from django.db.models import Q
from django.http import HttpRequest
from ninja.errors import HttpError

from backend.accounts import audit
from backend.accounts.models import User
from backend.common.addresses import client_address

MOST_UNKNOWN_TOKENS = 20
FORGOTTEN_AFTER_S = 300
# Or whoever is locked out could fill the log.
LOCKOUT_NOTED_S = 300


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
