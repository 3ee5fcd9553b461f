"""Notices that later builds are back on the old side of a confirmed regression."""

from django.utils import timezone

from backend.bench.openwrt.versions import line_of, series_of
from backend.regressions.detection import levels, reruns
from backend.regressions.detection.detector import MOST_BUILDS
from backend.regressions.detection.readings import builds_of, by_case, readings
from backend.regressions.detection.states import State, update
from backend.regressions.models import Build, Night, Regression, Run

NIGHTS_TO_AGREE = 2
MOST_JOBS_ON_A_BUILD = 2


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
