"""Who may call the API: an account, known by a bearer token or by the site's session."""

import hashlib
from datetime import timedelta
from typing import Any

from django.core.cache import cache
from django.http import HttpRequest
from django.utils import timezone
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from backend.accounts import audit
from backend.accounts.models import ApiToken, User
from backend.accounts.tokens import find_token
from backend.common.addresses import client_address

# From one network address.
MOST_UNKNOWN_TOKENS = 20
FORGOTTEN_AFTER_S = 300
# Spares a polling client a write for each request.
LAST_USE_PRECISION = timedelta(minutes=1)
REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(FORGOTTEN_AFTER_S)}}
_MAKE_ONE = "Make one at /accounts/tokens/."


class MemberRequest(HttpRequest):
    """What a route behind OPERATORS, MEMBERS or CONTRIBUTORS receives."""

    auth: User


class _Rule:
    def __init__(self, scope: ApiToken.Scope, *, operators_only: bool = False) -> None:
        super().__init__()
        self.scope, self.operators_only = scope, operators_only

    def require_role(self, user: User) -> None:
        if self.operators_only and not user.is_operator:
            raise HttpError(403, "This is for the lab's operators.")
        if self.scope not in user.scopes:
            raise HttpError(403, "This is for lab members. Ask an operator to make you one.")


class Token(_Rule, HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User:
        """A bad token raises, so that a route that also serves strangers does not take its sender for one."""
        found, now = _known_token(request, token), timezone.now()
        if found.has_expired:
            raise HttpError(401, f"This token expired on {found.expires_at:%Y-%m-%d}. {_MAKE_ONE}")
        self.require_role(found.user)
        if self.scope not in found.scopes:
            raise HttpError(403, f"This token lacks the scope '{self.scope}'. {_MAKE_ONE}")
        if found.last_used_at is None or now - found.last_used_at > LAST_USE_PRECISION:
            ApiToken.objects.filter(pk=found.pk).update(last_used_at=now)
        return found.user


class Session(_Rule, SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        # Checked ahead of CSRF, so that a script with no token is told just that.
        if not request.user.is_authenticated:
            return None
        self.require_role(request.user)
        return super().__call__(request)


def _known_token(request: HttpRequest, secret: str) -> ApiToken:
    key = f"unknown-tokens/{client_address(request)}"
    # A right token too, or the answer would still tell right from wrong.
    if len(cache.get(key, ())) >= MOST_UNKNOWN_TOKENS:
        audit.note_lockout(request, "unknown tokens")
        wait = f"{FORGOTTEN_AFTER_S // 60} minutes"
        raise HttpError(429, f"Too many unknown tokens came from your address. Try again in {wait}.")
    if found := find_token(secret.strip()):
        return found
    # Each one counts once, so that a script with a revoked token does not lock out its neighbours.
    tried, digest = cache.get(key, set()), hashlib.sha256(secret.encode(errors="replace")).digest()[:8]
    if digest not in tried:
        cache.set(key, tried | {digest}, FORGOTTEN_AFTER_S)
    raise HttpError(401, f"This token is unknown or revoked. {_MAKE_ONE}")


MEMBERS = [Token(ApiToken.Scope.LAB), Session(ApiToken.Scope.LAB)]
OPERATORS = [Token(ApiToken.Scope.LAB, operators_only=True), Session(ApiToken.Scope.LAB, operators_only=True)]
CONTRIBUTORS = [Token(ApiToken.Scope.SUBMIT), Session(ApiToken.Scope.SUBMIT)]
