"""Runs the errands that check health: inspect, clean and baseline."""

import asyncio
from collections.abc import Callable
from functools import partial
from uuid import uuid4

from backend.bench.devices import inspection
from backend.bench.devices.facts import Facts
from backend.bench.devices.inspection import Diagnostics, HealthFinding, Rates
from backend.bench.errors import UserError
from backend.health.services import checks
from backend.inventory.errands import require_fit_for
from backend.inventory.models import Device, Errand, Testbed
from backend.inventory.states import Event, transition
from workers.engine.errors import Unreachable
from workers.engine.lease import clean
from workers.engine.probe import inspect
from workers.engine.run import run_plan
from workers.tasks.attempt import Attempt, Outcome

# Time for a link to finish negotiating, or for a burst of load to pass.
SECOND_LOOK_S = 3


class HealthAttempt(Attempt[Errand]):
    """Finds out under its claim, and records when it ends."""

    KINDS = (Errand.Kind.INSPECT, Errand.Kind.CLEAN, Errand.Kind.BASELINE)
    _record: Callable[[Errand], None] | None = None

    async def perform(self) -> None:
        kind, subject = self.claim.work.kind, self.claim.work.subject
        require_fit_for(kind, subject)
        if isinstance(subject, Testbed):
            await self._measure_baseline(subject)
        elif kind == Errand.Kind.CLEAN:
            await self._clean(subject)
        else:
            await self._inspect(subject)

    def end(self, errand: Errand, outcome: Outcome) -> None:
        if self._record and outcome.state in (Errand.State.FINISHED, Errand.State.FAILED):
            self._record(errand)
        if outcome.state == Errand.State.FINISHED and errand.kind == Errand.Kind.CLEAN:
            transition(Device.objects.filter(pk=errand.subject.pk), Event.CLEAN)
        super().end(errand, outcome)

    async def _inspect(self, device: Device, facts: Facts | None = None) -> list[HealthFinding]:
        findings, seen = await self._look(device, facts)
        if any(each.outcome != "ok" and not each.is_excused for each in findings):
            await asyncio.sleep(SECOND_LOOK_S)
            findings, seen = await self._look(device, None)
        self._found(findings, lambda errand: checks.record_inspection(errand, device, findings, seen))
        return findings

    async def _clean(self, device: Device) -> None:
        """Raises UserError unless the device is fit for a job."""
        try:
            facts = await clean(device.to_access(), self.key, self, self.holder)
            if self.dirty:
                raise UserError(self.dirty[device.pk])
        except UserError as error:
            finding_for = inspection.unreachable if isinstance(error, Unreachable) else inspection.not_cleaned
            findings = [finding_for(str(error))]
            self._record = partial(checks.record_inspection, device=device, findings=findings, seen=None)
            raise
        await self.save_facts(device, facts)
        if failures := [each for each in await self._inspect(device, facts) if each.outcome == "failed"]:
            raise UserError(checks.describe_in_full(failures))

    async def _measure_baseline(self, testbed: Testbed) -> None:
        try:
            rates = await self._measure(testbed)
            # Only now, since the run has stored which firmware it found.
            usual = await self.store(checks.usual_of, testbed)
            if inspection.worst(inspection.judge_baseline(rates, usual)) != "ok":
                self.note("The baseline is low, so it is measured again.")
                again = await self._measure(testbed)
                rates = {direction: max(rates[direction], again[direction]) for direction in rates}
            findings = inspection.judge_baseline(rates, usual)
        except UserError as error:
            rates, findings = {}, [inspection.not_measured(str(error))]
        self._found(findings, lambda errand: checks.record_baseline(errand, testbed, findings, rates))

    async def _look(
        self, device: Device, facts: Facts | None
    ) -> tuple[list[HealthFinding], Diagnostics | None]:
        access = device.to_access()
        try:
            seen = await inspect(access, self.key, facts)
        except UserError as error:
            return [inspection.unreachable(str(error))], None
        # Read after the look, so that a peer that went down meanwhile is known to have.
        expected = await self.store(checks.expectation, device, self.holder.owner)
        return inspection.judge_device(seen, expected), seen

    async def _measure(self, testbed: Testbed) -> Rates:
        wiring = testbed.to_bench()
        report = await run_plan(
            inspection.baseline_plan(wiring), wiring, self.key, self, self.holder, run_id=uuid4()
        )
        rates = {}
        for result in report.results:
            if result.status != "ok" or result.throughput_bps is None:
                raise UserError(result.message or "The trial gave no figure.")
            rates[str(result.direction)] = result.throughput_bps
        return rates

    def _found(self, findings: list[HealthFinding], record: Callable[[Errand], None]) -> None:
        self._record = record
        for finding in findings:
            self.note(checks.describe(finding))
