from typing import Any

from django.core.management.base import BaseCommand

from backend.results.ingest import class_again


class Command(BaseCommand):
    help = "Class stored results again if the rules for categories have changed. Every start does this."

    def handle(self, *args: Any, **options: Any) -> None:
        if count := class_again():
            self.stdout.write(f"The rules for categories have changed. Results classed again: {count}.")
