"""Looks for what a newly measured build has changed, and opens regressions for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from backend.bench.analysis import changes
from backend.bench.analysis.changes import Change
from backend.bench.grouping import grouped
from backend.bench.openwrt.versions import line_of
from backend.bench.results.reports import is_usable
from backend.regressions.detection import levels
from backend.regressions.detection.readings import (
    Place,
    Reading,
    builds_of,
    by_case,
    leading_to,
    one_for_each_build,
    readings,
)
from backend.regressions.detection.states import State, start_afresh
from backend.regressions.metrics import WATCHED, WORKS
from backend.regressions.models import Build, Finding, Recheck, Regression, Run

MOST_BUILDS = 60


@dataclass(frozen=True)
class _Suspect:
    metric: str
    change: Change
    old: Reading
    new: Reading

    @property
    def is_improvement(self) -> bool:
        return levels.is_improvement(self.metric, self.change.before, self.change.after)


def detect(build: Build) -> None:
    """Against the builds before it in its line, whenever those were measured."""
    line = builds_of(build.subscription, line_of(build.version))
    measured = Run.objects.filter(build__in=line, job__job_results__isnull=False)
    wanted = {build.pk, *measured.values_list("build", flat=True)}
    line = [each for each in line if each.pk in wanted]
    at = line.index(build)
    if at == 0 and len(line) > 1:
        at = 1  # the next build has had nothing to be compared with until now
    build = line[at]
    line = leading_to(build, line)
    found = readings(Run.objects.filter(build__in=line[-MOST_BUILDS:]))
    stored = build.subscription.regressions.select_related("last_before", "first_after", "fixed_in")
    regressions = list(stored.filter(first_after__in=line).prefetch_related("findings").order_by("pk"))
    known = grouped((each for one in regressions for each in one.findings.all()), lambda each: each.case_key)
    suspects = []
    cases = {key: of_case for key, of_case in by_case(found).items() if of_case[-1].build == build}
    for key, of_case in cases.items():
        suspects += _suspects(of_case, known.get(key, []))
        _recheck_if_needed(of_case)
    for suspect in suspects:
        _file(suspect, regressions, cases[suspect.new.case_key])


def _suspects(of_case: list[Reading], known: list[Finding]) -> list[_Suspect]:
    alike = [each for each in of_case if each.setup == of_case[-1].setup]
    between: dict[tuple[Build, Build], dict[str, _Suspect]] = {}
    for metric in WATCHED:
        points = one_for_each_build(alike, metric)
        for suspect in _stops_or_starts(points) if metric == WORKS else _steps(points, metric, known):
            between.setdefault((suspect.old.build, suspect.new.build), {})[metric] = suspect
    kept = []
    for found in between.values():
        steps = {metric: each.change for metric, each in found.items()}
        telling = [found[metric] for metric in levels.without_mirrors(steps, of_case[0].case.traffic.kind)]
        kept += [each for each in telling if not any(_explains(finding, each, of_case) for finding in known)]
    return kept


def _stops_or_starts(points: list[Reading]) -> Iterator[_Suspect]:
    for old, new in pairwise(points[-2:]):
        if is_usable(old.result) != is_usable(new.result):
            change = levels.works_change(*old.values(WORKS), *new.values(WORKS))
            yield _Suspect(WORKS, change, old, new)


def _steps(points: list[Reading], metric: str, known: list[Finding]) -> Iterator[_Suspect]:
    stretches = _between_known_changes(points, known)
    for stretch in stretches:
        runs = [each.values(metric) for each in stretch]
        found = {change.run: change for change in changes.find_changes(runs)}
        if stretch is stretches[-1] and (latest := changes.suspect_latest(runs)):
            # A small step may stand out only on its second or third night.
            start = latest.run
            while start > 1 and changes.side_of(runs[start - 1], latest.before, latest.after) == "after":
                start -= 1
            found.setdefault(start, latest)
        for at, change in found.items():
            if levels.clears_floor(metric, change, stretch[at]):
                yield _Suspect(metric, change, stretch[at - 1], stretch[at])


def _between_known_changes(points: list[Reading], known: list[Finding]) -> list[list[Reading]]:
    """The detector never sees across one, so it cannot find it again a build to the left or right."""
    starts: list[Place] = []
    for finding in known:
        regression = finding.regression
        old, new = regression.last_before.place, regression.first_after.place
        if finding.lab_moved:
            starts.append(old)
        elif finding.is_confirmed is not False and finding.metric != WORKS:
            points = [each for each in points if not old < each.place < new]
            starts += [new, *([regression.fixed_in.place] if regression.fixed_in else [])]
    return list(grouped(points, lambda point: sum(start <= point.place for start in starts)).values())


def _explains(finding: Finding, suspect: _Suspect, of_case: Sequence[Reading]) -> bool:
    """Whether the suspect is this finding seen again, or its undoing."""
    regression = finding.regression
    if (finding.metric == WORKS) != (suspect.metric == WORKS):
        return False
    if regression.is_improvement == suspect.is_improvement:
        return _overlaps(regression, suspect)
    if regression.is_improvement or regression.state == State.ACCEPTED or finding.is_confirmed is False:
        return False
    if regression.fixed_in and regression.fixed_in.place <= suspect.old.place:
        return False
    later = [each for each in of_case if each.place >= regression.first_after.place]
    setup = next((each.setup for each in of_case if each.result.pk == finding.result_after_id), None)
    sides = levels.sides_since(finding, later, setup)
    return sides.get(suspect.old.run.pk) != "before" and sides.get(suspect.new.run.pk) == "before"


def _overlaps(regression: Regression, suspect: _Suspect) -> bool:
    return (
        regression.last_before.place < suspect.new.place and suspect.old.place < regression.first_after.place
    )


def _file(suspect: _Suspect, regressions: list[Regression], of_case: list[Reading]) -> None:
    old, new = suspect.old, suspect.new
    broken = {each.build for each in of_case if not is_usable(each.result) and suspect.metric != WORKS}
    for regression in regressions:
        is_alike = regression.is_improvement == suspect.is_improvement and _overlaps(regression, suspect)
        if is_alike and broken.isdisjoint([regression.last_before, regression.first_after]):
            break
    else:
        regression = Regression.objects.create(
            subscription=new.build.subscription,
            model=new.result.model,
            virtual=new.result.virtual,
            is_improvement=suspect.is_improvement,
            last_before=old.build,
            first_after=new.build,
        )
        regressions.append(regression)
    findings = Finding.objects.filter(regression=regression)
    if not findings.filter(case_key=new.case_key, metric=suspect.metric).exists():
        is_under_way = findings.filter(is_confirmed=None).exists()
        finding = Finding(regression=regression, case_key=new.case_key, metric=suspect.metric)
        levels.record(finding, suspect.change, old, new)
        finding.save()
        if not is_under_way and regression.state not in (State.ACCEPTED, State.FIXED):
            start_afresh(regression)


def _recheck_if_needed(of_case: list[Reading]) -> None:
    """Even with equal figures: a faster server can hide a slower build."""
    latest = of_case[-1]
    earlier = [each for each in of_case if each.build != latest.build]
    if earlier and all(each.setup != latest.setup for each in earlier if each.build == earlier[-1].build):
        Recheck.objects.get_or_create(later=latest.build, defaults={"earlier": earlier[-1].build})
