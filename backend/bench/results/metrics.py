"""The interval and the bound of each of a result's figures, which every page, table and chart reads here."""

from typing import Any, Protocol

from backend.bench.measure.bottlenecks import is_lower_bound

# UDP that arrives at the rate at which it was sent shows only that the router kept up.
KEPT_UP_SHARE = 0.98


class Rates(Protocol):
    """A result, from a report or stored."""

    @property
    def traffic(self) -> str: ...
    @property
    def bottleneck(self) -> str | None: ...
    @property
    def conditions(self) -> Any: ...
    @property
    def throughput_bps(self) -> float | None: ...
    @property
    def throughput_low_bps(self) -> float | None: ...
    @property
    def throughput_high_bps(self) -> float | None: ...
    @property
    def packet_rate_pps(self) -> float | None: ...


def rates_are_lower_bounds(result: Rates) -> bool:
    """If so, its throughput and its packet rate read "at least"."""
    offered_bps = dict(result.conditions).get("offered_bps") if result.traffic == "udp" else None
    kept_up = bool(offered_bps and (result.throughput_bps or 0) >= KEPT_UP_SHARE * offered_bps)
    return kept_up or is_lower_bound(result.bottleneck)


def packet_rate_interval(result: Rates) -> tuple[float | None, float | None]:
    """A packet rate is the throughput in full packets, so it has the same interval in another unit."""
    low, high = result.throughput_low_bps, result.throughput_high_bps
    if low is None or high is None or not result.throughput_bps or result.packet_rate_pps is None:
        return None, None
    packets_per_bit = result.packet_rate_pps / result.throughput_bps
    return low * packets_per_bit, high * packets_per_bit
