"""Each study's charts, from its stored results."""

from collections.abc import Callable
from dataclasses import replace

from backend.bench.units import format_rate
from backend.common.charts import Chart, Group, Point, senders_remark
from backend.public.studies import grids
from backend.public.studies.stored import Stored, factorial_sections

_AXIS = "Throughput (Mbit/s)"


def against_size(stored: list[Stored]) -> list[Chart]:
    """A full-size run has no place on the axis, since its size was not published."""
    sized = [each for each in reversed(stored) if each.result.payload_bytes]
    groups = _groups(sized, lambda each: replace(_point(each), x=each.result.payload_bytes))
    return [Chart("lines", f"Throughput against segment size{_remark(sized)}", _AXIS, groups[::-1])]


def by_direction(stored: list[Stored]) -> list[Chart]:
    charts = []
    for size in dict.fromkeys(grids.size_name(each.result) for each in stored):
        own = [each for each in stored if grids.size_name(each.result) == size]
        groups = _groups(
            own,
            lambda each: replace(_point(each, each.result.direction or ""), direction=each.result.direction),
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
            Point(rate / 1e6, f"about {format_rate(rate)}", name) for name, rate in rates.items() if rate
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


def _point(stored: Stored, name: str = "") -> Point:
    if stored.rate_bps is None:
        return Point(None, f"failed, at {format_rate(stored.result.throughput_bps or 0)}", name)
    text = "at least " * stored.is_lower_bound + format_rate(stored.rate_bps)
    return Point(stored.rate_bps / 1e6, text, name, is_lower_bound=stored.is_lower_bound)


def _groups(stored: list[Stored], point: Callable[[Stored], Point]) -> list[Group]:
    series: dict[tuple[str, str], list[Point]] = {}
    for each in stored:
        series.setdefault((each.series, each.result.tunnel), []).append(point(each))
    return [Group(*key, points) for key, points in series.items()]
