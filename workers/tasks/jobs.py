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
from backend.jobs.analysis.export import results_by_case
from backend.jobs.firmware import compatibility
from backend.jobs.leases import writes
from backend.jobs.models import Job
from backend.jobs.placement import require_runnable
from backend.jobs.scheduler import preemption
from workers.engine.run import run_plan
from workers.tasks import logins
from workers.tasks.attempt import Attempt, Outcome
from workers.tasks.flashing import Flasher

HANDED_BACK = "The worker stopped. The job resumes from its saved trials."
OFFER_INTERVAL_S = 10
MAX_CAUSES_SHOWN = 3


class JobAttempt(Attempt[Job]):
    _flash_failure = ""
    _every_case_failed = False
    _handed_back = HANDED_BACK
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
        await self.store(writes.save_progress, self.claim, progress)
        await self.store(preemption.stop_before_trial, job, self._plan.traffic_s(progress.case))

    async def measured(self, case: Case, result: Result) -> None:
        await self.store(writes.save_result, self.claim, case.number, result)
        self._has_run_a_trial |= len(result.trials) > self._earlier_trials.get(case.number, 0)

    async def perform(self) -> None:
        self._next_offer_at = monotonic() + settings.SHORTEST_TURN_S
        try:
            await self._measure()
        except preemption.GiveWay as why:
            self._handed_back = f"{why} It resumes from its saved trials."
            raise

    async def _measure(self) -> None:
        job = self.claim.work
        self._plan = plan = job.bench_plan()
        # The inventory may have changed while the job waited.
        require_runnable(job.testbed, plan)
        testbed = job.testbed.to_bench()
        if image := await self.store(lambda: job.image):
            try:
                flasher = Flasher(self, job.testbed.router, testbed.router)
                await flasher.bring_to(image, packages_for(plan, image.version))
            except compatibility.NotFlashed as error:
                self._flash_failure = error.failure
                raise
            testbed = await self.store(logins.with_learned_keys, job.testbed)
        earlier = await self.store(results_by_case, job)
        self._earlier_trials = {number: len(result.trials) for number, result in earlier.items()}
        report = await run_plan(
            plan, testbed, self.key, self, self.holder, run_id=job.run_id, earlier=earlier
        )
        if all(result.throughput_bps is None and result.rtt_ms is None for result in report.results):
            self._every_case_failed = True
            causes = list(dict.fromkeys(result.message for result in report.results if result.message))
            raise UserError("\n".join(["No case gave a figure.", *causes[:MAX_CAUSES_SHOWN]]))

    def end(self, job: Job, outcome: Outcome) -> None:
        job.flash_failure = self._flash_failure or job.flash_failure
        job.every_case_failed = self._every_case_failed and outcome.state == Job.State.FAILED
        is_handed_back = outcome.state == Job.State.QUEUED
        super().end(job, Outcome(outcome.state, self._handed_back) if is_handed_back else outcome)
