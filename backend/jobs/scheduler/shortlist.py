"""The front of a long queue, as the last sweep saw it, so that a claim need not order thousands of lines.

A job's turn only ever moves later, and by much only when its owner uses the equipment. So until the next sweep,
a testbed's next job belongs to one of the few members who were first in line for it.
"""

from collections import defaultdict

from django.db.models import Exists, OuterRef, Q
from django.db.models.lookups import IsNull

from backend.inventory.needs import Needs
from backend.jobs.scheduler.fairness import Member
from backend.jobs.scheduler.schedule import Schedule
from backend.jobs.scheduler.snapshot import UNSTARTED, Jobs, read_lab

SHORT_QUEUE = 100
MEMBERS_FOR_EACH_TESTBED = 3


def has_shortlist() -> bool:
    return UNSTARTED.filter(shortlisted=True).exists()


def shortlisted(jobs: Jobs, line: tuple[str, ...]) -> Jobs:
    """With each job that leads its line and that no sweep has seen, since it may be the very next."""
    earlier = jobs.filter(pk__lt=OuterRef("pk"))
    for name in line:
        is_same = Q(**{name: OuterRef(name)})
        if name in ("owner_id", "image_id"):
            is_same |= Q(IsNull(OuterRef(name), True), **{name: None})
        earlier = earlier.filter(is_same)
    return jobs.filter(Q(shortlisted=True) | Q(~Exists(earlier), shortlisted=None))


def renew_shortlist() -> Schedule:
    """Call it under the queue's lock. Returns the schedule of the whole queue."""
    if not UNSTARTED.order_by()[SHORT_QUEUE:].exists():
        if has_shortlist():
            UNSTARTED.filter(shortlisted=True).update(shortlisted=False)
        return Schedule(read_lab())
    # Before the reading, so that a job which is queued or changed meanwhile stays unseen.
    UNSTARTED.filter(shortlisted=None).update(shortlisted=False)
    schedule = Schedule(read_lab())
    front = _front(schedule)
    UNSTARTED.filter(pk__in=front, shortlisted=False).update(shortlisted=True)
    UNSTARTED.filter(shortlisted=True).exclude(pk__in=front).update(shortlisted=False)
    return schedule


def _front(schedule: Schedule) -> list[int]:
    ahead: dict[Needs, set[Member]] = defaultdict(set)
    front = []
    for decision in schedule.jobs:
        if options := schedule.options.get(decision.work.pk):
            # A job that waits for a half-done one takes nobody's place, but bears on who may start.
            members = min((ahead[needs] for needs in options), key=len) if decision.needs else set()
            if len(members) < MEMBERS_FOR_EACH_TESTBED:
                members.add(decision.work.member)
                front.append(decision.work.pk)
    return front
