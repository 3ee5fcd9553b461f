"""How much, and how often, anyone may send. Each check comes before the work that it bounds."""

import math
from datetime import datetime, timedelta
from ipaddress import ip_network

from django.db import transaction
from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from backend.accounts.models import User
from backend.accounts.signups import delete_unconfirmed
from backend.bench import units
from backend.bench.uploads import limits
from backend.common.addresses import client_address
from backend.common.refusals import Refusal
from backend.submissions.models import Submission, Usage

UPLOADS_AN_HOUR = 100
ANSWERS_AN_HOUR = 500
"""Each change of answers reads the upload again."""
DRAFT_BYTES = 512 * 2**20
"""Of one account's drafts, and of all unclaimed drafts together."""
UNCLAIMED_LIFETIME = timedelta(days=3)
TOO_LARGE = f"An upload may hold {units.format_bytes(limits.UPLOAD_BYTES)}. Pack it with gzip, or split it."
# A site, or anyone who asks a tunnel broker, gets this much.
_IPV6_SENDER_PREFIX = 48
_HOUR = timedelta(hours=1)
# Stored counts are keyed with it, so it never changes.
_SALT = "backend.submissions.allowances"


def _too_many(cause: str, until: datetime) -> Refusal:
    return Refusal(cause, 429, max(1, math.ceil((until - timezone.now()).total_seconds())))


def check_length(request: HttpRequest, *, wrapping_bytes: int = 0) -> None:
    """By the header, so that none of the body is read."""
    stated = request.META.get("CONTENT_LENGTH") or ""
    if stated.isdecimal() and int(stated) > limits.UPLOAD_BYTES + wrapping_bytes:
        raise Refusal(TOO_LARGE, 413)


def count_upload(request: HttpRequest, user: User | None) -> None:
    _count(request, user, "uploads", UPLOADS_AN_HOUR)


def count_answers(request: HttpRequest, user: User | None) -> None:
    _count(request, user, "changes of answers", ANSWERS_AN_HOUR)


def sender_of(request: HttpRequest) -> str:
    """Strangers share their room by this."""
    address = client_address(request)
    return _hashed(
        str(ip_network((address, _IPV6_SENDER_PREFIX), strict=False)) if ":" in address else address
    )


def make_room(draft: Submission) -> None:
    """In the transaction that stores it. When strangers' room is full, whoever holds the most of it gives way."""
    drafts = Submission.objects.filter(state=Submission.State.DRAFT).exclude(pk=draft.pk)
    drafts = drafts.filter(author=draft.author) if draft.author else drafts.unclaimed()
    held = Sum("stored_bytes", default=0)
    while drafts.aggregate(total=held)["total"] + draft.stored_bytes > DRAFT_BYTES:
        if draft.author:
            cause = "Your drafts take all the room that they may. Send or discard some."
            raise _too_many(cause, timezone.now() + _HOUR)
        sender, _ = drafts.values_list("sender").annotate(total=held).order_by("-total").first() or ("", 0)
        theirs = drafts.filter(sender=sender).order_by("-stored_bytes", "expires_at")
        # A locked one is being claimed, answered or deleted.
        largest = (
            theirs.only("sender", "stored_bytes", "expires_at").select_for_update(skip_locked=True).first()
        )
        if largest is None:
            return
        if sender == draft.sender and largest.stored_bytes <= draft.stored_bytes:
            cause = "Drafts from your address take all the room that they may. Log in, and there is more."
            raise _too_many(cause, largest.expires_at or timezone.now())
        largest.delete()


def delete_expired() -> None:
    """Drafts and counts that are due are ignored everywhere already, so for them this only frees the room."""
    delete_unconfirmed()
    now = timezone.now()
    Usage.objects.filter(resets_at__lte=now).delete()
    Submission.objects.filter(author=None, state=Submission.State.DRAFT, expires_at__lte=now).only(
        "pk"
    ).delete()


@transaction.atomic
def _count(request: HttpRequest, user: User | None, what: str, allowed: int) -> None:
    now = timezone.now()
    senders = {"address": client_address(request)} | ({"account": str(user.pk)} if user else {})
    for kind, sender in senders.items():
        key = _hashed(f"{what}/{kind}/{sender}")
        usage, _ = Usage.objects.select_for_update().get_or_create(key=key, defaults={"resets_at": now})
        if usage.resets_at <= now:
            usage.count, usage.resets_at = 0, now + _HOUR
        if usage.count >= allowed:
            raise _too_many(f"One {kind} may make {allowed} {what} an hour.", usage.resets_at)
        usage.count += 1
        usage.save()


def _hashed(text: str) -> str:
    return salted_hmac(_SALT, text, algorithm="sha256").hexdigest()
