"""Who is told what. Call these in the transaction that causes the notice: they only write to the outbox."""

import re
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.notifications.mail import mailable
from backend.notifications.models import Alert, Delivery


@dataclass(frozen=True)
class MailProblem:
    text: str
    cure: str


NO_ADDRESS = MailProblem(
    "No operator has a verified mail address, so alerts show only on the lab page.",
    "As an operator, add an address under Account, and open the link that is mailed to it.",
)
NO_SERVER = MailProblem(
    "There is no mail server, so no alert leaves this machine.",
    "Set `TUNNELBENCH_EMAIL_URL` and `TUNNELBENCH_EMAIL_FROM`, and start tunnelbench again.",
)


def verified_addresses(user: User | None) -> list[str]:
    return list(mailable().filter(user=user.pk).values_list("email", flat=True)) if user else []


def notify(user: User | None, subject: str, body: str, *, announces: str = "") -> None:
    """Plain text, and only to an address that its owner has verified."""
    if verified_addresses(user):
        Delivery.objects.create(user=user, subject=subject, body=body, announces=announces)


@transaction.atomic
def alert_operators(title: str, text: str, path: str, *, first_choice: int | None = None) -> Alert:
    """On the lab page, and by mail: to the operator whose id is `first_choice`, or else to all of them."""
    operators = User.objects.filter(is_operator=True, pk__in=mailable().values("user")).order_by("id")
    for operator in [each for each in operators if each.pk == first_choice] or operators:
        notify(operator, title, f"{text}\n{settings.SITE_URL}{path}")
    # In a mail, a colon at the end leads to the link.
    return Alert.objects.create(title=title, text=re.sub(r":$", ".", text).strip(), path=path)


@transaction.atomic
def acknowledge(alert_ids: list[int], user: User) -> int:
    """Returns how many of them were still open."""
    alerts = list(Alert.objects.filter(pk__in=alert_ids, acknowledged_at=None).select_for_update())
    for alert in alerts:
        alert.acknowledged_at = timezone.now()
        alert.save(update_fields=["acknowledged_at"])
        audit.record(user, "acknowledged", alert, alert.title)
    return len(alerts)


def mail_problems() -> list[MailProblem]:
    """What keeps an alert from reaching an operator who is not looking at the site."""
    problems = [] if settings.EMAIL_URL else [NO_SERVER]
    if not mailable().filter(user__is_operator=True).exists():
        problems.append(NO_ADDRESS)
    waiting = Delivery.objects.filter(user__is_operator=True, user__is_active=True, due_at__isnull=False)
    if stuck := waiting.exclude(problem="").only("problem", "made_at").last():
        text = f"Mail to an operator has waited since {stuck.made_at:%Y-%m-%d %H:%M} UTC. {stuck.problem}"
        cure = "Check the address, the mail server and `TUNNELBENCH_EMAIL_URL`. The mail then goes by itself."
        problems.append(MailProblem(text, cure))
    return problems
