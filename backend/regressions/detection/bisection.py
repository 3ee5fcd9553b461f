"""Narrows a confirmed regression to the first build that has it.

Each step works the range out anew from every reading in it, so a second measurement can overturn a first.
"""

from collections import Counter
from collections.abc import Sequence

from backend.bench.openwrt.versions import line_of
from backend.regressions.detection import levels, reruns
from backend.regressions.detection.levels import Side
from backend.regressions.detection.readings import Reading, builds_of, leading_to, readings
from backend.regressions.detection.states import update
from backend.regressions.models import Build, Finding, Night, Regression, Run

FAILURES_TO_SKIP = 2
RUNS_TO_AGREE = 2


class _Evidence:
    """The readings from the builds between which it was confirmed, in the set-up in which it was."""

    def __init__(self, regression: Regression, findings: list[Finding]) -> None:
        ends = {pk for each in findings for pk in (each.result_before_id, each.result_after_id)}
        line = builds_of(regression.subscription, line_of(regression.first_after.version))
        measured = Build.objects.filter(runs__job__job_results__result__in=ends)
        places = [line.index(build) for build in measured]
        ancestors = leading_to(line[max(places)], line)
        later = line[min(places) + 1 : max(places) + 1]
        self.builds = [line[min(places)], *(build for build in later if build in ancestors)]
        self.every = readings(Run.objects.filter(build__in=self.builds), {each.case_key for each in findings})
        self.setups = {(each.case_key, each.setup) for each in self.every if each.result.pk in ends}
        self.findings = levels.deciding(findings)

    def is_comparable(self, reading: Reading) -> bool:
        return (reading.case_key, reading.setup) in self.setups

    def of(self, finding: Finding, build: Build) -> list[Reading]:
        own = [each for each in self.every if each.build == build and each.case_key == finding.case_key]
        return list(filter(self.is_comparable, own))

    def runs(self, build: Build) -> int:
        return max(len(self.of(finding, build)) for finding in self.findings)

    def votes(self, finding: Finding, build: Build) -> Counter[Side | None]:
        return Counter(levels.side_of(finding, each) for each in self.of(finding, build))

    def finding_side(self, finding: Finding, build: Build) -> Side | None:
        votes = self.votes(finding, build)
        if votes["before"] == votes["after"]:
            return None
        return "before" if votes["before"] > votes["after"] else "after"

    def sides(self, build: Build) -> set[Side]:
        return {side for finding in self.findings if (side := self.finding_side(finding, build))}

    def is_tied(self, build: Build) -> bool:
        votes = (self.votes(each, build) for each in self.findings)
        return any(each["before"] == each["after"] > 0 for each in votes)

    def agreed(self, build: Build, side: Side) -> set[str]:
        return {each.case_key for each in self.findings if self.votes(each, build)[side] >= RUNS_TO_AGREE}


def bisect(regression: Regression, night: Night | None) -> bool:
    """Narrow the range, and queue the next build and return True, or else end."""
    if regression.is_bisected:
        return False
    findings = list(regression.findings.filter(is_confirmed=True))
    evidence = _Evidence(regression, findings)
    builds = evidence.builds
    if _split(regression, findings, evidence):
        return bisect(regression, night)
    inner = range(1, len(builds) - 1)
    high = next((at for at in inner if evidence.sides(builds[at]) == {"after"}), len(builds) - 1)
    low = max((at for at in inner if at < high and evidence.sides(builds[at]) == {"before"}), default=0)
    update(regression, last_before=builds[low], first_after=builds[high])

    runs = reruns.runs_of(regression, Run.Purpose.BISECT)
    failed = reruns.in_vain(runs, evidence.every)

    def may_try(build: Build) -> bool:
        tries = [run for run in runs if run.build == build]
        faults = sum(run in failed for run in tries)
        if faults >= FAILURES_TO_SKIP or len(tries) - faults >= RUNS_TO_AGREE + evidence.is_tied(build):
            return False
        return not reruns.why_not(build, after_job=regression.tries_after)

    between = builds[low + 1 : high]
    open_builds = list(filter(may_try, between))
    regression.skipped.set(set(between) - set(open_builds))
    last = [each for each in evidence.every if runs and each.run == runs[-1]]
    if last and not any(map(evidence.is_comparable, last)):
        regression.skipped.set(between)
        message = "The testbed has changed since it was confirmed, so bisecting stopped."
        _end(regression, findings, evidence, message)
        return False

    # A stray run sends the search to its own build, so neither end stands on one run alone.
    ends = [builds[at] for at in (low, high) if at in inner and evidence.runs(builds[at]) < RUNS_TO_AGREE]
    if not (wanted := open_builds or list(filter(may_try, ends))):
        _end(regression, findings, evidence, "")
        return False
    # The build that was tried last needs no flash.
    build = next((each for each in wanted if runs and each == runs[-1].build), wanted[len(wanted) // 2])
    reruns.queue(regression, night, build, Run.Purpose.BISECT, findings, failed)
    update(regression, message=f"Bisecting: measuring {build}.")
    return True


def _split(regression: Regression, findings: list[Finding], evidence: _Evidence) -> bool:
    """A build that has twice shown one case's change and not another's lies between two causes."""
    for build in evidence.builds[1:-1]:
        before, after = evidence.agreed(build, "before"), evidence.agreed(build, "after")
        if not (after and before - after):
            continue
        later = Regression.objects.create(
            subscription=regression.subscription,
            model_id=regression.model_id,
            virtual=regression.virtual,
            is_improvement=regression.is_improvement,
            state=regression.state,
            confirmed_at=regression.confirmed_at,
            last_before=build,
            first_after=evidence.builds[-1],
        )
        keys = {each.case_key for each in findings if evidence.finding_side(each, build) == "before"}
        regression.findings.filter(case_key__in=keys - after).update(regression=later)
        return True
    return False


def _end(regression: Regression, findings: Sequence[Finding], evidence: _Evidence, message: str) -> None:
    """The findings come to speak of the two builds that are named, so that what else differs between them is right."""
    ends = regression.last_before, regression.first_after
    for finding in findings if ends != (evidence.builds[0], evidence.builds[-1]) else []:
        old = [each for each in evidence.of(finding, ends[0]) if levels.side_of(finding, each) != "after"]
        new = [each for each in evidence.of(finding, ends[1]) if levels.side_of(finding, each) != "before"]
        if levels.measure_again(finding, old, new):
            finding.save()
    update(regression, is_bisected=True, message=message)
