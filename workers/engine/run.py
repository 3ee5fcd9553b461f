"""Runs a plan on a testbed: its set-ups in turn, and what happens when one fails."""

import random
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from time import monotonic
from uuid import UUID

import asyncssh

from backend.bench.devices.testbeds import Testbed
from backend.bench.errors import Unsupported, UserError
from backend.bench.measure.conditions import Seen
from backend.bench.measure.progress import LogEntry
from backend.bench.measure.schedule import Group, Schedule
from backend.bench.paths import Path
from backend.bench.plans import Case, Plan
from backend.bench.results import caveats
from backend.bench.results.reports import Report, Result, Trial
from backend.bench.units import format_rate, format_time
from workers.engine.errors import StepFailed
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.results import Results
from workers.engine.rig import Rig, held_rig, loopback_rig
from workers.engine.setup import OpenPath, set_up
from workers.engine.side_tests import has_collapsed, measure_cipher_speed, retest_without_offloads
from workers.engine.trial import run_trial


async def run_plan(
    plan: Plan,
    testbed: Testbed,
    key: asyncssh.SSHKey,
    observer: Observer,
    holder: Holder,
    *,
    run_id: UUID,
    earlier: Mapping[int, Result] | None = None,
) -> Report:
    """Measure each case, continuing from the `earlier` results of this run, by case number.

    A case that fails is recorded as such. UserError is raised for what would fail them all. Either way, and
    on cancellation, the devices are left as they were.
    """
    plan.require_places(testbed.places, testbed.name)
    async with held_rig(testbed, key, observer, holder) as rig, AsyncExitStack() as namespaces:
        rig.facts["router"] = await observer.recognised(rig.facts["router"])
        await observer.identified(rig.facts)
        results = Results(plan, rig, observer, run_id, earlier or {})
        run = _Run(plan, rig, observer, results)
        if loopback_cases := [case for case in run.pending if case.topology == "loopback"]:
            try:
                run.loopback = await namespaces.enter_async_context(loopback_rig(rig, key, observer, holder))
            except (StepFailed, Unsupported) as error:
                await run.give_up(loopback_cases, error)
        await run.measure()
    return Report(
        created_at=datetime.now(UTC), plan=plan, results=[results.by_case[case.number] for case in plan.cases]
    )


class _Run:
    def __init__(self, plan: Plan, rig: Rig, observer: Observer, results: Results) -> None:
        self.loopback: Rig | None = None
        self._plan = plan
        self._rig = rig
        self._observer = observer
        self._results = results
        self._schedule = Schedule(plan, results.by_case, random.SystemRandom())

    @property
    def pending(self) -> list[Case]:
        return list(filter(self._schedule.left, self._plan.cases))

    async def measure(self) -> None:
        # A testbed that is not as described ends the run before any traffic flows.
        for case in {case.topology: case for case in self.pending}.values():
            self._rig_for(case).plan_path(case)
        while setups := self._schedule.next_setups():
            for cases in setups:
                await self._visit(cases)

    async def give_up(self, cases: list[Case], error: UserError, path: Path | None = None) -> None:
        for case in filter(self._schedule.left, cases):
            self._schedule.give_up(case)
            self._observer.log(LogEntry(kind="error", text=f"Case {case.number} ({case}): {error}"))
            open_path = OpenPath(self._rig_for(case), path, Seen()) if path else None
            await self._results.give_up(case, error, open_path)

    def _rig_for(self, case: Case) -> Rig:
        return self.loopback if self.loopback and case.topology == "loopback" else self._rig

    async def _visit(self, cases: list[Case]) -> None:
        """Sets up what these cases share, and runs rounds of their trials until it is another's turn."""
        rig = self._rig_for(cases[0])
        path = rig.plan_path(cases[0])
        for case in cases:
            try:
                rig.require(path, case)
            except Unsupported as error:
                await self.give_up([case], error, path)
        if not (pending := list(filter(self._schedule.left, cases))):
            return
        await self._observer.progressed(self._schedule.progress(pending[0]))
        await self._observer.between_cases()
        await self._time_cipher(path.traits.cipher)
        rig.note(f"Setting up: {pending[0].label}, {pending[0].topology}.")
        try:
            async with rig.changes_undone():
                started = monotonic()
                open_path = await set_up(rig, path)
                self._schedule.setup_s = monotonic() - started
                for case in pending:
                    try:
                        self._results.require_same_conditions(case, open_path)
                    except StepFailed as error:
                        await self.give_up([case], error, path)
                await self._run_rounds(open_path, pending[0])
        except (StepFailed, Unsupported) as error:
            await self.give_up(pending, error, path)

    async def _time_cipher(self, cipher: str | None) -> None:
        speeds = self._results.cipher_speeds
        if self._plan.cipher_speed and cipher and cipher != "none" and cipher not in speeds:
            try:
                speeds[cipher] = await measure_cipher_speed(self._rig, cipher)
            except (StepFailed, Unsupported) as error:
                speeds[cipher] = error

    async def _run_rounds(self, open_path: OpenPath, case: Case) -> None:
        started = monotonic()
        while groups := self._schedule.next_round(case):
            for group in groups:
                if not await self._run_trial(open_path, group):
                    return
            if self._schedule.should_move_on(case, monotonic() - started):
                return
            if any(self._schedule.left(each) for group in groups for each in group):
                await self._observer.between_cases()

    async def _run_trial(self, open_path: OpenPath, group: Group) -> bool:
        """Returns whether the path is fit for another. After a failure, the next gets one that is freshly set up."""
        plan, first = self._plan, group[0]
        await self._observer.progressed(self._schedule.progress(first))
        started = monotonic()
        traffic = [case.traffic for case in group]
        outcomes = await run_trial(open_path, traffic, plan.duration_s, plan.warmup_of(first))
        elapsed_s = monotonic() - started
        for case, outcome in zip(group, outcomes, strict=True):
            # One of two directions that run at once may have settled, and then only loads the other.
            if self._schedule.left(case):
                trial = await self._results.add(case, outcome, open_path)
                open_path.rig.note(f"Case {case.number} ({case}), trial {trial.number}: {_describe(trial)}")
        if any(outcome.trial.status == "failed" for outcome in outcomes):
            return False
        self._schedule.trial_overhead_s = max(elapsed_s - plan.traffic_s(first), 0)
        return not await self._retested(open_path, first)

    async def _retested(self, open_path: OpenPath, case: Case) -> bool:
        result = self._results.by_case[case.number]
        is_first_figure = sum(trial.status == "ok" for trial in result.trials) == 1
        if not is_first_figure or not has_collapsed(result, self._results.baseline_of(case)):
            return False
        # The case's own figure stands whether or not it can be explained.
        with suppress(StepFailed, Unsupported):
            text = await retest_without_offloads(open_path, case.traffic, result.throughput_bps or 0)
            await self._results.set_caveat(case, caveats.OFFLOAD_COLLAPSE, text)
        return True


def _describe(trial: Trial) -> str:
    if trial.throughput_bps is not None:
        return format_rate(trial.throughput_bps)
    return format_time(trial.rtt_ms) if trial.rtt_ms is not None else f"failed. {trial.message}"
