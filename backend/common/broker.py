"""Messages to workers, through Redis. PostgreSQL owns the queue, so any of them may be lost or arrive twice."""

import logging
from functools import cache
from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError
from kombu.pools import producers
from redis import Redis, RedisError

from backend.common.installation.variables import jobs_queue, redis_py_url

LOOK_FOR_WORK = "tunnelbench.look_for_work"
# Messages only say "look", so more of them than this tell a returning worker nothing new.
LONGEST_QUEUE = 100
CANARY_LIFE_S = 60
# Without a limit, a hung Redis would hang the page that queues a job.
_IMPATIENT = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 2}

logger = logging.getLogger(__name__)
_sender = Celery(
    broker=settings.REDIS_URL, broker_transport_options=_IMPATIENT, set_as_current=False, fixups=[]
)


def nudge_worker(site: str) -> None:
    """Tell one of the site's workers to look for work, once the current transaction has committed."""
    transaction.on_commit(lambda: _send_nudge(site))


def _send_nudge(site: str) -> None:
    try:
        with producers[_sender.connection_for_write()].acquire(block=True) as producer:
            _sender.send_task(
                LOOK_FOR_WORK, queue=jobs_queue(site), producer=producer, retry=False, ignore_result=True
            )
    except (OperationalError, RedisError, OSError) as error:
        logger.warning("No worker could be told of new work; the sweep will do so. %s", error)


def send_canary(queue: str) -> bool:
    """Return whether Redis took it. The queue holds one, and outlives its worker by a minute."""
    try:
        with _sender.connection_for_write() as connection:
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
    return Redis.from_url(redis_py_url(settings.REDIS_URL), socket_connect_timeout=2, socket_timeout=2)


signals.after_task_publish.connect(_drop_oldest_messages)
