"""Charts for any page. Build one here, and show it with

    {% block head %}<script defer src="{% static 'dist/charts.js' %}"></script>{% endblock %}
    {% include "parts/chart.html" with chart=chart id="speed" %}

Values are in the axis's unit. Put a table of the same figures beside it: without JavaScript there is no chart.
In a browser test, `document.getElementById("speed").chart` is the Chart.js object, and each point of its
datasets has `value`, `low`, `high` and `text`.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Point:
    """A bar, or a point on a line."""

    value: float | None
    text: str
    """As people read it, with its unit: "at least 94.2 Mbit/s"."""
    name: str = ""
    """Tells a bar from the others of its group."""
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


@dataclass(frozen=True)
class Group:
    """Bars under one label, or one line. It takes its tunnel's colour."""

    label: str
    tunnel: str
    points: Sequence[Point]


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
        return json.dumps(self, default=vars)


def senders_remark(are_senders: Iterable[bool]) -> str:
    """For the end of a chart's title, which its PNG carries away from the page's caveats."""
    found = set(are_senders)
    if True not in found:
        return ""
    return " (partly as the sender saw it)" if False in found else " (as the sender saw it)"
