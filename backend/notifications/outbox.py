"""Sends the deliveries that are due: receivers side by side, and each one's in order.

Claiming a delivery already sets the time of its next attempt. So two workers send it once, and one that dies
while sending loses nothing.
"""

import logging
import time
from datetime import datetime, timedelta
from queue import Empty, SimpleQueue
from threading import Thread

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from backend.notifications import mail, webhooks
from backend.notifications.errors import NotDelivered, Refused
from backend.notifications.models import Delivery

logger = logging.getLogger(__name__)

# After a webhook's first attempt, its second, and so on.
PAUSES = [timedelta(minutes=each) for each in (1, 5, 30, 120, 360, 720, 1440)]
# These do not grow, so that an alert follows soon once the server is back.
MAIL_PAUSE = timedelta(minutes=1)
REFUSED_MAIL_PAUSE = timedelta(minutes=10)
MAIL_TRIED_FOR = timedelta(days=7)
# A receiver that trickles its answer never meets a socket's timeout. This is shorter than any pause.
DEADLINE_S = 20.0


def deliver_due() -> None:
    if _send(Delivery.objects.all()) and settings.KEEP_MAIL_DAYS:
        before = timezone.now() - timedelta(days=settings.KEEP_MAIL_DAYS)
        Delivery.objects.filter(webhook=None, announces="", due_at=None, made_at__lt=before).delete()


def deliver_now(delivery: Delivery) -> Delivery:
    """Saves it and makes the first attempt, for someone who waits. A worker may be quicker."""
    delivery.save()
    _send(Delivery.objects.filter(pk=delivery.pk))
    delivery.refresh_from_db()
    return delivery


def _send(deliveries: QuerySet[Delivery]) -> bool:
    """Returns whether any was due."""
    due = deliveries.filter(due_at__lte=timezone.now())
    outcomes: SimpleQueue[tuple[Delivery, NotDelivered | None]] = SimpleQueue()
    deadlines: dict[Delivery, float] = {}

    def start_next(webhook_id: int | None) -> None:
        if delivery := _claim(due.filter(webhook=webhook_id)):
            deadlines[delivery] = time.monotonic() + DEADLINE_S
            address = "" if webhook_id else mail.recipient(delivery)
            Thread(target=lambda: outcomes.put((delivery, _attempt(delivery, address))), daemon=True).start()

    # Mail has no webhook, and counts as one receiver.
    receivers = set(due.values_list("webhook", flat=True))
    for webhook_id in receivers:
        start_next(webhook_id)
    while deadlines:
        oldest, deadline = next(iter(deadlines.items()))
        try:
            delivery, error = outcomes.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            delivery, error = oldest, NotDelivered(f"No whole answer within {DEADLINE_S:g} s.")
        _record(delivery, error)
        is_receiver_up = error is None or isinstance(error, Refused)
        if deadlines.pop(delivery, None) and is_receiver_up:
            start_next(delivery.webhook_id)
        elif error and not (is_receiver_up or delivery.webhook_id):
            # Each would wait out a timeout of its own, and hold a process of the upkeep worker.
            due.filter(webhook=None).update(due_at=timezone.now() + MAIL_PAUSE, problem=str(error))
    return bool(receivers)


def _claim(due: QuerySet[Delivery]) -> Delivery | None:
    """The least tried goes first, so that a mail on which the server chokes cannot keep back the rest."""
    while delivery := due.select_related("webhook").order_by("attempts", "id").first():
        delivery.due_at = _next_attempt(delivery)
        if due.filter(pk=delivery.pk, attempts=delivery.attempts).update(
            attempts=delivery.attempts + 1, due_at=delivery.due_at
        ):
            return delivery
    return None


def _next_attempt(delivery: Delivery) -> datetime | None:
    now = timezone.now()
    if delivery.webhook is None:
        return now + MAIL_PAUSE if now < delivery.made_at + MAIL_TRIED_FOR else None
    return now + PAUSES[delivery.attempts] if delivery.subject and delivery.attempts < len(PAUSES) else None


def _attempt(delivery: Delivery, address: str) -> NotDelivered | None:
    """Reads no row, since its thread has no database connection."""
    try:
        if delivery.webhook:
            webhooks.call(delivery.webhook, delivery)
        else:
            mail.send(address, delivery)
    except NotDelivered as error:
        return error
    return None


def _record(delivery: Delivery, error: NotDelivered | None) -> None:
    row = Delivery.objects.filter(pk=delivery.pk, delivered_at=None)
    if error is None:
        row.update(problem="", due_at=None, delivered_at=timezone.now(), body="", address="")
        return
    logger.warning("%s failed. %s", delivery, error)
    if delivery.due_at is None:
        row.update(problem=str(error), body="", address="")
    elif isinstance(error, Refused):
        row.update(problem=str(error), due_at=timezone.now() + REFUSED_MAIL_PAUSE)
    else:
        row.update(problem=str(error))
