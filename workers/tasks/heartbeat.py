"""A jobs worker's proof of life: a heartbeat to PostgreSQL, and a canary that it sends itself through Redis."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
from typing import Any

from celery import bootsteps, signals
from celery.worker import state
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connections

from backend.common.broker import nudge_worker, send_canary
from backend.inventory.services import workers
from workers.tasks import shutdown

# Made before the pool forks. Host and pid would not do: containers share the first, and repeat the second.
NAME = f"{socket.gethostname()}-{secrets.token_hex(3)}"
CANARY_QUEUE = f"canary.{NAME}"
BEATS_IN_A_LEASE = 6

logger = logging.getLogger(__name__)
_canary_arrived = threading.Event()


class Canary(bootsteps.StartStopStep):  # type: ignore[misc]
    """Listens on the very channel that brings the jobs, so that what deafens one deafens the other."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.task_consumer.channel.basic_consume(
            CANARY_QUEUE, no_ack=True, callback=lambda _: _canary_arrived.set(), consumer_tag=CANARY_QUEUE
        )

    def stop(self, consumer: Any) -> None:
        """It ends with the channel."""


class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    """A thread, because Celery's timers stand still while it waits for Redis or for its pool."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        self._worker = worker
        self._silent_since = time.monotonic()
        self._was_fit = False
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)
        self._thread.start()
        signals.worker_shutdown.connect(self._end)

    def stop(self, worker: Any) -> None:
        """Goes on while the pool hands its jobs back."""

    def _end(self, **_: Any) -> None:
        self._ending.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        while True:
            is_last = self._ending.is_set()
            try:
                self._sign_off() if is_last else self._beat()
            except DatabaseError as error:
                logger.warning("The heartbeat did not reach the database: %s", error)
                connections.close_all()
            except Exception:
                logger.exception("The heartbeat failed")
            if is_last:
                return
            self._ending.wait(settings.LEASE_S / BEATS_IN_A_LEASE)

    def _beat(self) -> None:
        is_stopping = shutdown.is_requested()
        has_heard = not is_stopping and self._listen()
        slots = self._worker.concurrency
        workers.note_alive(NAME, settings.LAB_SITE, slots, has_heard=has_heard, is_stopping=is_stopping)
        if not is_stopping:
            self._stop_if_outdated()

    def _sign_off(self) -> None:
        # The message that followed a job's hand-back may have come to this worker.
        nudge_worker(settings.LAB_SITE)
        workers.note_stopped(NAME)

    def _listen(self) -> bool:
        is_sent = send_canary(CANARY_QUEUE)
        # With every slot taken, Celery reads no message on purpose.
        is_full = len(state.active_requests) >= self._worker.concurrency
        if _canary_arrived.is_set() or (is_sent and is_full):
            _canary_arrived.clear()
            self._silent_since = time.monotonic()
            return True
        # While Redis itself is away, Celery is already trying to reconnect.
        if is_sent and time.monotonic() - self._silent_since > settings.LEASE_S:
            logger.warning("No message has come for %d s, so the worker connects anew", settings.LEASE_S)
            self._silent_since = time.monotonic()
            self._worker.consumer.call_soon(self._drop_connection)
        return False

    def _drop_connection(self) -> None:
        """Raised in Celery's loop, it counts as a lost connection. The pool and its jobs are left alone."""
        if not (_canary_arrived.is_set() or shutdown.is_requested()):
            raise ConnectionError("The canary did not arrive")

    def _stop_if_outdated(self) -> None:
        """After an upgrade or a change of keys elsewhere, it would fail every job that it took."""
        problem = workers.installation_problem()
        if problem and self._was_fit:
            logger.error("The worker stops, and hands its jobs back. %s", problem)
            os.kill(os.getpid(), signal.SIGTERM)
        self._was_fit = not problem
