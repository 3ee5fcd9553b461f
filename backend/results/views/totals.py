"""What a result's page works out from its trials and its load."""

from dataclasses import dataclass
from typing import Any, get_args

from backend.bench.devices.testbeds import Place
from backend.bench.measure.bottlenecks import describe_bottleneck
from backend.bench.readers.kernel import MAX_CORES
from backend.bench.results.metrics import CoreLoad, rates_are_lower_bounds
from backend.bench.results.reports import Result, Trial, is_usable

_PARTS = ("usr", "sys", "softirq")


@dataclass(frozen=True)
class Total:
    """Over the trials that counted it, which may be fewer than all."""

    count: int
    trial_count: int


@dataclass(frozen=True)
class Slice:
    part: str
    start_percent: float
    percent: float


def result_totals(result: Result) -> dict[str, Any]:
    good = [trial for trial in result.trials if trial.status == "ok"]
    places: tuple[Place, ...] = get_args(Place)
    return {
        "bottleneck": describe_bottleneck(result.bottleneck) if is_usable(result) else None,
        "is_lower_bound": is_usable(result) and rates_are_lower_bounds(result),
        "has_more_figures": bool(result.trials) or _has_more_figures(result),
        "retransmits": _total(good, "retransmits"),
        # These may be why a trial failed.
        "tunnel_drops": _total(result.trials, "tunnel_drops"),
        "reconnections": _total(result.trials, "reconnections"),
        "working_mtu": min((trial.working_mtu for trial in result.trials if trial.working_mtu), default=None),
        "cipher_share_percent": _cipher_share_percent(result),
        "loads": [
            (place, load, [(core, _slices(core)) for core in load.cores[:MAX_CORES]])
            for place in places
            if (load := result.load.get(place))
        ],
        "devices": [(place, device) for place in places if (device := result.conditions.devices.get(place))],
    }


def _has_more_figures(result: Result) -> bool:
    figures = ("packet_rate_pps", "link_utilisation_percent", "overhead_bytes", "jitter_ms", "loss_percent")
    values = [getattr(result, name) for name in (*figures, "rtt_ms", "cipher_speed_bps")]
    return any(each is not None for each in [*values, result.conditions.idle_rtt_ms])


def _total(trials: list[Trial], name: str) -> Total | None:
    counts = [count for trial in trials if (count := getattr(trial, name)) is not None]
    return Total(sum(counts), len(counts)) if counts else None


def _cipher_share_percent(result: Result) -> float | None:
    if is_usable(result) and result.throughput_bps is not None and result.cipher_speed_bps:
        return 100 * result.throughput_bps / result.cipher_speed_bps
    return None


def _slices(core: CoreLoad) -> list[Slice]:
    """Busy time that no known part accounts for is `other`."""
    slices, start = [], 0.0
    for part in _PARTS:
        if percent := getattr(core, f"{part}_percent"):
            slices.append(Slice(part, start, percent))
            start = round(start + percent, 2)
    if core.busy_percent > start:
        slices.append(Slice("other", start, round(core.busy_percent - start, 2)))
    return slices
