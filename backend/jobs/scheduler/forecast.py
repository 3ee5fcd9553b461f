"""x"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from math import inf
from time import monotonic

from django.conf import settings
from django.db.models import Count, Max, OuterRef, Q, Subquery

from backend.inventory.needs import Needs, resource_key
from backend.jobs.models import Job, JobResult, LogLine
from backend.jobs.quotas import Epoch
from backend.jobs.scheduler.booked import SHORT_ERRAND_S, useful_s
from backend.jobs.scheduler.fairness import Member, fair_order
from backend.jobs.scheduler.queue import QueuedJob
from backend.jobs.scheduler.rules import NOT_FIRST, Survey

# Each turn that is played singly orders all lines anew. After this many comparisons, lines go in rotation.
EXACT_BUDGET = 15_000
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


def forecast() -> dict[int, Expected]:
    """By the id of each queued job. That of a long queue is kept for a few seconds, unless jobs are added."""
    queue = Job.objects.filter(state=Job.State.QUEUED).aggregate(count=Count("pk"), newest=Max("pk"))
    if queue["count"] < LONG_QUEUE:
        return _Play().to_the_end() if queue["count"] else {}
    return _kept(queue["count"], queue["newest"], monotonic() // LONG_QUEUE_KEPT_S)


@lru_cache(maxsize=1)
def _kept(*_key: float) -> dict[int, Expected]:
    return _Play().to_the_end()


class _Play:
    def __init__(self) -> None:
        self._survey = survey = Survey()
        self._obstacles = survey.obstacles
        self._now = survey.now.timestamp()
        firsts = list(survey.jobs())
        self._reasons = {each.work.pk: survey.explain(each) for each in firsts}
        self._hindered = {
            each.work.line: each.reason
            for each in firsts
            if isinstance(each.work, QueuedJob) and each.needs is None
        }
        self._free_at: dict[str, float] = defaultdict(lambda: self._now)
        self._slots = {name: [self._now] * site.slots for name, site in self._obstacles.sites.items()}
        self._planned_s: dict[Member, float] = defaultdict(float)
        self._positions: Counter[str] = Counter()
        self._line_free_at: dict[Hashable, float] = {}
        self._half_done: dict[int, dict[int, QueuedJob]] = defaultdict(dict)
        self._expected: dict[int, Expected] = {}
        self._lines: dict[Hashable, deque[QueuedJob]] = defaultdict(deque)
        self._running: set[int] = set()
        self._add_running_work()
        for job in (*survey.lines.half_done(), *survey.lines.unstarted()):
            if job.pk not in self._running:
                self._lines[job.line].append(job)
                if job.has_started:
                    self._half_done[job.options[0].router.pk][job.pk] = job
        self._allowances = self._obstacles.hours.allowances({line[0].member for line in self._lines.values()})

    def to_the_end(self) -> dict[int, Expected]:
        budget = EXACT_BUDGET
        unknowable: list[QueuedJob] = []
        while self._lines:
            order = fair_order([line[0] for line in self._lines.values()], self._survey.ledger)
            budget -= len(order)
            if budget > 0:
                budget -= self._play_one_turn(order, unknowable)
            else:
                self._play_in_rotation(order, unknowable)
        for job in unknowable:
            self._note(job, job.options[0] if job.options else None, None)
        return {pk: each for pk, each in self._expected.items() if pk not in self._running}

    def _add_running_work(self) -> None:
        survey = self._survey
        running = Job.objects.filter(state=Job.State.RUNNING)
        since = Epoch(Max("leases__acquired_at", filter=Q(leases__released_at=None)))
        times = {
            pk: rest for pk, *rest in running.values_list("pk", Epoch("expected_end_at")).annotate(at=since)
        }
        ends: dict[int, float] = {}
        for job in survey.lines.started(running.filter(pk__in=times)):
            end, began = times[job.pk]
            began = began or self._now
            end = max(end or began + job.left_s, self._now)
            ends[job.pk] = until = min(end, max(began + settings.SHORTEST_TURN_S, self._now))
            self._running.add(job.pk)
            job.left_s = round(end - until)
            self._occupy(job, job.options[0], self._now, until)
            if job.left_s:
                self._lines[job.line].append(job)
        for device_id, resource_id, job_id, _, _ in survey.leases:
            device = survey.equipment.devices.get(device_id)
            key = device.key if device else resource_key(resource_id)
            self._free_at[key] = ends.get(job_id, self._now + SHORT_ERRAND_S)

    def _play_one_turn(self, order: list[QueuedJob], unknowable: list[QueuedJob]) -> int:
        """Returns how many jobs it passed over. One that is put off keeps nothing, so others fill the gap."""
        put_off = []
        for passed, job in enumerate(order):
            start, is_put_off, needs = self._earliest(job, minds_firmware=True)
            if needs and not is_put_off:
                self._run(job, needs, start, settings.SHORTEST_TURN_S)
                return passed
            if needs:
                put_off.append((start, passed, job, needs))
        if put_off:
            start, _, job, needs = min(put_off)
            self._run(job, needs, start, settings.SHORTEST_TURN_S)
        else:
            for job in order:
                unknowable += self._lines.pop(job.line)
        return len(order)

    def _play_in_rotation(self, order: list[QueuedJob], unknowable: list[QueuedJob]) -> None:
        for job in order:
            start, is_put_off, needs = self._earliest(job, minds_firmware=False)
            if needs:
                self._run(job, needs, start, inf, keeps_equipment=not is_put_off)
            else:
                unknowable += self._lines.pop(job.line)

    def _earliest(self, job: QueuedJob, *, minds_firmware: bool) -> tuple[float, bool, Needs | None]:
        """When and where it could start, and whether a booking or a quota puts that off."""
        best: tuple[float, bool, Needs | None] = inf, False, None
        allowance = None if job.pk in self._obstacles.excused else self._allowances.get(job.member)
        open_at = allowance.open_at(self._planned_s[job.member]) if allowance else 0
        if open_at is None:
            return best
        open_at = max(open_at, self._line_free_at.get(job.line, 0))
        for needs in job.options:
            if self._obstacles.outage_for(job, needs) or (
                minds_firmware and self._awaits_firmware(job, needs)
            ):
                continue
            free_at = max(map(self._free_at.__getitem__, (*needs.contested, needs.router.key)))
            if slots := self._slots.get(needs.site):
                free_at = max(free_at, min(slots))
            start = max(free_at, open_at)
            for hold in self._obstacles.calendar.on(needs):
                is_near = hold.start < start + useful_s(job.left_s, job.image_id is not None)
                if is_near and start < hold.end:
                    start = hold.end
            if start < best[0]:
                best = start, start > free_at, needs
        return best

    def _awaits_firmware(self, job: QueuedJob, needs: Needs) -> bool:
        others = () if job.has_started else self._half_done[needs.router.pk].values()
        return any(job.image_id or other.image_id for other in others)

    def _run(
        self, job: QueuedJob, needs: Needs, start: float, longest_s: float, *, keeps_equipment: bool = True
    ) -> None:
        self._note(job, needs, start)
        turn_s = min(job.left_s, max(longest_s, 1))
        for hold in self._obstacles.calendar.on(needs) if longest_s < inf else ():
            if start < hold.start:
                turn_s = min(turn_s, hold.start - start)
        job.left_s -= round(turn_s)
        if keeps_equipment:
            self._occupy(job, needs, start, start + turn_s)
        else:
            self._planned_s[job.member] += turn_s
            self._line_free_at[job.line] = start + turn_s
        # One that wants a model stays where it started, and lets the next of its line go elsewhere.
        if not job.left_s or len(job.options) > 1:
            self._lines[job.line].popleft()
            if not self._lines[job.line]:
                del self._lines[job.line]
        if job.left_s and len(job.options) > 1:
            job.options, job.contested = [needs], needs.contested
            job.line = needs.testbed_id, job.member, job.priority
            self._lines[job.line].appendleft(job)

    def _occupy(self, job: QueuedJob, needs: Needs, start: float, end: float) -> None:
        for key in needs.names:
            self._free_at[key] = end
        if slots := self._slots.get(needs.site):
            slots.remove(max((each for each in slots if each <= start), default=min(slots)))
            slots.append(end)
        self._planned_s[job.member] += end - start
        self._survey.ledger.charge(job.member, job.priority, needs.contested, end - start, end)
        job.has_started = True
        if job.left_s:
            self._half_done[needs.router.pk][job.pk] = job
        else:
            self._half_done[needs.router.pk].pop(job.pk, None)

    def _note(self, job: QueuedJob, needs: Needs | None, start: float | None) -> None:
        if job.pk in self._expected or job.pk in self._running:
            return
        keys = needs.contested if needs else (repr(job.line),)
        position = 1 + max(map(self._positions.__getitem__, keys))
        for key in keys:
            self._positions[key] = position
        # What holds up the first of a line, such as a gap that is too short, need not hold for the rest.
        reason = self._reasons.get(job.pk) or (self._hindered.get(job.line) if start is None else None)
        if reason is None and start is None and (allowance := self._allowances.get(job.member)):
            reason = BEYOND_QUOTA if allowance.open_at(self._planned_s[job.member]) is None else None
        starts_at = None if start is None else datetime.fromtimestamp(start, UTC)
        self._expected[job.pk] = Expected(position, reason or NOT_FIRST, starts_at)


class Outlook:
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


@dataclass(frozen=True)
class Pause:
    why: str
    trials_saved: int


def pauses(jobs: Iterable[Job]) -> dict[int, Pause]:
    """By id, for those that have started and wait to resume."""
    paused = {job.pk: job for job in jobs if job.state == Job.State.QUEUED and job.started_at}
    # An attempt's ending is the last line that it logs. The job's message is by now the reason for its wait.
    ending = LogLine.objects.filter(job=OuterRef("pk"), kind="note").order_by("-id").values("text")[:1]
    whys = dict(Job.objects.filter(pk__in=paused).values_list("pk", Subquery(ending)))
    links = JobResult.objects.filter(job__in=paused).values_list("job", "case_number")
    counts: dict[int, dict[int, int]] = defaultdict(dict)
    for pk, number, count in links.annotate(count=Count("result__trials")):
        counts[pk][number] = count
    return {
        pk: Pause(whys.get(pk) or "It stopped, and will resume.", _trials(job, counts[pk]))
        for pk, job in paused.items()
    }


def _trials(job: Job, by_case: dict[int, int]) -> int:
    """The two directions of a run in both at once are two cases that share their trials."""
    cases = job.bench_plan().cases
    return sum({case.trial_key: by_case[case.number] for case in cases if case.number in by_case}.values())
