"""The work of the errands that check health: inspect, clean and baseline."""

import asyncio
from collections.abc import Callable
from functools import partial
from uuid import uuid4

from asyncssh import SSHKey

from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import (
    Diagnostics,
    HealthFinding,
    Rates,
    baseline_plan,
    judge_baseline,
    judge_device,
    not_cleaned,
    not_measured,
    unreachable,
    worst,
)
from backend.bench.errors import UserError
from backend.health.services import inspections
from backend.inventory.models import Device, Errand, Testbed
from backend.jobs.leases import writes
from workers.engine.errors import Unreachable
from workers.engine.lease import clean
from workers.engine.probe import inspect
from workers.engine.run import run_plan
from workers.tasks.attempt import Attempt, Outcome

# Time for a link to finish negotiating, or for a burst of load to pass.
SECOND_LOOK_S = 3


class Checker:
    """Finds out under the attempt's claim, and records when the attempt ends."""

    def __init__(self, attempt: Attempt[Errand]) -> None:
        self._attempt = attempt
        self._record: Callable[[Errand], None] | None = None

    async def inspect(self, device: Device, key: SSHKey, facts: Facts | None = None) -> list[HealthFinding]:
        findings, seen = await self._look(device, key, facts)
        if any(each.outcome != "ok" and not each.is_excused for each in findings):
            await asyncio.sleep(SECOND_LOOK_S)
            findings, seen = await self._look(device, key, None)
        self._found(
            findings, partial(inspections.record_inspection, device=device, findings=findings, seen=seen)
        )
        return findings

    async def clean(self, device: Device, key: SSHKey) -> None:
        """Raises UserError unless the device is fit for a job."""
        attempt = self._attempt
        try:
            facts = await clean(device.to_access(), key, attempt, await attempt.store(attempt.holder))
            if attempt.dirty:
                raise UserError(attempt.dirty[device.pk])
        except UserError as error:
            findings = [(unreachable if isinstance(error, Unreachable) else not_cleaned)(str(error))]
            self._record = partial(inspections.record_inspection, device=device, findings=findings, seen=None)
            raise
        await attempt.store(partial(writes.save_facts, attempt.claim, device, facts))
        if failures := [each for each in await self.inspect(device, key, facts) if each.outcome == "failed"]:
            raise UserError(inspections.describe_in_full(failures))

    async def measure_baseline(self, testbed: Testbed, key: SSHKey) -> None:
        rates: Rates
        try:
            rates = await self._measure(testbed, key)
            # Only now, since the run has stored which firmware it found.
            usual = await self._attempt.store(partial(inspections.usual_of, testbed))
            if worst(judge_baseline(rates, usual)) != "ok":
                self._attempt.note("The baseline is low, so it is measured again.")
                again = await self._measure(testbed, key)
                rates = {direction: max(rates[direction], again[direction]) for direction in rates}
            findings = judge_baseline(rates, usual)
        except UserError as error:
            rates, findings = {}, [not_measured(str(error))]
        self._found(
            findings, partial(inspections.record_baseline, testbed=testbed, findings=findings, rates=rates)
        )

    def end(self, errand: Errand, outcome: Outcome) -> None:
        if self._record and outcome.state in (Errand.State.FINISHED, Errand.State.FAILED):
            self._record(errand)

    async def _look(
        self, device: Device, key: SSHKey, facts: Facts | None
    ) -> tuple[list[HealthFinding], Diagnostics | None]:
        access = device.to_access()
        try:
            seen = await inspect(access, key, facts)
        except UserError as error:
            return [unreachable(str(error))], None
        owner = (await self._attempt.store(self._attempt.holder)).owner
        # Read after the look, so that a peer that went down meanwhile is known to have.
        expected = await self._attempt.store(partial(inspections.expectation, device, owner))
        return judge_device(seen, expected), seen

    async def _measure(self, testbed: Testbed, key: SSHKey) -> Rates:
        attempt, wiring = self._attempt, testbed.to_bench()
        holder = await attempt.store(attempt.holder)
        report = await run_plan(baseline_plan(wiring), wiring, key, attempt, holder, run_id=uuid4())
        rates = {}
        for result in report.results:
            if result.status != "ok" or result.throughput_bps is None:
                raise UserError(result.message or "The trial gave no figure.")
            rates[str(result.direction)] = result.throughput_bps
        return rates

    def _found(self, findings: list[HealthFinding], record: Callable[[Errand], None]) -> None:
        self._record = record
        for finding in findings:
            self._attempt.note(inspections.describe(finding))
