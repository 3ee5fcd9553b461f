from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from backend.bench.errors import UserError
from backend.bench.results.reports import Report
from backend.bench.units import counted
from backend.bench.uploads import limits
from backend.bench.uploads.tables.wg_bench import CREDIT, LICENCE, WgBenchRow, read_wg_bench
from backend.common.files import read_file
from backend.common.locks import Lock, exclusively
from backend.results.aggregates.refresh import refresh_own_changes
from backend.results.ingest import ingest
from backend.results.models import Result

# More than this, and the file is likelier to be old or cut off than edited.
MOST_REMOVALS = 10


class Command(BaseCommand):
    help = "Store wg-bench's results table, from its README. Importing it again changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--remove-missing",
            action="store_true",
            help=f"Remove imported results that the table no longer has, even more than {MOST_REMOVALS}.",
        )

    def handle(self, *arguments: Any, file: Path, remove_missing: bool, **options: Any) -> None:
        try:
            entries = read_wg_bench(read_file(file, limits.UPLOAD_BYTES))
            new, removed = _store(entries, remove_missing=remove_missing)
        except UserError as error:
            raise CommandError(f"{error} Nothing was stored.") from None
        refresh_own_changes()
        known = len(entries) - new
        self.stdout.write(
            f"Stored {counted(new, 'result')}. {known} {'was' if known == 1 else 'were'} here already."
        )
        if removed:
            self.stdout.write(f"Removed {removed} whose rows were edited or taken out.")


# Before any result is deleted, as a merge takes the two in that order.
@exclusively(Lock.CATALOGUE)
def _store(entries: list[WgBenchRow], *, remove_missing: bool) -> tuple[int, int]:
    """Returns how many results were added and removed. One that a moderator has hidden stays so."""
    # By their credit, since a dump renames voters.
    imported = Result.objects.filter(origin=Result.Origin.PUBLISHED, credit=CREDIT)
    ids = [entry.result.id for entry in entries]
    known = Result.objects.filter(id__in=ids).count()
    missing = imported.visible().exclude(id__in=ids)
    removed = missing.count()
    if removed > MOST_REMOVALS and not remove_missing:
        raise UserError(
            f"This table lacks {removed} rows that were imported before. If it is the whole and newest one, "
            "give --remove-missing."
        )
    missing.delete()
    for entry in entries:
        report = Report(created_at=timezone.now(), results=[entry.result])
        ingest(report, origin=Result.Origin.PUBLISHED, credit=CREDIT, licence=LICENCE, voter=entry.voter)
    return len(ids) - known, removed
