"""Fills an empty database with generated results. It refuses any database that might be a real site's."""

import itertools

from django.core.management.color import no_style
from django.db import connection, transaction

from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.inventory.models import Firmware, HardwareModel
from backend.results.aggregates import refresh
from backend.results.models import Result, Trial
from tests.benchmarks.scale.generator import SUBMITTERS, TRIAL_COLUMNS, Generator, user_name
from tests.benchmarks.scale.templates import FIELDS

DATABASE_PREFIX = "generated_"
ROWS_AT_ONCE = 20_000


def load(count):
    """The database must be migrated. The derived tables are left stale."""
    require_own_name()
    if any(table.objects.exists() for table in (User, HardwareModel, Result)):
        raise UserError("Made-up results go only into an empty database, and this one is in use.")
    generator = Generator()
    with transaction.atomic(), connection.cursor() as cursor:
        # No triggers, and no foreign keys checked row by row.
        cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute("SET LOCAL maintenance_work_mem = '256MB'")
        indexes = _drop_indexes(cursor)
        _copy_results(cursor, itertools.islice(generator, count))
        for definition in indexes:
            cursor.execute(definition)
        _store_catalogue(generator)
        for statement in connection.ops.sequence_reset_sql(no_style(), [User, HardwareModel, Firmware]):
            cursor.execute(statement)
    refresh.adopt_current_rules()
    vacuum()


def vacuum():
    """As autovacuum would have done on a site that grew over years."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def require_own_name():
    name = connection.settings_dict["NAME"]
    if not name.startswith(DATABASE_PREFIX):
        raise UserError(f"Made-up results go only into a database named {DATABASE_PREFIX}*, not into {name}.")


def _drop_indexes(cursor):
    """Returns the statements that make them again, which is quicker than keeping them up."""
    cursor.execute(
        "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index "
        "WHERE indrelid = ANY(%s::regclass[]) AND NOT indisunique",
        [[Result._meta.db_table, Trial._meta.db_table]],
    )
    indexes = dict(cursor.fetchall())
    cursor.execute(f"DROP INDEX {', '.join(indexes)}")
    return indexes.values()


def _copy_results(cursor, results):
    columns = ", ".join(f'"{each.column}"' for each in FIELDS)
    while True:
        trials, count = [], 0
        with cursor.copy(f"COPY {Result._meta.db_table} ({columns}) FROM STDIN") as copy:
            for row, trial in itertools.islice(results, ROWS_AT_ONCE):
                copy.write("\t".join(row.values()) + "\n")
                trials.append(trial or "")
                count += 1
        if not count:
            return
        with cursor.copy(f"COPY {Trial._meta.db_table} ({', '.join(TRIAL_COLUMNS)}) FROM STDIN") as copy:
            copy.write("".join(trials))


def _store_catalogue(generator):
    User.objects.bulk_create(
        (User(pk=number, username=user_name(number), password="!") for number in range(1, SUBMITTERS + 1)),
        2000,
    )
    Firmware.objects.bulk_create(
        (Firmware(pk=pk, **build.model_dump(exclude_none=True)) for build, pk in generator.firmware.items()),
        2000,
    )
    for pk, router in enumerate(generator.routers, 1):
        fields = router.facts.model_dump(exclude_none=True, exclude={"board_name"})
        HardwareModel.objects.create(
            pk=pk, virtual=router.virtual, board_names=[router.facts.board_name], **fields
        )
