"""When each waiting job is expected to start, and why it waits."""

from dataclasses import dataclass
from datetime import datetime

from backend.jobs.models import Job


@dataclass(frozen=True)
class Expected:
    place: int
    """1 if no other waiting job goes before it on the equipment that it needs."""
    reason: str
    starts_at: datetime | None
    """None if it cannot be known."""


def forecast() -> dict[int, Expected]:
    """By the id of each queued job."""
    found = {}
    places: dict[int, int] = {}
    queued = Job.objects.filter(state=Job.State.QUEUED).order_by("id")
    for pk, testbed, message in queued.values_list("pk", "testbed", "message"):
        places[testbed] = places.get(testbed, 0) + 1
        found[pk] = Expected(places[testbed], message or "Waiting for a free worker.", None)
    return found
