"""Celery's configuration. PostgreSQL owns the queue, so any message may be lost or arrive twice."""

import logging
import os

from celery import Celery
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError
from redis import RedisError

LOOK_FOR_WORK = "tunnelbench.look_for_work"
SWEEP = "tunnelbench.sweep"
SWEEP_INTERVAL_S = 3
DELETE_EXPIRED = "tunnelbench.delete_expired"
DELETE_EXPIRED_INTERVAL_S = 600
TEND_SUBSCRIPTIONS = "tunnelbench.tend_subscriptions"
TEND_SUBSCRIPTIONS_INTERVAL_S = 5
TEND_LAB = "tunnelbench.tend_lab"
TEND_LAB_INTERVAL_S = 3
WATCH = "tunnelbench.watch"
DELIVER = "tunnelbench.deliver"
# Without a limit, a hung Redis would hang the page that queues a job.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 2}

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backend.config.settings")
app = Celery("tunnelbench")
app.conf.update(
    broker_url=settings.REDIS_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_routes={
        SWEEP: {"queue": "upkeep"},
        DELETE_EXPIRED: {"queue": "upkeep"},
        TEND_SUBSCRIPTIONS: {"queue": "upkeep"},
        TEND_LAB: {"queue": "upkeep"},
        WATCH: {"queue": "upkeep"},
        DELIVER: {"queue": "upkeep"},
    },
    task_ignore_result=True,
    # A prefetched message would wait behind a job that takes hours.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    beat_schedule={
        "sweep": {"task": SWEEP, "schedule": SWEEP_INTERVAL_S},
        "delete-expired": {"task": DELETE_EXPIRED, "schedule": DELETE_EXPIRED_INTERVAL_S},
        "tend-lab": {"task": TEND_LAB, "schedule": TEND_LAB_INTERVAL_S},
        "tend-subscriptions": {"task": TEND_SUBSCRIPTIONS, "schedule": TEND_SUBSCRIPTIONS_INTERVAL_S},
    },
)


def jobs_queue(site: str) -> str:
    return f"jobs.{site}"


def nudge_worker(site: str) -> None:
    """Tell one of the site's workers to look for work, once the current transaction has committed."""
    transaction.on_commit(lambda: _send_nudge(site))


def _send_nudge(site: str) -> None:
    try:
        with app.connection_for_write(transport_options=_IMPATIENT) as connection:
            app.send_task(
                LOOK_FOR_WORK, queue=jobs_queue(site), connection=connection, retry=False, ignore_result=True
            )
    except (OperationalError, RedisError, OSError) as error:
        logger.warning("No worker could be told of new work; the sweep will do so. %s", error)
