"""Charts for any page. Build one here, and show it with

    {% block head %}<script defer src="{% static 'dist/charts.js' %}"></script>{% endblock %}
    {% include "parts/chart.html" with chart=chart id="speed" %}

`Point.of` and `axis_of` take a metric's unit and wording from its definition.
Put a table of the same figures beside it: without JavaScript there is no chart.
In a browser test, `document.getElementById("speed").chart` is the Chart.js object, and each point of its
datasets has `value`, `low`, `high` and `text`.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from backend.bench.analysis.statistics import Estimate
from backend.bench.results.metrics import Metric
from backend.common.formatting import UNKNOWN
from backend.common.tables import Table


@dataclass(frozen=True)
class Point:
    """A bar, or a point on a line."""

    value: float | None
    """In the axis's unit."""
    text: str
    """As people read it, with its unit: "at least 94.2 Mbit/s"."""
    name: str = ""
    """Tells a bar from the others of its group."""
    caption: str = ""
    """Stands for the name in its tooltip, which has room for more."""
    x: float | None = None
    """On a line: the place along the axis, or the index into the chart's `x_labels`."""
    low: float | None = None
    high: float | None = None
    is_lower_bound: bool = False
    direction: str | None = None
    """A `download` bar is striped."""
    notes: Sequence[str] = ()
    parts: Sequence[float] = ()
    """Of a stacked bar, one for each of the chart's `part_names`. They add up to `value`."""

    @classmethod
    def of(cls, metric: Metric, estimate: Estimate, is_lower_bound: bool = False, **fields: Any) -> Self:
        """Without a mean there is only a text, which `fields` should give."""
        value, low, high = (None if each is None else each / metric.unit.size for each in estimate)
        if estimate.mean is not None:
            fields.setdefault("text", metric.format(estimate.mean, is_lower_bound))
        return cls(value, low=low, high=high, is_lower_bound=is_lower_bound, **fields)


@dataclass(frozen=True)
class Group:
    """Bars under one label, or one line. It takes its tunnel's colour."""

    label: str
    tunnel: str
    points: Sequence[Point]
    is_unconfirmed: bool = False
    """Anyone can send any figure for an unconfirmed model, so the axis is scaled to the other groups."""


@dataclass(frozen=True)
class Mark:
    """An upright line across a chart of lines."""

    x: float
    label: str


@dataclass(frozen=True)
class Chart:
    type: Literal["bars", "stacks", "lines"]
    title: str
    axis: str
    """The values' name and unit: "Throughput (Mbit/s)"."""
    groups: Sequence[Group]
    x_axis: str = "Payload of each packet (B)"
    x_labels: Sequence[str] = ()
    """Names at equal steps, such as firmware versions, in place of numbers."""
    part_names: Sequence[str] = ()
    """Up to four, such as usr, sys, softirq, other."""
    whiskers: str = "95% interval"
    credit: str = ""
    """Printed on the PNG."""
    marks: Sequence[Mark] = ()

    @property
    def json(self) -> str:
        return to_json(self)


@dataclass(frozen=True)
class Panel:
    """A chart with the table of its figures."""

    chart: Chart
    table: Table
    remark: str = ""

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self.table.columns if column.title]

    @property
    def cells(self) -> list[list[str]]:
        columns = [column for column in self.table.columns if column.title]
        return [
            [UNKNOWN if row[each.key] is None else each.word(row[each.key]) for each in columns]
            for row in self.table.rows
        ]


def to_json(charts: Chart | list[Chart]) -> str:
    return json.dumps(charts, default=vars)


def axis_of(metric: Metric) -> str:
    return f"{metric.label} ({metric.unit.symbol})"


def senders_remark(are_senders: Iterable[bool]) -> str:
    """For the end of a chart's title, which its PNG carries away from the page's caveats."""
    found = set(are_senders)
    if True not in found:
        return ""
    return " (partly as the sender saw it)" if False in found else " (as the sender saw it)"
