"""The lab's housekeeping. Each step is an idempotent function of the database."""

import logging
from collections.abc import Callable

import pglock

from backend.bookings.services import close_due_bookings, remind_of_bookings
from backend.common.locks import Lock
from backend.health.services.checks import start_due_checks
from backend.health.services.recovery import recover_devices
from backend.inventory.services.keys import advance_rotation
from backend.inventory.services.workers import forget_old_workers, tell_of_outages
from backend.jobs.notices import mail_ended_jobs
from backend.jobs.scheduler.stranded import fail_stranded_jobs
from backend.notifications.outbox import deliver_due
from workers.tasks.image_transfer import send_images

STEPS: list[Callable[[], object]] = [
    recover_devices,
    close_due_bookings,
    remind_of_bookings,
    advance_rotation,
    fail_stranded_jobs,
    mail_ended_jobs,
    start_due_checks,
    tell_of_outages,
    forget_old_workers,
    send_images,
]

logger = logging.getLogger(__name__)


def tend_lab() -> None:
    with pglock.advisory(Lock.TENDING_LAB, timeout=0) as is_ours:
        for step in STEPS if is_ours else []:
            try:
                step()
            except Exception as error:
                # One step's fault must not stop the others for good.
                logger.exception("%s raised unexpected: %r", step.__name__, error)


def deliver() -> None:
    with pglock.advisory(Lock.DELIVERING, timeout=0) as is_ours:
        if is_ours:
            deliver_due()
