"""Bearer tokens for the API."""

import hashlib
import secrets
from datetime import datetime, timedelta

from django.utils import timezone

from backend.accounts.models import ApiToken, User
from backend.bench.errors import UserError

# Lets people and secret scanners tell what a stray token opens.
PREFIX = "tunnelbench_"
MAX_NAME_LENGTH = 100
# Spares a polling client a write for each request.
LAST_USE_PRECISION = timedelta(minutes=1)


def issue_token(user: User, name: str, expires_at: datetime | None = None) -> tuple[ApiToken, str]:
    """Return the row and the token itself, which cannot be had again."""
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"Give the token a name: one line of at most {MAX_NAME_LENGTH} characters.")
    if expires_at and expires_at <= timezone.now():
        raise UserError("The token would have expired already. Choose a later date, or none.")
    secret = PREFIX + secrets.token_urlsafe(32)
    return ApiToken.objects.create(user=user, name=name, sha256=_hash(secret), expires_at=expires_at), secret


def user_with_token(secret: str) -> User | None:
    now = timezone.now()
    tokens = ApiToken.objects.filter(sha256=_hash(secret), user__is_active=True).exclude(expires_at__lte=now)
    token = tokens.select_related("user").first()
    if token is None:
        return None
    if token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token.user


def _hash(secret: str) -> str:
    # 256 random bits need neither salt nor a slow hash.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
