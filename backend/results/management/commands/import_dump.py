from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from backend.bench.errors import UserError
from backend.bench.units import counted
from backend.results.aggregates.refresh import refresh_own_changes
from backend.results.dump import ImportStopped, import_dump


class Command(BaseCommand):
    help = "Store the results of another site's open-data dump. Importing it again changes nothing."
    # They would load every page's code.
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--keep-origin",
            action="store_true",
            help="Treat that site's lab as this one, as when moving a site.",
        )

    def handle(self, *arguments: Any, file: Path, keep_origin: bool, **options: Any) -> None:
        try:
            with file.open("rb") as opened:
                new, known = import_dump(opened, keep_origin=keep_origin)
        except OSError as error:
            raise CommandError(f"Cannot import {file}: {error.strerror}.") from None
        except ImportStopped as error:
            raise CommandError(str(error)) from None
        except UserError as error:
            raise CommandError(f"{error} Nothing was stored.") from None
        refresh_own_changes()
        self.stdout.write(
            f"Stored {counted(new, 'result')}. {known} {'was' if known == 1 else 'were'} here already."
        )
