"""A web process's ear for what announcing.py says."""

import logging
import math
import threading
import time

import psycopg
from django.db import Error, connection

from backend.public.caching.announcing import CHANNEL, EVERY_SUBJECT, EVERYTHING, MOST_GROUPS, subjects_of
from backend.results.models import StaleGroup

LOOK_INTERVAL_S = 0.5
# A link can die without a word. A listener that has not had an answer for this long vouches for nothing.
SILENCE_S = 2
MOST_SUBJECTS = 50_000

logger = logging.getLogger(__name__)


class Listener:
    """Times are those of time.monotonic()."""

    def __init__(self) -> None:
        self._changed_at: dict[str, float] = {}
        self._voided_at = self._answered_at = -math.inf
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="page-cache-listener", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def is_hearing(self) -> bool:
        return time.monotonic() - self._answered_at <= SILENCE_S

    def is_void(self, made_at: float) -> bool:
        """Whether a page of that time may show what has gone since."""
        return not self.is_hearing() or self._voided_at >= made_at

    def has_changed(self, subject: str, since: float) -> bool:
        changed_at = self._changed_at
        return any(changed_at.get(each, -math.inf) >= since for each in (subject, EVERY_SUBJECT))

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except (Error, psycopg.Error) as error:
                if self._answered_at > -math.inf:
                    logger.warning("Pages are not cached until the database answers again. %s", error)
                self._answered_at = -math.inf
                self._stopping.wait(LOOK_INTERVAL_S)
            finally:
                connection.close()

    def _listen(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute(f"LISTEN {CHANNEL}")
        self._note(EVERYTHING)
        # Changes that no worker has derived yet, and so nobody has announced.
        marks = StaleGroup.objects.order_by("-id").values_list("model_id", "category")[: MOST_GROUPS + 1]
        while not self._stopping.is_set():
            for subject in subjects_of(marks.all()):
                self._note(subject)
            self._answered_at = time.monotonic()
            for notice in connection.connection.notifies(timeout=LOOK_INTERVAL_S):
                self._note(notice.payload)

    def _note(self, subject: str) -> None:
        if subject == EVERYTHING:
            self._voided_at = time.monotonic()
        elif subject == EVERY_SUBJECT or len(self._changed_at) >= MOST_SUBJECTS:
            self._changed_at = {EVERY_SUBJECT: time.monotonic()}
        else:
            self._changed_at[subject] = time.monotonic()
