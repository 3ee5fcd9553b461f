"""Deleting an account. What belongs to the lab stays, and so do the results that their owner leaves."""

import re

from allauth.account.models import EmailAddress
from django.db.models import Q, Value
from django.db.models.functions import Replace

from backend.accounts import audit
from backend.accounts.models import AuditEntry, User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.notifications.models import Delivery
from backend.results.models import Result
from backend.submissions import services
from backend.submissions.models import Submission

State = Submission.State
# No user name has a space, so nobody can take this over.
NAMELESS_CREDIT = "A former contributor"
_HAS_A_REASON = Q(subject__startswith="submission:", action__in=[State.REJECTED, State.WITHDRAWN]) | Q(
    subject__startswith="result:", action="deleted"
)


def delete_account(user: User, *, withdraw_results: bool) -> None:
    with exclusively(Lock.FIRST_OPERATOR), exclusively(Lock.SUBMISSIONS):
        refuse_last_operator(user)
        # Holds back whatever else would point a new row at the account.
        User.objects.select_for_update().filter(pk=user.pk).first()
        published = user.submissions.filter(state=State.PUBLISHED)
        if withdraw_results:
            for pk in list(published.values_list("pk", flat=True)):
                services.withdraw(published.briefly().get(pk=pk), by=user)
        forget_reasons(user)
        user.submissions.exclude(state=State.PUBLISHED).only("pk").delete()
        # What is left of these is public already, and lets a moderator withdraw them later.
        published.update(upload=b"", upload_sha256="", answers={}, questions=[], notes=[], columns=[])
        # Their voter stays, which is a number that no later account gets.
        Result.objects.filter(submitter=user, credit=user.username).update(credit=NAMELESS_CREDIT)
        audit.record(
            user, "account deleted", user, "Results withdrawn" if withdraw_results else "Results left"
        )
        user.delete()


def forget_reasons(user: User) -> None:
    """What moderators wrote about their submissions goes whole. From any other reason, their name goes."""
    own = [f"submission:{pk}" for pk in user.submissions.values_list("pk", flat=True)]
    AuditEntry.objects.filter(subject__in=own, action__in=State.values).update(detail="")
    addresses = EmailAddress.objects.filter(user=user).values_list("email", flat=True)
    names = sorted(filter(None, {user.username, user.email, *addresses}), key=len, reverse=True)
    # Not where it is a part of another name.
    pattern = rf"(?<!\w)(?<!\w[.-])(?:{'|'.join(map(re.escape, names))})(?![.-]?\w)"
    # None from before they came, or anyone could wipe a word from the log by signing up under it.
    for entry in AuditEntry.objects.filter(_HAS_A_REASON, at__gte=user.date_joined, detail__iregex=pattern):
        nameless = re.sub(pattern, f"[{NAMELESS_CREDIT.lower()}]", entry.detail, flags=re.IGNORECASE)
        AuditEntry.objects.filter(pk=entry.pk).update(detail=nameless)
        judged = Submission.objects.filter(pk=entry.subject.partition(":")[2], verdict=entry.detail)
        Delivery.objects.filter(user__in=judged.values("author")).update(
            body=Replace("body", Value(f" {entry.detail}\n"), Value(f" {nameless}\n"))
        )
        judged.update(verdict=nameless)


def refuse_last_operator(user: User) -> None:
    operators = User.objects.filter(is_operator=True, is_active=True)
    if list(operators.values_list("pk", flat=True)[:2]) == [user.pk]:
        raise UserError("You are the only operator. Make someone else one before you delete your account.")
