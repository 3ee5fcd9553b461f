import psycopg
import pytest

from backend.bench.errors import UserError
from tests.support.backups import empty_installation
from workers.ops.backups import database
from workers.ops.launcher.roles import DATABASE_URL


@pytest.fixture
def connection(django_db_setup, tmp_path, monkeypatch):
    with empty_installation(tmp_path) as site:
        monkeypatch.setenv(DATABASE_URL, site.env[DATABASE_URL])
        with database.connect() as connection:
            connection.execute("CREATE TABLE numbers AS SELECT 1 AS number")
            yield connection


def test_a_dump_holds_the_moment_of_its_snapshot(connection):
    with database.snapshot(connection) as snapshot:
        with database.connect() as other:
            other.execute("INSERT INTO numbers VALUES (2)")
        with database.dumping(connection, snapshot) as dump:
            lines = list(dump)

    database.replace_contents(connection, lines)

    assert database.column(connection, "SELECT number FROM numbers") == [1]


def test_a_load_that_fails_half_way_changes_nothing(connection):
    dump = [
        b"CREATE TABLE other (a int);\n",
        b"COPY public.other (a) FROM stdin;\n",
        b"1\n",
        b"x\n",
        b"\\.\n",
    ]

    with pytest.raises(psycopg.DataError):
        database.replace_contents(connection, dump)

    assert database.tables(connection) == ["numbers"]


def test_a_failing_pg_dump_is_an_error(connection):
    with (
        pytest.raises(UserError, match=r"pg_dump failed: .*snapshot"),
        database.dumping(connection, "0-0") as dump,
    ):
        dump.read()


def test_another_client_is_noticed(connection, monkeypatch):
    monkeypatch.setattr(database, "LEAVING_S", 0)
    with database.connect(), pytest.raises(UserError, match="in use, from this machine"):
        database.require_no_other_client(connection)


def test_a_pg_dump_that_is_too_old_is_named():
    with pytest.raises(
        UserError, match=r"PostgreSQL 99, but \S+pg_dump is of version \d+.*postgresql-client-99"
    ):
        database.find_pg_dump(99)
