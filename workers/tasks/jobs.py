"""Runs a claimed job."""

from collections.abc import Mapping
from functools import partial

from backend.bench.errors import UserError
from backend.bench.facts import Facts
from backend.bench.openwrt.packages import packages_for
from backend.bench.plans import Case
from backend.bench.progress import Progress
from backend.bench.reports import Result
from backend.bench.testbeds import Place, PlaceOrDevice
from backend.health.checks.ports import require_usual_speeds
from backend.inventory.keys import lab_private_key
from backend.inventory.models import Device
from backend.jobs import flashing, recording
from backend.jobs.claims import Claim
from backend.jobs.endings import end_job
from backend.jobs.export import results_by_case
from backend.jobs.models import Job
from backend.jobs.queue import require_runnable
from workers.engine.run import run_plan
from workers.tasks.attempt import Attempt, Outcome
from workers.tasks.flashing import Flasher
from workers.tasks.log_buffer import LogBuffer

HANDED_BACK = "The worker stopped. The job resumes from its saved trials."
MAX_CAUSES_SHOWN = 3
_STATES = {
    "done": Job.State.FINISHED,
    "failed": Job.State.FAILED,
    "cancelled": Job.State.CANCELLED,
    "interrupted": Job.State.QUEUED,
}


class JobAttempt(Attempt[Job]):
    _flash_failure = ""

    async def recognised(self, router: Facts) -> Facts:
        job = self.claim.work
        await self.store(partial(flashing.require_one_firmware, job, router))
        return await self.store(partial(flashing.with_image_hash, job.testbed.router, router))

    async def identified(self, facts: Mapping[Place, Facts]) -> None:
        await super().identified(facts)
        await self.store(partial(require_usual_speeds, self.claim.work.testbed, facts))

    async def progressed(self, progress: Progress) -> None:
        await self.store(partial(recording.save_progress, self.claim, progress))

    async def measured(self, case: Case, result: Result) -> None:
        await self.store(partial(recording.save_result, self.claim, case.number, result))

    async def measure(self) -> None:
        job = self.claim.work
        plan = job.bench_plan()
        # The inventory may have changed while the job waited.
        require_runnable(job.testbed, plan)
        testbed, key = job.testbed.to_bench(), await self.store(lab_private_key)
        if image := await self.store(lambda: job.image):
            try:
                flasher = Flasher(self, job.testbed.router, testbed.router, key)
                await flasher.bring_to(image, packages_for(plan, image.version))
            except flashing.NotFlashed as error:
                self._flash_failure = error.failure
                raise
        report = await run_plan(
            plan,
            testbed,
            key,
            self,
            await self.store(self.holder),
            run_id=job.run_id,
            earlier=await self.store(partial(results_by_case, job)),
        )
        _require_a_figure(report.results)

    def end(self, job: Job, outcome: Outcome) -> None:
        message = HANDED_BACK if outcome.kind == "interrupted" else outcome.message
        job.flash_failure = self._flash_failure or job.flash_failure
        end_job(job, _STATES[outcome.kind], message, self.dirty)


def run_job(claim: Claim[Job]) -> None:
    testbed = claim.work.testbed
    # To the engine, a router that it flashes or installs on is a device by itself.
    devices: dict[PlaceOrDevice, Device] = dict([*testbed.places.items(), ("device", testbed.router)])
    attempt = JobAttempt(claim, devices, LogBuffer(*recording.log_size(claim.work)))
    attempt.run(attempt.measure, attempt.end)


def _require_a_figure(results: list[Result]) -> None:
    if all(result.throughput_bps is None and result.rtt_ms is None for result in results):
        causes = list(dict.fromkeys(result.message for result in results if result.message))
        raise UserError("\n".join(["No case gave a figure.", *causes[:MAX_CAUSES_SHOWN]]))
