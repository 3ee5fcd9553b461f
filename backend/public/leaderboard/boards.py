"""Which results are ranked together, and the filters that leave some of them out. No database here.

A median cannot be put together from the medians of parts. So each set of results that some choice of filters
leaves has a figure of its own, noted with all the filters that its results pass. Among the sets that pass the
filters asked for, the largest is then exactly what those filters leave.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from backend.bench.grouping import grouped
from backend.bench.results.categories import Category
from backend.bench.results.conditions import CONDITIONS
from backend.bench.results.metrics import COMPARED
from backend.bench.schema import Scalar
from backend.public.compare.figures import Sample
from backend.public.compare.setups import fitness_of

ItemT = TypeVar("ItemT")
Values = tuple[Scalar | None, ...]

METRICS = {each.name: each for each in COMPARED}
_AT_A_SET_RATE = tuple(name for name, each in METRICS.items() if not each.is_capacity)
FILTERED_CONDITIONS = tuple(name for name, each in CONDITIONS.items() if each.filterable)
FILTERS = ("firmware_series", "origin", "payload_bytes", *FILTERED_CONDITIONS)
# What the finder can ask of a tunnel, as it was set up. Each is True or unknown.
ABILITIES = ("through_nat", "ipv6", "layer_2")


class Board(NamedTuple):
    """What all results in one ranking share."""

    category: Category
    virtual: bool
    tuned: bool
    offered_bps: float | None = None
    """Only for UDP at a set rate, whose latency depends on that rate."""

    @property
    def has_set_rate(self) -> bool:
        return self.category.traffic in ("udp", "ping")

    @property
    def metrics(self) -> tuple[str, ...]:
        """At a set rate, throughput and packet rate tell what was asked for, not what the router can do."""
        return _AT_A_SET_RATE if self.has_set_rate else tuple(METRICS)

    @property
    def key(self) -> str:
        return to_json([self.category.key, *self[1:]]).decode()


@lru_cache(maxsize=8192)
def board_from_key(key: str) -> Board:
    category, *rest = from_json(key)
    return Board(Category.from_key(category), *rest)


def by_board(samples: Iterable[Sample]) -> dict[Board, list[Sample]]:
    """Those that have a figure to be ranked by."""
    found = {
        board: [each for each in own if not each.votes.keys().isdisjoint(board.metrics)]
        for board, own in grouped(samples, _board_of).items()
    }
    return {board: own for board, own in found.items() if own}


def _board_of(sample: Sample) -> Board:
    of, offered_bps = sample.circumstances, sample.workload.offered_bps
    return Board(Category.from_key(of.category), of.virtual, of.tuned, float(offered_bps or 0) or None)


def filter_text(name: str, value: Scalar) -> str:
    return f"{name}={value}"


def filtered_sets(samples: Sequence[Sample]) -> Iterator[tuple[list[str], list[Sample]]]:
    """Each set once, with the filters that it passes."""
    for shared, own in subsets(grouped(samples, _values_of)):
        pairs = zip((*FILTERS, *ABILITIES), shared, strict=True)
        yield [filter_text(name, value) for name, value in pairs if value is not None], own


def subsets(by_values: Mapping[Values, list[ItemT]]) -> Iterator[tuple[Values, list[ItemT]]]:
    """Each that asking for some values can leave, with all the values that it shares."""
    kinds = list(by_values)
    for shared, own in _narrowings(_shared(kinds), kinds, 0):
        yield shared, [each for kind in own for each in by_values[kind]]


def _values_of(sample: Sample) -> Values:
    of, fitness = sample.circumstances, fitness_of(sample.setup)
    abilities = (each or None for each in (fitness.crosses_nat, fitness.carries_ipv6, fitness.is_layer_2))
    conditions = map(of.conditions.get, FILTERED_CONDITIONS)
    return sample.firmware_series, sample.origin, of.payload_bytes, *conditions, *abilities


def _narrowings(shared: Values, kinds: list[Values], start: int) -> Iterator[tuple[Values, list[Values]]]:
    yield shared, kinds
    if len(kinds) == 1:
        return
    for index in range(start, len(shared)):
        if shared[index] is None:
            for value in dict.fromkeys(kind[index] for kind in kinds if kind[index] is not None):
                part = [kind for kind in kinds if kind[index] == value]
                # A part that also agrees in an earlier value is reached by way of that one.
                if (narrower := _shared(part))[:index] == shared[:index]:
                    yield from _narrowings(narrower, part, index + 1)


def _shared(kinds: list[Values]) -> Values:
    if len(kinds) == 1:
        return kinds[0]
    return tuple(values[0] if len(set(values)) == 1 else None for values in zip(*kinds, strict=True))
