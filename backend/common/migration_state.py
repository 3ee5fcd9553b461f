"""How the database's migrations differ from those of the running code, and whether a restore has yet to finish."""

from functools import cache
from typing import NamedTuple

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from backend.common.installation.restore_guard import UNFINISHED_TABLE

Migration = tuple[str, str]


class Difference(NamedTuple):
    unknown: set[Migration]
    """Applied by a newer release."""
    lacking: set[Migration]


def difference() -> Difference:
    applied, known = set(MigrationRecorder(connection).applied_migrations()), known_migrations()
    return Difference(unknown=applied - known, lacking=known - applied)


def is_half_restored() -> bool:
    """Its queue is then that of the backup, with flashes that nobody may want any more."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass(%s)", [UNFINISHED_TABLE])
        return bool(cursor.fetchone()[0])


@cache
def known_migrations() -> set[Migration]:
    """Those of the running code, whatever has been checked out since."""
    on_disk = MigrationLoader(None).disk_migrations
    return {*on_disk, *(key for migration in on_disk.values() for key in migration.replaces)}
