"""All that the rules for starting work may know, read in a number of queries that does not grow with the queue.

Times are in seconds since 1970.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Max, Q, Sum
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from backend.bench.errors import refusal_of
from backend.bench.plans import places_of
from backend.bookings.holds import Hold, holds
from backend.inventory.models import Device, Errand, Image
from backend.inventory.needs import Equipment, Needs
from backend.inventory.services.virtual_lab import absent_devices
from backend.inventory.services.workers import SiteStatus, sites
from backend.jobs import quotas
from backend.jobs.firmware import pins
from backend.jobs.firmware.compatibility import require_may_go_to
from backend.jobs.models import Flash, Job, Lease
from backend.jobs.quotas import Allowance, Epoch
from backend.jobs.scheduler.fairness import Member, Ticket, Usage

SHORT_ERRAND_S = 60
_UNSTARTED = Job.objects.queued().filter(started_at=None)
_TESTBED_LINE = ("testbed_id", "owner_id", "priority")
_MODEL_LINE = ("wanted_model_id", "owner_id", "priority", "image_id", "topologies")
_TESTBED_COLUMNS = ("pk", *_TESTBED_LINE, "image_id", Epoch("queued_at"))

# Built once, as a claim would spend more time on that than PostgreSQL does on answering.
_FOR_A_TESTBED = _UNSTARTED.filter(wanted_model=None).values_list(*_TESTBED_COLUMNS, "estimate_s")
_FOR_A_MODEL = _UNSTARTED.filter(wanted_model__isnull=False).values_list(
    "pk", *_MODEL_LINE, Epoch("queued_at"), "estimate_s"
)
_STARTED = (
    Job.objects.open()
    .filter(started_at__isnull=False)
    .order_by("id")
    .values_list(*_TESTBED_COLUMNS, Coalesce("left_s", "estimate_s"), "state", Epoch("expected_end_at"))
)
_LIVE_LEASES = Lease.objects.filter(released_at=None).values_list(
    "job", "errand", "errand__kind", "device", "resource", Epoch("acquired_at")
)
_DUE_ERRANDS = Errand.objects.queued().filter(Q(not_before=None) | Q(not_before__lte=Now())).order_by("id")
_LAST_DAY = (
    quotas.recent_turns(days=1)
    .values_list("member", "priority", "testbed")
    .annotate(held_s=Epoch(Sum(quotas.HELD)), until=Epoch(Max(quotas.END)), since=Epoch(Max("acquired_at")))
)


@dataclass(slots=True)
class QueuedJob(Ticket):
    line: Hashable
    """One member's jobs of one priority for one testbed, or for one model."""
    options: list[Needs]
    """The testbeds that it may go to."""
    image_id: int | None
    left_s: float
    has_started: bool


@dataclass(slots=True)
class RunningWork:
    name: str
    needs: Needs
    """What it has leased."""
    since: float
    until: float
    """As expected."""
    job: QueuedJob | None
    """As it would wait if it gave way."""


@dataclass
class LabState:
    now: float
    own_site: str | None
    """That of the worker who asks, which shows that the site has one."""
    sites: dict[str, SiteStatus]
    testbeds: dict[int, Needs]
    running: list[RunningWork]
    errands: list[tuple[Errand, Needs]]
    """Those that are due, oldest first."""
    jobs: list[QueuedJob]
    """In the order of each line. Those behind the first may be left out."""
    topologies: dict[int, str]
    """By job. Only known while a testbed has an unconfirmed device."""
    holds: list[Hold]
    usage: Usage
    allowances: dict[Member, Allowance]
    """Those of members with hours to spare may be left out."""
    absent: dict[int, str]
    """Why, by device. The sets below are of devices too."""
    flashing: set[int]
    unfit: set[int]
    owing_return: set[int]

    def has_free_slot(self, site: str) -> bool:
        """A site with no known worker has no known limit."""
        slots = self.sites[site].slots if site in self.sites else 0
        return not slots or sum(each.needs.site == site for each in self.running) < slots


def places_in(topologies: str) -> set[str]:
    """Those that a job uses, by its `topologies`."""
    return {place for topology in json.loads(topologies) for place in places_of(topology)}


def name_of(errand_kind: str) -> str:
    return f"an errand ({Errand.Kind(errand_kind).label.lower()})"


def read_lab(own_site: str | None = None, *, whole_lines: bool = False) -> LabState:
    now = timezone.now().timestamp()
    # Leases are read before devices, because a holder marks a device dirty as it lets go of it.
    leases = list(_LIVE_LEASES.all())
    equipment = Equipment()
    rows = {row[0]: row for row in _STARTED.all()}
    started = {job.pk: job for job in _on_their_testbeds(rows.values(), equipment, has_started=True)}
    running = list(_running(leases, equipment, started, {pk: row[-1] for pk, row in rows.items()}, now))
    for_testbeds, for_models = (
        sorted(queue.order_by() if whole_lines else queue.order_by(*line, "id").distinct(*line))
        for queue, line in ((_FOR_A_TESTBED, _TESTBED_LINE), (_FOR_A_MODEL, _MODEL_LINE))
    )
    jobs = [
        *(job for pk, job in started.items() if rows[pk][-2] == Job.State.QUEUED),
        *_on_their_testbeds(for_testbeds, equipment, has_started=False),
        *_for_models(for_models, equipment),
    ]
    due = list(_DUE_ERRANDS.defer("log", "answer").prefetch_related("requested_by"))
    has_return = any(each.request == pins.RETURN for each in due)
    has_unconfirmed = any(needs.unconfirmed() for needs in equipment.testbeds.values())
    return LabState(
        now=now,
        own_site=own_site,
        sites={site.name: site for site in sites()},
        testbeds=equipment.testbeds,
        running=running,
        errands=[(each, needs) for each in due if (needs := equipment.for_errand(each))],
        jobs=jobs,
        topologies=dict(Job.objects.open().values_list("pk", "topologies")) if has_unconfirmed else {},
        holds=holds(equipment),
        usage=_usage(equipment),
        allowances=quotas.allowances({job.member for job in (*jobs, *started.values())}, only_used_up=True),
        absent=absent_devices(),
        flashing=set(Flash.objects.filter(state=Flash.State.WRITING).values_list("device", flat=True)),
        unfit=set(pins.unfit_routers().values_list("pk", flat=True)) if has_return else set(),
        owing_return={pk for pk, device in equipment.devices.items() if device.owes_return},
    )


def _running(
    leases: list[Any], equipment: Equipment, jobs: dict[int, QueuedJob], ends: dict[int, float], now: float
) -> Iterator[RunningWork]:
    by_holder = defaultdict(list)
    for job_id, errand_id, kind, *rest in leases:
        by_holder[job_id, errand_id, kind].append(rest)
    for (job_id, _, kind), held in by_holder.items():
        if devices := [equipment.devices[pk] for pk, _, _ in held if pk in equipment.devices]:
            needs = Needs(devices, {pk: "" for _, pk, _ in held if pk})
            since, job = held[0][2], jobs.get(job_id)
            until = (ends[job_id] or since + job.left_s) if job else now + SHORT_ERRAND_S
            yield RunningWork(f"job {job_id}" if job_id else name_of(kind), needs, since, until, job)


def _on_their_testbeds(
    rows: Iterable[Any], equipment: Equipment, *, has_started: bool
) -> Iterator[QueuedJob]:
    for row in rows:
        pk, testbed_id, member, priority, image_id, queued_at, left_s = row[:7]
        # A testbed that is newer than the reading of the equipment has to wait for the next.
        if needs := equipment.testbeds.get(testbed_id):
            line = testbed_id, member, priority
            yield QueuedJob(
                pk, member, priority, queued_at, needs.contested, line, [needs], image_id, left_s, has_started
            )


def _for_models(rows: Iterable[Any], equipment: Equipment) -> Iterator[QueuedJob]:
    known: dict[tuple[int, int | None, str], tuple[list[Needs], tuple[str, ...]]] = {}
    for pk, model_id, member, priority, image_id, topologies, queued_at, left_s in rows:
        wish = model_id, image_id, topologies
        if wish not in known:
            fit = _fit_for(equipment, *wish)
            known[wish] = fit, tuple({key for needs in fit for key in needs.contested})
        options, contested = known[wish]
        line = wish, member, priority
        yield QueuedJob(pk, member, priority, queued_at, contested, line, options, image_id, left_s, False)


def _fit_for(equipment: Equipment, model_id: int, image_id: int | None, topologies: str) -> list[Needs]:
    places = places_in(topologies)
    fit = [
        needs
        for needs in equipment.testbeds.values()
        if needs.router.model_id == model_id
        and places.issubset(needs.places)
        and places.isdisjoint(needs.unconfirmed())
        and not any(device.state == Device.State.RETIRED for device in needs.devices)
    ]
    if image_id is None:
        return fit
    image = Image.objects.get(pk=image_id)
    routers = Device.objects.filter(pk__in=[needs.router.pk for needs in fit], is_flashable=True)
    flashable = {router.pk for router in routers if not refusal_of(require_may_go_to, router, image)}
    return [needs for needs in fit if needs.router.pk in flashable]


def _usage(equipment: Equipment) -> Usage:
    usage = Usage()
    for member, priority, testbed_id, held_s, until, since in _LAST_DAY.all():
        if needs := equipment.testbeds.get(testbed_id):
            usage.charge(member, priority, needs.contested, held_s, until)
        usage.started_at[member] = max(usage.started_at[member], since)
    return usage
