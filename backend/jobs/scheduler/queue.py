"""Reads waiting jobs, each with the testbeds that it may go to.

A line is one member's jobs of one priority for one testbed, or for one model. Only the first of a line may
start, so a claim reads no others.
"""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.db.models.lookups import IsNull

from backend.bench.plans import places_of
from backend.common.queries import Rows, fixed_query, rows_of
from backend.inventory.models import Device, Image
from backend.inventory.needs import Equipment, Needs
from backend.jobs.firmware.compatibility import may_go_to
from backend.jobs.models import Job
from backend.jobs.quotas import Epoch
from backend.jobs.scheduler.fairness import Ticket

_LINE = ("testbed_id", "owner_id", "priority")
_MODEL_LINE = ("wanted_model_id", "owner_id", "priority", "image_id", "topologies")
_QUEUED = Job.objects.filter(state=Job.State.QUEUED).order_by("id")
_FOR_A_TESTBED = _QUEUED.filter(started_at=None, wanted_model=None).values_list(
    "pk", *_LINE, "image_id", Epoch("queued_at"), "estimate_s"
)
_FOR_A_MODEL = _QUEUED.filter(started_at=None, wanted_model__isnull=False).values_list(
    "pk", *_MODEL_LINE, Epoch("queued_at"), "estimate_s"
)
_STARTED = ("pk", *_LINE, "image_id", Epoch("queued_at"), Coalesce("left_s", "estimate_s"))

_first_for_testbeds = fixed_query(lambda: _FOR_A_TESTBED.order_by(*_LINE, "id").distinct(*_LINE))
_first_for_models = fixed_query(lambda: _FOR_A_MODEL.order_by(*_MODEL_LINE, "id").distinct(*_MODEL_LINE))
_shortlisted_for_testbeds = fixed_query(lambda: _shortlisted(_FOR_A_TESTBED, _LINE))
_shortlisted_for_models = fixed_query(lambda: _shortlisted(_FOR_A_MODEL, _MODEL_LINE))
_half_done = fixed_query(lambda: _QUEUED.filter(started_at__isnull=False).values_list(*_STARTED))


@dataclass(slots=True)
class QueuedJob(Ticket):
    line: Hashable
    options: list[Needs]
    image_id: int | None
    left_s: int
    has_started: bool


def places_in(topologies: str) -> set[str]:
    """Those that a job uses, by its `topologies`."""
    return {place for topology in json.loads(topologies) for place in places_of(topology)}


def _shortlisted(jobs: QuerySet[Job, Any], line: tuple[str, ...]) -> QuerySet[Job, Any]:
    """With each job that leads its line and that no sweep has seen, since it may be the very next."""
    earlier = jobs.filter(pk__lt=OuterRef("pk"))
    for name in line:
        is_same = Q(**{name: OuterRef(name)})
        if name in ("owner_id", "image_id"):
            is_same |= Q(IsNull(OuterRef(name), True), **{name: None})
        earlier = earlier.filter(is_same)
    return jobs.filter(Q(shortlisted=True) | Q(~Exists(earlier), shortlisted=None)).order_by()


class Lines:
    def __init__(self, equipment: Equipment) -> None:
        self._testbeds = equipment.testbeds
        self._options: dict[Hashable, tuple[list[Needs], tuple[str, ...]]] = {}

    def firsts(self, *, also_running: int | None = None, only_shortlisted: bool = False) -> list[QueuedJob]:
        """A job that has started leads its line. `also_running` is read as if it had given way."""
        if only_shortlisted:
            rows, for_models = _shortlisted_for_testbeds(), _shortlisted_for_models()
        else:
            rows, for_models = _first_for_testbeds(), _first_for_models()
        started = self.half_done() + (
            self.started(Job.objects.filter(pk=also_running)) if also_running else []
        )
        led = {job.line for job in started}
        fixed = self._fixed([row for row in rows if not (led and row[1:4] in led)])
        return [*started, *fixed, *self._free(for_models)]

    def unstarted(self) -> list[QueuedJob]:
        """All of them, in the order of each line."""
        return [*self._fixed(rows_of(_FOR_A_TESTBED)), *self._free(rows_of(_FOR_A_MODEL))]

    def half_done(self) -> list[QueuedJob]:
        return self._fixed(_half_done(), has_started=True)

    def started(self, jobs: QuerySet[Job]) -> list[QueuedJob]:
        return self._fixed(list(jobs.order_by("id").values_list(*_STARTED)), has_started=True)

    def _fixed(self, rows: Rows, *, has_started: bool = False) -> list[QueuedJob]:
        options = {pk: [needs] for pk, needs in self._testbeds.items()}
        return [
            QueuedJob(
                pk, member, rank, at, only[0].contested, (bed, member, rank), only, image, left_s, has_started
            )
            for pk, bed, member, rank, image, at, left_s in rows
            # A testbed that is newer than the reading of the equipment has to wait for the next.
            if (only := options.get(bed))
        ]

    def _free(self, rows: Rows) -> Iterator[QueuedJob]:
        for pk, model_id, member, priority, image_id, topologies, queued_at, left_s in rows:
            wish = model_id, image_id, topologies
            if wish not in self._options:
                fit = self._fit_for(*wish)
                self._options[wish] = fit, tuple({key for needs in fit for key in needs.contested})
            options, contested = self._options[wish]
            line = wish, member, priority
            yield QueuedJob(
                pk, member, priority, queued_at, contested, line, options, image_id, left_s, False
            )

    def _fit_for(self, model_id: int, image_id: int | None, topologies: str) -> list[Needs]:
        places = places_in(topologies)
        fit = [
            needs
            for needs in self._testbeds.values()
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
