"""Filters that leave some of a row's results out, and so change its figure. No database here.

A median cannot be put together from the medians of parts. So each set of results that some choice of filters
leaves has a figure of its own, noted with all the facets that its results share. Among the sets that have the
facets asked for, the largest is then exactly what those filters leave.
"""

from collections.abc import Iterator, Sequence

from backend.bench.grouping import grouped
from backend.bench.schema import Scalar
from backend.public.leaderboard.figures import Entry

Values = tuple[Scalar | None, ...]

CONDITIONS = ("cipher", "ip_version", "firewall", "nat", "flow_offloading")
FILTERS = ("firmware_series", "origin", "payload_bytes", *CONDITIONS)
# What the finder can ask of a tunnel, as it was set up. Each is True or unknown.
ABILITIES = ("through_nat", "ipv6", "layer_2")
FACETS = (*FILTERS, *ABILITIES)


def filtered_sets(entries: Sequence[Entry]) -> Iterator[tuple[Values, list[Entry]]]:
    """Each set once, with the values that it shares. The first is all of `entries`."""
    by_values = grouped(entries, lambda each: each.facets)
    kinds = list(by_values)
    for shared, own in _narrowings(_shared(kinds), kinds, 0):
        yield shared, [each for kind in own for each in by_values[kind]]


def _narrowings(shared: Values, kinds: list[Values], start: int) -> Iterator[tuple[Values, list[Values]]]:
    yield shared, kinds
    if len(kinds) == 1:
        return
    for index in range(start, len(shared)):
        if shared[index] is None:
            for value in dict.fromkeys(kind[index] for kind in kinds if kind[index] is not None):
                part = [kind for kind in kinds if kind[index] == value]
                # A part that also agrees in an earlier facet is reached by way of that one.
                if (narrower := _shared(part))[:index] == shared[:index]:
                    yield from _narrowings(narrower, part, index + 1)


def _shared(kinds: list[Values]) -> Values:
    if len(kinds) == 1:
        return kinds[0]
    return tuple(values[0] if len(set(values)) == 1 else None for values in zip(*kinds, strict=True))
