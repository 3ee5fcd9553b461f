from typing import Any

from allauth.mfa.models import Authenticator
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from backend.accounts import audit
from backend.accounts.audit import FACTOR_REMOVED
from backend.accounts.mail import notify
from backend.accounts.models import User

NOTICE = (
    "The site's host has removed the second factor of your account, so your password alone now logs in. "
    "Set it up again under Account. If you did not ask for this, tell an operator at once."
)


class Command(BaseCommand):
    help = "Lets someone who has lost their phone and their recovery codes log in by password alone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user_name")

    @transaction.atomic
    def handle(self, *args: Any, user_name: str, **options: Any) -> None:
        if not (user := User.objects.filter(username=user_name).first()):
            raise CommandError(f"No account has the name {user_name!r}.")
        count, _ = Authenticator.objects.filter(user=user).delete()
        if not count:
            raise CommandError(f"{user} has no second factor.")
        audit.record(None, FACTOR_REMOVED, user)
        notify(user, "Your second factor was removed", NOTICE)
        self.stdout.write(f"{user} now logs in by password alone, and can set up a new second factor.")
