"""What can be compared, and the one figure that equal results make."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from backend.bench.bottlenecks import is_lower_bound
from backend.bench.standings import Standing, Vote, standing
from backend.bench.units import format_rate
from backend.config.formatting import format_packet_rate, format_time
from backend.config.naming import span
from backend.public.comparing.setups import Setup, Workload, setup_of, workload_of
from backend.results.models import Result, ResultQuerySet

MetricName = Literal["throughput", "packet_rate", "latency"]
KeyT = TypeVar("KeyT", bound=Hashable)
# UDP that arrives at the rate at which it was sent shows only that the router kept up.
KEPT_UP_SHARE = 0.98


class Sample(NamedTuple):
    result: Result
    setup: Setup
    workload: Workload


def samples_of(results: ResultQuerySet) -> list[Sample]:
    """Three queries. Prefetching reads each build's list of packages once, where a join would repeat it."""
    rows = results.usable().prefetch_related("model", "firmware")
    return [Sample(row, setup_of(row), workload_of(row)) for row in rows]


def grouped(samples: Iterable[Sample], key: Callable[[Sample], KeyT]) -> dict[KeyT, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return dict(groups)


@dataclass(frozen=True)
class Metric:
    name: MetricName
    title: str
    unit: str
    """As it ends the names of exported columns."""
    word: Callable[[float], str]
    axis: str
    axis_unit_size: float
    more: str
    less: str

    def vote(self, result: Result) -> Vote | None:
        if self.name == "latency":
            rtt_ms = result.rtt_ms
            return (
                None if rtt_ms is None else Vote(result.voter, rtt_ms, result.rtt_low_ms, result.rtt_high_ms)
            )
        rate_bps, low, high = result.throughput_bps, result.throughput_low_bps, result.throughput_high_bps
        is_bound = is_lower_bound(result.bottleneck) or _kept_up(result)
        if self.name == "throughput":
            return None if rate_bps is None else Vote(result.voter, rate_bps, low, high, is_bound)
        if (rate_pps := result.packet_rate_pps) is None:
            return None
        # Only datagrams are all of one size, which makes the throughput's interval the packet rate's too.
        if result.traffic == "tcp" or not rate_bps or low is None or high is None:
            return Vote(result.voter, rate_pps, is_lower_bound=is_bound)
        return Vote(result.voter, rate_pps, low * rate_pps / rate_bps, high * rate_pps / rate_bps, is_bound)

    def figure(self, samples: Iterable[Sample]) -> "Figure | None":
        """The samples must agree in set-up and workload. None if none of them has this metric."""
        votes = [(each.result, vote) for each in samples if (vote := self.vote(each.result))]
        if not votes:
            return None
        found = standing(vote for _, vote in votes)
        votes.sort(key=lambda pair: abs(pair[1].value - found.median))
        return Figure(self, found, [result for result, _ in votes])


THROUGHPUT = Metric(
    "throughput", "Throughput", "bps", format_rate, "Throughput (Mbit/s)", 1e6, "faster", "slower"
)
PACKET_RATE = Metric(
    "packet_rate", "Packet rate", "pps", format_packet_rate, "Packet rate (packets/s)", 1, "faster", "slower"
)
LATENCY = Metric(
    "latency", "Round trip", "ms", format_time, "Mean round trip (ms)", 1, "more delay", "less delay"
)


class _StatedIdleLatency(Metric):
    """The round trip with no load, which a published study may give beside a throughput."""

    def vote(self, result: Result) -> Vote | None:
        rtt_ms = result.conditions.get("idle_rtt_ms")
        return None if rtt_ms is None else Vote(result.voter, rtt_ms)


STATED_IDLE_LATENCY = _StatedIdleLatency(**vars(LATENCY))
METRICS: dict[str, Metric] = {each.name: each for each in (THROUGHPUT, PACKET_RATE, LATENCY)}


def metrics_of(samples: Sequence[Sample]) -> list[Metric]:
    """Those that any of them has, their main one first."""
    found = [metric for metric in METRICS.values() if any(metric.vote(each.result) for each in samples)]
    if PACKET_RATE in found and samples[0].workload.traffic == "udp-search":
        found.sort(key=lambda metric: metric is not PACKET_RATE)
    return found


@dataclass(frozen=True)
class Figure:
    metric: Metric
    standing: Standing
    results: Sequence[Result]
    """The one nearest to the median first."""

    @property
    def text(self) -> str:
        return "at least " * self.standing.is_lower_bound + self.metric.word(self.standing.median)

    @property
    def interval(self) -> str:
        return span(self.standing.low, self.standing.high, self.metric.word)

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat["text"] for each in self.results for caveat in each.caveats))

    @property
    def is_senders(self) -> bool:
        return self.metric.name != "latency" and any(each.measured_by == "sender" for each in self.results)

    @property
    def origins(self) -> list[str]:
        return sorted({each.origin for each in self.results})


def credits_of(figures: Iterable[Figure]) -> list[str]:
    return sorted({f"{each.credit} ({each.licence})" for figure in figures for each in figure.results})


def _kept_up(result: Result) -> bool:
    offered_bps = result.conditions.get("offered_bps") if result.traffic == "udp" else None
    return bool(offered_bps and (result.throughput_bps or 0) >= KEPT_UP_SHARE * offered_bps)
