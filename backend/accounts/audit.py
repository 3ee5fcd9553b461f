"""Writes and reads the audit log, and puts what happens on allauth's pages into it."""

from typing import Any

from allauth.account import signals as account
from allauth.mfa import signals as mfa
from allauth.socialaccount import signals as social
from django.core.cache import cache
from django.db.models import Model, Q, QuerySet
from django.dispatch import Signal, receiver
from django.http import HttpRequest

from backend.accounts.models import AuditEntry, User
from backend.common.addresses import client_address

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


def record(actor: User | None, action: str, subject: Model | None, detail: str = "") -> None:
    """With no actor, the site or a command did it. Call it in the transaction that makes the change."""
    AuditEntry.objects.create(
        actor=actor, by_system=actor is None, action=action, subject=_name(subject), detail=detail
    )


def note_lockout(request: HttpRequest, what: str, login: str = "") -> None:
    """A name that is nobody's is left out, since it may be a password in the wrong field."""
    address = client_address(request)
    user = User.objects.filter(Q(username__iexact=login) | Q(email__iexact=login)).first() if login else None
    key = f"lockout/{what}/{f'user {user.pk}' if user else address}".replace(" ", "-")
    if cache.add(key, 1, LOCKOUT_NOTED_S):
        record(None, LOCKED_OUT, user, f"Too many {what}, the last from {address}")


def trail(subject: Model) -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(subject=_name(subject)).select_related("actor")


def ids_with(action: str, table: type[Model]) -> set[str]:
    """Of the rows to which this was done."""
    entries = AuditEntry.objects.filter(action=action, subject__startswith=f"{table._meta.model_name}:")
    return {subject.partition(":")[2] for subject in entries.values_list("subject", flat=True)}


def _name(subject: Model | None) -> str:
    return f"{subject._meta.model_name}:{subject.pk}" if subject else ""


@receiver(list(_ACTIONS))
def _record_signal(signal: Signal, request: HttpRequest, **details: Any) -> None:
    comes_or_goes = signal in (mfa.authenticator_added, mfa.authenticator_removed)
    if comes_or_goes and details["authenticator"].type != "totp":
        return  # the recovery codes, which come and go with it
    user = details.get("user") or request.user
    assert isinstance(user, User)
    record(user, _ACTIONS[signal], user)
