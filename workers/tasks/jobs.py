"""Runs a claimed job."""

from collections.abc import Mapping
from time import monotonic

from django.conf import settings

from backend.bench.devices.facts import Facts
from backend.bench.devices.testbeds import Place
from backend.bench.errors import UserError
from backend.bench.measure.progress import Progress
from backend.bench.openwrt.packages import packages_for
from backend.bench.plans import Case
from backend.bench.results.reports import Result
from backend.health.services.ports import require_usual_speeds
from backend.jobs import leases
from backend.jobs.analysis.export import results_by_case
from backend.jobs.firmware import compatibility
from backend.jobs.models import Job
from backend.jobs.placement import require_runnable
from backend.jobs.scheduler import preemption
from workers.engine.run import run_plan
from workers.tasks import logins
from workers.tasks.attempt import Attempt, Outcome
from workers.tasks.flashing import Flasher

HANDED_BACK = "The worker stopped. The job resumes from its saved trials."
RESUMES = "It resumes from its saved trials."
OFFER_INTERVAL_S = 10
MAX_CAUSES_SHOWN = 3


class NoFigure(UserError):
    """Every case was tried, and failed."""


class JobAttempt(Attempt[Job]):
    _has_run_a_trial = False
    _next_offer_at = 0.0

    async def recognised(self, router: Facts) -> Facts:
        job = self.claim.work
        await self.store(compatibility.require_one_firmware, job, router)
        return await self.store(compatibility.with_image_hash, job.testbed.router, router)

    async def identified(self, facts: Mapping[Place, Facts]) -> None:
        await super().identified(facts)
        await self.store(require_usual_speeds, self.claim.work.testbed, facts)

    async def between_cases(self) -> None:
        # However short a turn is set to be, each must bring the job nearer to its end.
        if self._has_run_a_trial and monotonic() >= self._next_offer_at:
            self._next_offer_at = monotonic() + min(OFFER_INTERVAL_S, settings.SHORTEST_TURN_S)
            await self.store(preemption.offer_turn, self.claim.work)

    async def progressed(self, progress: Progress) -> None:
        job = self.claim.work
        await self.store(leases.save_progress, self.claim, progress)
        await self.store(preemption.stop_before_trial, job, self._plan.traffic_s(progress.case))

    async def measured(self, case: Case, result: Result) -> None:
        await self.store(leases.save_result, self.claim, case.number, result)
        self._has_run_a_trial |= len(result.trials) > self._earlier_trials.get(case.number, 0)

    async def perform(self) -> None:
        self._next_offer_at = monotonic() + settings.SHORTEST_TURN_S
        job = self.claim.work
        self._plan = plan = job.bench_plan()
        # The inventory may have changed while the job waited.
        require_runnable(job.testbed, plan)
        testbed = job.testbed.to_bench()
        if image := await self.store(lambda: job.image):
            flasher = Flasher(self, job.testbed.router, testbed.router)
            await flasher.bring_to(image, packages_for(plan, image.version))
            testbed = await self.store(logins.with_learned_keys, job.testbed)
        earlier = await self.store(results_by_case, job)
        self._earlier_trials = {number: len(result.trials) for number, result in earlier.items()}
        report = await run_plan(
            plan, testbed, self.key, self, self.holder, run_id=job.run_id, earlier=earlier
        )
        if all(result.throughput_bps is None and result.rtt_ms is None for result in report.results):
            causes = list(dict.fromkeys(result.message for result in report.results if result.message))
            raise NoFigure("\n".join(["No case gave a figure.", *causes[:MAX_CAUSES_SHOWN]]))

    def end(self, job: Job, outcome: Outcome) -> None:
        if isinstance(self.error, compatibility.NotFlashed):
            job.flash_failure = self.error.failure or job.flash_failure
        job.every_case_failed = isinstance(self.error, NoFigure) and outcome.state == Job.State.FAILED
        if outcome.state == Job.State.QUEUED:
            gave_way = isinstance(self.error, preemption.GiveWay)
            outcome = Outcome(outcome.state, f"{self.error} {RESUMES}" if gave_way else HANDED_BACK)
        super().end(job, outcome)
