"""A comparison's charts, each with a table of the same figures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from backend.bench.units import format_percent
from backend.common.charts import Chart, Group, Point, senders_remark
from backend.common.tables import Column, Table
from backend.public.compare.comparison import Comparison, Row
from backend.public.compare.confounders import PART_OF, Confounder, confounders
from backend.public.compare.figures import (
    LATENCY,
    STATED_IDLE_LATENCY,
    Figure,
    Metric,
    credits_of,
)
from backend.public.compare.history import History
from backend.public.compare.jobs import Pair
from backend.public.compare.rows import cases_of, with_builds
from backend.public.compare.setups import Workload
from backend.public.compare.stored import BY_SIZE, term_id
from backend.public.compare.tables import figure_columns, figure_values, note

# One submitter's own interval is at 95%. One that spans a few submitters' votes has no exact level.
WHISKERS = "interval"
MOST_POINTS = 64
_CPU_PARTS = ("usr", "sys", "softirq", "other")


@dataclass(frozen=True)
class Panel:
    chart: Chart
    table: Table
    remark: str = ""
    confounders: Sequence[Confounder] = ()
    """Where it shows other results than the comparison's own."""

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self.table.columns if column.title]

    @property
    def cells(self) -> list[list[str | None]]:
        columns = [column for column in self.table.columns if column.title]
        return [
            [None if row[each.key] is None else each.word(row[each.key]) for each in columns]
            for row in self.table.rows
        ]


def point(figure: Figure, **fields: Any) -> Point:
    found, size = figure.standing, figure.metric.axis_unit_size
    low, high = (None if each is None else each / size for each in (found.low, found.high))
    return Point(
        found.median / size, figure.text, low=low, high=high, is_lower_bound=found.is_lower_bound, **fields
    )


def bars(comparison: Comparison) -> Chart:
    groups = [
        Group(row.label, row.setup.tunnel, [point(row.figure, notes=_notes(row))]) for row in comparison.rows
    ]
    title = (
        f"{comparison.metric.title}: {comparison.description}{_remark(row.figure for row in comparison.rows)}"
    )
    credit = "; ".join(comparison.credits)
    return Chart("bars", title, comparison.metric.axis, groups, whiskers=WHISKERS, credit=credit)


def panels(comparison: Comparison, *, in_full: bool = False) -> list[Panel]:
    """Those for which there are figures."""
    if not (workload := comparison.workload):
        return []
    rows, varying, known = comparison.rows, PART_OF[comparison.vary], comparison.workloads
    sizes = {pk for pk, each in known.items() if each.at_any_size == workload.at_any_size}
    twins = {pk for pk, each in known.items() if _is_idle_twin(each, workload)}
    cases = cases_of([row.of for row in rows], sizes | twins)
    pings = {known[each.workload_id] for own in cases.values() for each in own if each.workload_id in twins}
    ping = min(pings, key=lambda each: (each.payload_bytes or 0, each.key), default=None)

    def figures(metric: Metric, of: Workload) -> list[tuple[Row, Figure]]:
        pk = term_id(of)
        found = [
            (row, each.figure(metric)) for row in rows for each in cases[row.key] if each.workload_id == pk
        ]
        return with_builds(comparison, [(row, figure) for row, figure in found if figure])

    def by_size(metric: Metric) -> Panel | None:
        lines = [
            (
                row,
                sorted(
                    (
                        pair
                        for each in cases[row.key]
                        if each.workload_id in sizes
                        for pair in each.by_size(metric)
                    ),
                    key=itemgetter(0),
                ),
            )
            for row in rows
        ]
        return _by_size(comparison, [each for each in lines if each[1]], workload, metric, in_full)

    found = [
        *map(by_size, BY_SIZE),
        _cpu(rows, workload),
        comparison.metric is not LATENCY
        and _latency("loaded-latency", f"under load: {workload.label}", figures(LATENCY, workload), varying),
        ping
        and ping != workload
        and _latency("idle-latency", f"when idle: {ping.label}", figures(LATENCY, ping), varying),
        not ping
        and _latency(
            "idle-latency", f"when idle: {workload.topology}", figures(STATED_IDLE_LATENCY, workload), varying
        ),
    ]
    return [each for each in found if isinstance(each, Panel)]


def firmware_line(comparison: Comparison) -> Chart:
    """Without a baseline from another page, which would pass for the neighbour of this page's builds."""
    rows, metric = comparison.own_rows, comparison.metric
    points = [point(row.figure, x=place) for place, row in enumerate(rows)]
    line = Group(rows[0].setup.label, rows[0].setup.tunnel, points)
    about = comparison.description + _remark(row.figure for row in rows)
    return _over_builds(metric, about, [line], [row.label for row in rows], comparison.credits)


def history_lines(history: History, model: str) -> Chart:
    places = {build: place for place, build in enumerate(history.builds)}
    lines = [
        Group(
            track.label,
            track.setup.tunnel,
            [point(step.figure, x=places[step.firmware_id]) for step in track.steps],
        )
        for track in history.tracks
    ]
    about = f"{model}; {history.workload.label}"
    about += _remark(step.figure for track in history.tracks for step in track.steps)
    return _over_builds(history.metric, about, lines, list(history.builds.values()), history.credits)


def _over_builds(
    metric: Metric, about: str, lines: list[Group], builds: list[str], names: list[str]
) -> Chart:
    title = f"{metric.title} by firmware: {about}"
    return Chart("lines", title, metric.axis, lines, "Firmware", builds, (), WHISKERS, "; ".join(names))


def _remark(figures: Iterable[Figure]) -> str:
    return senders_remark(each.is_senders for each in figures)


def _notes(row: Row) -> list[str]:
    return [f"{row.change.text} against the baseline ({row.change.uncertainty})"] if row.change else []


def _is_idle_twin(other: Workload, workload: Workload) -> bool:
    path = workload.virtual, workload.topology, workload.medium
    return other.traffic == "ping" and (other.virtual, other.topology, other.medium) == path


def _by_size(
    comparison: Comparison,
    every: list[tuple[Row, list[tuple[int, Figure]]]],
    workload: Workload,
    metric: Metric,
    in_full: bool,
) -> Panel | None:
    if not any(len(found) > 1 for _, found in every):
        return None
    shown = every if in_full else _within_most_points(every)
    lines = [
        Group(row.label, row.setup.tunnel, [point(figure, x=size) for size, figure in found])
        for row, found in shown
    ]
    cells = [
        {"name": row.label, "payload_bytes": size} | figure_values(figure)
        for row, found in shown
        for size, figure in found
    ]
    named = with_builds(comparison, [(row, figure) for row, found in shown for _, figure in found])
    figures = [(row.label, figure) for row, figure in named]
    is_partial = len(cells) < sum(len(found) for _, found in every)
    title, names = (
        f"{metric.title} against packet size: {workload.describe()}{_remark(each for _, each in figures)}",
        credits_of(each for _, each in figures),
    )
    others = confounders(figures, {*PART_OF[comparison.vary], "Payload size"})
    columns = [
        Column("name", "Of"),
        Column("payload_bytes", "Payload", "{} B".format),
        *figure_columns(metric),
    ]
    return Panel(
        Chart("lines", title, metric.axis, lines, whiskers=WHISKERS, credit="; ".join(names)),
        Table(f"{metric.name.replace('_', '-')}-by-size", columns, cells, note(title, names, others)),
        "To stay readable, it leaves out some rows or sizes. The exported table has all." * is_partial,
        others,
    )


def _within_most_points(
    lines: list[tuple[Row, list[tuple[int, Figure]]]],
) -> list[tuple[Row, list[tuple[int, Figure]]]]:
    """Whole lines, and those of several sizes before single points. A very long one is thinned out."""
    room, kept = MOST_POINTS, {}
    for row, found in sorted(lines, key=lambda line: len(line[1]) == 1):
        thinned = found[:: math.ceil(len(found) / MOST_POINTS)]
        if len(thinned) <= room:
            room -= len(thinned)
            kept[row.key] = thinned
    return [(row, kept[row.key]) for row, _ in lines if row.key in kept]


def _latency(name: str, when: str, found: list[tuple[Row, Figure]], varying: set[str]) -> Panel | None:
    if not found:
        return None
    title, names = f"Round trip {when}", credits_of(figure for _, figure in found)
    others = confounders([(row.label, figure) for row, figure in found], varying)
    groups = [Group(row.label, row.setup.tunnel, [point(figure)]) for row, figure in found]
    cells = [{"name": row.label} | figure_values(figure) for row, figure in found]
    return Panel(
        Chart("bars", title, LATENCY.axis, groups, whiskers=WHISKERS, credit="; ".join(names)),
        Table(name, [Column("name", "Of"), *figure_columns(LATENCY)], cells, note(title, names, others)),
        "Shorter is better.",
        others,
    )


def _cpu(rows: Sequence[Row], workload: Workload) -> Panel | None:
    groups, cells = [], []
    for row in rows:
        if not (cpu := row.figure.sources.cpu_percent):
            continue
        shares, busy = {part: cpu[part] for part in _CPU_PARTS[:-1]}, cpu["busy"] or 0
        shares["other"] = max(busy - sum(filter(None, shares.values())), 0)
        parts = [share or 0 for share in shares.values()]
        groups.append(Group(row.label, row.setup.tunnel, [Point(busy, f"{busy:.0f}% busy", parts=parts)]))
        totals = {"busy_percent": busy, "busiest_core_percent": cpu["busiest_core"]}
        cells.append(
            {"name": row.label} | {f"{part}_percent": each for part, each in shares.items()} | totals
        )
    if not groups:
        return None
    title, names = f"The router's CPU: {workload.label}", credits_of(row.figure for row in rows)
    titles = {part: part for part in _CPU_PARTS} | {"busy": "Busy", "busiest_core": "Busiest core"}
    columns = [Column(f"{key}_percent", each, format_percent) for key, each in titles.items()]
    return Panel(
        Chart(
            "stacks", title, "Share of all cores (%)", groups, part_names=_CPU_PARTS, credit="; ".join(names)
        ),
        Table("cpu", [Column("name", "Of"), *columns], cells, note(title, names)),
        "Of the result nearest to each median. One full core can be the limit while the others are idle.",
    )


def job_bars(pairs: Sequence[Pair], baseline: str, job: str) -> list[Chart]:
    """One for each metric, of the cases that both jobs measured."""
    groups: dict[Metric, list[Group]] = {}
    for pair in pairs:
        if pair.baseline and pair.figure:
            points = [point(pair.baseline, name=baseline), point(pair.figure, name=job)]
            group = Group(f"{pair.label}; {pair.workload.label}", pair.setup.tunnel, points)
            groups.setdefault(pair.figure.metric, []).append(group)
    return [Chart("bars", f"{each.title}: {baseline} and {job}", each.axis, groups[each]) for each in groups]
