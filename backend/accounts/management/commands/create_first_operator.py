import secrets
from typing import Any

from django.core.management.base import BaseCommand

from backend.accounts.models import User
from backend.common.locks import Lock, exclusively

USER_NAME = "operator"


class Command(BaseCommand):
    help = "If there is no operator, creates one and prints two lines: the user name and the password."

    def handle(self, *args: Any, **options: Any) -> None:
        password = secrets.token_urlsafe(15)
        with exclusively(Lock.FIRST_OPERATOR):
            if User.objects.filter(is_operator=True).exists():
                return
            if User.objects.filter(username=USER_NAME).exists():
                # Not a failure, which would keep the site from starting; nor is the account promoted.
                self.stderr.write(
                    f"There is no operator, and the name {USER_NAME!r} is taken. "
                    "Run `tunnelbench manage createsuperuser`, then mark an operator under /admin/."
                )
                return
            User.objects.create_superuser(USER_NAME, password=password, is_operator=True, is_lab_member=True)
        self.stdout.write(f"{USER_NAME}\n{password}")
