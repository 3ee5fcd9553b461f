"""Bearer tokens for the API."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from backend.accounts.models import ApiToken, User
from backend.bench.errors import UserError

# Lets people and secret scanners tell what a stray token opens.
PREFIX = "tunnelbench_"
MAX_NAME_LENGTH = 100
MAX_TOKENS = 100
DEFAULT_LIFETIME_DAYS = 90


def issue_token(
    user: User, name: str, expires_at: datetime | None = None, scopes: Sequence[str] | None = None
) -> tuple[ApiToken, str]:
    """Return the row and the token itself, which cannot be had again. By default it may do all that its owner may."""
    name = name.strip()
    scopes = user.scopes if scopes is None else scopes
    expires_at = expires_at or timezone.now() + timedelta(days=DEFAULT_LIFETIME_DAYS)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"Give the token a name: one line of at most {MAX_NAME_LENGTH} characters.")
    if not (scopes and set(scopes) <= set(user.scopes)):
        raise UserError(
            f"Give the token one or more of the scopes that your role allows: {', '.join(user.scopes)}."
        )
    if user.tokens.count() >= MAX_TOKENS:
        raise UserError(f"An account holds at most {MAX_TOKENS} tokens. Revoke one first.")
    secret = PREFIX + secrets.token_urlsafe(32)
    token = user.tokens.create(name=name, sha256=_hash(secret), scopes=list(scopes), expires_at=expires_at)
    return token, secret


def find_token(secret: str) -> ApiToken | None:
    """An expired one too, so that its owner can be told."""
    return ApiToken.objects.filter(sha256=_hash(secret), user__is_active=True).select_related("user").first()


def _hash(secret: str) -> str:
    # 256 random bits need neither salt nor a slow hash.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
