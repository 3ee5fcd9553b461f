"""Runs a plan on a testbed: the order of cases, and what happens when one fails."""

import itertools
from collections.abc import Mapping
from datetime import UTC, datetime
from time import monotonic
from uuid import UUID, uuid5

import asyncssh

from backend.bench.conditions import blank_result
from backend.bench.errors import Unsupported, UserError
from backend.bench.needs import IPERF3
from backend.bench.paths import Path
from backend.bench.plans import TRIAL_OVERHEAD_S, TUNNEL_SETUP_S, Case, Plan
from backend.bench.progress import LogEntry, Progress
from backend.bench.redaction import redact
from backend.bench.reports import Report, Result, Trial
from backend.bench.summary import summarise
from backend.bench.testbeds import Testbed
from backend.bench.units import format_rate, three_digits
from workers.engine.errors import StepFailed
from workers.engine.lease import Holder
from workers.engine.observer import Observer
from workers.engine.rig import Rig, held_rig
from workers.engine.trial import run_trial

# A case that fails this often is given up, since each failure can take a whole timeout.
MAX_FAILED_TRIALS = 2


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
    check_fit(plan, testbed)
    async with held_rig(testbed, key, observer, holder) as rig:
        await observer.identified(rig.facts)
        run = _Run(plan, rig, observer, run_id, dict(earlier or {}))
        await run.measure()
    return Report(
        created_at=datetime.now(UTC), plan=plan, results=[run.results[case.number] for case in plan.cases]
    )


def check_fit(plan: Plan, testbed: Testbed) -> None:
    if "forwarding" in plan.topology and not testbed.client:
        raise UserError(
            f"The plan {plan.name} measures forwarding, which needs a client, and the testbed has none. "
            "Add a client, or use a plan with `topology: endpoint`."
        )


class _Run:
    def __init__(
        self, plan: Plan, rig: Rig, observer: Observer, run_id: UUID, results: dict[int, Result]
    ) -> None:
        self.plan = plan
        self.rig = rig
        self.observer = observer
        self.run_id = run_id
        self.results = results
        self._given_up: set[int] = set()
        self._trial_overhead_s: float = TRIAL_OVERHEAD_S
        self._setup_s: float = TUNNEL_SETUP_S

    async def measure(self) -> None:
        self._check_same_router()
        groups = [list(cases) for _, cases in itertools.groupby(self.plan.cases, lambda case: case.setup)]
        # A testbed that is not as described ends the run before any traffic flows.
        for case in {case.topology: case for case in self.plan.cases}.values():
            self.rig.plan_path(case)
        for cases in groups:
            while any(map(self._trials_left, cases)):
                await self._measure_on_one_path(cases)

    def _check_same_router(self) -> None:
        builds = [self.rig.facts["router"].firmware, *(result.firmware for result in self.results.values())]
        if len({each.model_dump_json(exclude={"packages"}) for each in builds}) > 1:
            raise UserError(
                "The router's firmware has changed since this job's first trials, and one result cannot span "
                "two. Run the job again."
            )

    async def _measure_on_one_path(self, cases: list[Case]) -> None:
        """Returns early after a failed trial, so that the next one gets a tunnel that is freshly set up."""
        path = self.rig.plan_path(cases[0])
        for case in filter(self._trials_left, cases):
            try:
                self.rig.require(path, [IPERF3] if case.traffic.kind == "tcp" else [])
            except Unsupported as error:
                await self._give_up(case, path, error)
        if not (pending := list(filter(self._trials_left, cases))):
            return
        await self._announce(pending[0])
        self._note(f"Setting up: {path.tunnel.title}, {pending[0].topology}.")
        try:
            async with self.rig.changes_undone():
                started = monotonic()
                await self.rig.set_up(path)
                self._setup_s = monotonic() - started
                await self._run_trials(pending, path)
        except (StepFailed, Unsupported) as error:
            for case in filter(self._trials_left, pending):
                await self._give_up(case, path, error)

    async def _run_trials(self, cases: list[Case], path: Path) -> None:
        for case in cases:
            while self._trials_left(case):
                number = await self._announce(case)
                started = monotonic()
                outcome = await run_trial(self.rig, path, self.plan, case, number)
                self._note(f"Case {case.number} ({case}), trial {number}: {_describe(outcome.trial)}")
                blank = self.results.get(case.number) or self._blank(case, path)
                seen = {"nat": outcome.masqueraded, "tunnel_mtu": outcome.tunnel_mtu}
                conditions = blank.conditions.model_copy(
                    update={k: v for k, v in seen.items() if v is not None}
                )
                blank = blank.model_copy(update={"conditions": conditions})
                await self._store(case, summarise(blank, [*blank.trials, outcome.trial], self.plan.repeats))
                if outcome.trial.status == "failed":
                    return
                self._trial_overhead_s = max(monotonic() - started - self.plan.traffic_s(case), 0)

    async def _give_up(self, case: Case, path: Path, error: UserError) -> None:
        self._given_up.add(case.number)
        self.observer.log(LogEntry(kind="error", text=f"Case {case.number} ({case}): {error}"))
        blank = self.results.get(case.number) or self._blank(case, path)
        result = summarise(blank, blank.trials, self.plan.repeats, redact(str(error), self.rig.facts))
        if isinstance(error, Unsupported) and not result.trials:
            result = result.model_copy(update={"status": "unsupported"})
        await self._store(case, result)

    def _trials_left(self, case: Case) -> int:
        trials = self.results[case.number].trials if case.number in self.results else []
        failed = sum(trial.status == "failed" for trial in trials)
        if case.number in self._given_up or failed >= MAX_FAILED_TRIALS:
            return 0
        return self.plan.repeats - len(trials)

    def _blank(self, case: Case, path: Path) -> Result:
        return blank_result(uuid5(self.run_id, str(case.number)), self.plan, case, self.rig.testbed, path)

    async def _store(self, case: Case, result: Result) -> None:
        self.results[case.number] = result
        await self.observer.measured(case, result)

    async def _announce(self, case: Case) -> int:
        pending = list(filter(self._trials_left, self.plan.cases))
        remaining_s = self._setup_s * len({each.setup for each in pending} - {case.setup}) + sum(
            self._trials_left(each) * (self.plan.traffic_s(each) + self._trial_overhead_s) for each in pending
        )
        number = self.plan.repeats - self._trials_left(case) + 1
        await self.observer.progressed(Progress(case=case, trial_number=number, remaining_s=remaining_s))
        return number

    def _note(self, text: str) -> None:
        self.observer.log(LogEntry(kind="note", text=text))


def _describe(trial: Trial) -> str:
    if trial.throughput_bps is not None:
        return format_rate(trial.throughput_bps)
    return f"{three_digits(trial.rtt_ms)} ms" if trial.rtt_ms is not None else f"failed. {trial.message}"
