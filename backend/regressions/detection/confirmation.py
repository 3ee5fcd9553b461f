"""Decides by measuring again whether a change is real, and later whether it has been fixed."""

from copy import copy

from django.utils import timezone

from backend.bench.openwrt.versions import line_of, series_of
from backend.bench.results.reports import is_usable
from backend.bench.units import counted
from backend.regressions.detection import levels, reruns
from backend.regressions.detection.detector import MOST_BUILDS
from backend.regressions.detection.readings import Reading, builds_of, by_case, readings
from backend.regressions.detection.reruns import NeedsOperator
from backend.regressions.detection.states import State, update
from backend.regressions.metrics import WORKS
from backend.regressions.models import Build, Finding, Night, Regression, Run

TURNS = 2
MOST_TURNS = 3
MOST_FAILURES = 4
MOST_JOBS = 2 * MOST_TURNS + MOST_FAILURES

_Turns = tuple[list[Reading], list[Reading]]
NIGHTS_TO_AGREE = 2
MOST_JOBS_ON_A_BUILD = 2


def confirm(regression: Regression, night: Night | None) -> bool:
    """Decide the undecided findings, or else queue the old or the new build's next turn and return True."""
    if not (findings := list(regression.findings.filter(is_confirmed=None))):
        return False
    builds = regression.last_before, regression.first_after
    runs = reruns.runs_of(regression, Run.Purpose.CONFIRM)
    found = readings(
        Run.objects.filter(pk__in=[run.pk for run in runs]), {each.case_key for each in findings}
    )
    cases = by_case(found)
    turns = {finding: _turns(regression, cases.get(finding.case_key, [])) for finding in findings}
    old_count, new_count = (min(len(each[side]) for each in turns.values()) for side in (0, 1))
    done = min(old_count, new_count)
    if done >= MOST_TURNS or (done >= TURNS and not any(_is_close(each, *turns[each]) for each in findings)):
        for finding in findings:
            _decide(finding, *turns[finding])
        _conclude(regression)
        return False

    failed = reruns.in_vain(runs, found)
    if len(failed) >= MOST_FAILURES or len(runs) >= MOST_JOBS:
        cause = reruns.describe_failure(failed[-1]) if failed else "the testbed kept changing"
        raise NeedsOperator(
            f"It was not settled in {counted(len(runs), 'job')}: {cause}. An operator can try again."
        )
    for build in builds:
        if reason := reruns.why_not(build, after_job=regression.tries_after):
            raise NeedsOperator(f"It cannot be measured again: {reason}.")
    build = builds[old_count > new_count]
    reruns.queue(regression, night, build, Run.Purpose.CONFIRM, findings, failed)
    update(regression, message=f"Measuring {build} again.")
    return True


def _turns(regression: Regression, of_case: list[Reading]) -> _Turns:
    """Only those in the latest set-up."""
    latest = max(of_case, key=lambda each: each.run.pk, default=None)
    alike = [each for each in of_case if latest and each.setup == latest.setup]
    return (
        [each for each in alike if each.build == regression.last_before],
        [each for each in alike if each.build == regression.first_after],
    )


def _strays(finding: Finding, old: list[Reading], new: list[Reading]) -> list[Reading]:
    """The runs that are not clearly at their own build's level."""
    sides = [*((each, "before") for each in old), *((each, "after") for each in new)]
    return [each for each, side in sides if levels.side_of(finding, each) != side]


def _is_close(finding: Finding, old: list[Reading], new: list[Reading]) -> bool:
    """Not shown, though at most one run speaks against it. That is worth another turn."""
    return len(_strays(finding, old, new)) <= 1 and not levels.measure_again(copy(finding), old, new)


def _decide(finding: Finding, old: list[Reading], new: list[Reading]) -> None:
    strays = _strays(finding, old, new)
    if len(strays) == 1 and min(len(old), len(new)) >= MOST_TURNS:
        # A case can fail by accident, but not work by accident.
        stray = None if finding.metric == WORKS and is_usable(strays[0].result) else strays[0]
        old, new = ([each for each in side if each is not stray] for side in (old, new))
    finding.is_confirmed = levels.measure_again(finding, old, new)
    if not finding.is_confirmed and finding.metric != WORKS:
        finding.lab_moved = all(levels.side_of(finding, each) == "after" for each in old)
    finding.save()


def _conclude(regression: Regression) -> None:
    if regression.state == State.CONFIRMED:
        update(regression, message="")
    elif regression.findings.filter(is_confirmed=True).exists():
        update(regression, state=State.CONFIRMED, confirmed_at=timezone.now(), message="")
    else:
        message = "Measured again in turn, the two builds did not differ beyond doubt."
        update(regression, state=State.NOT_REPRODUCED, ended_at=timezone.now(), message=message)


def look_for_fix(regression: Regression, night: Night | None) -> bool:
    """Mark it fixed, or queue a second look at a build that seems to fix it and return True."""
    findings = list(regression.findings.filter(is_confirmed=True))
    since = _builds_since(regression)
    measured = Run.objects.filter(build__in=since[1:], job__job_results__isnull=False)
    recent = set(measured.values_list("build", flat=True))
    if regression.is_improvement or not recent:
        return False
    builds = [since[0], *[build for build in since if build.pk in recent][-MOST_BUILDS:]]
    found = readings(Run.objects.filter(build__in=builds), {each.case_key for each in findings})
    cases = by_case(found)
    own = readings(
        Run.objects.filter(job__job_results__result__in=[each.result_after_id for each in findings])
    )
    setups = {each.result.pk: each.setup for each in own}
    sides = {
        each: levels.sides_since(each, cases.get(each.case_key, []), setups.get(each.result_after_id))
        for each in findings
    }

    back: list[Run] = []
    for run in dict.fromkeys(each.run for each in found if each.build != since[0]):
        if any(sides[each].get(run.pk) == "after" for each in levels.deciding(findings)):
            back = []
        elif all(sides[each].get(run.pk) == "before" for each in levels.deciding(findings)):
            back.append(run)
        if len({each.night_id for each in back}) >= NIGHTS_TO_AGREE:
            update(regression, state=State.FIXED, fixed_in=back[0].build, ended_at=timezone.now(), message="")
            return False
    if not (back and (build := back[-1].build)):
        if regression.awaits == Regression.Awaited.SECOND_NIGHT:
            update(regression, message="")
        return False

    message = f"{back[0].build} seems to fix it. A second night must agree."
    update(regression, message=message, awaits=Regression.Awaited.SECOND_NIGHT)
    runs = [run for run in reruns.runs_of(regression, Run.Purpose.CONFIRM) if run.build == build]
    if (
        not night
        or night.pk == back[-1].night_id
        or len(runs) >= MOST_JOBS_ON_A_BUILD
        or reruns.why_not(build)
    ):
        return False
    reruns.queue(regression, night, build, Run.Purpose.CONFIRM, findings)
    return True


def _builds_since(regression: Regression) -> list[Build]:
    """From its first build on. A series that had branched off by then never had it, and so cannot fix it."""
    first = regression.first_after
    line = builds_of(regression.subscription, line_of(first.version))
    older = {series_of(build.version) for build in line if build.pk < first.pk} - {series_of(first.version)}
    return [build for build in line[line.index(first) :] if series_of(build.version) not in older]
