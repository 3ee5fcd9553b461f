"""Puts what happens on allauth's pages into the audit log."""

from typing import Any

from allauth.account import signals as account
from allauth.mfa import signals as mfa
from allauth.socialaccount import signals as social
from django.core.cache import cache
from django.db.models import Q
from django.dispatch import Signal, receiver
from django.http import HttpRequest

from backend.accounts import audit
from backend.accounts.addresses import client_address
from backend.accounts.models import User

LOGGED_IN = "logged in"
LOCKED_OUT = "locked out"
FACTOR_REMOVED = "second factor removed"
# Or whoever is locked out could fill the log.
LOCKOUT_NOTED_S = 300
_ACTIONS = {
    account.user_signed_up: "signed up",
    account.user_logged_in: LOGGED_IN,
    account.password_set: "password set",
    account.password_changed: "password changed",
    account.password_reset: "password reset",
    account.email_changed: "mail address changed",
    social.social_account_added: "connected GitHub",
    social.social_account_removed: "disconnected GitHub",
    mfa.authenticator_added: "second factor added",
    mfa.authenticator_removed: FACTOR_REMOVED,
    mfa.authenticator_reset: "recovery codes replaced",
    mfa.authentication_failed: "wrong second factor",
}


@receiver(list(_ACTIONS))
def _record(signal: Signal, request: HttpRequest, **details: Any) -> None:
    comes_or_goes = signal in (mfa.authenticator_added, mfa.authenticator_removed)
    if comes_or_goes and details["authenticator"].type != "totp":
        return  # the recovery codes, which come and go with it
    user = details.get("user") or request.user
    assert isinstance(user, User)
    audit.record(user, _ACTIONS[signal], user)


def note_lockout(request: HttpRequest, what: str, login: str = "") -> None:
    """A name that is nobody's is left out, since it may be a password in the wrong field."""
    address = client_address(request)
    user = User.objects.filter(Q(username__iexact=login) | Q(email__iexact=login)).first() if login else None
    if cache.add(
        f"lockout/{what}/{f'user {user.pk}' if user else address}".replace(" ", "-"), 1, LOCKOUT_NOTED_S
    ):
        audit.record(None, LOCKED_OUT, user, f"Too many {what}, the last from {address}")
