"""What can be compared, and the one figure that equal results make."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic_core import from_json

from backend.bench.plans.sweeps import spell
from backend.bench.results import metrics
from backend.bench.results.categories import UNKNOWN
from backend.bench.results.pools import Pool, Provenance, pools_of
from backend.bench.results.standings import Standing, Vote
from backend.bench.units import counted, span
from backend.public.compare.setups import Circumstances, Setup, Workload
from backend.public.headlines import MOST_BESIDE

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*(each.name for each in metrics.COMPARED)]
Conditions = Mapping[str, Sequence[str]]
# A figure may stand on thousands of results. It names this many of them, of their credits and of their caveats.
MOST_NAMED = 20
# And this many values of one condition. `OTHER_VALUES` stands for the rest.
MOST_VALUES = 8
OTHER_VALUES = "others"
_OTHER_CAVEATS = "Further caveats are on the results' own pages."
_UNKNOWN = (UNKNOWN,)


class Sample(NamedTuple):
    """As much of a result as ranking and comparing it take."""

    id: str
    model_id: int
    firmware_id: int
    firmware_series: str
    firmware: str
    measured_at: datetime | None
    sort_date: datetime
    circumstances: Circumstances
    setup: Setup
    workload: Workload
    votes: Mapping[str, Vote]
    """By the key of each metric that it has."""
    provenance: Provenance
    conditions: Conditions
    credit: str
    origin: str
    evidence: str
    caveats: Sequence[tuple[str, str]]
    """Each with its code and its text."""
    is_senders: bool
    bottleneck: str | None
    router_cores: str | None
    """As JSON."""


@dataclass(frozen=True)
class Metric:
    definition: metrics.Metric
    key: str
    """Names its votes."""

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def title(self) -> str:
        return self.definition.label

    @property
    def unit(self) -> str:
        return self.definition.unit.suffix

    @property
    def word(self) -> Callable[[float], str]:
        return self.definition.unit.format

    def figure(self, samples: Iterable[Sample]) -> "Figure | None":
        """The samples must agree in set-up and workload. None if none of them has this metric."""
        pools = pools_of(samples, self.key)
        return Figure(self, pools[0].standing, sources_of(pools)) if pools else None


_BY_NAME = {each.name: Metric(each, each.name) for each in metrics.COMPARED}
METRICS = tuple(_BY_NAME.values())
THROUGHPUT, PACKET_RATE, LATENCY = (_BY_NAME[name] for name in ("throughput", "packet_rate", "latency"))
# The round trip with no load, which a published study may give beside a throughput.
STATED_IDLE_LATENCY = replace(LATENCY, key="stated_idle_latency")


def metrics_for(workload: Workload) -> Sequence[Metric]:
    """Its main one first."""
    return sorted(METRICS, key=lambda each: workload.traffic == "udp-search" and each is not PACKET_RATE)


class Beside(NamedTuple):
    """A figure that was not pooled with the one that is shown."""

    result_id: str
    median: float
    is_lower_bound: bool
    voters: int
    words: Sequence[str]
    """Its firmware, and how else it differs."""

    def text(self, word: Callable[[float], str]) -> str:
        people = [f"{self.voters} submitters"] * (self.voters > 1)
        return f"{'at least ' * self.is_lower_bound}{word(self.median)} ({', '.join([*self.words, *people])})"


class Sources(NamedTuple):
    """What the results of a figure say beside it. Each list starts with the result nearest to the median."""

    result_ids: Sequence[str]
    build_ids: Sequence[int]
    conditions: Conditions
    """Without the model and the firmware, whose names can be corrected."""
    credits: Sequence[str]
    credit_count: int
    caveats: Sequence[str]
    origins: Sequence[str]
    has_senders: bool
    cpu_percent: Mapping[str, float | None] | None
    beside: Sequence[Beside]


def sources_of(pools: Sequence[Pool[Sample]]) -> Sources:
    """Of the first pool."""
    key, median = pools[0].metric, pools[0].standing.median
    own = sorted(pools[0].described, key=lambda each: (abs(each.votes[key].value - median), each.id))
    samples = [*{each.id: each for each in [*own, *pools[0].members]}.values()]
    credits = list(dict.fromkeys(each.credit for each in samples))
    caveats = list(dict.fromkeys(text for each in own for _, text in each.caveats))
    cores = next((each.router_cores for each in own if each.router_cores), None)
    return Sources(
        [each.id for each in samples[:MOST_NAMED]],
        list(dict.fromkeys(each.firmware_id for each in samples))[: MOST_VALUES + 1],
        samples[0].conditions if len(samples) == 1 else _merged([each.conditions for each in samples]),
        credits[:MOST_NAMED],
        len(credits),
        caveats[:MOST_NAMED] + [_OTHER_CAVEATS] * (len(caveats) > MOST_NAMED),
        sorted({each.origin for each in samples}),
        any(each.is_senders for each in own),
        cpu_profile(from_json(cores)) if cores else None,
        [beside(each, pools[0]) for each in pools[1 : MOST_BESIDE + 1]],
    )


def beside(pool: Pool[Sample], headline: Pool[Sample]) -> Beside:
    found = pool.standing
    lead = next(each for each in pool.counted if each.votes[pool.metric].value == found.median)
    conflicts = [
        f"{name}: {value}"
        for name, value in pool.conditions.items()
        if headline.conditions.get(name, value) != value
    ]
    other = headline.counted[0]
    words = conflicts if lead.provenance.case == other.provenance.case else particulars(lead)
    if (cipher := lead.setup.cipher) not in (other.setup.cipher, *dict(lead.setup.options).values()):
        words.append(f"cipher {cipher}")
    return Beside(lead.id, found.median, found.is_lower_bound, found.voters, [lead.firmware, *words])


def particulars(sample: Sample) -> list[str]:
    """What tells its case from the others of its board, where that is not the usual."""
    size, streams = sample.workload.payload_bytes, sample.workload.streams or 1
    of_the_line = () if sample.workload.topology == "loopback" else ("sqm", "wan")
    changes = [
        spell(*each) for each in (*sample.setup.options, *sample.setup.settings) if each[0] not in of_the_line
    ]
    return [*changes, *[f"{size} B"] * bool(size), *[f"{streams} streams"] * (streams > 1)]


def _merged(each_ones: Sequence[Conditions]) -> Conditions:
    return {
        name: some_values(each.get(name, _UNKNOWN)[0] for each in each_ones)
        for name in dict.fromkeys(name for each in each_ones for name in each)
    }


def some_values(values: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(values))
    return distinct if len(distinct) <= MOST_VALUES else [*distinct[:MOST_VALUES], OTHER_VALUES]


def cpu_profile(cores: list[dict[str, Any]]) -> dict[str, float | None]:
    shares = {part: _mean_share(cores, part) for part in ("usr", "sys", "softirq", "busy")}
    return shares | {"busiest_core": max(core["busy_percent"] for core in cores)}


def _mean_share(cores: list[dict[str, Any]], part: str) -> float | None:
    shares = [core.get(f"{part}_percent") for core in cores]
    return None if None in shares else statistics.fmean([share or 0 for share in shares])


@dataclass(frozen=True)
class Figure:
    metric: Metric
    standing: Standing
    sources: Sources

    @property
    def text(self) -> str:
        return self.metric.definition.format(self.standing.median, self.standing.is_lower_bound)

    @property
    def interval(self) -> str:
        return span(self.standing.low, self.standing.high, self.metric.word)

    @property
    def provenance(self) -> str:
        results, voters, caveats = self.standing.results, self.standing.voters, len(self.sources.caveats)
        words = ["as the sender saw it"] * self.is_senders + [*self.sources.origins]
        words += [f"{results:,} results" + f" of {voters} submitters" * (voters > 1)] * (results > 1)
        return ", ".join(words + [counted(caveats, "caveat")] * bool(caveats))

    @property
    def result_id(self) -> str:
        return self.sources.result_ids[0]

    @property
    def caveats(self) -> list[str]:
        return list(self.sources.caveats)

    @property
    def beside(self) -> list[tuple[str, str]]:
        return [(each.result_id, each.text(self.metric.word)) for each in self.sources.beside]

    @property
    def is_senders(self) -> bool:
        return self.metric.definition.is_capacity and self.sources.has_senders

    def with_newer(self, newer: Iterable[tuple[str, "Figure"]]) -> "Figure":
        """Each with its firmware series."""
        beside = [
            Beside(
                each.result_id,
                each.standing.median,
                each.standing.is_lower_bound,
                each.standing.voters,
                [series],
            )
            for series, each in newer
        ]
        return replace(self, sources=self.sources._replace(beside=[*beside, *self.sources.beside]))

    def with_condition(self, name: str, values: Iterable[str]) -> "Figure":
        conditions = {name: some_values(values), **self.sources.conditions}
        return Figure(self.metric, self.standing, self.sources._replace(conditions=conditions))


def credits_of(figures: Iterable[Figure]) -> list[str]:
    sources = [each.sources for each in figures]
    names = sorted({name for each in sources for name in each.credits})
    most_of_one = max((each.credit_count for each in sources), default=0)
    if (others := max(len(names), most_of_one) - MOST_NAMED) <= 0:
        return names
    is_exact = len(sources) == 1 or most_of_one <= MOST_NAMED
    return [*names[:MOST_NAMED], f"and {'at least ' * (not is_exact)}{others:,} more"]
