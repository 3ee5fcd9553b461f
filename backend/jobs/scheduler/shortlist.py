"""The front of a long queue, as the last sweep saw it, so that a claim need not order thousands of lines.

A job's turn only ever moves later, and by much only when its owner uses the equipment. So until the next sweep,
a testbed's next job belongs to one of the few members who were first in line for it.
"""

from collections import defaultdict

from backend.common.queries import fixed_query
from backend.inventory.needs import Needs
from backend.jobs.models import Job
from backend.jobs.scheduler.fairness import Member
from backend.jobs.scheduler.rules import Survey

SHORT_QUEUE = 100
MEMBERS_FOR_EACH_TESTBED = 3
_UNSTARTED = Job.objects.filter(state=Job.State.QUEUED, started_at=None)
_beyond_a_short_queue = fixed_query(
    lambda: _UNSTARTED.order_by().values_list("pk")[SHORT_QUEUE : SHORT_QUEUE + 1]
)
_any_shortlisted = fixed_query(
    lambda: _UNSTARTED.filter(shortlisted=True).order_by().values_list("shortlisted")[:1]
)


def has_shortlist() -> bool:
    return bool(_any_shortlisted())


def survey_and_shortlist() -> Survey:
    """Call it under the queue's lock."""
    if not _beyond_a_short_queue():
        if has_shortlist():
            _UNSTARTED.filter(shortlisted=True).update(shortlisted=False)
        return Survey()
    # Before the survey, so that a job which is queued or changed meanwhile stays unseen.
    _UNSTARTED.filter(shortlisted=None).update(shortlisted=False)
    survey = Survey()
    front = _front(survey)
    _UNSTARTED.filter(pk__in=front, shortlisted=False).update(shortlisted=True)
    _UNSTARTED.filter(shortlisted=True).exclude(pk__in=front).update(shortlisted=False)
    return survey


def _front(survey: Survey) -> list[int]:
    ahead: dict[Needs, set[Member]] = defaultdict(set)
    front = []
    for job, options in survey.in_order():
        # A job that waits for a half-done one takes nobody's place, but bears on who may start.
        members = min((ahead[needs] for needs in options), key=len, default=set())
        if len(members) < MEMBERS_FOR_EACH_TESTBED:
            members.add(job.member)
            front.append(job.pk)
    return front
