"""How the database's migrations differ from those of the running code."""

from functools import cache
from typing import NamedTuple

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

Migration = tuple[str, str]


class Difference(NamedTuple):
    unknown: set[Migration]
    """Applied by a newer release."""
    lacking: set[Migration]


def difference() -> Difference:
    applied, known = set(MigrationRecorder(connection).applied_migrations()), _known_migrations()
    return Difference(unknown=applied - known, lacking=known - applied)


@cache
def _known_migrations() -> set[Migration]:
    """Those of the running code, whatever has been checked out since."""
    on_disk = MigrationLoader(None).disk_migrations
    return {*on_disk, *(key for migration in on_disk.values() for key in migration.replaces)}
