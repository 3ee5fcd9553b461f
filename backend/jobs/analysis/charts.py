"""A job's charts. Which charts there are follows from the plan alone, so none moves as it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from backend.bench.grouping import grouped
from backend.bench.plans import Case, Traffic
from backend.bench.results.metrics import METRICS, RTT, Metric
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import is_usable
from backend.common.charts import Chart, Group, Point, axis_of
from backend.results.naming import is_insecure, limit

FEWEST_SIZES_FOR_A_LINE = 3


def job_charts(rows: list[CaseResult], *, names_topology: bool, absence: str) -> list[Chart]:
    """`absence` stands beside a case without a result."""
    return [
        chart
        for metric in METRICS.values()
        for chart in _Plotter(metric, names_topology, absence).charts(rows)
    ]


@dataclass(frozen=True)
class _Plotter:
    metric: Metric
    names_topology: bool
    absence: str

    def charts(self, rows: list[CaseResult]) -> list[Chart]:
        rows = [row for row in rows if self.metric.charted_for(row.case.traffic)]
        sweeps = {
            traffic: own
            for traffic, own in grouped(rows, lambda row: _without_size(row.case)).items()
            if len({row.case.traffic.payload_bytes for row in own}) >= FEWEST_SIZES_FOR_A_LINE
        }
        rest = [row for row in rows if _without_size(row.case) not in sweeps]
        # Idle and loaded round trips are there to be compared. A set rate and a highest one are not.
        bars = grouped(rest, lambda row: "" if self.metric is RTT else row.case.traffic.protocol.upper())
        return [
            *(self._lines(traffic, own) for traffic, own in sweeps.items()),
            *(self._bars(protocol, own) for protocol, own in bars.items()),
        ]

    def _bars(self, protocol: str, rows: list[CaseResult]) -> Chart:
        kinds = list(dict.fromkeys(row.case.traffic for row in rows))
        about = ", ".join(_shared_words(kinds)) if len(kinds) > 1 else str(kinds[0])
        if protocol and not about.startswith(protocol):
            about = ", ".join(filter(None, [protocol, about]))

        def bar(row: CaseResult) -> Point:
            traffic = row.case.traffic
            name = _bar_name(traffic, kinds)
            return self._point(row, name=name, caption=str(traffic), direction=traffic.direction)

        title = self.metric.label + (f": {about}" if about else "")
        return Chart("bars", title, axis_of(self.metric), self._groups(rows, bar))

    def _lines(self, traffic: Traffic, rows: list[CaseResult]) -> Chart:
        def point(row: CaseResult) -> Point | None:
            size = _size(row)
            return self._point(row, x=size, caption=f"{row.case.traffic}; payload {size} B") if size else None

        title = f"{self.metric.label} against payload: {traffic}"
        return Chart("lines", title, axis_of(self.metric), self._groups(rows, point))

    def _groups(self, rows: list[CaseResult], point: Callable[[CaseResult], Point | None]) -> list[Group]:
        groups = []
        for own in grouped(rows, lambda row: row.case.setup).values():
            case = own[0].case
            words = [case.label, case.topology * self.names_topology, "insecure" * is_insecure(case)]
            points = sorted(filter(None, map(point, own)), key=lambda each: each.x or 0)
            groups.append(Group(" · ".join(filter(None, words)), case.tunnel, points))
        return groups

    def _point(self, row: CaseResult, **fields: Any) -> Point:
        metric, result = self.metric, row.result
        if result is None:
            return Point(None, self.absence, **fields)
        if not is_usable(result) or metric.value(result) is None:
            return Point(None, "unknown" if is_usable(result) else result.status, **fields)
        interval = metric.interval_text(result)
        notes = [interval and f"95% interval: {interval}", limit(result)]
        if row.case.traffic.payload_bytes and result.payload_bytes is None:
            notes.append("The size is as asked for: what was really sent is unknown")
        fields["notes"] = list(filter(None, notes))
        return Point.of(metric, metric.estimate(result), metric.is_lower_bound(result), **fields)


def _size(row: CaseResult) -> int | None:
    """As really sent, where that is known."""
    return (row.result and row.result.payload_bytes) or row.case.traffic.payload_bytes


def _without_size(case: Case) -> Traffic:
    return case.traffic.model_copy(update={"payload_bytes": None})


def _bar_name(traffic: Traffic, kinds: list[Traffic]) -> str:
    shared = _shared_words(kinds)
    name = ", ".join(word for word in str(traffic).split(", ") if word not in shared)
    if len({each.protocol for each in kinds}) == 1:
        name = name.removeprefix(f"{traffic.protocol.upper()} ")
    return name or _default_words(traffic, kinds)


def _default_words(traffic: Traffic, kinds: list[Traffic]) -> str:
    """A default has no word in the traffic's name, yet it may be all that sets this one apart."""
    defaults = {
        "simultaneous": "one way",
        "streams": "1 stream",
        "payload_bytes": "full size" if traffic.kind in ("tcp", "udp") else "default size",
        "payload": "random",
        "with_ping": "no ping",
    }
    return ", ".join(
        word for name, word in defaults.items() if len({getattr(each, name) for each in kinds}) > 1
    )


def _shared_words(kinds: list[Traffic]) -> list[str]:
    first, *others = (str(each).split(", ") for each in kinds)
    return [word for word in first if all(word in other for other in others)]
