"""What a regression's page gives as evidence: its history, its runs, the baseline, and what else changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from django.db.models import Q
from django.utils.text import capfirst

from backend.bench.analysis import changes
from backend.bench.analysis.statistics import Estimate, Repeats
from backend.bench.grouping import grouped
from backend.bench.openwrt.versions import is_release, line_of
from backend.bench.plans import Case
from backend.bench.results.reports import is_usable
from backend.bench.tunnels import BASELINE
from backend.bench.units import format_percent, span
from backend.common.charts import Chart, Group, Mark, Panel, Point, axis_of
from backend.common.tables import Column, Table
from backend.inventory.models import Image
from backend.jobs.models import Job
from backend.public.compare.confounders import conditions_of
from backend.public.compare.figures import cpu_profile
from backend.regressions.alerts.summaries import FindingSummary, RegressionSummary, figure_text
from backend.regressions.detection.readings import Reading, case_of, history, key_of, leading_to, readings
from backend.regressions.detection.reruns import describe_failure
from backend.regressions.metrics import WATCHED, WORKS, noun
from backend.regressions.models import Build, Regression, Run
from backend.results.models import Result

BUILDS_EACH_SIDE = 12
_MOVED = "The baseline moved too, so look beyond the tunnel."
# These are named even where they did not change, since people will ask.
_USUAL_SUSPECTS = {
    "Router's kernel": "kernel",
    "Router's link offloads": "offloads",
    "Flow offloading": "flow offloading",
    "Packet steering": "packet steering",
    "Router's governor": "governor",
}
_CPU_PARTS = {
    "usr": "User",
    "sys": "System",
    "softirq": "Softirq",
    "busy": "Busy",
    "busiest_core": "Busiest core",
}


def history_panel(summary: RegressionSummary, line: FindingSummary) -> Panel:
    regression, finding, metric = summary.regression, line.finding, line.measured_metric
    first = regression.first_after
    every = history(regression.subscription, line_of(first.version), finding.case_key, finding.metric)
    ancestors = leading_to(first, [each.build for each in every])
    every = [each for each in every if each.build in ancestors or each.place > first.place]
    change = _count_before(every, regression.first_after)
    shown = every[max(change - BUILDS_EACH_SIDE, 0) : change + BUILDS_EACH_SIDE]
    marks, definition = list(_marks(summary, shown)), WATCHED[metric]
    rows, points = [], []
    for place, reading in enumerate(shown):
        estimate, text, result = _estimate(reading, metric), reading_text(reading, metric), reading.result
        points.append(Point.of(definition, estimate, definition.is_lower_bound(result), text=text, x=place))
        row = {
            "build": reading.build.label,
            "figure": text,
            "interval": span(estimate.low, estimate.high, definition.unit.format),
            "note": "; ".join(each.label for each in marks if each.x == place - 0.5),
            metric: estimate.mean,
            "virtual": result.virtual,
            "result_id": str(result.pk),
        }
        rows.append(row | estimate._asdict())
    title = f"{line.tunnel} {noun(metric)} on {summary.model}: {line.traffic}"
    labels = [
        each.build.version if is_release(each.build.version) else each.build.revision.partition("-")[0]
        for each in shown
    ]
    group = Group(line.tunnel, line.result.tunnel, points)
    columns = [
        Column("build", "Build"),
        Column("figure", capfirst(noun(metric))),
        Column("interval", "95% interval"),
        Column("note", "Note"),
        *map(Column, (metric, "low", "high", "virtual", "result_id")),
    ]
    credit = line.result.credit
    chart = Chart("lines", title, axis_of(definition), [group], "Build", labels, credit=credit, marks=marks)
    return Panel(chart, Table("history", columns, rows, f"{title}. Results: {credit}."))


def reading_text(reading: Reading, metric: str) -> str:
    if (mean := _estimate(reading, metric).mean) is None:
        return "no figure" if is_usable(reading.result) else "fails"
    return figure_text(metric, mean, reading.result)


def _estimate(reading: Reading, metric: str) -> Estimate:
    if not (trials := reading.values(metric)):
        return Estimate()
    return Repeats(len(trials), reading.result.conditions.get("precision_percent")).estimate(trials)


def _marks(summary: RegressionSummary, shown: list[Reading]) -> Iterator[Mark]:
    """Each stands just before the first build that it applies to."""
    regression = summary.regression
    label = "The change" if summary.is_confirmed else "Unconfirmed change"
    for build, name in ((regression.first_after, label), (regression.fixed_in, "Fixed")):
        if build and (place := _count_before(shown, build)) < len(shown):
            yield Mark(place - 0.5, name)
    for place, (before, after) in enumerate(pairwise(shown)):
        if before.setup != after.setup:
            yield Mark(place + 0.5, "Testbed changed")


def _count_before(readings: list[Reading], build: Build) -> int:
    return sum(each.place < build.place for each in readings)


class CheckingRun(NamedTuple):
    run: Run
    build: str
    outcome: str
    result: Result | None


def checking_runs(summary: RegressionSummary) -> list[CheckingRun]:
    """Each with its figure for the weightiest finding."""
    line, runs = summary.findings[0], summary.regression.runs.select_related("job", "build")
    measured = {each.run.pk: each for each in readings(runs, [line.finding.case_key])}
    found = []
    for run in runs:
        build = run.build.label if run.build else "The installed firmware"
        if reading := measured.get(run.pk):
            found.append(CheckingRun(run, build, reading_text(reading, line.measured_metric), reading.result))
        else:
            state = "not measured" if run.job.state == Job.State.FINISHED else run.job.state
            found.append(
                CheckingRun(run, build, describe_failure(run) if run.job.flash_failure else state, None)
            )
    return found


def baseline_sentence(summary: RegressionSummary) -> str:
    """For the weightiest finding."""
    line = summary.findings[0]
    finding, metric = line.finding, line.measured_metric
    if line.result.tunnel == BASELINE:
        return "The change is in the no-tunnel baseline itself, so it needs no tunnel to show."
    found = _baselines(summary.regression, case_of(line.result))
    keys = {each.case_key for each in found}
    for other in summary.standing_findings:
        if other.finding.case_key in keys and other.finding.metric in (metric, WORKS):
            return f"{_MOVED} {other}."
    if not (sides := _nearest(summary.regression, [each for each in found if each.values(metric)])):
        return "The no-tunnel baseline was not measured with this traffic both before and after the change."

    figures = " and ".join(_figure(side, metric) for side in sides)
    figures = f"With no tunnel, {noun(metric)} was {figures}."
    if all(WATCHED[metric].is_lower_bound(each.result) for side in sides for each in side):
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
    last, first = regression.last_before.place, regression.first_after.place
    fixed = regression.fixed_in and regression.fixed_in.place
    for latest in sorted(found, key=lambda each: each.run.pk, reverse=True):
        alike = [each for each in found if each.setup == latest.setup and not (fixed and each.place >= fixed)]
        old = max((each.place for each in alike if each.place <= last), default=None)
        new = min((each.place for each in alike if each.place >= first), default=None)
        if old and new:
            by_place = grouped(alike, lambda each: each.place)
            return by_place[old], by_place[new]
    return None


def _figure(side: list[Reading], metric: str) -> str:
    level = fmean(fmean(each.values(metric)) for each in side)
    return f"{figure_text(metric, level, side[-1].result)} on {side[-1].build.label}"


class Pair(NamedTuple):
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class Differences:
    between: str
    """While bisecting goes on, the results may be of builds further apart than those that the regression names."""
    conditions: list[Pair]
    packages: list[Pair]
    cpu: list[Pair]
    """The router's profile, as shares of all its cores."""
    same: list[str]
    unrecorded: list[str]


def differences(before: Result, after: Result) -> Differences:
    old, new = _conditions(before), _conditions(after)
    # A failed case records less, and what it lacks has not changed.
    recorded = [name for name in old if name in new and name != "Firmware"]
    conditions = [Pair(name, old[name], new[name]) for name in recorded if old[name] != new[name]]
    same = [word for name, word in _USUAL_SUSPECTS.items() if name in recorded and old[name] == new[name]]
    unrecorded = [word for name, word in _USUAL_SUSPECTS.items() if name not in recorded]
    packages, cpu = _packages(before, after), _cpu(before, after)
    if not packages:
        (unrecorded if packages is None else same).append("package versions")
    between = " and ".join(f"{each.firmware.version} {each.firmware.revision}" for each in (before, after))
    return Differences(
        between, conditions, packages or [], cpu, same, unrecorded + ["CPU profile"] * (not cpu)
    )


def _conditions(result: Result) -> dict[str, str]:
    kernel = result.firmware.kernel
    return conditions_of(result) | ({"Router's kernel": kernel} if kernel else {})


def _packages(*results: Result) -> list[Pair] | None:
    hashes = [each.firmware.image_sha256 for each in results]
    baked = dict(Image.objects.filter(sha256__in=hashes).values_list("sha256", "packages"))
    old, new = (each.firmware.packages or baked.get(each.firmware.image_sha256) for each in results)
    if not (old and new):
        return None
    pairs = (Pair(name, old.get(name, "absent"), new.get(name, "absent")) for name in sorted({*old, *new}))
    return [each for each in pairs if each.before != each.after]


def _cpu(*results: Result) -> list[Pair]:
    sides = [each.load.get("router", {}).get("cores") for each in results]
    if not all(sides):
        return []
    before, after = map(cpu_profile, sides)
    return [
        Pair(name, format_percent(round(old, 1)), format_percent(round(new, 1)))
        for part, name in _CPU_PARTS.items()
        if (old := before[part]) is not None and (new := after[part]) is not None
    ]
