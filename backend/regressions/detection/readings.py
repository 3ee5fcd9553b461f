"""A subscription's stored results, as histories of one figure of one case."""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import Any

from django.db.models import Prefetch, Q, QuerySet

from backend.bench.grouping import grouped
from backend.bench.openwrt.versions import line_of, series_of
from backend.bench.plans import Case, Plan
from backend.bench.results.reports import is_usable
from backend.bench.tunnels import tunnels
from backend.jobs.models import Job, JobResult
from backend.regressions.metrics import CPU_COST, WORKS
from backend.regressions.models import Build, Run, Subscription
from backend.results.models import Result, Trial

Place = tuple[int, ...]

# Any other failure of a job is the lab's own, and says nothing about a build.
_TRIED_EVERY_CASE = Q(job__state=Job.State.FINISHED) | Q(job__every_case_failed=True)
_HOST_FACTS = ("kernel", "cpu", "cores", "tools", "implementation")


@dataclass(frozen=True)
class Reading:
    """What one run says about one case on its build."""

    run: Run
    build: Build
    case: Case
    case_key: str
    result: Result
    setup: str
    """Equal where the wiring and the other devices were, so that only the firmware can explain a difference."""

    @property
    def place(self) -> Place:
        return self.build.place

    def values(self, metric: str) -> list[float]:
        """Of its good trials. Whether it works is one value, 1 or 0."""
        result = self.result
        if metric == WORKS:
            return [float(is_usable(result))]
        # With both directions at once, the load belongs to neither.
        if not is_usable(result) or (metric == CPU_COST and result.simultaneous):
            return []
        good = [trial.figures for trial in result.trials.all() if trial.figures["status"] == "ok"]
        found = [_cpu_cost(each) if metric == CPU_COST else each.get(metric) for each in good]
        return [value for value in found if value is not None]


def key_of(case: Case) -> str:
    """Defaults are left out, so that a tunnel can gain an option without losing its history."""
    defaults = tunnels()[case.tunnel].options().model_dump(mode="json")
    options = {name: value for name, value in case.options.items() if value != defaults[name]}
    traffic = case.traffic.model_dump(exclude_defaults=True)
    return digest([case.topology, case.tunnel, options, case.settings.given, traffic])


def case_of(result: Result) -> Case:
    """What the job's plan asked for. The result alone does not say, least of all when the case failed."""
    link = result.job_result
    return list(cases_in(link.job.plan).values())[link.case_number - 1]


def cases_in(plan: dict[str, Any]) -> dict[str, Case]:
    """Of a stored plan, by their keys, in the plan's order."""
    return _cases_in(json.dumps(plan))


def builds_of(subscription: Subscription, line: str) -> list[Build]:
    builds = subscription.builds.select_related("image")
    return sorted(
        (build for build in builds if line_of(build.version) == line), key=lambda build: build.place
    )


def leading_to(build: Build, line: Sequence[Build]) -> list[Build]:
    """Those of the line up to this one, less an older series' releases from after the next series had begun.

    24.10.8 is no ancestor of a 25.12 that came out before it. Each series keeps the first that was found.
    """
    earlier = [each for each in line if each.place <= build.place]
    series = [
        [each.pk for each in own] for own in grouped(earlier, lambda each: series_of(each.version)).values()
    ]
    late = {pk for old, new in pairwise(series) for pk in old if pk > max(min(old), min(new))}
    return [each for each in earlier if each.pk not in late]


def history(subscription: Subscription, line: str, case_key: str, metric: str) -> list[Reading]:
    """One reading for each build that has this figure, oldest build first. `setup` may differ among them."""
    runs = Run.objects.filter(build__in=builds_of(subscription, line))
    return one_for_each_build(readings(runs, [case_key]), metric)


def readings(
    runs: QuerySet[Run], case_keys: Collection[str] | None = None, *, with_trials: bool = True
) -> list[Reading]:
    """All that counts as evidence, by build and then by run. Four queries at most."""
    tried = runs.filter(_TRIED_EVERY_CASE).select_related("job__image", "build__image")
    by_job = {
        run.job_id: (run, run.build, list(cases_in(run.job.plan).items())) for run in tried if run.build
    }
    links = JobResult.objects.filter(job__in=by_job).values_list("job", "case_number", "result")
    wanted = {
        result_id: (job_id, number)
        for job_id, number, result_id in links
        if case_keys is None or by_job[job_id][2][number - 1][0] in case_keys
    }
    results = Result.objects.visible().filter(pk__in=wanted).select_related("model", "firmware")
    results = results.defer("firmware__packages")
    if with_trials:
        results = results.prefetch_related(Prefetch("trials", Trial.objects.defer("raw_output")))
    found = []
    for result in results:
        job_id, number = wanted[result.pk]
        run, build, cases = by_job[job_id]
        if _ran_on(result, build, run.job):
            key, case = cases[number - 1]
            found.append(Reading(run, build, case, key, result, _setup(run, result)))
    found = [_with_setup(each, of_case) for of_case in by_case(found).values() for each in of_case]
    return sorted(found, key=lambda reading: (reading.place, reading.run.pk, reading.case.number))


def one_for_each_build(of_one_case: Iterable[Reading], metric: str) -> list[Reading]:
    """The middle run in the build's latest set-up, or the later of two, so that measuring again undoes a bad night."""
    by_build = grouped((each for each in of_one_case if each.values(metric)), lambda each: each.build)
    chosen = []
    for runs in by_build.values():
        alike = [each for each in runs if each.setup == runs[-1].setup]
        alike.sort(key=lambda each: fmean(each.values(metric)))
        middle = alike[(len(alike) - 1) // 2 : len(alike) // 2 + 1]
        chosen.append(max(middle, key=lambda each: each.run.pk))
    return chosen


def by_case(found: Iterable[Reading]) -> dict[str, list[Reading]]:
    return grouped(found, lambda each: each.case_key)


@lru_cache(maxsize=128)
def _cases_in(plan_json: str) -> dict[str, Case]:
    return {key_of(case): case for case in Plan.model_validate(json.loads(plan_json)).cases}


def _cpu_cost(figures: dict[str, Any]) -> float | None:
    """Seconds of one core for each Gbit. A load of zero is below what the kernel's ticks resolve."""
    cores = figures.get("load", {}).get("router", {}).get("cores", [])
    busy_cores, rate_bps = sum(core["busy_percent"] for core in cores) / 100, figures.get("throughput_bps")
    return busy_cores / (rate_bps / 1e9) if busy_cores and rate_bps else None


def _ran_on(result: Result, build: Build, job: Job) -> bool:
    firmware, image = result.firmware, job.image or build.image
    if not image:
        return firmware.revision == build.revision
    return firmware.revision == image.revision and firmware.image_sha256 in ("", image.sha256)


def _setup(run: Run, result: Result) -> str:
    # In a loopback both ends are the router, and change with its firmware.
    devices = {} if result.topology == "loopback" else result.conditions.get("devices", {})
    hosts = {place: [each.get(name) for name in _HOST_FACTS] for place, each in devices.items()}
    return digest([run.wiring, hosts | {"router": None}])


def _with_setup(reading: Reading, of_case: list[Reading]) -> Reading:
    """A case that failed before its path was up recorded no devices. It takes the last set-up known, or the next."""
    if reading.result.conditions.get("devices"):
        return reading
    run = reading.run
    known = [
        each for each in of_case if each.result.conditions.get("devices") and each.run.wiring == run.wiring
    ]
    nearest = min(known, key=lambda each: (each.run.pk > run.pk, abs(each.run.pk - run.pk)), default=reading)
    return replace(reading, setup=nearest.setup)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
