"""Reads the mail that a site has sent."""

import re
from collections import UserList
from dataclasses import dataclass

from django.utils import timezone

from backend.notifications.models import Delivery
from backend.notifications.outbox import deliver_due
from tests.support.services import wait_for


class Inbox(UserList):
    """Each look first empties the outbox, as the upkeep worker would have done."""

    def __init__(self, received):
        self._received = received

    @property
    def data(self):
        # The test may have set the clock back.
        Delivery.objects.filter(problem="").exclude(due_at=None).update(due_at=timezone.now())
        deliver_due()
        return self._received


@dataclass(frozen=True)
class Mail:
    to: str
    subject: str
    body: str

    @property
    def link(self):
        """The first one that leads to a page."""
        return re.search(r"https?://[^\s/]+/\S+", self.body)[0]


def sent_mail(home):
    """Oldest first."""
    found = []
    for path in sorted((home / "mail").glob("*.txt")):
        heading, _, body = path.read_text().partition("\n\n")
        if body:
            headers = dict(line.split(": ", 1) for line in heading.splitlines())
            found.append(Mail(headers["To"], headers["Subject"], body))
    return found


def mail_to(site, address, subject=""):
    """Waits for a mail with these words in its subject, and returns the newest."""

    def matching():
        return [each for each in sent_mail(site.home) if each.to == address and subject in each.subject]

    return wait_for(matching, f"a mail to {address}")[-1]
