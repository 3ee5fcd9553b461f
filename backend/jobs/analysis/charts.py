"""The data of a job's charts. Which charts there are follows from the plan alone, so none moves as it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from backend.bench.grouping import grouped
from backend.bench.plans import Case, Traffic
from backend.bench.results.metrics import PACKET_RATE, rates_are_lower_bounds
from backend.bench.results.overheads import CaseResult
from backend.bench.results.reports import Summary, is_usable
from backend.bench.units import format_packet_rate, format_percent, format_rate, format_time, span
from backend.results.naming import is_insecure, limit

FEWEST_SIZES_FOR_A_LINE = 3

Chart = dict[str, Any]


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    applies_to: Callable[[Traffic], bool]
    read: Callable[[Summary], tuple[float | None, float | None, float | None]]
    """The mean and the ends of its interval."""
    word: Callable[[float], str]
    unit_size: float = 1
    is_capacity: bool = False
    """If so, a bottleneck outside the router makes it a lower bound."""


MEASURES = (
    Measure(
        "Throughput",
        "Mbit/s",
        lambda traffic: traffic.kind in ("tcp", "udp"),
        lambda result: (result.throughput_bps, result.throughput_low_bps, result.throughput_high_bps),
        format_rate,
        unit_size=1e6,
        is_capacity=True,
    ),
    Measure(
        "Packet rate",
        "packets/s",
        lambda traffic: traffic.kind == "udp-search",
        PACKET_RATE.estimate,
        format_packet_rate,
        is_capacity=True,
    ),
    Measure(
        "Round trip",
        "ms",
        lambda traffic: traffic.kind == "ping" or traffic.with_ping,
        lambda result: (result.rtt_ms, result.rtt_low_ms, result.rtt_high_ms),
        format_time,
    ),
    Measure(
        "Jitter",
        "ms",
        lambda traffic: traffic.kind == "udp",
        lambda result: (result.jitter_ms, None, None),
        format_time,
    ),
    Measure(
        "Loss",
        "%",
        lambda traffic: traffic.kind == "udp",
        lambda result: (result.loss_percent, None, None),
        format_percent,
    ),
)


def job_charts(rows: list[CaseResult], *, names_topology: bool, absence: str) -> list[Chart]:
    """`absence` stands beside a case without a result."""
    return [
        chart for measure in MEASURES for chart in _Plotter(measure, names_topology, absence).charts(rows)
    ]


@dataclass(frozen=True)
class _Plotter:
    measure: Measure
    names_topology: bool
    absence: str

    def charts(self, rows: list[CaseResult]) -> list[Chart]:
        rows = [row for row in rows if self.measure.applies_to(row.case.traffic)]
        sweeps = {
            traffic: own
            for traffic, own in grouped(rows, lambda row: _without_size(row.case)).items()
            if len({row.case.traffic.payload_bytes for row in own}) >= FEWEST_SIZES_FOR_A_LINE
        }
        rest = [row for row in rows if _without_size(row.case) not in sweeps]
        # Idle and loaded round trips are there to be compared. A set rate and a highest one are not.
        is_one_chart = self.measure.name == "Round trip"
        bars = grouped(rest, lambda row: "" if is_one_chart else row.case.traffic.protocol.upper())
        return [
            *(self._lines(traffic, own) for traffic, own in sweeps.items()),
            *(self._bars(protocol, own) for protocol, own in bars.items()),
        ]

    def _bars(self, protocol: str, rows: list[CaseResult]) -> Chart:
        kinds = list(dict.fromkeys(row.case.traffic for row in rows))
        groups = [
            self._setup(own[0].case) | {"bars": [self._bar(row, kinds) for row in own]}
            for own in grouped(rows, lambda row: row.case.setup).values()
        ]
        about = ", ".join(_shared_words(kinds)) if len(kinds) > 1 else str(kinds[0])
        if protocol and not about.startswith(protocol):
            about = ", ".join(filter(None, [protocol, about]))
        title = self.measure.name + (f": {about}" if about else "")
        return {"type": "bars", "title": title, "axis": self._axis, "groups": groups}

    def _bar(self, row: CaseResult, kinds: list[Traffic]) -> dict[str, Any]:
        traffic, shared = row.case.traffic, _shared_words(kinds)
        name = ", ".join(word for word in str(traffic).split(", ") if word not in shared)
        if len({each.protocol for each in kinds}) == 1:
            name = name.removeprefix(f"{traffic.protocol.upper()} ")
        return self._point(row) | {"name": name or _unspoken(traffic, kinds), "direction": traffic.direction}

    def _lines(self, traffic: Traffic, rows: list[CaseResult]) -> Chart:
        groups = []
        for own in grouped(rows, lambda row: row.case.setup).values():
            points = [self._point(row) | {"payload_bytes": size} for row in own if (size := _size(row))]
            points.sort(key=lambda point: point["payload_bytes"])
            groups.append(self._setup(own[0].case) | {"points": points})
        title = f"{self.measure.name} against payload: {traffic}"
        return {"type": "lines", "title": title, "axis": self._axis, "groups": groups}

    @property
    def _axis(self) -> str:
        return f"{self.measure.name} ({self.measure.unit})"

    def _setup(self, case: Case) -> dict[str, Any]:
        parts = [
            case.label,
            case.topology if self.names_topology else "",
            "insecure" if is_insecure(case) else "",
        ]
        return {"label": " · ".join(filter(None, parts)), "tunnel": case.tunnel}

    def _point(self, row: CaseResult) -> dict[str, Any]:
        measure, result = self.measure, row.result
        point = {"case": row.case.number, "traffic": str(row.case.traffic)}
        mean, low, high = measure.read(result) if result and is_usable(result) else (None, None, None)
        if result is None or mean is None:
            word = self.absence if result is None else "unknown" if is_usable(result) else result.status
            return point | {"value": None, "low": None, "high": None, "text": word, "notes": []}
        is_bound = measure.is_capacity and rates_are_lower_bounds(result)
        spread = span(low, high, measure.word)
        notes = [spread and f"95% interval: {spread}", limit(result)]
        if row.case.traffic.payload_bytes and result.payload_bytes is None:
            notes.append("The size is as asked for: what was really sent is unknown")
        return point | {
            "value": mean / measure.unit_size,
            "low": None if low is None else low / measure.unit_size,
            "high": None if high is None else high / measure.unit_size,
            "is_lower_bound": is_bound,
            "text": ("at least " if is_bound else "") + measure.word(mean),
            "notes": list(filter(None, notes)),
        }


def _size(row: CaseResult) -> int | None:
    """As really sent, where that is known."""
    return (row.result and row.result.payload_bytes) or row.case.traffic.payload_bytes


def _without_size(case: Case) -> Traffic:
    return case.traffic.model_copy(update={"payload_bytes": None})


def _unspoken(traffic: Traffic, kinds: list[Traffic]) -> str:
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
