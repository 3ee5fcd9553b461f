"""PostgreSQL and Redis as a host's operator might run them: on TCP, with passwords, and with no superuser."""

import secrets
import socket
from contextlib import contextmanager
from urllib.parse import quote

import psycopg

from workers.ops.launcher import postgres, redis_server, roles
from workers.ops.launcher.installation import socket_folder
from workers.ops.launcher.supervisor import Program, Supervisor


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def external_servers(folder):
    """Yields the two variables."""
    folder.mkdir()
    data, password = folder / "postgres", f"{secrets.token_hex(8)}@/ :"
    with socket_folder(folder / "sockets") as sockets, _supervisor(folder) as supervisor:
        postgres.start(supervisor, data, sockets, durable=False)
        with psycopg.connect(postgres.url(sockets), autocommit=True) as connection:
            connection.execute(f"CREATE ROLE bench LOGIN PASSWORD '{password}'")
            connection.execute("CREATE DATABASE bench OWNER bench")
        supervisor.stop()

        (data / "pg_hba.conf").write_text("host bench bench 127.0.0.1/32 scram-sha-256\n")
        database_port, redis_port = free_port(), free_port()
        options = ["--listen_addresses=127.0.0.1", f"--port={database_port}", "--unix_socket_directories="]
        supervisor.start(postgres._program("postgres", postgres.programs_for(data), data, options))
        options = ["--bind", "127.0.0.1", "--port", str(redis_port), "--requirepass", password, "--save", ""]
        supervisor.start(Program("redis", ["redis-server", *options, "--dir", str(folder)]))
        database = f"postgresql://bench:{quote(password, safe='')}@127.0.0.1:{database_port}/bench"
        redis = f"redis://:{quote(password, safe='')}@127.0.0.1:{redis_port}/2"
        supervisor.wait_until_ready("postgres", lambda: postgres.answers(database), timeout_s=120)
        supervisor.wait_until_ready("redis", lambda: redis_server.answers(redis), timeout_s=120)
        yield {roles.DATABASE_URL: database, roles.REDIS_URL: redis}


def _supervisor(folder):
    return Supervisor(folder, folder / "processes.json", die_with_parent=True)
