"""Starts checks when they are due or asked for, and takes what they found as normal."""

import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Model, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Greatest
from django.utils import timezone

from backend.accounts import audit
from backend.accounts.models import User
from backend.bench.errors import UserError
from backend.common.locks import Lock, exclusively
from backend.health.models import Check
from backend.health.services.inspections import accept_baseline, low_baseline
from backend.health.services.ports import accept_ports, changed_ports
from backend.inventory.errands import start_errand
from backend.inventory.models import PLACES, Device, Errand, Testbed
from backend.inventory.services.virtual_lab import unavailable_devices
from backend.inventory.services.workers import sites
from backend.jobs.models import Job, Lease

# For so many intervals, work on a device puts its inspection off. Then the inspection goes before the next job.
LONGEST_DELAY = 4

logger = logging.getLogger(__name__)


def start_due_checks() -> None:
    now = timezone.now()
    inspect_every = timedelta(seconds=settings.INSPECT_INTERVAL_S)
    devices = _due(Device.objects.filter(state=Device.State.READY), "device", now, inspect_every)
    testbeds = _due(Testbed.objects.all(), "testbed", now, timedelta(seconds=settings.BASELINE_INTERVAL_S))
    if not (devices or testbeds):
        return
    statuses = _statuses_within_reach()
    disturbed = _recently_or_still_working(now - inspect_every)
    for device, checked_at in devices.items():
        is_overdue = checked_at < now - LONGEST_DELAY * inspect_every
        if device in statuses and (is_overdue or (statuses[device] == "ready" and device not in disturbed)):
            _start_routine(Device.objects.filter(pk=device))
    for testbed, *places in Testbed.objects.filter(pk__in=testbeds).values_list("pk", *PLACES):
        if all(each in statuses for each in places if each):
            _start_routine(Testbed.objects.filter(pk=testbed))


def _due(rows: QuerySet[Model], field: str, now: datetime, interval: timedelta) -> dict[int, datetime]:
    """Their ids, each with when it was last checked, or else added."""
    if interval <= timedelta():
        return {}
    kind = Errand.Kind.INSPECT if field == "device" else Errand.Kind.BASELINE
    own = {field: OuterRef("pk")}
    errands = Errand.objects.filter(kind=kind, **own)
    # An errand that broke left no check, and must not be started again at once.
    checked_at = Greatest(
        "created_at",
        Subquery(Check.objects.filter(**own).values("checked_at")[:1]),
        Subquery(errands.values("ended_at")[:1]),
    )
    due = rows.annotate(checked_at=checked_at).filter(checked_at__lt=now - interval)
    return dict(due.exclude(Exists(errands.open())).values_list("pk", "checked_at"))


def _statuses_within_reach() -> dict[int, str]:
    """Of the devices that are the lab's to use, and that a worker can get to."""
    with exclusively(Lock.QUEUE):
        unavailable = unavailable_devices()
    served = [site.name for site in sites() if site.is_served]
    usable = Device.objects.with_status().filter(Q(status__in=["ready", "busy"]), site__in=served)
    return dict(usable.exclude(pk__in=unavailable).values_list("pk", "status"))  # type: ignore[misc]


def _recently_or_still_working(since: datetime) -> set[int]:
    """Devices for which a job has just vouched, or whose inspection would have to wait for a shared resource."""
    jobs = Job.objects.filter(state=Job.State.FINISHED, ended_at__gt=since)
    leased = Lease.objects.filter(released_at=None).exclude(resource=None)
    testbeds = Testbed.objects.filter(
        Q(pk__in=jobs.values("testbed")) | Q(resources__in=leased.values("resource"))
    )
    return {device for places in testbeds.values_list(*PLACES) for device in places if device}


def _start_routine(rows: QuerySet[Device] | QuerySet[Testbed]) -> None:
    for subject in rows:
        try:
            start_errand(_kind_for(subject), subject)
        except UserError as error:
            # Retired just now, or wired in a way that no job accepts either.
            logger.debug("%s is not checked: %s", subject, error)


def _kind_for(subject: Device | Testbed) -> str:
    return Errand.Kind.INSPECT if isinstance(subject, Device) else Errand.Kind.BASELINE


@transaction.atomic
def check_now(subject: Device | Testbed, user: User) -> Errand:
    errand = start_errand(_kind_for(subject), subject, user)
    # A routine one may be waiting for the end of maintenance, which an operator's does not.
    Errand.objects.filter(pk=errand.pk, requested_by=None).update(requested_by=user)
    audit.record(user, "asked for a health check", subject)
    return errand


def may_accept(subject: Device | Testbed) -> bool:
    return bool(changed_ports(subject) if isinstance(subject, Device) else low_baseline(subject))


@transaction.atomic
def accept(subject: Device | Testbed, user: User) -> None:
    """What was last seen becomes what is usual. A quarantine stays until it is released."""
    type(subject).objects.select_for_update(no_key=True).get(pk=subject.pk)
    detail = accept_ports(subject) if isinstance(subject, Device) else accept_baseline(subject)
    audit.record(user, "accepted a new normal", subject, detail)
