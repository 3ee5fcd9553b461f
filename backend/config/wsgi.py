"""The site for gunicorn, which loads it once and then forks."""

import gc
import logging
import os
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from django.urls import get_resolver

CONNECTION_LIFE_S = 600


@receiver(connection_created)
def _turn_jit_off(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Compiling a query takes longer than any page's query runs. The server may be someone else's."""
    with connection.cursor() as cursor:
        cursor.execute("SET jit = off")


logging.captureWarnings(True)
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backend.config.settings")
# Connecting, and a new backend's first queries, take longer than most pages. Only here, as a worker has many
# slots that are mostly idle. The check replaces a connection that a restart of PostgreSQL has ended.
settings.DATABASES["default"].update(CONN_MAX_AGE=CONNECTION_LIFE_S, CONN_HEALTH_CHECKS=True)
application = get_wsgi_application()

# Imports every view, so that the processes share them and no first visitor waits.
get_resolver().reverse_dict  # noqa: B018
# Or each process's garbage collector would touch, and so copy, all that it shares.
gc.freeze()
# A page holds thousands of rows at once. At Python's 700, the collector would walk them again and again.
gc.set_threshold(100_000)
