"""When each waiting job is expected to start, and why it waits.

It moves the lab's state forward and asks the schedule what starts next, as if no more work were to come.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from math import inf
from time import monotonic

from django.conf import settings
from django.db.models import Count, Max

from backend.inventory.needs import Needs
from backend.jobs import quotas
from backend.jobs.models import Job
from backend.jobs.scheduler import obstacles
from backend.jobs.scheduler.fairness import fair_order
from backend.jobs.scheduler.schedule import NOT_FIRST, Schedule
from backend.jobs.scheduler.state import QueuedJob, RunningWork, read_lab

# Each step decides on all lines anew. After this many decisions, lines go in rotation.
EXACT_BUDGET = 15_000
DECISIONS_IN_AN_EMPTY_STEP = 5
# Like real claims and endings, no two steps happen at once. Turns and the rotation of workers go by that order.
STEP_S = 0.0001
LONG_QUEUE = 1_000
LONG_QUEUE_KEPT_S = 10
BEYOND_QUOTA = "Waiting for its owner's earlier jobs, which will use up their quota."


@dataclass(frozen=True, slots=True)
class Expected:
    position: int
    """1 if no other waiting job goes before it on the equipment that it needs."""
    reason: str
    starts_at: datetime | None
    """None if it cannot be known."""


class LazyForecast:
    """One forecast for all the jobs of one answer, made only if one of them waits."""

    @cached_property
    def _by_job(self) -> dict[int, Expected]:
        return forecast()

    def of(self, job: Job) -> Expected | None:
        """To the minute: it is no more exact than that, and a page that polls should not change each second."""
        expected = self._by_job.get(job.pk) if job.state == Job.State.QUEUED else None
        if expected and expected.starts_at:
            return replace(expected, starts_at=expected.starts_at.replace(second=0, microsecond=0))
        return expected


def forecast() -> dict[int, Expected]:
    """By the id of each queued job. That of a long queue is kept for a few seconds, unless jobs are added."""
    queue = Job.objects.queued().aggregate(count=Count("pk"), newest=Max("pk"))
    if queue["count"] < LONG_QUEUE:
        return _Simulation().run() if queue["count"] else {}
    return _kept(queue["count"], queue["newest"], monotonic() // LONG_QUEUE_KEPT_S)


@lru_cache(maxsize=1)
def _kept(*_key: float) -> dict[int, Expected]:
    return _Simulation().run()


class _Simulation:
    def __init__(self) -> None:
        self._lab = lab = read_lab(whole_lines=True)
        running = {each.job.pk: each.job for each in lab.running if each.job}
        lab.jobs = [job for job in lab.jobs if job.pk not in running]
        self._schedule = schedule = Schedule(lab)
        self._reasons = {each.work.pk: schedule.explain(each) for each in schedule.jobs}
        self._hindered = {each.work.line: each.reason for each in schedule.jobs if each.needs is None}
        self._unseen = {job.pk for job in lab.jobs}
        self._expected: dict[int, Expected] = {}
        self._positions: Counter[str] = Counter()
        self._half_done = [job for job in lab.jobs if job.has_started]
        self._lines: dict[Hashable, deque[QueuedJob]] = defaultdict(deque)
        for job in lab.jobs:
            if not job.has_started:
                self._lines[job.line].append(job)
        lab.allowances = quotas.allowances({job.member for job in (*lab.jobs, *running.values())})
        # Waiting errands and returns to pinned firmware are taken to need no time.
        lab.errands, lab.owing_return = [], set()
        for each in lab.running:
            if each.job:
                end = max(each.until, lab.now)
                each.until = min(end, max(each.since + settings.SHORTEST_TURN_S, lab.now))
                each.job.left_s = round(end - each.until)

    def run(self) -> dict[int, Expected]:
        lab, budget = self._lab, EXACT_BUDGET
        while self._unseen and budget > 0:
            lab.jobs = [*self._half_done, *(line[0] for line in self._lines.values())]
            budget -= len(lab.jobs) + len(lab.running) + DECISIONS_IN_AN_EMPTY_STEP
            self._schedule = Schedule(lab)
            site = min(filter(lab.has_free_slot, self._schedule.sites_with_work()), default=None)
            if site and (chosen := self._schedule.next_job_at(site)) and chosen.needs:
                self._start(chosen.work, chosen.needs)
                self._advance_to(lab.now)
            elif (then := min([self._schedule.changes_at, *(each.until for each in lab.running)])) < inf:
                self._advance_to(then)
            else:
                break
        for job in [*self._half_done, *(each.job for each in lab.running if each.job and each.job.left_s)]:
            self._lines[job.line].appendleft(job)
        lines = [
            self._lines[job.line] for job in fair_order([each[0] for each in self._lines.values()], lab.usage)
        ]
        if budget <= 0:
            self._rotate(lines)
        for line in lines:
            for job in line:
                self._note(job, job.options[0] if job.options else None, inf)
        return self._expected

    def _start(self, job: QueuedJob, needs: Needs) -> None:
        """For one turn, after which it competes again, as a job that is offered to give way does."""
        lab = self._lab
        self._note(job, needs, lab.now)
        if job.has_started:
            self._half_done.remove(job)
        else:
            self._lines[job.line].popleft()
            if not self._lines[job.line]:
                del self._lines[job.line]
        # One that wants a model stays where it started.
        job.options, job.contested, job.has_started = [needs], needs.contested, True
        job.line = needs.testbed_id, job.member, job.priority
        turn_s = min(job.left_s, max(settings.SHORTEST_TURN_S, 1))
        job.left_s -= turn_s
        lab.usage.started_at[job.member] = lab.now
        lab.running.append(RunningWork(f"job {job.pk}", needs, lab.now, lab.now + turn_s, job))

    def _advance_to(self, then: float) -> None:
        lab = self._lab
        held_s, lab.now = then + STEP_S - lab.now, then + STEP_S
        for each in lab.running:
            if job := each.job:
                lab.usage.charge(job.member, job.priority, job.contested, held_s, min(each.until, lab.now))
                self._spend(job, held_s)
                if each.until <= lab.now and job.left_s:
                    self._half_done.append(job)
        lab.running = [each for each in lab.running if each.until > lab.now]

    def _rotate(self, lines: list[deque[QueuedJob]]) -> None:
        """The lines run whole jobs one after the other. What stays in them has no known start."""
        lab = self._lab
        free_at: dict[Hashable, float] = defaultdict(lambda: lab.now)
        slots = {name: [lab.now] * site.slots for name, site in lab.sites.items()}

        def occupy(needs: Needs, start: float, end: float) -> None:
            free_at.update(dict.fromkeys(needs.names, end))
            if own := slots.get(needs.site):
                own.remove(max((each for each in own if each <= start), default=min(own)))
                own.append(end)

        def earliest(job: QueuedJob, needs: Needs) -> tuple[float, float, Needs]:
            worker_at = min(slots.get(needs.site) or [lab.now])
            vacant_at = max(worker_at, *(free_at[key] for key in needs.names))
            at = max(vacant_at, free_at[job.line])
            while at < inf and (
                obstacle := self._schedule.quota_obstacle(job, at) or obstacles.for_job(lab, job, needs, at)
            ):
                at = obstacle.until
            return at, vacant_at, needs

        for each in lab.running:
            occupy(each.needs, lab.now, each.until)
        waiting = deque(line for line in lines if line[0].options)
        while waiting:
            job = (line := waiting.popleft())[0]
            start, vacant_at, needs = min((earliest(job, each) for each in job.options), key=lambda x: x[0])
            if start == inf:
                continue
            self._note(line.popleft(), needs, start)
            self._spend(job, job.left_s)
            if start > vacant_at:
                free_at[job.line] = start + job.left_s  # it keeps nothing, so others fill the gap
            else:
                occupy(needs, start, start + job.left_s)
            if line:
                waiting.append(line)

    def _spend(self, job: QueuedJob, held_s: float) -> None:
        if allowance := self._lab.allowances.get(job.member):
            allowance.used_s += held_s

    def _note(self, job: QueuedJob, needs: Needs | None, start: float) -> None:
        if job.pk not in self._unseen:
            return
        self._unseen.remove(job.pk)
        keys = needs.contested if needs else (repr(job.line),)
        position = 1 + max(map(self._positions.__getitem__, keys))
        for key in keys:
            self._positions[key] = position
        reason = self._reasons.get(job.pk)
        if start == inf:
            # Only now: what holds up the first of a line, such as too short a gap, need not hold for the rest.
            allowance = self._lab.allowances.get(job.member)
            is_beyond_quota = allowance and allowance.open_at() == inf
            reason = reason or self._hindered.get(job.line) or (BEYOND_QUOTA if is_beyond_quota else None)
        starts_at = datetime.fromtimestamp(start, UTC) if start < inf else None
        self._expected[job.pk] = Expected(position, reason or NOT_FIRST, starts_at)
