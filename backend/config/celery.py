"""Celery's configuration. PostgreSQL owns the queue, so any message may be lost or arrive twice."""

import logging
import os
from functools import cache
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError
from kombu.pools import producers
from redis import Redis, RedisError

from backend.common.installation.sites import jobs_queue

LOOK_FOR_WORK = "tunnelbench.look_for_work"
SWEEP = "tunnelbench.sweep"
SWEEP_INTERVAL_S = 3
DELETE_EXPIRED = "tunnelbench.delete_expired"
DELETE_EXPIRED_INTERVAL_S = 600
TEND_SUBSCRIPTIONS = "tunnelbench.tend_subscriptions"
TEND_SUBSCRIPTIONS_INTERVAL_S = 5
TEND_LAB = "tunnelbench.tend_lab"
TEND_LAB_INTERVAL_S = 3
DERIVE = "tunnelbench.derive"
DERIVE_INTERVAL_S = 1
WATCH = "tunnelbench.watch"
DELIVER = "tunnelbench.deliver"
DELIVER_INTERVAL_S = 3
# Messages only say "look", so more of them than this tell a returning worker nothing new.
LONGEST_QUEUE = 100
CANARY_LIFE_S = 60
# Without a limit, a hung Redis would hang the page that queues a job.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 2}

logger = logging.getLogger(__name__)

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backend.config.settings")
app = Celery("tunnelbench")
app.conf.update(
    broker_url=settings.REDIS_URL,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # A link between sites can die without a word, and a read on it would then never return.
    broker_transport_options={"socket_connect_timeout": 10, "socket_timeout": 10},
    task_routes={
        SWEEP: {"queue": "upkeep"},
        DELETE_EXPIRED: {"queue": "upkeep"},
        TEND_SUBSCRIPTIONS: {"queue": "upkeep"},
        TEND_LAB: {"queue": "upkeep"},
        DERIVE: {"queue": "upkeep"},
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
        "derive": {"task": DERIVE, "schedule": DERIVE_INTERVAL_S},
        "deliver": {"task": DELIVER, "schedule": DELIVER_INTERVAL_S},
        "tend-lab": {"task": TEND_LAB, "schedule": TEND_LAB_INTERVAL_S},
        "tend-subscriptions": {"task": TEND_SUBSCRIPTIONS, "schedule": TEND_SUBSCRIPTIONS_INTERVAL_S},
    },
)


def nudge_worker(site: str) -> None:
    """Tell one of the site's workers to look for work, once the current transaction has committed."""
    transaction.on_commit(lambda: _send_nudge(site))


def _send_nudge(site: str) -> None:
    try:
        with producers[app.connection_for_write(transport_options=_IMPATIENT)].acquire(
            block=True
        ) as producer:
            app.send_task(
                LOOK_FOR_WORK, queue=jobs_queue(site), producer=producer, retry=False, ignore_result=True
            )
    except (OperationalError, RedisError, OSError) as error:
        logger.warning("No worker could be told of new work; the sweep will do so. %s", error)


def send_canary(queue: str) -> bool:
    """Return whether Redis took it. The queue holds one, and outlives its worker by a minute."""
    try:
        with app.connection_for_write(transport_options=_IMPATIENT) as connection:
            connection.Producer().publish("", routing_key=queue, retry=False)
        redis_client().ltrim(queue, 0, 0)
        redis_client().expire(queue, CANARY_LIFE_S)
    except (OperationalError, RedisError, OSError) as error:
        logger.warning("The canary could not be sent. %s", error)
        return False
    return True


def _drop_oldest_messages(routing_key: str, **_: Any) -> None:
    """Or a queue with no worker would grow until Redis runs out of memory."""
    try:
        redis_client().ltrim(routing_key, 0, LONGEST_QUEUE - 1)
    except RedisError as error:
        logger.warning("The queue %s could not be trimmed. %s", routing_key, error)


@cache
def redis_client() -> Redis:
    url = settings.REDIS_URL.replace("redis+socket://", "unix://")
    return Redis.from_url(url, socket_connect_timeout=2, socket_timeout=2)


signals.after_task_publish.connect(_drop_oldest_messages)
