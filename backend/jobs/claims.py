"""Takes waiting work together with all of its leases, keeps it, and lets it go."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Expression, F, QuerySet
from django.db.models.functions import Coalesce, Now

from backend.config.celery import nudge_worker
from backend.config.locks import Lock, exclusively
from backend.inventory.errands import start_errand
from backend.inventory.models import MAIN_SITE, Device, Errand
from backend.jobs.models import Job, Lease
from backend.jobs.waiting import Equipment, Work, explain, site_of, survey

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
        claim = None
        for waiting in survey():
            if waiting.reason:
                explain(waiting.work, waiting.reason)
            elif claim is None and site_of(waiting.work) == site:
                claim = _take(waiting.work, waiting.needs, worker)
            else:
                nudge_worker(site_of(waiting.work))
        return claim


def live_leases(work: Work) -> QuerySet[Lease]:
    return work.leases.filter(released_at=None)


def release(work: Work, dirty_ids: Collection[int]) -> None:
    """Call it in the transaction that ends the attempt, so that no job gets in before the cleaning."""
    Device.objects.filter(pk__in=dirty_ids, state=Device.State.READY).update(state=Device.State.DIRTY)
    for device in Device.objects.filter(pk__in=dirty_ids, state=Device.State.DIRTY):
        if not (isinstance(work, Errand) and work.kind == Errand.Kind.CLEAN):
            start_errand(Errand.Kind.CLEAN, device=device)
    live_leases(work).update(released_at=Now())
    nudge_worker(site_of(work))


def _take(work: Work, needs: list[Equipment], worker: str) -> Claim[Job] | Claim[Errand] | None:
    still_queued = type(work).objects.filter(pk=work.pk, state=work.State.QUEUED)
    if not still_queued.update(
        state=work.State.RUNNING,
        attempt=F("attempt") + 1,
        message="",
        started_at=Coalesce("started_at", Now()),
    ):
        return None  # cancelled since the survey
    work.refresh_from_db(fields=["state", "attempt", "message", "started_at"])
    leases = Lease.objects.bulk_create(
        Lease(
            device=each if isinstance(each, Device) else None,
            resource=None if isinstance(each, Device) else each,
            job=work if isinstance(work, Job) else None,
            errand=None if isinstance(work, Job) else work,
            worker=worker,
            expires_at=_expiry(),
        )
        for each in needs
    )
    sequence = max(lease.pk for lease in leases)
    if isinstance(work, Job):
        return Claim[Job](work, sequence)
    return Claim[Errand](work, sequence)


def _expiry() -> Expression:
    # By the database's clock, which is the only one that all workers share.
    return Now() + timedelta(seconds=settings.LEASE_S)
