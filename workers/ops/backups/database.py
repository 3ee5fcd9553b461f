"""Dumps and loads the database, with no Django: its tables may be of any version."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import environ
import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from backend.bench.errors import UserError
from backend.common.installation.restore_guard import UNFINISHED_TABLE
from workers.ops.launcher.packages import postgres_programs
from workers.ops.launcher.roles import DATABASE_URL

Connection = psycopg.Connection[tuple[Any, ...]]

LEAVING_S = 2
_COPY = re.compile(rb"COPY \S+ (\(.*\) +)?FROM stdin;\n")
# Commands for psql, a setting that older servers lack, and the schema, which is there already.
_SKIPPED = re.compile(
    rb"(\\(un)?restrict \w+|SET transaction_timeout = 0;|CREATE SCHEMA \S+;|COMMENT ON SCHEMA .*';)\n"
)
_OWN_OBJECTS = """
    SELECT 'TABLE', oid::regclass::text FROM pg_class
    WHERE relkind IN ('r', 'p') AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = %(schema)s)
    UNION ALL
    SELECT 'ROUTINE', oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = %(schema)s)
        AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e')
"""


def connect() -> Connection:
    try:
        return psycopg.connect(make_conninfo(**_parameters()), autocommit=True)
    except psycopg.Error as error:
        raise UserError(f"Cannot reach the database. Check {DATABASE_URL}. {error}") from None


def column(connection: Connection, query: str) -> list[Any]:
    return [row[0] for row in connection.execute(query.encode())]


def schema(connection: Connection) -> str:
    return str(column(connection, "SELECT current_schema()")[0])


def tables(connection: Connection) -> list[str]:
    return column(connection, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")


def migrations(connection: Connection) -> list[str]:
    if "django_migrations" not in tables(connection):
        return []
    return column(connection, "SELECT app || '.' || name FROM django_migrations ORDER BY id")


def lab_key(connection: Connection) -> tuple[str, bytes] | None:
    """The public half of the lab's SSH key, and the encrypted private one."""
    if "inventory_labkey" not in tables(connection):
        return None
    query = "SELECT public_key, encrypted_private_key FROM inventory_labkey WHERE state = 'current'"
    row = connection.execute(query).fetchone()
    return (row[0], bytes(row[1])) if row else None


def require_no_other_client(connection: Connection) -> None:
    """Every jobs worker keeps a connection open, on whatever machine it runs."""
    # Of another role's connection, the server tells neither the kind nor the address.
    query = """
        SELECT CASE WHEN backend_type IS NULL THEN 'the role ' || usename
            ELSE coalesce(host(client_addr), 'this machine') END
        FROM pg_stat_activity WHERE pid != pg_backend_pid() AND datname = current_database()
            AND usename IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
    """
    deadline = time.monotonic() + LEAVING_S
    while clients := sorted(set(column(connection, query))):
        if time.monotonic() > deadline:
            raise UserError(
                f"The database is in use, from {', '.join(clients)}. Stop the web server and the workers "
                "of every site first."
            )
        time.sleep(0.1)


@contextmanager
def snapshot(connection: Connection) -> Iterator[str]:
    """Within the block, the connection sees what a dump of this snapshot holds."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield column(connection, "SELECT pg_export_snapshot()")[0]


def find_pg_dump(server_version: int) -> Path:
    """The oldest that is new enough, since a newer one may write what this server cannot read back."""
    programs = postgres_programs("pg_dump")
    if fitting := [version for version in programs if version >= server_version]:
        return programs[min(fitting)]
    newest = max(programs, default=None)
    problem = f"{programs[newest]} is of version {newest}" if newest else "pg_dump is not installed"
    raise UserError(
        f"The database is PostgreSQL {server_version}, but {problem}. Install pg_dump {server_version} or "
        f"later (apt-get install postgresql-client-{server_version})."
    )


@contextmanager
def dumping(connection: Connection, snapshot_id: str) -> Iterator[IO[bytes]]:
    """Yields the SQL, which is whole only if the block ends without an error."""
    parameters = _parameters()
    # Not on the command line, which every user of the machine can read.
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    command = [
        str(find_pg_dump(connection.info.server_version // 10000)),
        f"--dbname={make_conninfo(**parameters)}",
        f"--snapshot={snapshot_id}",
        f"--schema={sql.Identifier(schema(connection)).as_string(connection)}",
        # Comments stay: a trigger's says which version of it this is.
        *("--no-owner", "--no-privileges", "--no-tablespaces"),
        *("--no-password", "--encoding=UTF8"),
    ]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | password,
        ) as process:
            assert process.stdout
            try:
                yield process.stdout
            except BaseException:
                process.kill()
                raise
        if process.returncode != 0:
            errors.seek(0)
            raise UserError(f"pg_dump failed: {errors.read(2000).decode(errors='replace').strip()}")


def replace_contents(connection: Connection, dump: Iterable[bytes]) -> None:
    """In one transaction, which a pipe into psql would commit even if its writer died half way."""
    mark = sql.Identifier(schema(connection), UNFINISHED_TABLE)
    with connection.transaction(), connection.cursor() as cursor:
        for kind, name in cursor.execute(_OWN_OBJECTS, {"schema": schema(connection)}).fetchall():
            cursor.execute(f"DROP {kind} IF EXISTS {name} CASCADE".encode())
        lines, statements = iter(dump), bytearray()
        for line in lines:
            if _COPY.fullmatch(line):
                cursor.execute(bytes(statements))
                statements.clear()
                with cursor.copy(line) as copy:
                    for row in takewhile(lambda row: row != b"\\.\n", lines):
                        copy.write(row)
            elif not _SKIPPED.fullmatch(line):
                statements += line
        cursor.execute(bytes(statements))
        cursor.execute(sql.SQL("CREATE TABLE IF NOT EXISTS {} ()").format(mark))
    connection.execute("RESET ALL")  # the dump emptied the search path


def finish_restore(connection: Connection) -> None:
    # Or the first queries would be planned for empty tables.
    names = sql.SQL(", ").join(map(sql.Identifier, tables(connection)))
    connection.execute(sql.SQL("VACUUM (ANALYZE) {}").format(names))
    connection.execute(sql.SQL("DROP TABLE {}").format(sql.Identifier(UNFINISHED_TABLE)))


def _parameters() -> dict[str, str]:
    """Read as the settings read it, so that both reach the same database."""
    config = environ.Env.db_url_config(os.environ[DATABASE_URL])
    names = {"dbname": "NAME", "user": "USER", "password": "PASSWORD", "host": "HOST", "port": "PORT"}
    given = {name: config.get(key) for name, key in names.items()} | config.get("OPTIONS", {})
    return {"connect_timeout": "10"} | {name: str(value) for name, value in given.items() if value}
