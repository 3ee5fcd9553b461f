"""Limits how many unknown API tokens one network address may try."""

import hashlib

from django.core.cache import cache
from django.http import HttpRequest
from ninja.errors import HttpError

from backend.accounts.addresses import client_address
from backend.accounts.events import note_lockout

ALLOWED = 20
FORGOTTEN_AFTER_S = 300


class TooManyGuesses(HttpError):
    def __init__(self) -> None:
        wait = f"{FORGOTTEN_AFTER_S // 60} minutes"
        super().__init__(429, f"Too many unknown tokens came from your address. Try again in {wait}.")


def refuse_if_too_many(request: HttpRequest) -> None:
    """A right token too, or the answer would still tell right from wrong."""
    if len(cache.get(_key(request), ())) >= ALLOWED:
        note_lockout(request, "unknown tokens")
        raise TooManyGuesses


def count(request: HttpRequest, token: str) -> None:
    """Each one once, so that a script with a revoked token does not lock out its neighbours."""
    tried = cache.get(_key(request), set())
    digest = hashlib.sha256(token.encode(errors="replace")).digest()[:8]
    if digest not in tried:
        cache.set(_key(request), tried | {digest}, FORGOTTEN_AFTER_S)


def _key(request: HttpRequest) -> str:
    return f"unknown-tokens/{client_address(request)}"
