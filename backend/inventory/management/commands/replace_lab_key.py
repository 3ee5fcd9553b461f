from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from backend.inventory.services.keys import replace_lab_key


class Command(BaseCommand):
    help = "Makes a new SSH key for the lab, and prints its public half."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--force", action="store_true", help="Replace a key that still works.")

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(replace_lab_key(even_if_readable=options["force"]))
        self.stderr.write(
            "On every device and jump host, put this line in authorized_keys in place of the old one. "
            "The virtual lab takes it at its next start.",
            style_func=str,
        )
