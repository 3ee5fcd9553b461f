"""One finding's figure from build to build, with the change marked."""

from collections.abc import Iterator
from itertools import pairwise

from backend.bench.analysis.statistics import Repeats
from backend.bench.openwrt.versions import is_release, line_of
from backend.common.charts import Chart, Group, Mark, Point
from backend.common.tables import Column, Table
from backend.public.compare.charts import Panel
from backend.regressions.alerts.wording import UNITS, Line, Story, build_label, figure_text, is_bounded
from backend.regressions.detection.histories import Reading, history, leading_to, place_of, works
from backend.regressions.models import Build
from backend.results.naming import span

BUILDS_EACH_SIDE = 12


def history_panel(story: Story, line: Line) -> Panel:
    regression, finding, metric = story.regression, line.finding, line.measured_metric
    every = history(
        regression.subscription, line_of(regression.first_after.version), finding.case_key, finding.metric
    )
    first = regression.first_after
    ancestors = leading_to(first, [each.build for each in every])
    every = [each for each in every if each.build in ancestors or each.place > place_of(first)]
    change = _count_before(every, regression.first_after)
    shown = every[max(change - BUILDS_EACH_SIDE, 0) : change + BUILDS_EACH_SIDE]
    marks, unit = list(_marks(story, shown)), UNITS[metric]
    rows, points = [], []
    for place, reading in enumerate(shown):
        note = "; ".join(each.label for each in marks if each.x == place - 0.5)
        row = _row(reading, metric) | {"note": note}
        value, low, high = (None if each is None else each / unit.size for each in _figures(reading, metric))
        is_bound = is_bounded(metric, reading.result)
        rows.append(row)
        points.append(Point(value, str(row["figure"]), x=place, low=low, high=high, is_lower_bound=is_bound))
    title = f"{line.tunnel} {unit.noun} on {story.model}: {line.traffic}"
    labels = [
        each.build.version if is_release(each.build.version) else each.build.revision.partition("-")[0]
        for each in shown
    ]
    group = Group(line.tunnel, line.result.tunnel, points)
    columns = [
        Column("build", "Build"),
        Column("figure", unit.noun[0].upper() + unit.noun[1:]),
        Column("interval", "95% interval"),
        Column("note", "Note"),
        *map(Column, (metric, "low", "high", "virtual", "result_id")),
    ]
    return Panel(
        Chart("lines", title, unit.axis, [group], "Build", labels, credit=line.result.credit, marks=marks),
        Table("history", columns, rows, f"{title}. Results: {line.result.credit}."),
    )


def reading_text(reading: Reading, metric: str) -> str:
    if (mean := _figures(reading, metric)[0]) is None:
        return "no figure" if works(reading.result) else "fails"
    return figure_text(metric, mean, reading.result)


def _figures(reading: Reading, metric: str) -> tuple[float | None, float | None, float | None]:
    if not (trials := reading.values(metric)):
        return None, None, None
    found = Repeats(len(trials), reading.result.conditions.get("precision_percent")).estimate(trials)
    return found.mean, found.low, found.high


def _row(reading: Reading, metric: str) -> dict[str, object]:
    mean, low, high = _figures(reading, metric)
    return {
        "build": build_label(reading.build),
        "figure": reading_text(reading, metric),
        "interval": span(low, high, UNITS[metric].word),
        metric: mean,
        "low": low,
        "high": high,
        "virtual": reading.result.virtual,
        "result_id": str(reading.result.pk),
    }


def _marks(story: Story, shown: list[Reading]) -> Iterator[Mark]:
    """Each stands just before the first build that it applies to."""
    regression = story.regression
    label = "The change" if story.is_confirmed else "Unconfirmed change"
    for build, name in ((regression.first_after, label), (regression.fixed_in, "Fixed")):
        if build and (place := _count_before(shown, build)) < len(shown):
            yield Mark(place - 0.5, name)
    for place, (before, after) in enumerate(pairwise(shown)):
        if before.setup != after.setup:
            yield Mark(place + 0.5, "Testbed changed")


def _count_before(readings: list[Reading], build: Build) -> int:
    return sum(each.place < place_of(build) for each in readings)
