"""Which sites have a worker, and whether the upkeep runs."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db.models.functions import Now

from backend.common.queries import fixed_objects, fixed_query
from backend.inventory.models import MAIN_SITE, Device, Pulse, Worker
from backend.inventory.models.workers import silent_since

SWEEP = "sweep"
# The first that a site's workers have explains it best.
_PROBLEMS = {
    "deaf": "Its worker is running, but gets no messages from Redis.",
    "stopping": "Its worker is stopping.",
    "missing": "Its worker has not been seen lately. It has crashed, or cannot reach the database.",
    "stopped": "Its worker has been stopped.",
}
_sites_in_service = fixed_query(
    lambda: Device.objects.exclude(state=Device.State.RETIRED).order_by().values_list("site").distinct()
)


@dataclass(frozen=True)
class SiteStatus:
    name: str
    workers: list[Worker]
    """Each has a `condition`: listening, deaf, missing, stopping or stopped."""

    @property
    def slots(self) -> int:
        return sum(each.slots for each in self.workers if each.condition == "listening")

    @property
    def is_served(self) -> bool:
        return self.slots > 0

    @property
    def problem(self) -> str:
        """Why it is not served. Empty if it is."""
        if self.is_served:
            return ""
        conditions = {each.condition for each in self.workers}
        return next((text for each, text in _PROBLEMS.items() if each in conditions), "It has no worker.")


@dataclass(frozen=True)
class UpkeepStatus:
    swept_at: datetime | None
    problem: str
    """Empty while the sweep runs."""


def sites() -> list[SiteStatus]:
    """Those with a device in service or a worker, the main site first. Two queries."""
    workers = _workers(settings.LEASE_S)()
    names = sites_with_devices() | {each.site for each in workers}
    return [
        SiteStatus(name, [each for each in workers if each.site == name])
        for name in sorted(names, key=lambda name: (name != MAIN_SITE, name))
    ]


@cache
def _workers(lease_s: int) -> Callable[[], list[Worker]]:
    """The query holds the lease's length."""
    return fixed_objects(Worker.objects.with_condition)


def sites_with_devices() -> set[str]:
    return {site for (site,) in _sites_in_service()}


def upkeep() -> UpkeepStatus:
    """A sweep takes `beat`, Redis and `upkeep`, so it stands for all three. One query."""
    pulse = Pulse.objects.filter(name=SWEEP).annotate(due=silent_since()).first()
    if pulse and pulse.at >= pulse.due:
        return UpkeepStatus(pulse.at, "")
    return UpkeepStatus(
        pulse.at if pulse else None,
        "The sweep is not running, so crashed jobs are not resumed and no checks start. "
        "See that `beat`, `upkeep` and Redis are up.",
    )


def note_alive(name: str, site: str, slots: int, *, has_heard: bool, is_stopping: bool) -> None:
    """Also registers it, and does so again if it was silent for so long that it was forgotten."""
    signs = {"seen_at": Now(), "is_stopping": is_stopping} | ({"heard_at": Now()} if has_heard else {})
    if not Worker.objects.filter(name=name).update(**signs):
        host = socket.gethostname()
        Worker.objects.create(name=name, host=host, site=site, slots=slots, started_at=Now(), **signs)


def note_stopped(name: str) -> None:
    Worker.objects.filter(name=name).update(seen_at=Now(), stopped_at=Now())


def note_sweep() -> None:
    Pulse.objects.update_or_create(name=SWEEP, defaults={"at": Now()})
