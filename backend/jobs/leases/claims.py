"""Takes waiting work together with all of its leases, keeps it, and lets it go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Expression, F, QuerySet
from django.db.models.functions import Coalesce, Now

from backend.common.broker import nudge_worker
from backend.common.locks import Lock, exclusively
from backend.common.migration_state import is_half_restored
from backend.inventory.models import MAIN_SITE, Device, Errand, Testbed, WorkQuerySet
from backend.inventory.needs import Needs
from backend.inventory.services.virtual_lab import note_if_stopped
from backend.jobs.models import Job, Lease
from backend.jobs.scheduler.schedule import Decision, Schedule
from backend.jobs.scheduler.state import QueuedJob, places_in, read_lab

EXPLAINED_BY_A_CLAIM = 20

WorkT = TypeVar("WorkT", Job, Errand)


class ClaimLost(Exception):
    """The work has been taken from this holder, which may write nothing more."""


@dataclass(frozen=True)
class Claim(Generic[WorkT]):
    work: WorkT
    """As it was when claimed, with the devices that were leased."""
    sequence: int
    """Higher than that of every earlier claim."""

    @contextmanager
    def fenced(self) -> Iterator[WorkT]:
        """A transaction with the work's current row, locked. Raises ClaimLost if this attempt is over."""
        with transaction.atomic():
            rows = type(self.work).objects.select_for_update(no_key=True)
            row = rows.filter(pk=self.work.pk, attempt=self.work.attempt, state=Job.State.RUNNING).first()
            if row is None:
                raise ClaimLost
            yield row

    def renew(self) -> bool:
        """Return whether someone has asked to cancel the work."""
        with self.fenced() as row:
            live_leases(row).update(expires_at=_expiry())
            return isinstance(row, Job) and row.cancel_requested


def claim_next(site: str = MAIN_SITE, worker: str = "") -> Claim[Job] | Claim[Errand] | None:
    with exclusively(Lock.QUEUE):
        if is_half_restored():
            return None
        note_if_stopped()
        schedule = Schedule(read_lab(site))
        _explain_if_few(Job, schedule.jobs)
        _explain_if_few(Errand, schedule.errands)
        chosen = schedule.next_at(site)
        claim = _take(chosen.work, chosen.needs, worker) if chosen and chosen.needs else None
        # One is enough: a worker that sees more work than it takes nudges the next.
        for name in schedule.sites_with_work(but=chosen if claim else None):
            nudge_worker(name)
        return claim


def live_leases(work: Job | Errand) -> QuerySet[Lease]:
    return work.leases.filter(released_at=None)


def store_reasons(rows: WorkQuerySet[Any], reasons: dict[int, str], default: str = "") -> None:
    """Writes only to the waiting rows whose reason has changed."""
    changed = defaultdict(list)
    for pk, message in rows.queued().order_by().values_list("pk", "message"):
        if (reason := reasons.get(pk, default)) and reason != message:
            changed[reason].append(pk)
    for reason, pks in changed.items():
        rows.queued().filter(pk__in=pks).update(message=reason)


def _explain_if_few(model: type[Job | Errand], decisions: Iterable[Decision[QueuedJob | Errand]]) -> None:
    """So that work in a quiet lab says at once why it waits. In a busy one, the sweep explains it."""
    reasons = {each.work.pk: each.reason for each in decisions if each.reason}
    if 0 < len(reasons) <= EXPLAINED_BY_A_CLAIM:
        store_reasons(model.objects.filter(pk__in=reasons), reasons)


def _take(waiting: QueuedJob | Errand, needs: Needs, worker: str) -> Claim[Any] | None:
    model = Errand if isinstance(waiting, Errand) else Job
    # An errand keeps only its last attempt's log, since a clean may be tried for weeks.
    # An errand keeps only its last attempt's log, since a clean may be tried for weeks.
    cleared = {"message": ""} if model is Job else {"message": "", "log": ""}
    started = {
        "state": model.State.RUNNING,
        "attempt": F("attempt") + 1,
        "started_at": Coalesce("started_at", Now()),
    }
    if (
        not model.objects.queued()
        .filter(pk=waiting.pk)
        .update(testbed=needs.testbed_id, **started, **cleared)
    ):
        return None  # cancelled since it was read
    work = model.objects.get(pk=waiting.pk)
    _read_equipment(work, needs)
    terms = {"job" if model is Job else "errand": work, "worker": worker, "expires_at": _expiry()}
    leases = [Lease(device_id=device.pk, **terms) for device in needs.devices]
    leases += [Lease(resource_id=pk, **terms) for pk in needs.resources]
    if isinstance(work, Job):
        leases[0].charge_to(work)
    return Claim[Any](work, max(lease.pk for lease in Lease.objects.bulk_create(leases)))


def _read_equipment(work: Job | Errand, needs: Needs) -> None:
    """Now, as the engine's event loop may not query."""
    devices = Device.objects.in_bulk([each.pk for each in needs.devices])
    if needs.testbed_id:
        work.testbed = testbed = Testbed.objects.get(pk=needs.testbed_id)
        for place, device in zip(needs.places, needs.devices, strict=True):
            setattr(testbed, place, devices[device.pk])
        if isinstance(work, Job) and needs.unconfirmed():
            # The engine logs in to every place that it is given. This is never saved.
            for place in set(needs.places) - places_in(work.topologies):
                setattr(testbed, place, None)
            if not testbed.server:
                testbed.router_wan_address = None
    elif isinstance(work, Errand):
        work.device = devices[needs.router.pk]


def _expiry() -> Expression:
    # By the database's clock, which is the only one that all workers share.
    return Now() + timedelta(seconds=settings.LEASE_S)
