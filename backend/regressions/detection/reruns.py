"""Queues the jobs that confirm and bisect a regression, and counts those that came to nothing."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db.models import Q
from pydantic import ValidationError

from backend.bench.errors import UserError
from backend.bench.plans import Case, Plan
from backend.bench.plans.sweeps import distinct
from backend.bench.tunnels import BASELINE
from backend.jobs.firmware.compatibility import NotFlashed, require_may_go_to, why_not_flashable
from backend.jobs.models import Job
from backend.regressions.detection.readings import Reading, case_of, key_of
from backend.regressions.models import Build, Finding, Night, Regression, Run
from backend.regressions.subscriptions.nights import queue_run

Failure = Job.FlashFailure
FAILURES_IN_A_NIGHT = 2

# A job's own message may name the lab's devices and addresses, and a regression's is public.
_FAILURES: dict[str, str] = {
    Failure.COMPAT_VERSION: "going to {} would cross a compat_version",
    Failure.NEVER_RETURNED: "the router did not come back from {}",
    Failure.OLD_IMAGE: "the router did not boot {}",
    Failure.REFUSED: "the router refused the image of {}",
    Failure.PACKAGES: "the plan's packages could not be installed on {}",
}
_LASTING = (Failure.COMPAT_VERSION, Failure.NEVER_RETURNED, Failure.OLD_IMAGE)


class MustWait(Exception):
    """Nothing more can be measured for a regression in this night. The text is public."""


class NeedsOperator(MustWait):
    """Another night will not help."""


def why_not(build: Build, *, after_job: int = 0) -> str | None:
    """What keeps this build, and not every build, off the router.

    Failures up to `after_job` are forgiven, unless the router was lost.
    """
    if not (build.image and build.has_image):
        return f"the image of {build} is no longer kept"
    testbed = build.subscription.testbed
    tried = build.image.jobs.filter(testbed=testbed).exclude(started_at=None, flash_failure="")
    last = tried.exclude(state=Job.State.CANCELLED).first()
    if last and last.flash_failure in (_LASTING if last.pk > after_job else [Failure.NEVER_RETURNED]):
        return _FAILURES[last.flash_failure].format(build)
    try:
        if not why_not_flashable(testbed.router):
            require_may_go_to(testbed.router, build.image)
    except NotFlashed as refusal:
        return _FAILURES[refusal.failure].format(build)
    return None


def runs_of(regression: Regression, purpose: str) -> list[Run]:
    """Of its present try, less those that never started."""
    runs = regression.runs.filter(purpose=purpose, job__gt=regression.tries_after)
    never_started = Q(job__started_at=None, job__state__in=[Job.State.CANCELLED, Job.State.FAILED])
    return list(runs.exclude(never_started).select_related("job", "build"))


def in_vain(runs: Sequence[Run], found: Iterable[Reading]) -> list[Run]:
    useful = {reading.run.pk for reading in found}
    return [run for run in runs if run.pk not in useful]


def describe_failure(run: Run) -> str:
    if run.job.state == Job.State.CANCELLED:
        return f"the job on {run.build} was cancelled"
    return _FAILURES.get(run.job.flash_failure, "the job on {} failed").format(run.build)


def queue(
    regression: Regression,
    night: Night | None,
    build: Build,
    purpose: str,
    findings: Iterable[Finding],
    failed: Sequence[Run] = (),
) -> None:
    """A cancelled job, or two that failed, end a night's work: the next would only meet the same trouble."""
    if not night:
        raise MustWait("It waits for the next night.")
    tonight = regression.runs.filter(night=night, job__gt=regression.tries_after)
    if tonight.filter(job__state=Job.State.CANCELLED).exists():
        raise MustWait("A job was cancelled. It waits for the next night.")
    faults = [run for run in failed if run.night_id == night.pk and run.job.flash_failure not in _LASTING]
    if len(faults) >= FAILURES_IN_A_NIGHT:
        raise MustWait(f"It waits for the next night, since {describe_failure(faults[-1])}.")
    plan = narrowed(regression.subscription.bench_plan(), [case_of(each.result_after) for each in findings])
    try:
        queue_run(night, build, purpose, plan=plan, regression=regression)
    except UserError:
        raise MustWait(
            "The testbed cannot be flashed or used at present. It waits for the next night."
        ) from None


def narrowed(plan: Plan, suspects: Collection[Case]) -> Plan:
    """With their baselines, if the plan has any. A plan is a product of lists, so it may cross them with each other."""
    setups = distinct((case.tunnel, tuple(case.options.items())) for case in suspects)
    if any(choice.tunnel == BASELINE for choice in plan.tunnels):
        setups = distinct([(BASELINE, ()), *setups])
    document = plan.model_dump(mode="json") | {
        "design": None,
        "cipher_speed": False,
        "topology": distinct(case.topology for case in suspects),
        "tunnels": [{"tunnel": name, "options": dict(options)} for name, options in setups],
        "settings": [each.given for each in distinct(case.settings for case in suspects)],
        "traffic": list(map(_traffic, {case.trial_key[1]: case for case in suspects}.values())),
    }
    try:
        narrow = Plan.model_validate(document)
    except ValidationError:
        return plan  # crossed, a fractional design's cases are too many
    # The plan may have been edited since, and lost a suspect.
    is_enough = set(map(key_of, suspects)) <= set(map(key_of, plan.cases))
    return plan if is_enough and len(plan.cases) <= len(narrow.cases) else narrow


def _traffic(case: Case) -> dict[str, Any]:
    choice = case.traffic.model_dump(exclude_defaults=True, exclude={"simultaneous"})
    return choice | {"direction": "simultaneous"} if case.traffic.simultaneous else choice
