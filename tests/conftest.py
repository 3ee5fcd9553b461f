"""Gives each pytest process a network, a home, a PostgreSQL and a Redis of its own."""

import atexit
import compileall
import gc
import os
import signal
from collections import Counter
from contextlib import suppress
from importlib import import_module

import django
import psycopg
import pytest
from django.conf import settings
from django.core.signals import request_started
from django.db import connection
from django.test import Client
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from backend.bench.errors import UserError
from backend.common.installation import paths
from tests.support.isolation import isolate
from tests.support.services import Services, copy_migrated_cluster
from workers.ops.launcher import postgres
from workers.ops.launcher.roles import DATABASE_URL

# All of this happens on import, because pytest loads deeper conftest files, which may import models,
# before it calls any hook.
try:
    isolate()
except UserError as error:
    raise pytest.UsageError(str(error)) from None

# A shell makes its background jobs ignore this signal, by which `tunnelbench test` ends pytest.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests start hundreds of processes, and where Python is told to cache no bytecode each would compile it anew.
for package in ("backend", "workers", "migrations"):
    compileall.compile_dir(paths.ROOT / package, quiet=2)

LONG_TESTS = []
SERVICES = Services()
atexit.register(SERVICES.close)
os.environ.update(SERVICES.environment, DJANGO_SETTINGS_MODULE="backend.config.settings")
django.setup()
# Otherwise each test client lists every static file before its first request.
settings.WHITENOISE_AUTOREFRESH = True
# Or a test would see a device or a job as it was a moment ago. Sites that tests start still have it.
settings.PAGE_CACHE_MB = 0
# The real hasher and key size take a third of a second each time. Sites that tests start still use them.
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
import_module("backend.inventory.services.keys").KEY_BITS = 2048

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
hypothesis_settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    """A worker that inherited this would load the settings before this file, with the controller's services."""
    del os.environ["DJANGO_SETTINGS_MODULE"]


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on each test's name, and a file or a key that was made on import differs in each."""
    if isinstance(val, bytes) or (isinstance(val, str) and len(val) > 50):
        return argname
    return None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Deals out whole files, so that a module's fixtures are built once, and all labs to one worker."""
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        item.add_marker(pytest.mark.xdist_group("lab" if item.get_closest_marker("lab") else item.path))
    # A slow file that began last would leave the other workers idle. The longest tests set their own timeout.
    slow_tests = Counter(item.path for item in items if item.get_closest_marker("slow"))
    longest = {item.path for item in items if item.get_closest_marker("timeout")}
    items.sort(key=lambda item: (item.path not in longest, -slow_tests[item.path], item.path))


def pytest_itemcollected(item):
    if item.get_closest_marker("long"):
        LONG_TESTS.append(item.nodeid)


@pytest.fixture(scope="session")
def long_tests():
    """Those that were collected, whether or not they are to run."""
    return LONG_TESTS


def pytest_collection_finish():
    """All that exists by now stays to the end, and each full collection would look through it again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def redis_url():
    """Redis starts in a moment and Django's cache can reach for it anywhere, so every run has one."""
    SERVICES.start_redis()
    return SERVICES.environment["TUNNELBENCH_REDIS_URL"]


@pytest.fixture(scope="session", autouse=True)
def clients_read_to_the_end():
    """As a server does. A streamed answer that is left unread is never closed, and keeps what it holds."""
    send = Client.request

    def send_and_read(client, **request):
        response = send(client, **request)
        if response.streaming:
            response.streaming_content = list(response.streaming_content)
        return response

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "request", send_and_read)
        yield


@pytest.fixture(scope="session", autouse=True)
def upkeep_before_each_request():
    """On a site, the upkeep worker derives what a job or a command has stored. Here it has always just done so."""
    refresh_all = import_module("backend.results.aggregates.refresh").refresh_all

    def is_up_to_date():
        # A test may have no database, or a broken one.
        with suppress(RuntimeError, django.db.Error, psycopg.Error):
            connection.ensure_connection()
            return not connection.connection.execute("SELECT FROM results_stalegroup LIMIT 1").rowcount
        return True

    def upkeep(**_):
        with pytest.MonkeyPatch.context() as patch:
            # Its queries are not the page's, which tests count and watch.
            patch.setattr(django.db.connections["default"], "force_debug_cursor", False)
            patch.setattr(django.db.connections["default"], "execute_wrappers", [])
            while not is_up_to_date():
                refresh_all()

    request_started.connect(upkeep)
    yield upkeep
    request_started.disconnect(upkeep)


@pytest.fixture
def no_worker(upkeep_before_each_request):
    request_started.disconnect(upkeep_before_each_request)
    yield
    request_started.connect(upkeep_before_each_request)


@pytest.fixture
def mailoutbox(mailoutbox):
    return import_module("tests.support.mail").Inbox(mailoutbox)


@pytest.fixture(scope="session")
def services():
    return SERVICES


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this just before it makes the test database."""
    copy_migrated_cluster(SERVICES.home)
    SERVICES.start_postgres()
    with psycopg.connect(SERVICES.environment[DATABASE_URL], dbname="postgres", autocommit=True) as server:
        server.execute(f"ALTER DATABASE {postgres.NAME} RENAME TO test_{postgres.NAME}")
        server.execute(f"CREATE DATABASE {postgres.NAME}")


@pytest.fixture(scope="session")
def django_db_keepdb():
    """The one that was just put in place. It goes with the server."""
    return True
