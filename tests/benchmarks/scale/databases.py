"""Generated databases on one server. A benchmark gets copies of them, so it may write and they stay as they are."""

import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import environ
import psycopg
import pytest
from django.db import connection

from backend.common.installation import paths
from tests.benchmarks.scale.loading import DATABASE_PREFIX
from workers.ops.launcher import postgres, roles
from workers.ops.launcher.installation import socket_folder
from workers.ops.launcher.supervisor import Supervisor

SMALLEST = 10_000
_UNITS = {"m": 10**6, "k": 10**3}


def read_sizes(text):
    """From `10k,1m`, smallest first."""
    matches = [re.fullmatch(r"([0-9]+)([km])", each.strip()) for each in text.split(",")]
    sizes = sorted({int(each[1]) * _UNITS[each[2]] if each else 0 for each in matches})
    if sizes[0] < SMALLEST:
        raise pytest.UsageError(f"BENCHMARK_SIZES takes sizes from 10k up, as in 10k,100k,1m, not {text!r}.")
    return sizes


def name_of(size):
    unit = next(unit for unit, count in _UNITS.items() if size % count == 0)
    return f"{DATABASE_PREFIX}{size // _UNITS[unit]}{unit}"


@contextmanager
def private_server(folder):
    """Yields its URL. Unlike the tests' own server, it waits for the disk as a site's does."""
    with (
        socket_folder(folder / "sockets") as sockets,
        Supervisor(folder, folder / "processes.json", die_with_parent=True) as supervisor,
    ):
        postgres.start(supervisor, folder / "postgres", sockets)
        yield postgres.url(sockets)


@contextmanager
def connected_to(url):
    """Points this process's Django at another database."""
    before = connection.settings_dict
    connection.close()
    connection.settings_dict = before | {"OPTIONS": {}} | environ.Env.db_url_config(url)
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict = before


class Copies(ExitStack):
    def __init__(self, server_url):
        super().__init__()
        self._server_url = server_url
        self._server = self.enter_context(psycopg.connect(server_url, autocommit=True))
        self._urls = {}

    def describe_server(self):
        names = ("server_version", "shared_buffers", "fsync", "jit")
        return ", ".join(f"{name} {self._server.execute(f'SHOW {name}').fetchone()[0]}" for name in names)

    def url(self, size):
        """The same copy each time. What the server lacks is generated, and kept."""
        if size not in self._urls:
            self._urls[size] = self._copy(size)
        return self._urls[size]

    def _copy(self, size):
        original, copy = name_of(size), f"{name_of(size)}_copy_{os.getpid()}"
        if not self._server.execute("SELECT FROM pg_database WHERE datname = %s", [original]).rowcount:
            self._generate(original, size)
        self.callback(self._drop, copy)
        try:
            self._server.execute(f"CREATE DATABASE {copy} TEMPLATE {original} STRATEGY file_copy")
        except psycopg.errors.ObjectInUse:
            pytest.fail(f"{original} cannot be copied until its other connections are closed.", pytrace=False)
        with psycopg.connect(self._url_of(copy)) as copied:
            (count,) = copied.execute("SELECT count(*) FROM results_result").fetchone()
            # Another home's keys would have encrypted it.
            copied.execute("DELETE FROM inventory_labkey")
        assert size <= count < 1.1 * size, f"{original} holds {count} results. Drop it to have it made anew."
        return self._url_of(copy)

    def _generate(self, name, size):
        """Under another name, so that a run that is cut short leaves nothing that looks whole."""
        draft = f"{name}_draft"
        self._drop(draft)
        self._server.execute(f"CREATE DATABASE {draft}")
        subprocess.run(
            roles.python_module("tests.benchmarks.scale", str(size)),
            env=os.environ | {"PYTHONPATH": str(paths.ROOT), roles.DATABASE_URL: self._url_of(draft)},
            check=True,
        )
        self._server.execute(f"ALTER DATABASE {draft} RENAME TO {name}")

    def _drop(self, name):
        self._server.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def _url_of(self, name):
        return urlsplit(self._server_url)._replace(path=f"/{name}").geturl()
