"""Each study's charts, from its stored results."""

from collections.abc import Callable
from typing import Any

from backend.bench.analysis.statistics import Estimate
from backend.bench.grouping import grouped
from backend.bench.results.metrics import THROUGHPUT
from backend.bench.units import format_rate
from backend.common.charts import Chart, Group, Point, axis_of, senders_remark
from backend.public.studies import grids
from backend.public.studies.conclusions import factorial_sections
from backend.public.studies.transcripts import Stored

_AXIS = axis_of(THROUGHPUT)


def against_size(stored: list[Stored]) -> list[Chart]:
    """A full-size run has no place on the axis, since its size was not published."""
    sized = [each for each in reversed(stored) if each.result.payload_bytes]
    groups = _groups(sized, lambda each: _point(each, x=each.result.payload_bytes))
    return [Chart("lines", f"Throughput against segment size{_remark(sized)}", _AXIS, groups[::-1])]


def by_direction(stored: list[Stored]) -> list[Chart]:
    charts = []
    for size, own in grouped(stored, lambda each: grids.size_name(each.result)).items():
        groups = _groups(
            own,
            lambda each: _point(each, each.result.direction or "", direction=each.result.direction),
        )
        charts.append(Chart("bars", f"Throughput with segments of {size}{_remark(own)}", _AXIS, groups))
    return charts


def variation(stored: list[Stored]) -> list[Chart]:
    charts = []
    for section in factorial_sections(stored)[:2]:
        if section.analysis:
            groups = [
                Group(
                    " \u00d7 ".join(each.factors),
                    "openvpn",
                    [Point(each.percent, f"{each.percent or 0:.2f}%")],
                )
                for each in section.analysis.effects[:6]
            ]
            charts.append(
                Chart("bars", f"{section.title}: the six largest effects", "Share of variation (%)", groups)
            )
    return charts


def beside_openssl(stored: list[Stored]) -> list[Chart]:
    groups = []
    for each in stored:
        rates = {"tunnel": each.rate_bps, "OpenSSL alone": each.result.cipher_speed_bps}
        points = [
            Point.of(THROUGHPUT, Estimate(rate), text=f"about {format_rate(rate)}", name=name)
            for name, rate in rates.items()
            if rate
        ]
        groups.append(Group(each.series, each.result.tunnel, points))
    return [Chart("bars", "OpenVPN beside its cipher alone", _AXIS, groups)]


def by_set_up(stored: list[Stored]) -> list[Chart]:
    groups = _groups(
        stored, lambda each: _point(each, grids.mtu_and_offload(each.result).removeprefix("Link "))
    )
    return [Chart("bars", f"Throughput between two virtual machines{_remark(stored)}", _AXIS, groups)]


def _remark(stored: list[Stored]) -> str:
    return senders_remark(each.result.measured_by == "sender" for each in stored)


def _point(stored: Stored, name: str = "", **fields: Any) -> Point:
    if stored.rate_bps is None:
        return Point(None, f"failed, at {format_rate(stored.result.throughput_bps or 0)}", name, **fields)
    return Point.of(THROUGHPUT, Estimate(stored.rate_bps), stored.is_lower_bound, name=name, **fields)


def _groups(stored: list[Stored], point: Callable[[Stored], Point]) -> list[Group]:
    series = grouped(stored, lambda each: (each.series, each.result.tunnel))
    return [Group(*key, list(map(point, own))) for key, own in series.items()]
