"""A run's results as they grow. The observer hears of every change."""

from collections.abc import Mapping
from uuid import UUID, uuid5

from pydantic import ValidationError

from backend.bench.errors import Unsupported, UserError
from backend.bench.measure.conditions import blank_result, changed_conditions, on_path
from backend.bench.measure.summary import summarise
from backend.bench.plans import Case, Plan
from backend.bench.results import caveats
from backend.bench.results.reports import Result, Summary, Trial
from backend.bench.tunnels import BASELINE
from workers.engine.errors import ImpossibleFigures, PathRefuted, StepFailed
from workers.engine.observer import Observer
from workers.engine.rig import Rig
from workers.engine.setup import OpenPath
from workers.engine.trial import Outcome


class Results:
    def __init__(
        self, plan: Plan, rig: Rig, observer: Observer, run_id: UUID, earlier: Mapping[int, Result]
    ) -> None:
        self.by_case = dict(earlier)
        self.cipher_speeds: dict[str, float | UserError] = {}
        self._plan = plan
        self._rig = rig
        self._observer = observer
        self._run_id = run_id
        self._baselines = {case.baseline_key: case for case in plan.cases if case.tunnel == BASELINE}
        builds = [rig.facts["router"].firmware, *(result.firmware for result in earlier.values())]
        if len({each.model_dump_json(exclude={"packages"}) for each in builds}) > 1:
            raise UserError(
                "The router's firmware has changed since this job's first trials, and one result cannot span "
                "two. Run the job again."
            )

    def baseline_of(self, case: Case) -> Result | None:
        baseline = self._baselines.get(case.baseline_key) if case.tunnel != BASELINE else None
        return self.by_case.get(baseline.number) if baseline else None

    def require_same_conditions(self, case: Case, open_path: OpenPath) -> None:
        """A job that resumes may find its devices changed, and one result cannot span both."""
        now = self._blank(case, open_path).conditions
        if changed := changed_conditions(self._so_far(case, open_path).conditions, now):
            raise StepFailed(
                f"The conditions have changed since its first trials ({', '.join(changed)}). Run the job again."
            )

    async def add(self, case: Case, outcome: Outcome, open_path: OpenPath) -> Trial:
        so_far = self._so_far(case, open_path)
        trial = outcome.trial.model_copy(update={"number": len(so_far.trials) + 1})
        found = {"nat": outcome.masqueraded, "payload": "compressible" if trial.tool == "iperf2" else None}
        conditions = so_far.conditions.model_copy(
            update={name: value for name, value in found.items() if value is not None}
        )
        so_far = so_far.model_copy(update={"conditions": conditions})
        try:
            result = summarise(so_far, [*so_far.trials, trial], self._plan.repeats_of(case))
            # A copy is not validated, and a figure out of range would break each page that reads it back.
            Summary.model_validate(result.model_dump(exclude={"trials"}))
        except ValidationError:
            raise ImpossibleFigures from None
        await self._store(case, self._beside_baseline(case, result))
        if case.tunnel == BASELINE:
            for other in self._plan.cases:
                if other.number in self.by_case and other.baseline_key == case.baseline_key:
                    await self._store(other, self._beside_baseline(other, self.by_case[other.number]))
        return trial

    async def give_up(self, case: Case, error: UserError, open_path: OpenPath | None) -> None:
        so_far = self._so_far(case, open_path)
        result = summarise(so_far, so_far.trials, self._plan.repeats_of(case), self._rig.public(error))
        if isinstance(error, Unsupported) and not result.trials:
            result = result.model_copy(update={"status": "unsupported"})
        if isinstance(error, PathRefuted):
            result = result.model_copy(update={"path_verified": False})
        await self._store(case, result)

    async def set_caveat(self, case: Case, code: str, text: str | None) -> None:
        await self._store(case, caveats.with_caveat(self.by_case[case.number], code, text))

    def _beside_baseline(self, case: Case, result: Result) -> Result:
        baseline = self.baseline_of(case)
        text = caveats.beats_baseline(result, baseline) if baseline else None
        return caveats.with_caveat(result, caveats.BEATS_BASELINE, text)

    def _so_far(self, case: Case, open_path: OpenPath | None) -> Result:
        earlier = self.by_case.get(case.number)
        return earlier if earlier and earlier.trials else self._blank(case, open_path)

    def _blank(self, case: Case, open_path: OpenPath | None) -> Result:
        blank = blank_result(
            uuid5(self._run_id, str(case.number)), self._plan, case, self._rig.facts["router"]
        )
        if open_path:
            blank = on_path(blank, open_path.path, open_path.seen)
        speed = self.cipher_speeds.get(blank.conditions.cipher or "")
        if isinstance(speed, UserError):
            text = f"The cipher's own speed is not known. {self._rig.public(speed)}"
            return caveats.with_caveat(blank, caveats.NO_CIPHER_SPEED, text)
        return blank.model_copy(update={"cipher_speed_bps": speed})

    async def _store(self, case: Case, result: Result) -> None:
        if result is not self.by_case.get(case.number):
            self.by_case[case.number] = result
            await self._observer.measured(case, result)
