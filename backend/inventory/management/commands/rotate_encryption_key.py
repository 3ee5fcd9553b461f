from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from backend.bench.units import counted
from backend.inventory.services import encryption


class Command(BaseCommand):
    help = "Changes the key that encrypts the secrets in the database, in two steps."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--finish",
            action="store_true",
            help="Encrypt everything with the newest key, and retire the others.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["finish"]:
            count = encryption.retire_older_keys()
            self.stdout.write(
                f"Encrypted {counted(count, 'value')} anew. The older keys are now in "
                f"secrets/{encryption.RETIRED_FILE}: keep that file for as long as you keep older backups."
            )
        else:
            encryption.add_key()
            self.stdout.write(
                "Added a key to secrets/encryption-keys. Copy that file to every other site's workers, restart "
                "all of tunnelbench, and then run this command with --finish."
            )
