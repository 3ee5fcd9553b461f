"""How figures, set-ups and workloads are written into the derived tables, and read from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from django.db.models import QuerySet
from pydantic_core import from_json, to_json

from backend.bench.results.pools import Pool, pools_of
from backend.bench.results.standings import Standing
from backend.public.compare.figures import (
    METRICS,
    STATED_IDLE_LATENCY,
    Beside,
    Figure,
    Metric,
    Sample,
    Sources,
    sources_of,
)
from backend.public.compare.setups import Setup, Workload
from backend.public.models import CaseFigure
from backend.results.aggregates.tables import digest

BY_SIZE = tuple(each for each in METRICS if each.definition.is_capacity)


@lru_cache(maxsize=4096)
def term_id(term: Setup | Workload) -> int:
    """Equal terms have one id, even if one says 1500 where the other says 1500.0."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return [plain(each) for each in value]
        return int(value) if isinstance(value, int | float) and value % 1 == 0 else value

    return digest(plain(term))


@lru_cache(maxsize=4096)
def setup_from(text: str) -> Setup:
    tunnel, options, settings, *rest = from_json(text)
    return Setup._make([tunnel, tuple(map(tuple, options)), tuple(map(tuple, settings)), *rest])


@lru_cache(maxsize=4096)
def workload_from(text: str) -> Workload:
    return Workload(*from_json(text))


def case_details(samples: list[Sample], sizes: Sequence[list[Sample]]) -> tuple[dict[str, Pool[Sample]], str]:
    """The headlines and the details of a case. `sizes` are the samples of each point that it has in a chart by size."""
    places: dict[object, int] = {}
    sources: list[Sources] = []
    headlines: dict[str, Pool[Sample]] = {}

    def weigh(own: list[Sample], metrics: Iterable[Metric]) -> dict[str, tuple[Standing, int]]:
        found = {}
        for metric in metrics:
            if pools := pools_of(own, metric.key):
                # Most cases have one result, which is then the source of each metric.
                place = places.setdefault(own[0].id if len(own) == 1 else object(), len(places))
                if place == len(sources):
                    sources.append(sources_of(pools))
                found[metric.key] = pools[0].standing, place
                if own is samples and metric in METRICS:
                    headlines[metric.key] = pools[0]
        return found

    figures = weigh(samples, (*METRICS, STATED_IDLE_LATENCY))
    details = {
        "figures": figures,
        "sizes": [
            (own[0].circumstances.payload_bytes, None if own == samples else weigh(own, BY_SIZE))
            for own in sizes
        ],
        "sources": sources,
    }
    return headlines, to_json(details).decode()


@dataclass
class StoredCase:
    model_id: int
    firmware_id: int | None
    firmware_series: str
    setup_id: int
    workload_id: int
    category: str
    headlines: str
    details: str

    @cached_property
    def _parsed(self) -> Any:
        return from_json(self.details)

    @cached_property
    def merits(self) -> dict[str, int]:
        """By the name of each metric that it has."""
        return {name: merit for name, (merit, _) in from_json(self.headlines).items()}

    def figure(self, metric: Metric) -> Figure | None:
        return self._unpacked(metric, self._parsed["figures"])

    def by_size(self, metric: Metric) -> list[tuple[int, Figure]]:
        """Each size is with one of the cases that differ only in size, and has the results of all of them."""
        return [
            (size, figure)
            for size, own in self._parsed["sizes"]
            if (figure := self._unpacked(metric, self._parsed["figures"] if own is None else own))
        ]

    def _unpacked(self, metric: Metric, figures: dict[str, Any]) -> Figure | None:
        if metric.key not in figures:
            return None
        found, place = figures[metric.key]
        sources = Sources(*self._parsed["sources"][place])
        beside = [Beside(*each) for each in sources.beside]
        return Figure(metric, Standing(*found), sources._replace(beside=beside))


def stored_cases(rows: QuerySet[CaseFigure]) -> list[StoredCase]:
    return [StoredCase(*row) for row in rows.values_list(*StoredCase.__dataclass_fields__)]
