"""Whether the same traffic with no tunnel moved too. If so, the cause is probably not in the tunnel."""

from statistics import fmean

from django.db.models import Q

from backend.bench.analysis import changes
from backend.bench.plans import Case
from backend.bench.tunnels import BASELINE
from backend.regressions.alerts.wording import UNITS, Story, build_label, figure_text, is_bounded
from backend.regressions.detection.histories import Reading, case_of, key_of, place_of, readings
from backend.regressions.models import Build, Finding, Regression, Run

_MOVED = "The baseline moved too, so look beyond the tunnel."


def baseline_sentence(story: Story) -> str:
    """For the weightiest finding."""
    line = story.lines[0]
    finding, metric = line.finding, line.measured_metric
    if line.result.tunnel == BASELINE:
        return "The change is in the no-tunnel baseline itself, so it needs no tunnel to show."
    found = _baselines(story.regression, case_of(line.result))
    keys = {each.case_key for each in found}
    for other in story.standing_lines:
        if other.finding.case_key in keys and other.finding.metric in (metric, Finding.Metric.WORKS):
            return f"{_MOVED} {other}."
    if not (sides := _nearest(story.regression, [each for each in found if each.values(metric)])):
        return "The no-tunnel baseline was not measured with this traffic both before and after the change."

    figures = " and ".join(_figure(side, metric) for side in sides)
    figures = f"With no tunnel, {UNITS[metric].noun} was {figures}."
    if all(is_bounded(metric, each.result) for side in sides for each in side):
        return f"The baseline is bound by the link or a test host, so it could hide a change. {figures}"
    old, new = ([each.values(metric) for each in side] for side in sides)
    if not (change := changes.confirm(old, new)):
        return f"The baseline did not clearly move. {figures}"
    if finding.metric == metric and (change.after > change.before) != (finding.after > finding.before):
        return f"The baseline moved the other way. {figures}"
    return f"{_MOVED} {figures}"


def _baselines(regression: Regression, case: Case) -> list[Reading]:
    """Bisecting may have measured only the suspect cases, so the builds from which it began count too."""
    builds = Build.objects.filter(
        Q(pk__in=[regression.last_before_id, regression.first_after_id]) | Q(runs__regression=regression)
    )
    plain = {"tunnel": BASELINE, "options": {}, "settings": case.settings.without("tunnel_")}
    return readings(Run.objects.filter(build__in=builds), [key_of(case.model_copy(update=plain))])


def _nearest(regression: Regression, found: list[Reading]) -> tuple[list[Reading], list[Reading]] | None:
    """The runs of the nearest build on each side, in the latest set-up that has both sides."""
    last, first = place_of(regression.last_before), place_of(regression.first_after)
    fixed = regression.fixed_in and place_of(regression.fixed_in)
    for latest in sorted(found, key=lambda each: each.run.pk, reverse=True):
        alike = [each for each in found if each.setup == latest.setup and not (fixed and each.place >= fixed)]
        old = max((each.place for each in alike if each.place <= last), default=None)
        new = min((each.place for each in alike if each.place >= first), default=None)
        if old and new:
            return [each for each in alike if each.place == old], [
                each for each in alike if each.place == new
            ]
    return None


def _figure(side: list[Reading], metric: str) -> str:
    level = fmean(fmean(each.values(metric)) for each in side)
    return f"{figure_text(metric, level, side[-1].result)} on {build_label(side[-1].build)}"
