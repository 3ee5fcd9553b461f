"""Decides which waiting work may start, and why the rest may not.

Errands come first, being short, oldest first. Jobs follow in their fair order. Work that waits only for other
work keeps its equipment from all that comes after it, so it cannot be starved. Work that meets an obstacle
keeps nothing, so a dead router does not hold up the testbeds that share its server.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from django.db.models import Q, prefetch_related_objects
from django.db.models.functions import Now
from django.utils import timezone

from backend.common.queries import fixed_objects, fixed_query
from backend.inventory.models import Device, Errand
from backend.inventory.needs import DeviceRow, Equipment, Needs, resource_key
from backend.jobs.firmware.pins import RETURN
from backend.jobs.models import Job, Lease
from backend.jobs.quotas import ledger_of_last_day
from backend.jobs.scheduler.fairness import fair_order, first_for_a_worker
from backend.jobs.scheduler.obstacles import Obstacles
from backend.jobs.scheduler.queue import Lines, QueuedJob

NO_FREE_WORKER = "Waiting for a free worker."
NOT_FIRST = "Waiting for its owner's earlier jobs."
_RETURN_AWAITED = "Waiting for {} to return to its pinned firmware."

Work = Job | Errand

_live_leases = fixed_query(
    lambda: Lease.objects.filter(released_at=None).values_list(
        "device", "resource", "job", "errand", "errand__kind"
    )
)
_due_errands = fixed_objects(
    lambda: (
        Errand.objects.filter(Q(not_before=None) | Q(not_before__lte=Now()), state=Errand.State.QUEUED)
        .defer("log", "answer")
        .order_by("id")
    )
)


@dataclass(slots=True)
class Waiting:
    work: QueuedJob | Errand
    reason: str | None
    """None if it may start now."""
    needs: Needs | None = None
    """What it takes or is promised. None if it keeps nothing."""

    def may_start_at(self, site: str) -> bool:
        return self.reason is None and self.needs is not None and self.needs.site == site


class Survey:
    """The errands that are due and the first job of each line, in order. To act on it, hold the queue's lock."""

    def __init__(
        self, own_site: str | None = None, *, without: int | None = None, only_shortlisted: bool = False
    ) -> None:
        """A worker of `own_site` is asking. `without` is a running job, taken to have given way."""
        self.now = timezone.now()
        self._own_site = own_site
        # Leases are read before devices, because a holder marks a device dirty as it lets go of it.
        self.leases = _live_leases()
        self.equipment = Equipment()
        self._taken: dict[str, tuple[list[int], str]] = {}
        self._reasons: dict[Needs, str] = {}
        self._spoken_for: set[Needs] = set()  # a short cut, for all but the first job of a testbed
        self._awaited: dict[int, str] = {}
        for device_id, resource_id, job_id, _, kind in self.leases:
            if without is None or job_id != without:
                device = self.equipment.devices.get(device_id)
                holder = f"job {job_id}" if job_id else _describe(kind)
                key = device.key if device else resource_key(resource_id)
                self._taken.setdefault(key, ([], f"in use by {holder}"))[0].append(device_id)
        self.lines = Lines(self.equipment)
        jobs = self.lines.firsts(also_running=without, only_shortlisted=only_shortlisted)
        self.obstacles = Obstacles(self.equipment, jobs, self.now, own_site)
        self.ledger = ledger_of_last_day(self.equipment)
        self._returning: set[int] = set()
        self.errands = self._line_up_errands()
        self._hindered: list[tuple[QueuedJob, str]] = []
        self._options: dict[int, list[Needs]] = {}
        for job in jobs:
            open_to_it, reason = self.obstacles.for_job(job)
            if reason:
                self._hindered.append((job, reason))
            else:
                self._options[job.pk] = open_to_it
        self._order = fair_order([job for job in jobs if job.pk in self._options], self.ledger)
        # In a long queue nearly all jobs find their testbeds spoken for, and so change nothing.
        self._contenders = {
            job.pk: self._line_up(job)
            for job in self._order
            if not self._spoken_for.issuperset(self._options[job.pk])
        }

    def jobs(self) -> Iterator[Waiting]:
        """Those that meet an obstacle, and then the rest in their fair order."""
        for job, reason in self._hindered:
            yield Waiting(job, reason)
        for job in self._order:
            needs = self._options[job.pk][0]
            yield self._contenders.get(job.pk) or Waiting(job, self._why_taken(needs), needs)

    def in_order(self) -> Iterator[tuple[QueuedJob, list[Needs]]]:
        """The jobs that meet no obstacle, each with the testbeds for which it competes now."""
        for job in self._order:
            is_aside = job.pk in self._contenders and self._contenders[job.pk].needs is None
            yield job, [] if is_aside else self._options[job.pk]

    def startable(self) -> list[Waiting]:
        return [each for each in (*self.errands, *self._contenders.values()) if each.reason is None]

    def next_at(self, site: str) -> Waiting | None:
        return next((each for each in self.errands if each.may_start_at(site)), None) or self.next_job_at(
            site
        )

    def next_job_at(self, site: str) -> Waiting | None:
        here = (each.work for each in self._contenders.values() if each.may_start_at(site))
        job = first_for_a_worker([each for each in here if isinstance(each, QueuedJob)], self.ledger)
        return self._contenders[job.pk] if job else None

    def explain(self, waiting: Waiting) -> str:
        site = self.obstacles.sites.get(waiting.needs.site) if waiting.needs else None
        if waiting.reason is None and site and not site.is_served:
            return f"{NO_FREE_WORKER} The site {site.name} has none."
        return waiting.reason or NO_FREE_WORKER

    def _line_up_errands(self) -> list[Waiting]:
        due, found = _due_errands(), []
        prefetch_related_objects([errand for errand in due if errand.requested_by_id], "requested_by")
        for errand in due:
            if (needs := self.equipment.for_errand(errand)) is None:
                continue
            if reason := self.obstacles.for_errand(errand, needs):
                if errand.request == RETURN:
                    self._returning.add(needs.router.pk)
                found.append(Waiting(errand, reason))
            else:
                found.append(Waiting(errand, self._why_taken(needs), needs))
                self._promise(needs, _describe(errand.kind))
        return found

    def _line_up(self, job: QueuedJob) -> Waiting:
        tried = []
        for needs in self._options[job.pk]:
            if reason := self._firmware_awaited(job, needs):
                tried.append(Waiting(job, reason))
            else:
                tried.append(
                    Waiting(job, self._why_taken(needs) or _return_awaited(job, needs.router), needs)
                )
        best = tried[0] if len(tried) == 1 else min(tried, key=self._remoteness)
        if best.needs:
            self._promise(best.needs, f"job {job.pk}")
        return best

    def _remoteness(self, waiting: Waiting) -> tuple[bool, bool, bool]:
        needs = waiting.needs
        return waiting.reason is not None, needs is None, needs is None or needs.site != self._own_site

    def _firmware_awaited(self, job: QueuedJob, needs: Needs) -> str | None:
        router = needs.router
        # A gap between bookings that is too short for the return may be long enough for the job.
        if router.pk in self._returning and not (job.image_id or job.has_started):
            return _RETURN_AWAITED.format(router.name)
        if job.has_started or not self.obstacles.has_half_done_job(router.pk):
            return None
        if keeper := self.obstacles.keeper_of_firmware(job, router):
            if keeper.pk in self._options:
                # If later jobs could start meanwhile, one of them might always be half done.
                self._awaited.setdefault(
                    router.pk, f"Waiting for {router.name}, which is promised to job {job.pk}."
                )
            return f"Waiting for job {keeper.pk}, which is half done, and needs the firmware that {router.name} has."
        return self._awaited.get(router.pk)

    def _why_taken(self, needs: Needs) -> str | None:
        if needs not in self._reasons:
            for key, name in needs.names.items():
                if key in self._taken:
                    device_ids, how = self._taken[key]
                    own = [each.pk for each in needs.devices if each.key == key]
                    which = "whose host" if own and own[0] not in device_ids else "which"
                    self._reasons[needs] = f"Waiting for {name}, {which} is {how}."
                    break
        return self._reasons.get(needs)

    def _promise(self, needs: Needs, to: str) -> None:
        if not self.obstacles.has_half_done_job(needs.router.pk):
            self._spoken_for.add(needs)
        for key in needs.names.keys() - self._taken.keys():
            self._taken[key] = [each.pk for each in needs.devices], f"promised to {to}"


def site_of(work: Work) -> str:
    return (work.testbed if isinstance(work, Job) else work.subject).site


def store_reasons(model: type[Work], reasons: dict[int, str], rows: Iterable[tuple[int, str]]) -> None:
    """Writes to those of the `rows`, each an id and a message, whose reason has changed."""
    changed = defaultdict(list)
    for pk, message in rows:
        if reasons.get(pk, message) != message:
            changed[reasons[pk]].append(pk)
    for reason, pks in changed.items():
        model.objects.filter(pk__in=pks, state=model.State.QUEUED).update(message=reason)


def _return_awaited(job: QueuedJob, router: DeviceRow) -> str | None:
    if router.owes_return and router.state == Device.State.READY and not (job.image_id or job.has_started):
        return _RETURN_AWAITED.format(router.name)
    return None


def _describe(kind: str) -> str:
    return f"an errand ({Errand.Kind(kind).label.lower()})"
