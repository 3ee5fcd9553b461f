"""Which waiting work may start now, and why the rest may not. It reads no database or clock.

Errands come first, being short, oldest first. Jobs follow in their fair order, and only the first of a line may
start. Work that waits only for other work keeps its equipment from all that comes after it, so it cannot be
starved. Work that meets an obstacle keeps nothing, so a dead router does not hold up the testbeds that share
its server.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeVar

from backend.inventory.models import Device, Errand
from backend.inventory.needs import Needs
from backend.jobs.firmware.pins import RETURN
from backend.jobs.scheduler import obstacles
from backend.jobs.scheduler.fairness import fair_order
from backend.jobs.scheduler.obstacles import Obstacle
from backend.jobs.scheduler.state import LabState, QueuedJob, name_of

NO_FREE_WORKER = "Waiting for a free worker."
NOT_FIRST = "Waiting for its owner's earlier jobs."
NO_SUCH_TESTBED = "Waiting for a usable testbed that has this model, and suits its plan and any image."
_RETURN_AWAITED = "Waiting for {} to return to its pinned firmware."
_CHANGE_CONDITIONS = (Errand.Kind.FLASH, Errand.Kind.INSTALL)
# A testbed that is open to it is open to every job, which spares a long queue thousands of checks.
_MOST_DEMANDING = QueuedJob(0, None, "", 0, (), None, [], image_id=-1, left_s=inf, has_started=False)

WaitingT = TypeVar("WaitingT", bound=QueuedJob | Errand, covariant=True)


@dataclass(slots=True)
class Decision(Generic[WaitingT]):
    work: WaitingT
    reason: str | None
    """None if it may start now."""
    needs: Needs | None = None
    """What it takes or is promised. None if it keeps nothing."""

    def may_start_at(self, site: str) -> bool:
        return self.reason is None and self.needs is not None and self.needs.site == site


class Schedule:
    """To act on it, read `lab` under the queue's lock."""

    def __init__(self, lab: LabState) -> None:
        self.lab = lab
        self.changes_at = inf
        """When the first of the obstacles that jobs meet will end."""
        self.half_done: dict[int, list[QueuedJob]] = defaultdict(list)
        """By device."""
        self._options: dict[int, list[Needs]] = {}
        self._taken: dict[str, tuple[Needs, str]] = {}
        self._reasons: dict[Needs, str] = {}
        self._promised: set[Needs] = set()
        self._is_open_to_all: dict[Needs, bool] = {}
        self._returning: set[int] = set()
        self._awaited: dict[int, str] = {}
        for each in lab.running:
            self._take(each.needs, f"in use by {each.name}")
        jobs = _first_of_each_line(lab.jobs)
        for job in jobs:
            for device in job.options[0].devices if job.has_started else ():
                self.half_done[device.pk].append(job)
        self._excused = self._excused_from_quota(jobs)
        self.errands = [self._decide_errand(*each) for each in lab.errands]
        hindered = [Decision(job, reason) for job in jobs if (reason := self._find_options(job))]
        in_turn = fair_order([job for job in jobs if job.pk in self._options], lab.usage)
        self.jobs = hindered + [self._decide_job(job) for job in in_turn]

    def quota_obstacle(self, job: QueuedJob, at: float) -> Obstacle | None:
        return None if job.pk in self._excused else obstacles.quota(self.lab, job.member, at)

    def next_at(self, site: str) -> Decision[QueuedJob | Errand] | None:
        errand = next((each for each in self.errands if each.may_start_at(site)), None)
        return errand or self.next_job_at(site)

    def next_job_at(self, site: str) -> Decision[QueuedJob] | None:
        """These need different equipment, and compete only for workers, which members get in rotation."""
        startable = (each for each in self.jobs if each.may_start_at(site))
        return min(startable, key=lambda each: self.lab.usage.started_at[each.work.member], default=None)

    def sites_with_work(self, but: object = None) -> set[str]:
        decisions: list[Decision[QueuedJob | Errand]] = [*self.errands, *self.jobs]
        return {each.needs.site for each in decisions if each.needs and not each.reason and each is not but}

    def explain(self, decision: Decision[QueuedJob | Errand]) -> str:
        return decision.reason or (decision.needs and self.why_unserved(decision.needs)) or NO_FREE_WORKER

    def why_unserved(self, needs: Needs) -> str | None:
        site = self.lab.sites.get(needs.site)
        return f"{NO_FREE_WORKER} The site {site.name} has none." if site and not site.is_served else None

    def _decide_errand(self, errand: Errand, needs: Needs) -> Decision[Errand]:
        obstacle, half_done = obstacles.for_errand(self.lab, errand, needs), self.half_done[needs.router.pk]
        if not obstacle and half_done and errand.kind in _CHANGE_CONDITIONS:
            obstacle = Obstacle(
                f"Waiting for job {half_done[0].pk}, which is half done, and cannot span two set-ups."
            )
        if obstacle:
            if errand.request == RETURN:
                self._returning.add(needs.router.pk)
            return Decision(errand, obstacle.reason)
        decision = Decision(errand, self._why_taken(needs), needs)
        self._promise(needs, name_of(errand.kind))
        return decision

    def _find_options(self, job: QueuedJob) -> str | None:
        """Returns why it has none."""
        lab, options, last = self.lab, [], Obstacle(NO_SUCH_TESTBED)
        if over_quota := self.quota_obstacle(job, lab.now):
            self.changes_at = min(self.changes_at, over_quota.until)
            return over_quota.reason
        for needs in job.options:
            if needs not in self._is_open_to_all:
                self._is_open_to_all[needs] = not obstacles.for_job(lab, _MOST_DEMANDING, needs, lab.now)
            if not self._is_open_to_all[needs] and (obstacle := obstacles.for_job(lab, job, needs, lab.now)):
                self.changes_at, last = min(self.changes_at, obstacle.until), obstacle
            else:
                options.append(needs)
        if not options:
            return last.reason
        self._options[job.pk] = options
        return None

    def _decide_job(self, job: QueuedJob) -> Decision[QueuedJob]:
        options = self._options[job.pk]
        if self._promised.issuperset(options):  # as for nearly all jobs of a long queue
            return Decision(job, self._why_taken(options[0]), options[0])
        best = min((self._try(job, needs) for needs in options), key=self._remoteness)
        if best.needs:
            self._promise(best.needs, f"job {job.pk}")
        return best

    def _try(self, job: QueuedJob, needs: Needs) -> Decision[QueuedJob]:
        router = needs.router
        wants_pinned = not (job.image_id or job.has_started)
        # A gap between bookings that is too short for the return may be long enough for the job.
        if wants_pinned and router.pk in self._returning:
            return Decision(job, _RETURN_AWAITED.format(router.name))
        if other := self._needing_its_firmware(job, router):
            if other.pk in self._options:
                # If later jobs could start meanwhile, one of them might always be half done.
                promise = f"Waiting for {router.name}, which is promised to job {job.pk}."
                self._awaited.setdefault(router.pk, promise)
            why = f"which is half done, and needs the firmware that {router.name} has"
            return Decision(job, f"Waiting for job {other.pk}, {why}.")
        if router.pk in self._awaited and not job.has_started:
            return Decision(job, self._awaited[router.pk])
        is_due_back = (
            wants_pinned and router.pk in self.lab.owing_return and router.state == Device.State.READY
        )
        reason = self._why_taken(needs) or (_RETURN_AWAITED.format(router.name) if is_due_back else None)
        return Decision(job, reason, needs)

    def _remoteness(self, decision: Decision[QueuedJob]) -> tuple[bool, bool, bool]:
        needs = decision.needs
        return decision.reason is not None, needs is None, needs is None or needs.site != self.lab.own_site

    def _needing_its_firmware(self, job: QueuedJob, router: Device) -> QueuedJob | None:
        """A half-done job whose firmware this one would change, or would measure by mistake."""
        for other in () if job.has_started else self.half_done[router.pk]:
            if job.image_id or other.image_id or router.pk in self.lab.owing_return:
                return other
        return None

    def _excused_from_quota(self, jobs: list[QueuedJob]) -> set[int]:
        """Half-done jobs that would otherwise keep a router from other members for days."""
        lab = self.lab
        if not any(job.has_started and obstacles.quota(lab, job.member, lab.now) for job in jobs):
            return set()
        return {
            other.pk
            for job in jobs
            for needs in job.options
            if (other := self._needing_its_firmware(job, needs.router))
            and not obstacles.quota(lab, job.member, lab.now)
        }

    def _why_taken(self, needs: Needs) -> str | None:
        if needs not in self._reasons and (key := next(filter(self._taken.get, needs.names), None)):
            taken, how = self._taken[key]
            own = next((each for each in needs.devices if each.machine == key), None)
            which = "whose host" if own and own not in taken.devices else "which"
            self._reasons[needs] = f"Waiting for {needs.names[key]}, {which} is {how}."
        return self._reasons.get(needs)

    def _promise(self, needs: Needs, to: str) -> None:
        if not self.half_done[needs.router.pk]:
            self._promised.add(needs)
        self._take(needs, f"promised to {to}")

    def _take(self, needs: Needs, how: str) -> None:
        for key in needs.names:
            self._taken.setdefault(key, (needs, how))


def _first_of_each_line(jobs: list[QueuedJob]) -> list[QueuedJob]:
    """A job that has started leads its line."""
    started = [job for job in jobs if job.has_started]
    firsts: dict[Hashable, QueuedJob] = {job.line: job for job in started}
    for job in jobs:
        firsts.setdefault(job.line, job)
    return started + [job for job in firsts.values() if not job.has_started]
