"""Removes old logs and records of work. It touches no result, trial, job, flash or regression."""

import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from backend.accounts.audit import LOCKED_OUT, LOGGED_IN
from backend.accounts.models import AuditEntry
from backend.health.models import Recovery, RecoveryStep
from backend.inventory.models import Device, Errand, Work
from backend.jobs.models import Flash, Job, Lease, LogLine
from backend.jobs.quotas import WEEK

ROWS_AT_ONCE = 500
# A job's log has up to 50,000 lines.
JOBS_AT_ONCE = 10
# For each kind, so that a first run on years of logs holds no process of the upkeep worker for long.
BUDGET_S = 2

logger = logging.getLogger(__name__)


def remove_old_records() -> None:
    now = timezone.now()
    _in_batches("expired sessions", partial(_delete_some, Session.objects.filter(expire_date__lt=now)))
    for what, days, remove in (
        ("job logs", settings.KEEP_JOB_LOGS_DAYS, _remove_job_logs),
        ("errands", settings.KEEP_ERRANDS_DAYS, _remove_errands),
        ("leases", settings.KEEP_LEASES_DAYS, _remove_leases),
        ("logins", settings.KEEP_LOGINS_DAYS, _remove_logins),
        ("mail files", settings.KEEP_MAIL_DAYS, _remove_mail),
    ):
        if days:
            _in_batches(what, partial(remove, now - timedelta(days=days)))


def _in_batches(what: str, remove: Callable[[], int]) -> None:
    deadline, total = time.monotonic() + BUDGET_S, 0
    while count := remove():
        total += count
        if time.monotonic() > deadline:
            break
    if total:
        logger.info("Retention removed %s: %d", what, total)


def _remove_job_logs(before: datetime) -> int:
    has_log = Exists(LogLine.objects.filter(job=OuterRef("pk")))
    due = Job.objects.filter(has_log, ended_at__lt=before, log_removed_at=None)
    jobs = due.exclude(state__in=Work.OPEN_STATES).order_by("id").values_list("pk", flat=True)[:JOBS_AT_ONCE]
    for job in jobs:
        with transaction.atomic():
            Job.objects.filter(pk=job).update(log_removed_at=timezone.now())
            LogLine.objects.filter(job=job).delete()
    return len(jobs)


def _remove_errands(before: datetime) -> int:
    """With their logs and leases. Pages and schedules read the last one of each kind, however old."""
    later = Errand.objects.filter(kind=OuterRef("kind"), pk__gt=OuterRef("pk"))
    due = Errand.objects.filter(
        Exists(later.filter(device=OuterRef("device"))) | Exists(later.filter(testbed=OuterRef("testbed"))),
        # A flash's errand says who asked for it.
        ~Exists(Flash.objects.filter(errand=OuterRef("pk"))),
        ~Exists(RecoveryStep.objects.filter(errand=OuterRef("pk"), outcome=RecoveryStep.Outcome.PENDING)),
        ~Exists(Recovery.objects.filter(device=OuterRef("device"), ended_at=None)),
        ended_at__lt=before,
    )
    return _delete_some(due.exclude(state__in=Work.OPEN_STATES))


def _remove_leases(before: datetime) -> int:
    """Those of ended jobs. Quotas add up a week of them."""
    last_flash = Flash.objects.filter(device=OuterRef("pk")).exclude(state=Flash.State.NOT_WRITTEN)
    # Recovery tells from its first job since then that such a router did come back.
    in_doubt = Device.objects.alias(flash=Subquery(last_flash.values("state")[:1])).filter(
        flash=Flash.State.NEVER_RETURNED
    )
    due = Lease.objects.filter(
        Q(device=None) | ~Q(device__in=in_doubt),
        job__state__in=[state for state in Job.State.values if state not in Work.OPEN_STATES],
        released_at__lt=min(before, timezone.now() - WEEK - timedelta(days=1)),
    )
    return _delete_some(due)


def _remove_logins(before: datetime) -> int:
    """The rest of the audit log stays: the catalogue, moderation and recovery read their history from it."""
    return _delete_some(AuditEntry.objects.filter(action__in=[LOGGED_IN, LOCKED_OUT], at__lt=before))


def _remove_mail(before: datetime) -> int:
    """Only what the site wrote, whose names start with their time."""
    files = Path(settings.EMAIL_FILE_PATH).glob(f"{'[0-9]' * 8}-{'[0-9]' * 6}-*.txt")
    due = list(islice((path for path in files if path.name < f"{before:%Y%m%d-%H%M%S}"), ROWS_AT_ONCE))
    for path in due:
        path.unlink(missing_ok=True)
    return len(due)


def _delete_some(rows: QuerySet[Any]) -> int:
    ids = list(rows.order_by().values_list("pk", flat=True)[:ROWS_AT_ONCE])
    rows.model._default_manager.filter(pk__in=ids).only("pk").delete()
    return len(ids)
