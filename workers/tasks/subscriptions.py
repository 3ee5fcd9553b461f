"""The subscriptions' clock. What waits on other servers is handed to tasks of its own."""

import pglock

from backend.common.locks import Lock
from backend.config.celery import WATCH, app
from backend.regressions.detection.pipeline import advance
from backend.regressions.models import Subscription
from backend.regressions.subscriptions import checks
from backend.regressions.subscriptions.nights import tend_nights


def tend() -> None:
    if not Subscription.objects.exists():
        return
    with pglock.advisory(Lock.TENDING, timeout=0) as is_ours:
        if is_ours:
            # In this order, so that a night's own builds go before confirming and bisecting.
            tend_nights()
            advance()
    if checks.due().exists():
        app.send_task(WATCH, ignore_result=True)
