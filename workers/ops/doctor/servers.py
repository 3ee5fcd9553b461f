"""PostgreSQL and Redis, private or not. A private one that is stopped is left so."""

import os
import subprocess
from collections.abc import Collection

import redis
from django.conf import settings
from django.db import DatabaseError, NotSupportedError, connection

from workers.ops.doctor.findings import Findings, check, failed, ok, quoted, warning
from workers.ops.launcher import postgres, processes, redis_server
from workers.ops.launcher.installation import Installation
from workers.ops.launcher.packages import postgres_programs
from workers.ops.launcher.roles import DATABASE_URL, REDIS_URL

PATIENCE_S = 5
STATEMENT_TIMEOUT_S = 30
FEW_CONNECTIONS_LEFT = 10


@check("database")
def check_data_folder(installation: Installation) -> Findings:
    data = installation.database
    if os.environ.get(DATABASE_URL) or not os.access(installation.home, os.X_OK):
        return
    if not (data / "PG_VERSION").exists():
        cure = (
            f"If the site has a database elsewhere, set {DATABASE_URL} here too. Otherwise run `tunnelbench "
            "restore`, or move the folder away and run `tunnelbench up` for an empty site."
        )
        yield failed(f"There is no database in {data}.", cure)
    elif postgres_programs("postgres"):
        programs = postgres.programs_for(data)  # raises UserError if its major version is not installed
        command = [programs / "pg_controldata", data]
        read = subprocess.run(command, capture_output=True, text=True, env={"LC_ALL": "C"})
        if read.returncode != 0 or "CRC checksum does not match" in read.stdout + read.stderr:
            cure = "Move that folder away, and run `tunnelbench restore` with the last backup."
            text = f"PostgreSQL cannot start on {data}: its control file is damaged."
            yield failed(text, cure)


def join_private_servers(installation: Installation, bad_variables: Collection[str]) -> dict[str, str]:
    """Names those that run in the environment. Returns, by its variable, why each other one cannot be asked."""
    try:
        running = {each.name for each in processes.load(installation.process_file) if each.leader}
        private = installation.storage_environment()
    except OSError:
        running, private = set(), {}
    reasons = {}
    for variable, name in ((DATABASE_URL, "postgres"), (REDIS_URL, "redis")):
        if os.environ.get(variable) or variable in bad_variables:
            continue
        if name in running:
            os.environ[variable] = private[variable]
        else:
            reasons[variable] = (
                "The private server is not running. Run this again while the site is up. If it does not "
                f"start, see {installation.logs / name}.log."
            )
    return reasons


@check("database")
def check_database() -> Findings:
    connection.settings_dict["OPTIONS"]["connect_timeout"] = PATIENCE_S
    try:
        connection.ensure_connection()
    except NotSupportedError as error:
        yield failed(str(error), "Upgrade PostgreSQL.")
        return
    except DatabaseError as error:
        cure = (
            f"Check {DATABASE_URL}, and that the server is running. A private one logs to logs/postgres.log."
        )
        yield failed(f"PostgreSQL cannot be reached: {quoted(error)}", cure)
        return
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT current_setting('server_version'), current_setting('server_encoding'),
            current_setting('transaction_read_only') = 'on',
            current_setting('max_connections')::int - (SELECT sum(numbackends) FROM pg_stat_database)"""
        )
        version, encoding, is_read_only, connections_left = cursor.fetchone()
        # From here on the server itself sees to it that nothing is changed.
        cursor.execute("SET default_transaction_read_only = on")
        cursor.execute(f"SET statement_timeout = '{STATEMENT_TIMEOUT_S}s'")
    if is_read_only:
        yield failed("The database takes no writes.", f"Point {DATABASE_URL} at the primary.")
    elif encoding != "UTF8":
        cure = "Restore a backup into a database that was created with ENCODING 'UTF8'."
        yield failed(f"The database's encoding is {encoding}.", cure)
    elif connections_left < FEW_CONNECTIONS_LEFT:
        text = f"PostgreSQL allows only {connections_left} more connections."
        yield warning(text, "Raise max_connections, or lower TUNNELBENCH_WORKER_SLOTS.")
    else:
        yield ok(f"PostgreSQL {version.split()[0]} answers.")


@check("redis", otherwise="Redis answers.")
def check_redis() -> Findings:
    try:
        redis_server.ping(settings.REDIS_URL)
    except redis.RedisError as error:
        cure = f"Check {REDIS_URL}, and that the server is running. Pages work without it, but no job starts."
        yield failed(f"Redis cannot be reached: {quoted(error)}", cure)
