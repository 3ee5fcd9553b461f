"""Hands one mail to the mail server, or keeps it in a file."""

import secrets
import smtplib
from collections.abc import Sequence
from email.utils import format_datetime
from pathlib import Path
from urllib.parse import urlsplit

from allauth.account.models import EmailAddress
from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.db.models import QuerySet
from django.utils import timezone

from backend.notifications.errors import NotDelivered, Refused
from backend.notifications.models import Delivery


def mailable() -> QuerySet[EmailAddress]:
    """The addresses that notices go to: one at most for each account."""
    addresses: QuerySet[EmailAddress] = EmailAddress.objects.filter(verified=True, primary=True)
    return addresses.filter(user__is_active=True)


def recipient(delivery: Delivery) -> str:
    return (
        delivery.address
        or mailable().filter(user=delivery.user_id).values_list("email", flat=True).first()
        or ""
    )


def send(address: str, delivery: Delivery) -> None:
    """Reads no row, so any thread may run it."""
    if not address:
        raise Refused("The account has no verified address.")
    subject = settings.ACCOUNT_EMAIL_SUBJECT_PREFIX + " ".join(delivery.subject.split())
    # The same in every attempt, so that a late mail shows its age and a second copy is known as one.
    headers = {
        "Date": format_datetime(delivery.made_at),
        "Message-ID": f"<{delivery.public_id.hex}@{urlsplit(settings.SITE_URL).hostname}>",
    }
    try:
        EmailMessage(subject, delivery.body, to=[address], headers=headers).send()
    except smtplib.SMTPRecipientsRefused:
        raise Refused("The address was refused.") from None
    except smtplib.SMTPDataError as error:
        raise Refused(f"The mail server answered {error.smtp_code} to its text.") from None
    # smtplib's other errors are OSErrors too.
    except OSError as error:
        raise NotDelivered(f"The mail server failed: {type(error).__name__}.") from None
    except ValueError:
        raise Refused("Mail cannot carry its address or its text.") from None


class FolderBackend(BaseEmailBackend):
    """One text file for each mail. Django's file backend writes MIME, which can break a link across lines."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        folder = Path(settings.EMAIL_FILE_PATH)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for message in email_messages:
            heading = f"From: {message.from_email}\nTo: {', '.join(message.to)}\nSubject: {message.subject}"
            path = folder / f"{timezone.now():%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}.txt"
            path.write_text(f"{heading}\n\n{message.body}\n", encoding="utf-8")
        return len(email_messages)
