"""Reads the lab's state for the scheduler, in a number of queries that does not grow with the queue."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from django.db.models import Max, Q, QuerySet, Sum
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from backend.bookings.holds import holds
from backend.inventory.models import Device, Errand, Image
from backend.inventory.needs import Equipment, Needs
from backend.inventory.services.virtual_lab import absent_devices
from backend.inventory.services.workers import sites
from backend.jobs import quotas
from backend.jobs.firmware import pins
from backend.jobs.firmware.compatibility import may_go_to
from backend.jobs.models import Flash, Job, Lease
from backend.jobs.quotas import Epoch
from backend.jobs.scheduler.fairness import Usage
from backend.jobs.scheduler.obstacles import SHORT_ERRAND_S
from backend.jobs.scheduler.state import LabState, QueuedJob, RunningWork, name_of, places_in

Jobs = QuerySet[Job, Any]
Selection = Callable[[Jobs, tuple[str, ...]], Jobs]
"""Picks among the jobs that have not started, given the columns that make a line."""

UNSTARTED = Job.objects.queued().filter(started_at=None)
_TESTBED_LINE = ("testbed_id", "owner_id", "priority")
_MODEL_LINE = ("wanted_model_id", "owner_id", "priority", "image_id", "topologies")
_TESTBED_COLUMNS = ("pk", *_TESTBED_LINE, "image_id", Epoch("queued_at"))

# Built once, as a claim would spend more time on that than PostgreSQL does on answering.
_FOR_A_TESTBED = UNSTARTED.filter(wanted_model=None).values_list(*_TESTBED_COLUMNS, "estimate_s")
_FOR_A_MODEL = UNSTARTED.filter(wanted_model__isnull=False).values_list(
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


def first_of_each_line(jobs: Jobs, line: tuple[str, ...]) -> Jobs:
    return jobs.order_by(*line, "id").distinct(*line)


def read_lab(own_site: str | None = None, select: Selection = first_of_each_line) -> LabState:
    now = timezone.now().timestamp()
    # Leases are read before devices, because a holder marks a device dirty as it lets go of it.
    leases = list(_LIVE_LEASES.all())
    equipment = Equipment()
    rows = {row[0]: row for row in _STARTED.all()}
    started = {job.pk: job for job in _on_their_testbeds(rows.values(), equipment, has_started=True)}
    running = list(_running(leases, equipment, started, {pk: row[-1] for pk, row in rows.items()}, now))
    for_testbeds, for_models = _selected(select)
    jobs = [
        *(job for pk, job in started.items() if rows[pk][-2] == Job.State.QUEUED),
        *_on_their_testbeds(sorted(for_testbeds.all()), equipment, has_started=False),
        *_for_models(sorted(for_models.all()), equipment),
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


@cache
def _selected(select: Selection) -> tuple[Jobs, Jobs]:
    return select(_FOR_A_TESTBED.order_by(), _TESTBED_LINE), select(_FOR_A_MODEL.order_by(), _MODEL_LINE)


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
    flashable = {router.pk for router in routers if may_go_to(router, image) is None}
    return [needs for needs in fit if needs.router.pk in flashable]


def _usage(equipment: Equipment) -> Usage:
    usage = Usage()
    for member, priority, testbed_id, held_s, until, since in _LAST_DAY.all():
        if needs := equipment.testbeds.get(testbed_id):
            usage.charge(member, priority, needs.contested, held_s, until)
        usage.started_at[member] = max(usage.started_at[member], since)
    return usage
